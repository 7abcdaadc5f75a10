//! An instance's state as a file. MessagePack keeps what JSON would not: NaN, and keys of any type.

use crate::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::Path;

const FILE: &str = "instance.msgpack";

/// Both take the folder of the state.
pub struct Saving<S> {
    pub save: fn(&S, &Path) -> Result,
    pub restore: fn(&Path) -> Result<S>,
}

impl<S: Serialize + DeserializeOwned> Saving<S> {
    pub fn with_serde() -> Self {
        Self {
            save: |instance, folder| {
                let mut file = BufWriter::new(File::create(folder.join(FILE))?);
                rmp_serde::encode::write_named(&mut file, instance)?;
                Ok(file.flush()?)
            },
            restore: |folder| {
                Ok(rmp_serde::from_read(BufReader::new(File::open(folder.join(FILE))?))?)
            },
        }
    }
}
