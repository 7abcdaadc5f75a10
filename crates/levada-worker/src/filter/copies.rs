//! Private copies of documents, for filters that take files.

use super::Stop;
use crate::staging;
use levada_model::plan::Binding;
use levada_model::{Content, Key};
use levada_store::Reader;
use std::path::Path;

pub use staging::remove_by_force as remove;

/// Where a document goes among a call's inputs.
pub fn place_of(binding: &Binding, key: &Key, extension: &str) -> String {
    staging::place_of(binding, "", key, extension)
}

pub fn make(reader: &mut Reader, content: &Content, inbox: &Path, place: &str) -> Result<(), Stop> {
    let path = inbox.join(place);
    let made = fs_err::create_dir_all(path.parent().unwrap_or(inbox)).map_err(anyhow::Error::from);
    made.and_then(|()| reader.materialise(content, &path)).map_err(|error| {
        staging::fault_of_workflow(place, &error).map_or(Stop::Fatal(error), Stop::Failed)
    })
}
