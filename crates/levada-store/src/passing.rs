//! Documents that are not kept: their bytes last as long as something refers to them.

use anyhow::Result;
use levada_model::Hold;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tempfile::{NamedTempFile, TempPath};

#[derive(Clone)]
pub struct Passage {
    folder: PathBuf,
    limit: u64,
    in_memory: Arc<AtomicU64>,
}

pub enum Passing {
    Memory {
        bytes: Arc<Vec<u8>>,
        in_memory: Arc<AtomicU64>,
    },
    /// Never synced, and removed when dropped.
    File {
        path: TempPath,
        size: u64,
    },
}

impl Passage {
    pub fn new(folder: &Path, limit: u64) -> Self {
        Self { folder: folder.to_owned(), limit, in_memory: Arc::default() }
    }

    /// Spills rather than wait, since the consumer that would make room may come much later.
    pub fn take_batch(&self, bytes: Arc<Vec<u8>>) -> Result<Hold> {
        let size = bytes.capacity() as u64;
        let reserve = |held: u64| (held + size <= self.limit).then_some(held + size);
        if self.in_memory.fetch_update(Ordering::Relaxed, Ordering::Relaxed, reserve).is_ok() {
            return Ok(Hold::new(Arc::new(Passing::Memory {
                bytes,
                in_memory: self.in_memory.clone(),
            })));
        }
        let mut file = NamedTempFile::new_in(&self.folder)?;
        file.write_all(&bytes)?;
        Ok(Hold::new(Arc::new(Passing::File {
            path: file.into_temp_path(),
            size: bytes.len() as u64,
        })))
    }

    pub fn take_file(&self, file: &Path, size: u64) -> Result<Hold> {
        // Not a rename over a placeholder, at which ext4 would write the file out.
        let moved = tempfile::Builder::new()
            .rand_bytes(16)
            .make_in(&self.folder, |to| fs_err::rename(file, to))?;
        Ok(Hold::new(Arc::new(Passing::File { path: moved.into_temp_path(), size })))
    }
}

impl Passing {
    pub fn bytes(&self) -> Option<Arc<Vec<u8>>> {
        match self {
            Self::Memory { bytes, .. } => Some(bytes.clone()),
            Self::File { .. } => None,
        }
    }

    pub fn file(&self) -> Option<PathBuf> {
        match self {
            Self::Memory { .. } => None,
            Self::File { path, .. } => Some(path.to_path_buf()),
        }
    }

    pub fn file_of_size(&self, wanted: u64) -> Option<PathBuf> {
        self.file().filter(|_| matches!(self, Self::File { size, .. } if *size == wanted))
    }
}

impl Drop for Passing {
    fn drop(&mut self) {
        if let Self::Memory { bytes, in_memory } = self {
            in_memory.fetch_sub(bytes.capacity() as u64, Ordering::Relaxed);
        }
    }
}
