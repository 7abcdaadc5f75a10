//! What the results folder holds now, and whose each file is.

use crate::ResultChanges;
use crate::sources::is_settled;
use anyhow::Result;
use levada_journal::ResultFile;
use levada_model::{Digest, Stamp};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub struct Holdings<'a> {
    folder: &'a Path,
    /// A run that was killed while it wrote results leaves two versions of a path.
    ours: FxHashSet<(&'a str, Digest)>,
    neighbours: FxHashSet<(&'a str, Digest)>,
    by_stamp: FxHashMap<(&'a str, Stamp), Digest>,
}

pub enum Found {
    Nothing,
    File {
        file: ResultFile,
        executable: bool,
        is_ours: bool,
    },
    Folder,
    /// A link, a pipe or the like, which Levada never writes.
    Other,
}

impl<'a> Holdings<'a> {
    pub fn new(folder: &'a Path, ours: &'a [ResultFile], neighbours: &'a [ResultFile]) -> Self {
        let version = |file: &'a ResultFile| (file.path.as_str(), file.digest);
        let stamp = |file: &'a ResultFile| Some(((file.path.as_str(), file.stamp?), file.digest));
        Self {
            folder,
            ours: ours.iter().map(version).collect(),
            neighbours: neighbours.iter().map(version).collect(),
            by_stamp: ours.iter().chain(neighbours).filter_map(stamp).collect(),
        }
    }

    pub fn find(&self, path: &str) -> Result<Found> {
        let whole = self.folder.join(path);
        let metadata = match fs_err::symlink_metadata(&whole) {
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => {
                return Ok(Found::Nothing);
            }
            found => found?,
        };
        if !metadata.is_file() {
            return Ok(if metadata.is_dir() { Found::Folder } else { Found::Other });
        }
        let stamp = Stamp::from(&metadata);
        let (digest, stamp) = match self.by_stamp.get(&(path, stamp)) {
            Some(&digest) => (digest, Some(stamp)),
            None => {
                let stamp = if_settled(stamp);
                (levada_store::hash_file(whole, |_| None)?.digest, stamp)
            }
        };
        Ok(Found::File {
            file: ResultFile { path: path.to_owned(), digest, stamp },
            executable: levada_store::is_executable(&metadata),
            is_ours: self.ours.contains(&(path, digest)),
        })
    }

    /// Another workflow of this folder wrote these bytes there.
    pub fn is_neighbours(&self, file: &ResultFile) -> bool {
        self.neighbours.contains(&(file.path.as_str(), file.digest))
    }

    /// Also removes the folders that this leaves empty.
    pub fn remove(&self, path: &str) -> Result<()> {
        fs_err::remove_file(self.folder.join(path))?;
        let mut above = folders_above(path).rev();
        let _ = above.try_for_each(|folder| std::fs::remove_dir(self.folder.join(folder)));
        Ok(())
    }

    /// Makes a folder and those above it, unless `ready` has them.
    pub fn make_folders<'p>(
        &self,
        path: &'p str,
        ready: &mut FxHashSet<&'p str>,
        changes: &mut ResultChanges,
    ) -> Result<()> {
        for folder in folders_above(path).chain([path]).filter(|folder| !folder.is_empty()) {
            if ready.insert(folder) && !matches!(self.find(folder)?, Found::Folder) {
                if self.make_way(folder, changes)? {
                    fs_err::remove_file(self.folder.join(folder))?;
                }
                fs_err::create_dir_all(self.folder.join(folder))?;
            }
        }
        Ok(())
    }

    /// Moves aside what is the user's. Says whether a file of Levada's is still there.
    pub fn make_way(&self, path: &str, changes: &mut ResultChanges) -> Result<bool> {
        match self.find(path)? {
            Found::Nothing => return Ok(false),
            Found::File { file, is_ours, .. } if is_ours || self.is_neighbours(&file) => {
                return Ok(true);
            }
            Found::Folder if std::fs::remove_dir(self.folder.join(path)).is_ok() => {
                return Ok(false);
            }
            _ => {}
        }
        let mut aside = PathBuf::from(format!("{path}.kept"));
        for number in 2.. {
            if std::fs::symlink_metadata(self.folder.join(&aside)).is_err() {
                break;
            }
            aside = format!("{path}.kept-{number}").into();
        }
        fs_err::rename(self.folder.join(path), self.folder.join(&aside))?;
        changes.moved_aside.push((path.into(), aside));
        Ok(false)
    }
}

/// The outermost first.
pub fn folders_above(path: &str) -> impl DoubleEndedIterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

pub fn if_settled(stamp: Stamp) -> Option<Stamp> {
    let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).ok()?;
    is_settled(&stamp, now).then_some(stamp)
}
