//! Private copies of documents, for filters that take files.

use super::Stop;
use levada_model::plan::Binding;
use levada_model::record::Failure;
use levada_model::{Content, Key};
use levada_store::Reader;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Where a document goes among a call's inputs.
pub fn place_of(binding: &Binding, key: &Key, extension: &str) -> String {
    let name = &binding.name;
    let Some(template) = &binding.placed_as else {
        return format!("{name}/{}", key.to_path(name, extension));
    };
    let template = template.replace(".{ext}", "{ext}");
    let pieces = template.split("{key}").map(|text| text.replace("{ext}", extension));
    pieces.collect::<Vec<_>>().join(&key.to_path(name, ""))
}

/// A place that is taken or impossible is the workflow's fault, and anything else the machine's.
pub fn make(reader: &mut Reader, content: &Content, inbox: &Path, place: &str) -> Result<(), Stop> {
    let path = inbox.join(place);
    let made = fs_err::create_dir_all(path.parent().unwrap_or(inbox)).map_err(anyhow::Error::from);
    made.and_then(|()| reader.materialise(content, &path)).map_err(|error| {
        match error.downcast_ref::<io::Error>().map(io::Error::kind) {
            Some(ErrorKind::AlreadyExists | ErrorKind::NotADirectory) => {
                Failure::invalid(format!("two inputs need the path {place}")).into()
            }
            Some(ErrorKind::InvalidFilename) => {
                Failure::invalid(format!("an input's path is too long: {place}")).into()
            }
            _ => Stop::Fatal(error),
        }
    })
}

/// Removes a file or a directory, if it is still there.
pub fn remove(path: &Path) -> io::Result<()> {
    match std::fs::symlink_metadata(path) {
        Ok(file) if file.is_dir() => fs_err::remove_dir_all(path),
        Ok(_) => fs_err::remove_file(path),
        Err(_) => Ok(()),
    }
}
