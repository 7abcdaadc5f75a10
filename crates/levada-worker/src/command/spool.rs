//! What a command prints to be kept: in memory while it is small, and then in a file.

use anyhow::Result;
use levada_model::Content;
use levada_store::{PACKED_BYTES, Store};
use std::io::{PipeReader, Read, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

/// Of the pipe and of each read, once there is a file: fewer turns between the command and us.
/// All of a user's pipes may take only 64 MiB.
const WIDE_BYTES: usize = 256 << 10;
/// The disk starts on each such stretch while the command runs, so that the sync finds little to do.
const WRITEBACK_BYTES: usize = 32 << 20;

/// Dropping it removes the file.
pub struct Spool {
    bytes: Vec<u8>,
    path: PathBuf,
    file: Option<fs_err::File>,
    wide_buffer: Vec<u8>,
    /// Since the disk was last set to work.
    unwritten: usize,
}

impl Spool {
    pub fn new(path: PathBuf) -> Self {
        Self { bytes: Vec::new(), path, file: None, wide_buffer: Vec::new(), unwritten: 0 }
    }

    /// `None` once it is at its path.
    pub fn in_memory(&self) -> Option<&[u8]> {
        self.file.is_none().then_some(&self.bytes)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads once, and says how much came.
    pub fn read_from(&mut self, pipe: &mut PipeReader, buffer: &mut [u8]) -> Result<usize> {
        let Some(file) = &mut self.file else {
            let length = pipe.read(buffer)?;
            return self.push(&buffer[..length]).map(|()| length);
        };
        if self.wide_buffer.is_empty() {
            levada_sys::resize_pipe(pipe.as_fd(), WIDE_BYTES as i32);
            self.wide_buffer = vec![0; WIDE_BYTES];
        }
        let length = pipe.read(&mut self.wide_buffer)?;
        file.write_all(&self.wide_buffer[..length])?;
        self.unwritten += length;
        if self.unwritten >= WRITEBACK_BYTES {
            levada_sys::start_writeback(file.file());
            self.unwritten = 0;
        }
        Ok(length)
    }

    pub fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if self.file.is_none() && (self.bytes.len() + bytes.len()) as u64 > PACKED_BYTES {
            let file = self.file.insert(fs_err::File::create(&self.path)?);
            file.write_all(&std::mem::take(&mut self.bytes))?;
        }
        match &mut self.file {
            Some(file) => file.write_all(bytes)?,
            None => self.bytes.extend_from_slice(bytes),
        }
        Ok(())
    }

    pub fn store(&mut self, store: &Store) -> Result<Content> {
        match self.file {
            Some(_) => store.adopt(&self.path),
            None => store.put(std::mem::take(&mut self.bytes)),
        }
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        if self.file.is_some() {
            let _ = std::fs::remove_file(&self.path);
        }
    }
}
