//! Where a run's packed pages go: into memory up to a limit, and then into files with no name.

use levada_model::packing::{Kept, Room, Spill};
use parking_lot::Mutex;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

const MEMORY_BYTES: usize = 64 << 20;
/// A file is freed with the last of its pages.
const FILE_BYTES: u64 = 256 << 20;

pub fn room(scratch: &Path) -> Room {
    Room { spill: Some(Arc::new(Files::new(scratch, MEMORY_BYTES))), ..Room::default() }
}

struct Files {
    folder: PathBuf,
    free_memory: Arc<AtomicUsize>,
    /// With its length.
    latest: Mutex<(Weak<File>, u64)>,
}

struct InMemory {
    page: Vec<u8>,
    free_memory: Arc<AtomicUsize>,
}

struct InFile {
    file: Arc<File>,
    offset: u64,
}

impl Files {
    fn new(folder: &Path, memory: usize) -> Self {
        let free_memory = Arc::new(memory.into());
        Self { folder: folder.to_owned(), free_memory, latest: Mutex::default() }
    }

    fn write(&self, page: &[u8]) -> std::io::Result<InFile> {
        let mut latest = self.latest.lock();
        let (file, offset) = match latest.0.upgrade() {
            Some(file) if latest.1 < FILE_BYTES => (file, latest.1),
            _ => (Arc::new(tempfile::tempfile_in(&self.folder)?), 0),
        };
        file.write_all_at(page, offset)?;
        *latest = (Arc::downgrade(&file), offset + page.len() as u64);
        Ok(InFile { file, offset })
    }
}

impl Spill for Files {
    /// What cannot be written stays in memory. A full disk is for the store and the journal to report.
    fn keep(&self, page: Vec<u8>) -> Box<dyn Kept> {
        let reserve = |free: usize| free.checked_sub(page.len());
        if self.free_memory.fetch_update(Ordering::Relaxed, Ordering::Relaxed, reserve).is_ok() {
            return Box::new(InMemory { page, free_memory: self.free_memory.clone() });
        }
        match self.write(&page) {
            Ok(written) => Box::new(written),
            Err(_) => Box::new(page),
        }
    }
}

impl Kept for InMemory {
    fn read(&self, range: Range<usize>) -> Vec<u8> {
        self.page.read(range)
    }
}

impl Drop for InMemory {
    fn drop(&mut self) {
        self.free_memory.fetch_add(self.page.len(), Ordering::Relaxed);
    }
}

impl Kept for InFile {
    /// Only a failing device can refuse. That ends the process as failing swap would, and the next
    /// run goes on from the journal.
    fn read(&self, range: Range<usize>) -> Vec<u8> {
        let mut bytes = vec![0; range.len()];
        let read = self.file.read_exact_at(&mut bytes, self.offset + range.start as u64);
        read.expect("the disk of the home's `work` folder gives back what was written to it");
        bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_come_back_from_memory_from_a_file_and_where_none_can_be_made() {
        let folder = tempfile::tempdir().unwrap();
        for (place, is_writable) in [("", true), ("absent", false)] {
            let files = Files::new(&folder.path().join(place), 25);
            let kept = Vec::from_iter((0..5).map(|n| files.keep(Vec::from_iter(n..n + 10))));
            assert!(kept.iter().zip(0..).all(|(page, n)| page.read(3..5) == [n + 3, n + 4]));
            assert_eq!(files.latest.lock().1, if is_writable { 30 } else { 0 });
            drop(kept);
            assert_eq!(files.free_memory.load(Ordering::Relaxed), 25);
            assert!(files.latest.lock().0.upgrade().is_none());
        }
    }
}
