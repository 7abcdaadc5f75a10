//! The files that the values of one activation refer to.

use super::object::{self, LISTING, SECONDARY};
use super::{Shelf, children, entries_at, location};
use crate::process::Listing;
use anyhow::{Context, Result, bail, ensure};
use levada_model::{Content, Digest, TreeEntry};
use serde_json::Value;
use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::PathBuf;

/// The most that `loadContents` takes.
const CONTENTS_BYTES: usize = 64 << 10;
/// Links can make a directory endless.
const LISTING_DEPTH: usize = 32;

pub struct Files<'s> {
    pub(crate) shelf: &'s mut dyn Shelf,
    known: HashMap<String, Content>,
    /// Whether locations may also name paths on this machine.
    pub(crate) sees_disk: bool,
}

impl<'s> Files<'s> {
    pub fn new(shelf: &'s mut dyn Shelf) -> Self {
        Self { shelf, known: HashMap::new(), sees_disk: false }
    }

    pub fn know(&mut self, location: String, content: Content) {
        self.known.insert(location, content);
    }

    /// An object for a file or directory that has no place yet.
    pub(crate) fn adopt(&mut self, name: &str, content: Content) -> Result<Value> {
        let mut object = object::new(content.is_directory(), String::new());
        self.hold(&mut object, name, content)?;
        Ok(object)
    }

    fn hold(&mut self, object: &mut Value, name: &str, content: Content) -> Result<()> {
        object::rename(object, name)?;
        let mode = if content.executable { "x" } else { "" };
        let (digest, name) = (content.digest, location::encode(name));
        let location = format!("{}{digest:.32}{mode}/{name}", location::HELD);
        object["location"] = location.as_str().into();
        if !content.is_directory() {
            object["size"] = content.size.into();
        }
        self.know(location, content);
        Ok(())
    }

    /// Also finds what lies within a known directory.
    pub fn find(&self, location: &str) -> Option<Content> {
        if let Some(content) = self.known.get(location) {
            return Some(content.clone());
        }
        let mut cuts = location.rmatch_indices('/').map(|(at, _)| location.split_at(at));
        let (above, rest) = cuts.find_map(|(above, rest)| Some((self.known.get(above)?, rest)))?;
        let mut parts = rest.split('/').filter(|part| !part.is_empty());
        parts.try_fold(above.clone(), |it, part| children(&it).remove(&location::decode(part)))
    }

    pub fn content_of(&self, object: &Value) -> Result<Content> {
        let location = object::location(object).unwrap_or_default();
        self.find(location).with_context(|| {
            format!("{location} is not among the step's files; pass it in as a File or Directory")
        })
    }

    fn on_disk(&self, object: &Value) -> Option<PathBuf> {
        let is_known = || object::location(object).is_some_and(|it| self.known.contains_key(it));
        object::local_path(object).filter(|_| self.sees_disk && !is_known())
    }

    /// Whether there is a directory at a location, a file, or nothing.
    pub(crate) fn probe(&self, location: &str) -> Option<bool> {
        let path = location::to_path(location).filter(|_| self.sees_disk);
        let on_disk = path.and_then(|path| path.metadata().ok()).map(|it| it.is_dir());
        on_disk.or_else(|| Some(self.find(location)?.is_directory()))
    }

    /// Checks that each object is what it says, and fills in its names and size.
    pub(crate) fn describe(&self, value: &mut Value) -> Result<()> {
        object::each(value, &mut |object| {
            object::rename(object, &name_of(object))?;
            let (is_directory, size) = match self.on_disk(object) {
                _ if object::location(object).is_none() => return check_literal(object),
                Some(path) => {
                    let found = path.metadata();
                    ensure!(
                        found.is_ok() || !path.is_symlink(),
                        "{} is a broken link",
                        path.display()
                    );
                    let found = found.with_context(|| format!("cannot read {}", path.display()))?;
                    (found.is_dir(), found.len())
                }
                None => self.content_of(object).map(|it| (it.is_directory(), it.size))?,
            };
            check_class(object, is_directory)?;
            if !is_directory {
                object["size"] = size.into();
            }
            Ok(())
        })
    }

    /// Turns literals into files, and gives each object the location that its bytes and name imply.
    pub(crate) fn seal(&mut self, value: &mut Value) -> Result<()> {
        object::each(value, &mut |object| {
            let name = name_of(object);
            let content = match object::location(object) {
                Some(_) => self.content_of(object)?,
                None => self.make_literal(object)?,
            };
            check_class(object, content.is_directory())?;
            object::remove(object, "path");
            object::remove(object, "dirname");
            self.hold(object, &name, content)
        })
    }

    fn make_literal(&mut self, object: &Value) -> Result<Content> {
        check_literal(object)?;
        if let Some(text) = object["contents"].as_str().filter(|_| object::is_file(object)) {
            return self.shelf.put(text.into());
        }
        let mut waiting = Vec::from_iter(object::members(object, LISTING));
        let mut merged = BTreeMap::new();
        while let Some(member) = waiting.pop() {
            waiting.extend(object::members(member, SECONDARY));
            for entry in entries_at(object::basename(member), &self.content_of(member)?) {
                let digest = entry.file.as_ref().map(|file| file.digest);
                let other = merged.insert(entry.path.clone(), entry.file);
                let clashes = other.is_some_and(|it| it.map(|file| file.digest) != digest);
                ensure!(!clashes, "a listing has two different entries called {}", entry.path);
            }
        }
        let paths = Vec::from_iter(merged.keys().cloned());
        for (folder, _) in
            paths.iter().flat_map(|it| it.match_indices('/').map(|(at, _)| it.split_at(at)))
        {
            let is_file = merged.remove(folder).flatten().is_some();
            ensure!(!is_file, "a listing has both a file and a directory called {folder}");
        }
        Ok(Content::tree(merged.into_iter().map(|(path, file)| TreeEntry { path, file }).collect()))
    }

    pub(crate) fn load_contents(&mut self, file: &mut Value, truncates: bool) -> Result<()> {
        if !object::is_file(file) || file["contents"].is_string() {
            return Ok(());
        }
        let name = object::basename(file);
        let is_long = file["size"].as_u64() > Some(CONTENTS_BYTES as u64);
        ensure!(truncates || !is_long, "{name} is over the 64 KiB that `loadContents` allows");
        let mut bytes = Vec::new();
        match self.on_disk(file) {
            Some(path) => {
                ensure!(path.is_file(), "{name} is not a regular file");
                fs_err::File::open(path)?.take(CONTENTS_BYTES as u64).read_to_end(&mut bytes)?;
            }
            None => bytes = self.shelf.read_start(&self.content_of(file)?, CONTENTS_BYTES)?,
        }
        ensure!(truncates || str::from_utf8(&bytes).is_ok(), "{name} is not UTF-8 text");
        file["contents"] = String::from_utf8_lossy(&bytes).into();
        Ok(())
    }

    pub(crate) fn load_listing(&mut self, directory: &mut Value, listing: Listing) -> Result<()> {
        match listing {
            Listing::None => Ok(()),
            Listing::Shallow => self.list(directory),
            Listing::Deep => self.list_deep(directory, 0),
        }
    }

    fn list_deep(&mut self, directory: &mut Value, depth: usize) -> Result<()> {
        ensure!(
            depth <= LISTING_DEPTH,
            "a listing is nested more than {LISTING_DEPTH} deep at {}; a link may lead in a circle",
            object::basename(directory)
        );
        self.list(directory)?;
        let mut members = object::members_mut(directory, LISTING).iter_mut();
        members.try_for_each(|member| self.list_deep(member, depth + 1))
    }

    fn list(&mut self, directory: &mut Value) -> Result<()> {
        if !object::is_directory(directory) {
            return Ok(());
        }
        if !directory[LISTING].is_array() {
            let mut members = Vec::new();
            if let Some(path) = self.on_disk(directory) {
                for entry in fs_err::read_dir(path)? {
                    members.push(self.at_path(&entry?.path())?);
                }
                members.sort_by(|a, b| object::basename(a).cmp(object::basename(b)));
            } else {
                for (name, content) in children(&self.content_of(directory)?) {
                    members.push(self.adopt(&name, content)?);
                }
            }
            directory[LISTING] = members.into();
        }
        Ok(())
    }

    pub(crate) fn at_path(&self, path: &std::path::Path) -> Result<Value> {
        let mut object = object::new(path.is_dir(), String::new());
        object::set_path(&mut object, path);
        self.describe(&mut object)?;
        Ok(object)
    }
}

/// A literal without a name is called after what it holds, so that each run calls it the same.
fn name_of(object: &Value) -> String {
    match (object["basename"].as_str().filter(|name| !name.is_empty()), object::location(object)) {
        (Some(name), _) => name.into(),
        (None, Some(location)) => location::last_part(location),
        (None, None) => {
            let names = object::members(object, LISTING).iter().map(object::basename);
            format!("{:.16}", Digest::of_parts(names.chain(object["contents"].as_str())))
        }
    }
}

fn check_literal(object: &Value) -> Result<()> {
    match object::is_file(object) {
        true if !object["contents"].is_string() => bail!("a File needs `location` or `contents`"),
        false if !object[LISTING].is_array() => bail!("a Directory needs `location` or `listing`"),
        _ => Ok(()),
    }
}

fn check_class(object: &Value, is_directory: bool) -> Result<()> {
    let (name, class) = (name_of(object), object["class"].as_str().unwrap_or_default());
    ensure!(is_directory == object::is_directory(object), "{name} is not a {class}");
    Ok(())
}
