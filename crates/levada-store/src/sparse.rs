//! Copies that take no more room than a file with holes does.

use std::fs::{File, Metadata};
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::MetadataExt;

/// Whether so much of the file is holes that it pays to look for zeros while copying it.
pub fn is_sparse(file: &Metadata) -> bool {
    file.blocks().saturating_mul(512) < file.len() / 2
}

/// Writes to a new file, and leaves a hole for each piece that is all zeros. It must be flushed.
pub struct Sparse<'a>(pub &'a File);

impl Write for Sparse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        static ZEROS: [u8; 4096] = [0; _];
        if !bytes.chunks(ZEROS.len()).all(|block| ZEROS.starts_with(block)) {
            return self.0.write(bytes);
        }
        self.0.seek(SeekFrom::Current(bytes.len() as i64))?;
        Ok(bytes.len())
    }

    /// A hole at the end counts only once the length says so.
    fn flush(&mut self) -> io::Result<()> {
        let length = self.0.stream_position()?;
        self.0.set_len(length)
    }
}
