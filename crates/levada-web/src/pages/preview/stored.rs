//! Reading any part of a document, however large the whole.

use levada_model::{Content, Place};
use levada_store::Store;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub struct Stored {
    pub size: u64,
    bytes: Bytes,
}

enum Bytes {
    Held(Vec<u8>),
    InFile(File),
}

impl From<Vec<u8>> for Stored {
    fn from(bytes: Vec<u8>) -> Self {
        Self { size: bytes.len() as u64, bytes: Bytes::Held(bytes) }
    }
}

impl Stored {
    /// The error is for the user. The store's own would name the server's files.
    pub fn open(store: &Store, content: &Content) -> Result<Self, &'static str> {
        let open = || -> anyhow::Result<Self> {
            let Some(path) = store.file_of(content) else {
                return Ok(store.reader().read(content)?.to_vec().into());
            };
            let file = File::open(path)?;
            store.confirm(content)?;
            Ok(Self { size: content.size, bytes: Bytes::InFile(file) })
        };
        open().map_err(|_| match content.place {
            Place::Tree(_) => "the document is a directory; give the `path` of one of its files",
            Place::Source { .. } => "the input's file has changed, or the server cannot read it",
            Place::Dropped(_) => "the document was not kept (`keep`, or `gc`)",
            _ => "the store does not have the document; `levada verify` says whether it was lost",
        })
    }

    /// Fewer at the end.
    pub fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let offset = offset.min(self.size);
        let length = (self.size - offset).min(length as u64) as usize;
        match &self.bytes {
            Bytes::Held(bytes) => Ok(bytes[offset as usize..][..length].to_vec()),
            Bytes::InFile(file) => {
                let mut part = vec![0; length];
                file.read_exact_at(&mut part, offset).map(|()| part)
            }
        }
    }
}
