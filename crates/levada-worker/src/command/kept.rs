//! Keeping the folder of a large collection for its step's next activation. Making and removing a
//! small file costs seven times as much as reading it back, and mostly few members have changed.
//!
//! A folder is taken and put back by renaming, so it has one user at a time. Nothing in it is
//! trusted: a file stays only if it has the bytes and the mode of a fresh copy.

use super::Command;
use super::stage::INPUTS;
use crate::Context;
use crate::staging::{place_of, remove_by_force};
use levada_model::plan::Binding;
use levada_model::{Activation, Arg, Collection, Digest};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::thread::Builder;
use walkdir::DirEntryExt;

/// Within the cache. Each folder there is named for its binding and for the room that it takes.
pub const KEPT_COLLECTIONS: &str = "collections";

/// Fewer are staged in a moment.
const FEWEST_MEMBERS: usize = 500;
/// Larger files are copied as fast as they are checked.
const MOST_MEAN_BYTES: u64 = 16 << 10;
/// For all kept folders together.
const MOST_BYTES: u64 = 512 << 20;
const BLOCK_BYTES: u64 = 4096;
const MOST_THREADS: usize = 4;
/// A worker's cache may lie where other users can look.
const PRIVATE: u32 = 0o700;

pub struct Kept<'a> {
    binding: &'a Binding,
    collection: &'a Collection,
    shelf: PathBuf,
    name: String,
    bytes: u64,
}

#[derive(Default)]
struct Found {
    /// With their relative paths, by inode, which is the quickest order to read them in.
    files: Vec<(u64, String)>,
    /// Each before those within it.
    folders: Vec<PathBuf>,
}

/// What a new copy of a member would be.
#[derive(Clone, Copy)]
struct Fresh {
    digest: Digest,
    size: u64,
    mode: u32,
}

impl Fresh {
    fn is_like(self, path: &Path, buffer: &mut Vec<u8>) -> io::Result<bool> {
        let file = File::open(path)?;
        let facts = file.metadata()?;
        if (facts.len(), facts.mode() & 0o7777, facts.nlink()) != (self.size, self.mode, 1) {
            return Ok(false);
        }
        buffer.resize(self.size as usize, 0);
        file.read_exact_at(buffer, 0)?;
        Ok(Digest::of(buffer) == self.digest)
    }
}

fn panicked(_: Box<dyn std::any::Any + Send>) -> io::Error {
    io::Error::other("a thread panicked")
}

impl Command {
    /// Those of the activation's collections that are worth keeping, and may be kept.
    pub(super) fn kept<'a>(
        &'a self,
        context: &Context,
        activation: &'a Activation,
    ) -> Vec<Kept<'a>> {
        // It could leave a secret there, or files that are not ours to remove.
        if self.image.is_some() || !self.environment.secret_values.is_empty() {
            return Vec::new();
        }
        let kept = |(binding, arg): (&'a Binding, &'a Arg)| {
            let Arg::Collection(collection) = arg else { return None };
            let count = collection.members.len();
            let bytes = collection.size + count as u64 * BLOCK_BYTES;
            let is_worthwhile = count >= FEWEST_MEMBERS
                && collection.size <= count as u64 * MOST_MEAN_BYTES
                && bytes <= MOST_BYTES;
            let may_stay = || !collection.members.iter().any(|it| it.content.is_passing());
            (is_worthwhile && binding.placed_as.is_none() && may_stay()).then(|| {
                let name = format!("{:.32}-", Digest::of_parts([&self.step.name, &binding.name]));
                let shelf = context.cache.join(KEPT_COLLECTIONS);
                Kept { binding, collection, shelf, name, bytes }
            })
        };
        self.step.bindings.iter().zip(&activation.args).filter_map(kept).collect()
    }
}

impl Kept<'_> {
    fn folder(&self, root: &Path) -> PathBuf {
        root.join(INPUTS).join(&self.binding.name)
    }

    fn shelved(&self) -> impl Iterator<Item = String> {
        let entries = fs::read_dir(&self.shelf).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok())
    }

    /// Moves the kept folder into a command's directory, if there is one, and removes from it all
    /// that is not as it would be staged. Gives the relative paths of the members that are left.
    pub fn take(&self, root: &Path) -> io::Result<FxHashSet<String>> {
        let Some(name) = self.shelved().find(|name| name.starts_with(&self.name)) else {
            return Ok(FxHashSet::default());
        };
        let folder = self.folder(root);
        fs_err::create_dir_all(root.join(INPUTS))?;
        if fs::rename(self.shelf.join(name), &folder).is_err() {
            return Ok(FxHashSet::default());
        }
        self.weed(root).or_else(|_| remove_by_force(&folder).map(|()| FxHashSet::default()))
    }

    fn weed(&self, root: &Path) -> io::Result<FxHashSet<String>> {
        let folder_mode = fs::metadata(root.join(INPUTS))?.mode();
        let (mut wanted, found) = std::thread::scope(|scope| {
            let walk = Builder::new().spawn_scoped(scope, || self.walk(root, folder_mode));
            (self.wanted(folder_mode), walk.and_then(|walk| walk.join().map_err(panicked)))
        });
        let Found { files, folders } = found??;
        let files = files.into_iter().map(|(_, path)| (wanted.remove(&path), path));
        let files = Vec::from_iter(files);
        let sift = |share: &[(Option<Fresh>, String)]| -> io::Result<Vec<String>> {
            let (mut intact, mut bytes) = (Vec::with_capacity(share.len()), Vec::new());
            for (fresh, path) in share {
                let file = root.join(path);
                if fresh.is_some_and(|fresh| fresh.is_like(&file, &mut bytes).unwrap_or(false)) {
                    intact.push(path.clone());
                } else {
                    fs::remove_file(file)?;
                }
            }
            Ok(intact)
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let shares = files.chunks(files.len().div_ceil(cores.min(MOST_THREADS)).max(1));
        std::thread::scope(|scope| {
            let start = |share| Builder::new().spawn_scoped(scope, move || sift(share));
            let threads = Vec::from_iter(shares.map(start));
            let mut intact = FxHashSet::default();
            intact.reserve(files.len());
            for thread in threads {
                intact.extend(thread?.join().map_err(panicked)??);
            }
            // Only those that are now empty go. Staging makes again any that it needs.
            folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
            Ok(intact)
        })
    }

    fn wanted(&self, folder_mode: u32) -> FxHashMap<String, Fresh> {
        let (prefix, mut wanted) = (format!("{INPUTS}/"), FxHashMap::default());
        for member in self.collection.members.iter().filter(|it| !it.content.is_directory()) {
            let content = &member.content;
            let mode = folder_mode & if content.executable { 0o777 } else { 0o666 };
            let path = place_of(self.binding, &prefix, &member.key, &member.extension);
            wanted.insert(path, Fresh { digest: content.digest, size: content.size, mode });
        }
        wanted
    }

    /// Removes all but plain files and folders.
    fn walk(&self, root: &Path, folder_mode: u32) -> io::Result<Found> {
        let (mut found, start) = (Found::default(), root.join("").as_os_str().len());
        for entry in walkdir::WalkDir::new(self.folder(root)).follow_root_links(false) {
            let entry = entry?;
            let path = str::from_utf8(&entry.path().as_os_str().as_encoded_bytes()[start..]);
            match path {
                Ok(path) if entry.file_type().is_file() => {
                    found.files.push((entry.ino(), path.to_owned()))
                }
                _ if !entry.file_type().is_dir() => fs::remove_file(entry.path())?,
                _ if entry.metadata()?.mode() == folder_mode => {
                    found.folders.push(entry.into_path())
                }
                _ => return Err(io::Error::other("a folder has another mode")),
            }
        }
        found.files.sort_unstable();
        Ok(found)
    }

    /// Where that cannot be done, the folder is removed with the rest of the directory.
    pub fn put_back(&self, root: &Path) {
        let folder = self.folder(root);
        // The command may have put a link to the user's own files in its place, or above it.
        let is_ours = folder.is_dir() && folder.canonicalize().is_ok_and(|real| real == folder);
        if is_ours
            && self.shelved().all(|name| !name.starts_with(&self.name))
            && fs::DirBuilder::new().recursive(true).mode(PRIVATE).create(&self.shelf).is_ok()
            && self.make_room(root).is_ok()
        {
            let _ = fs::rename(folder, self.shelf.join(format!("{}{}", self.name, self.bytes)));
        }
    }

    /// The folders that have waited longest go into `root`, and are removed with it.
    fn make_room(&self, root: &Path) -> io::Result<()> {
        let shelved_at = |name: &String| fs::metadata(self.shelf.join(name)).map(|it| it.ctime());
        let (mut names, mut total) = (Vec::from_iter(self.shelved()), self.bytes);
        names.sort_by_cached_key(|name| Reverse(shelved_at(name).ok()));
        for name in names {
            total += name.rsplit_once('-').and_then(|(_, it)| it.parse().ok()).unwrap_or(0_u64);
            if total > MOST_BYTES {
                fs::rename(self.shelf.join(&name), root.join(INPUTS).join(name))?;
            }
        }
        Ok(())
    }
}
