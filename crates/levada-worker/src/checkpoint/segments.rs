//! The outputs that a stateful filter has made so far, as files of its checkpoint.
//!
//! Each checkpoint adds a segment with the new ones, and the segments before it are not stored
//! again. Small ones are merged as they come, so that their number stays low.

use anyhow::{Context, Result};
use levada_model::record::{Output, Outputs};
use levada_model::{Content, Place};
use levada_store::{PACKED_BYTES, Store};
use std::io::{BufRead, BufReader, BufWriter, Read, Write};
use std::path::PathBuf;

/// A segment of this size is not merged any further.
const FULL_BYTES: u64 = 64 << 20;

/// Segment `n` is the file of that name. For each output it has a length, the output in postcard,
/// and the bytes of its files that are not inline.
pub struct Segments {
    folder: PathBuf,
    sizes: Vec<u64>,
    /// How many outputs they hold.
    count: usize,
}

fn is_inline(file: &Content) -> bool {
    matches!(file.place, Place::Inline(_))
}

impl Segments {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder, sizes: Vec::new(), count: 0 }
    }

    fn path(&self, number: usize) -> PathBuf {
        self.folder.join(number.to_string())
    }

    /// Takes over those that lie in its folder, and puts their outputs in the store.
    pub fn read(&mut self, store: &Store) -> Result<Outputs> {
        let mut outputs = Outputs::new();
        while let Ok(file) = fs_err::File::open(self.path(self.sizes.len())) {
            self.sizes.push(file.metadata()?.len());
            let mut file = BufReader::new(file);
            while !file.fill_buf()?.is_empty() {
                outputs.push(self.read_output(&mut file, store)?);
            }
        }
        self.count = outputs.len();
        Ok(outputs)
    }

    fn read_output(&self, file: &mut impl Read, store: &Store) -> Result<Output> {
        let mut length = [0; 8];
        file.read_exact(&mut length)?;
        let mut output: Output = postcard::from_bytes(&bytes(file, u64::from_le_bytes(length))?)?;
        output.content = output.content.map_files(|content| {
            let stored = if is_inline(content) {
                content.clone()
            } else if content.size <= PACKED_BYTES {
                store.put(bytes(file, content.size)?)?
            } else {
                let large = self.folder.join("large");
                std::io::copy(&mut file.take(content.size), &mut fs_err::File::create(&large)?)?;
                let adopted = store.adopt(&large)?;
                // The store leaves it if it has the same bytes.
                let _ = std::fs::remove_file(large);
                adopted
            };
            let is_same = stored.digest == content.digest;
            is_same.then(|| content.moved(stored.place)).context("an output is not as it was saved")
        })?;
        Ok(output)
    }

    /// Adds those of the `outputs` that it does not hold yet. After an error it is of no use.
    pub fn extend(&mut self, outputs: &[Output], store: &Store) -> Result<()> {
        if outputs.len() == self.count {
            return Ok(());
        }
        fs_err::create_dir_all(&self.folder)?;
        let path = self.path(self.sizes.len());
        let (mut file, mut reader) = (BufWriter::new(fs_err::File::create(&path)?), store.reader());
        for output in &outputs[self.count..] {
            let content = output.content.map_files(|file| {
                anyhow::Ok(if is_inline(file) { file.clone() } else { file.moved(Place::Object) })
            })?;
            let head = postcard::to_stdvec(&Output { content, ..output.clone() })?;
            file.write_all(&(head.len() as u64).to_le_bytes())?;
            file.write_all(&head)?;
            for content in output.content.files().filter(|file| !is_inline(file)) {
                reader.copy_to(content, &mut file)?;
            }
        }
        file.flush()?;
        self.sizes.push(fs_err::metadata(path)?.len());
        self.count = outputs.len();
        self.merge()
    }

    /// Like the carries of a binary counter, so that a byte is copied only a few times.
    fn merge(&mut self) -> Result<()> {
        while let [.., before, last] = self.sizes[..]
            && before < FULL_BYTES.min(2 * last)
        {
            let at = self.sizes.len() - 2;
            let mut target = fs_err::OpenOptions::new().append(true).open(self.path(at))?;
            std::io::copy(&mut fs_err::File::open(self.path(at + 1))?, &mut target)?;
            fs_err::remove_file(self.path(at + 1))?;
            self.sizes.splice(at.., [before + last]);
        }
        Ok(())
    }
}

fn bytes(file: &mut impl Read, length: u64) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact(&mut bytes)?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn outputs_come_back_whole_from_few_segments() -> Result<()> {
        let folder = tempfile::tempdir()?;
        let store = Store::in_transit(&folder.path().join("store"), 1 << 20)?;
        let mut segments = Segments::new(folder.path().join("outputs"));
        let (mut outputs, mut seed) = (Vec::new(), 7_u64);
        for round in 0..200 {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            for _ in 0..seed >> 62 {
                let size = if round == 150 { 2 << 20 } else { (seed >> 32) as usize % 100 };
                let content = store.put(vec![outputs.len() as u8; size])?;
                outputs.push(Output { call: Some(round), ..Output::new(".bin", content) });
            }
            segments.extend(&outputs, &store)?;
            assert!(segments.sizes.len() <= 12);
        }
        let read = Segments::new(segments.folder).read(&store)?;
        assert_eq!(read.len(), outputs.len());
        for (read, written) in read.iter().zip(&outputs) {
            assert_eq!(read.call, written.call);
            assert!(store.reader().read(&read.content)? == store.reader().read(&written.content)?);
        }
        Ok(())
    }
}
