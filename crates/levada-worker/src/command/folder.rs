//! The directory that a slot's commands run in, one after another.

use crate::environment::c_path;
use crate::staging::remove_by_force;
use anyhow::Result;
use std::ffi::CString;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub struct WorkFolder {
    pub path: PathBuf,
    pub c_path: CString,
    /// As when it was made. A directory that has grown stays slow to list, so its size counts.
    mode_and_size: (u32, u64),
}

impl WorkFolder {
    /// Whoever used the path last has emptied it.
    pub fn new(path: PathBuf) -> Result<Self> {
        let file = std::fs::symlink_metadata(&path).or_else(|_| create(&path))?;
        Ok(Self { c_path: c_path(&path)?, path, mode_and_size: (file.mode(), file.size()) })
    }

    /// Whatever the command did to it, even if it removed it or put a link in its place. The
    /// `spared` folders may stay, empty: making a folder costs more than all else that we do.
    pub fn empty(&mut self, spared: &[PathBuf]) -> Result<()> {
        if !self.is_as_new(&self.path) || self.remove_entries(&self.path, spared).is_err() {
            remove_by_force(&self.path)?;
            let file = create(&self.path)?;
            self.mode_and_size = (file.mode(), file.size());
        }
        Ok(())
    }

    fn is_as_new(&self, folder: &Path) -> bool {
        std::fs::symlink_metadata(folder)
            .is_ok_and(|file| (file.mode(), file.size()) == self.mode_and_size)
    }

    fn remove_entries(&self, folder: &Path, spared: &[PathBuf]) -> io::Result<()> {
        for entry in std::fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            if !entry.file_type()?.is_dir() {
                std::fs::remove_file(path)?;
            } else if spared.iter().any(|kept| kept.starts_with(&path)) && self.is_as_new(&path) {
                self.remove_entries(&path, spared)?;
            } else {
                std::fs::remove_dir_all(path)?;
            }
        }
        Ok(())
    }
}

fn create(path: &Path) -> io::Result<Metadata> {
    fs_err::create_dir_all(path)?;
    fs_err::symlink_metadata(path)
}
