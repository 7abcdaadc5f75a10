//! How a file that a step used is told from its other versions.

use levada_model::{Digest, Place, Stamp};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};

/// A larger file is known by its size and times, so that a run starts at once. The project's own
/// get more room, because a copy of the project has other times.
const HASHED_BYTES: u64 = 4 << 20;
const HASHED_PROJECT_BYTES: u64 = 64 << 20;

/// Reads each version of a file once.
#[derive(Default)]
pub struct FileDigests(Mutex<HashMap<(PathBuf, Stamp), Digest>>);

impl FileDigests {
    /// None if it cannot be read.
    pub fn of(&self, path: &Path, file: &Metadata, project: &Path) -> Option<Digest> {
        let limit = if path.starts_with(project) { HASHED_PROJECT_BYTES } else { HASHED_BYTES };
        if file.len() > limit {
            return Some(by_stamp(file));
        }
        if let Some(&digest) = self.0.lock().get(&(path.to_owned(), Stamp::from(file))) {
            return Some(digest);
        }
        let content = levada_store::hash_file(path.to_owned(), |_| None).ok()?;
        if let Place::Source { file, .. } = &content.place {
            self.0.lock().insert((path.to_owned(), file.stamp), content.digest);
        }
        Some(content.digest)
    }
}

pub fn by_stamp(file: &Metadata) -> Digest {
    let Stamp { size, modified_ns, changed_ns, .. } = Stamp::from(file);
    Digest::of_parts([size.to_le_bytes(), modified_ns.to_le_bytes(), changed_ns.to_le_bytes()])
}
