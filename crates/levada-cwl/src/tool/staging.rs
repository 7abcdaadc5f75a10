//! Where a tool finds its inputs, and what its output directory starts with.

use super::Folders;
use crate::expression::{Context, as_text, is_expression};
use crate::process::{Dirent, Tool};
use crate::value::object::{self, LISTING, SECONDARY};
use crate::value::{Files, location};
use anyhow::{Context as _, Result, bail, ensure};
use levada_model::Content;
use levada_model::paths;
use serde_json::Value;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

type Placements = Vec<(PathBuf, Content)>;

pub struct Stage<'f> {
    folders: &'f Folders,
    inputs: Placements,
    work_dir: Placements,
    mounts: Vec<(PathBuf, PathBuf)>,
    /// For the location of an input that the work directory lists, the path that it has there.
    moved: HashMap<String, PathBuf>,
    /// A generated file names an input by its first path, which must then exist too.
    names_inputs: bool,
}

impl<'f> Stage<'f> {
    pub fn new(folders: &'f Folders) -> Self {
        let (inputs, work_dir, mounts, moved) = Default::default();
        Self { folders, inputs, work_dir, mounts, moved, names_inputs: false }
    }

    /// Files that stand alone share a folder as far as their names allow, since folders are costly.
    pub fn place_inputs(&mut self, inputs: &mut Value, files: &mut Files) -> Result<()> {
        files.seal(inputs)?;
        let (mut shared, mut count) = (HashSet::new(), 0);
        object::each_outermost(inputs, &mut |object| {
            let is_alone = object::members(object, SECONDARY).is_empty();
            let shares = is_alone && shared.insert(object::basename(object).to_owned());
            count += usize::from(!shares);
            let folder = self.folders.inputs.join(if shares { 0 } else { count }.to_string());
            place(object, &folder, files, Some(&mut self.inputs))
        })
    }

    pub fn place_work_dir(
        &mut self,
        tool: &Tool,
        context: &Context,
        held: &Value,
        files: &mut Files,
    ) -> Result<()> {
        for dirent in &tool.work_dir {
            match dirent {
                Dirent::Files(literal) => self.listed(tool, literal.value(held)?, files)?,
                Dirent::Expression(text) => {
                    self.listed(tool, context.evaluate(text, &Value::Null)?, files)?
                }
                Dirent::Entry { name, entry } => {
                    let name = name.as_ref().map(|name| context.text(name, &Value::Null));
                    let mut value = context.evaluate_exactly(entry, &Value::Null)?;
                    // Before v1.2, the line break that ends a block of YAML did not make it text.
                    let is_padded = is_expression(entry) && entry.trim() != entry;
                    if is_padded && (context.dialect.escapes_all || name.is_none()) {
                        let bare = context.evaluate(entry, &Value::Null)?;
                        value = if bare.is_null() || are_files(&bare) { bare } else { value };
                    }
                    self.entry(tool, name.transpose()?.as_deref(), value, files)?
                }
            }
        }
        Ok(())
    }

    fn listed(&mut self, tool: &Tool, mut value: Value, files: &mut Files) -> Result<()> {
        match value {
            Value::Array(items) => {
                items.into_iter().try_for_each(|it| self.listed(tool, it, files))
            }
            _ if value.is_null() || object::is_object(&value) => {
                self.entry(tool, None, value, files)
            }
            _ => {
                let entry = object::remove(&mut value, "entry");
                let entry =
                    entry.with_context(|| format!("cannot list {}", object::sketch(&value)))?;
                self.entry(tool, value["entryname"].as_str(), entry, files)
            }
        }
    }

    fn entry(
        &mut self,
        tool: &Tool,
        name: Option<&str>,
        value: Value,
        files: &mut Files,
    ) -> Result<()> {
        match (value, name) {
            (Value::Null, _) => Ok(()),
            (Value::Array(items), None) => self.listed(tool, items.into(), files),
            (value, _) if object::is_object(&value) => {
                let mut sealed = value.clone();
                files.seal(&mut sealed)?;
                let path = self.target(tool, name.unwrap_or(object::basename(&sealed)))?;
                self.bring(&value, &sealed, &path, files)
            }
            (value, Some(name)) if are_files(&value) => {
                bail!("an array of files cannot have the `entryname` {name}")
            }
            (value, Some(name)) => {
                let (text, path) = (as_text(&value), self.target(tool, name)?);
                self.names_inputs |= text.contains(&*self.folders.inputs.to_string_lossy());
                self.put(&path, files.shelf.put(text.into())?);
                Ok(())
            }
            (_, None) => bail!("an `entry` that gives text needs an `entryname`"),
        }
    }

    /// As the tool sees it.
    fn target(&self, tool: &Tool, name: &str) -> Result<PathBuf> {
        let path = paths::plain(&self.folders.output_as_seen.join(name));
        let is_required = tool.container.as_ref().is_some_and(|it| it.is_required);
        ensure!(
            path.starts_with(&self.folders.output_as_seen)
                || (name.starts_with('/') && is_required && self.folders.is_contained),
            "the `entryname` {name} is outside the output directory"
        );
        Ok(path)
    }

    fn bring(&mut self, given: &Value, sealed: &Value, path: &Path, files: &Files) -> Result<()> {
        self.put(path, files.content_of(sealed)?);
        self.note_move(given, path);
        let secondary = |object| object::members(object, SECONDARY).iter();
        for (given, sealed) in secondary(given).zip(secondary(sealed)) {
            self.bring(given, sealed, &path.with_file_name(object::basename(sealed)), files)?;
        }
        Ok(())
    }

    fn note_move(&mut self, object: &Value, path: &Path) {
        if let Some(location) = object::location(object) {
            self.moved.entry(location.into()).or_insert_with(|| path.into());
        }
        for member in object::members(object, LISTING) {
            let last = || location::last_part(object::location(member).unwrap_or_default());
            let path = path.join(member["basename"].as_str().map_or_else(last, String::from));
            self.note_move(member, &path);
            for secondary in object::members(member, SECONDARY) {
                self.note_move(secondary, &path.with_file_name(object::basename(secondary)));
            }
        }
    }

    fn put(&mut self, seen: &Path, content: Content) {
        let mut path = self.folders.on_host(seen);
        if !seen.starts_with(&self.folders.output_as_seen) {
            path = self.folders.temporary.join(format!(".mount-{}", self.mounts.len()));
            self.mounts.push((path.clone(), seen.into()));
        }
        self.work_dir.push((path, content));
    }

    /// Points the objects of a value to where the work directory has them.
    pub fn follow(&self, value: &mut Value, renames: bool) -> Result<()> {
        if self.moved.is_empty() {
            return Ok(());
        }
        object::each(value, &mut |object| {
            let Some(path) = object::location(object).and_then(|it| self.moved.get(it)) else {
                return Ok(());
            };
            object::set_path(object, path);
            match path.file_name().filter(|_| renames) {
                Some(name) => object::rename(object, &name.to_string_lossy()),
                None => Ok(()),
            }
        })
    }

    pub fn finish(mut self) -> (Placements, Vec<(PathBuf, PathBuf)>) {
        if !self.names_inputs && !self.moved.is_empty() {
            self.inputs.retain(|(path, _)| !self.moved.contains_key(&location::of_path(path)));
        }
        self.inputs.append(&mut self.work_dir);
        (self.inputs, self.mounts)
    }
}

fn are_files(value: &Value) -> bool {
    let is_files = |items: &Vec<Value>| !items.is_empty() && items.iter().all(object::is_object);
    object::is_object(value) || value.as_array().is_some_and(is_files)
}

/// What a directory lists comes with it, and so needs no placement of its own.
fn place(
    object: &mut Value,
    folder: &Path,
    files: &mut Files,
    mut placements: Option<&mut Placements>,
) -> Result<()> {
    let (path, content) = (folder.join(object::basename(object)), files.content_of(object)?);
    object::set_path(object, &path);
    files.know(location::of_path(&path), content.clone());
    for member in object::members_mut(object, LISTING) {
        place(member, &path, files, None)?;
    }
    for secondary in object::members_mut(object, SECONDARY) {
        place(secondary, folder, files, placements.as_deref_mut())?;
    }
    placements.into_iter().for_each(|all| all.push((path.clone(), content.clone())));
    Ok(())
}
