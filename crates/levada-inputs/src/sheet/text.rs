//! The decoded lines of a sheet that is a text file.

use anyhow::{Result, bail, ensure};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

pub const MAX_ROW_BYTES: usize = 16 << 20;

/// Its number from 1, and its text.
pub type Line = (u64, String);

/// Reads UTF-8, or UTF-16 that has a byte-order mark. Lines end in `\n`, `\r\n` or `\r`.
pub struct Lines {
    reader: BufReader<DecodeReaderBytes<File, Vec<u8>>>,
    number: u64,
}

impl Lines {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path)?;
        let decoded =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
        Ok(Self { reader: BufReader::with_capacity(64 << 10, decoded), number: 0 })
    }

    fn read(&mut self) -> Result<Option<Line>> {
        if self.reader.fill_buf()?.is_empty() {
            return Ok(None);
        }
        self.number += 1;
        let (number, mut bytes) = (self.number, Vec::new());
        loop {
            let available = self.reader.fill_buf()?;
            let length = memchr::memchr3(b'\n', b'\r', 0, available).unwrap_or(available.len());
            let end = available.get(length).copied();
            bytes.extend_from_slice(&available[..length]);
            self.reader.consume(length + usize::from(end.is_some()));
            check_row_size(number, bytes.len())?;
            match end {
                Some(0) => bail!(
                    "line {number} holds a NUL byte, so the file is binary, or UTF-16 with no \
                     byte-order mark; save it as CSV UTF-8, or name a workbook `.xlsx`"
                ),
                Some(b'\r') if self.reader.fill_buf()?.starts_with(b"\n") => self.reader.consume(1),
                None if length > 0 => continue,
                _ => {}
            }
            let Ok(text) = String::from_utf8(bytes) else {
                bail!("line {number} is not in the UTF-8 encoding; save the file as CSV UTF-8");
            };
            return Ok(Some((number, text)));
        }
    }
}

impl Iterator for Lines {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Result<Line>> {
        self.read().transpose()
    }
}

pub fn check_row_size(line: u64, bytes: usize) -> Result<()> {
    ensure!(
        bytes <= MAX_ROW_BYTES,
        "line {line}: the row is longer than the limit of {} MiB; \
         look for a quote that is not closed, and keep large values in files",
        MAX_ROW_BYTES >> 20
    );
    Ok(())
}
