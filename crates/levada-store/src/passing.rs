//! Documents that are not kept: their bytes last as long as something refers to them.

use crate::spares::Spares;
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
    pub spares: Arc<Spares>,
}

pub enum Passing {
    Memory {
        bytes: Arc<Vec<u8>>,
        in_memory: Arc<AtomicU64>,
    },
    /// Never synced. When it is dropped, the file is removed or becomes a spare.
    File {
        path: Option<TempPath>,
        size: u64,
        spares: Arc<Spares>,
    },
}

impl Passage {
    pub fn new(folder: &Path, limit: u64) -> Self {
        let spares = Arc::new(Spares::new(limit));
        Self { folder: folder.to_owned(), limit, in_memory: Arc::default(), spares }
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
        Ok(self.hold_file(file.into_temp_path(), bytes.len() as u64))
    }

    pub fn take_file(&self, file: &Path, size: u64) -> Result<Hold> {
        // Not a rename over a placeholder, at which ext4 would write the file out.
        let moved = tempfile::Builder::new()
            .rand_bytes(16)
            .make_in(&self.folder, |to| fs_err::rename(file, to))?;
        Ok(self.hold_file(moved.into_temp_path(), size))
    }

    fn hold_file(&self, path: TempPath, size: u64) -> Hold {
        Hold::new(Arc::new(Passing::File { path: Some(path), size, spares: self.spares.clone() }))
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
            Self::File { path, .. } => path.as_deref().map(Path::to_owned),
        }
    }

    pub fn file_of_size(&self, wanted: u64) -> Option<PathBuf> {
        self.file().filter(|_| matches!(self, Self::File { size, .. } if *size == wanted))
    }
}

impl Drop for Passing {
    fn drop(&mut self) {
        match self {
            Self::Memory { bytes, in_memory } => {
                in_memory.fetch_sub(bytes.capacity() as u64, Ordering::Relaxed);
            }
            Self::File { path, size, spares } => {
                path.take().into_iter().for_each(|path| spares.offer(path, *size));
            }
        }
    }
}
