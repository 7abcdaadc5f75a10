//! The store, as CWL values use it.

use anyhow::Result;
use levada_cwl::value::Shelf;
use levada_model::Content;
use levada_store::{Reader, Store};
use std::io::{self, Write};

pub struct StoreShelf<'s> {
    pub store: &'s Store,
    pub reader: Reader<'s>,
}

/// Marks an error as the machine's, where most are the tool's.
#[derive(Debug)]
pub struct StoreFault;

impl std::fmt::Display for StoreFault {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("cannot use the store")
    }
}

impl Shelf for StoreShelf<'_> {
    fn read(&mut self, content: &Content) -> Result<Vec<u8>> {
        self.reader.read(content).map(Vec::from).map_err(|error| error.context(StoreFault))
    }

    fn put(&mut self, bytes: Vec<u8>) -> Result<Content> {
        self.store.put(bytes).map_err(|error| error.context(StoreFault))
    }

    fn read_start(&mut self, content: &Content, length: usize) -> Result<Vec<u8>> {
        let mut start = Start { bytes: Vec::new(), length };
        self.reader.copy_to(content, &mut start).map_err(|error| error.context(StoreFault))?;
        Ok(start.bytes)
    }
}

/// Keeps the first bytes of what is written to it.
struct Start {
    bytes: Vec<u8>,
    length: usize,
}

impl Write for Start {
    fn write(&mut self, more: &[u8]) -> io::Result<usize> {
        self.bytes.extend(more.iter().take(self.length - self.bytes.len()));
        Ok(more.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
