//! Files whose documents have passed, kept to be written over.
//!
//! Writing over a file's cached pages costs a fraction of freeing them and getting new ones.

use parking_lot::Mutex;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use tempfile::TempPath;

pub struct Spares {
    limit: u64,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// None are kept until someone has asked for one.
    are_wanted: bool,
    /// With their sizes. The last is the likeliest to be in the processor's cache.
    files: Vec<(TempPath, u64)>,
}

impl Spares {
    /// They take `limit` bytes at most.
    pub fn new(limit: u64) -> Self {
        Self { limit, state: Mutex::default() }
    }

    /// Removes the file if it is of no use.
    pub fn offer(&self, file: TempPath, size: u64) {
        let mut state = self.state.lock();
        let held: u64 = state.files.iter().map(|(_, size)| size).sum();
        if state.are_wanted && size > crate::PACKED_BYTES && held + size <= self.limit {
            state.files.push((file, size));
        }
    }

    /// Moves one to `target`, if there is one and that name is free.
    pub fn lend(&self, target: &Path) {
        let mut state = self.state.lock();
        state.are_wanted = true;
        if state.files.is_empty() || std::fs::symlink_metadata(target).is_ok() {
            return;
        }
        let spare = state.files.pop();
        drop(state);
        // A filter may still have the old bytes mapped, and a worker may have linked to them.
        let is_free = |file: &TempPath| {
            std::fs::metadata(file).is_ok_and(|it| it.nlink() == 1)
                && !levada_sys::may_be_open(file)
        };
        if let Some(file) = spare.map(|(file, _)| file).filter(is_free) {
            // One that cannot be moved is removed, and the filter makes a file of its own.
            let _ = hand_over(file, target);
        }
    }
}

/// It gets the mode that a new file would, which its folder shows.
fn hand_over(file: TempPath, target: &Path) -> std::io::Result<()> {
    let mode = std::fs::metadata(target.with_file_name(""))?.mode() & 0o666;
    std::fs::set_permissions(&file, std::fs::Permissions::from_mode(mode))?;
    Ok(file.persist(target)?)
}
