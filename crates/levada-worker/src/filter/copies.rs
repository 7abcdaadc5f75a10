//! Private copies of documents, for filters that take files.

use super::{Job, Stop};
use crate::staging;
use levada_model::plan::Binding;
use levada_model::{Content, Key};
use levada_store::Reader;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

pub use staging::remove_by_force as remove;

/// Where a document goes among a call's inputs.
pub fn place_of(binding: &Binding, key: &Key, extension: &str) -> String {
    staging::place_of(binding, "", key, extension)
}

/// Removes all but the empty folders that this step's copies go in: to make and remove those for
/// every call would cost more than a small copy.
pub fn clear(job: Job, inbox: &Path) -> io::Result<()> {
    let bindings = &job.step.bindings;
    let is_usable = |folder: &Path| {
        std::fs::symlink_metadata(folder).is_ok_and(|it| it.is_dir() && it.mode() & 0o700 == 0o700)
    };
    // A process in a container must get no chance to swap a folder for a link that leads out.
    let is_plain = job.host.contained.is_none() && bindings.iter().all(|it| it.placed_as.is_none());
    if !is_plain || !is_usable(inbox) {
        return remove(inbox);
    }
    for entry in fs_err::read_dir(inbox)? {
        let folder = entry?.path();
        if bindings.iter().any(|it| folder.ends_with(it.name.as_str())) && is_usable(&folder) {
            fs_err::read_dir(&folder)?.try_for_each(|entry| remove(&entry?.path()))?;
        } else {
            remove(&folder)?;
        }
    }
    Ok(())
}

pub fn make(reader: &mut Reader, content: &Content, inbox: &Path, place: &str) -> Result<(), Stop> {
    let path = inbox.join(place);
    let made = fs_err::create_dir_all(path.parent().unwrap_or(inbox)).map_err(anyhow::Error::from);
    made.and_then(|()| reader.materialise(content, &path)).map_err(|error| {
        staging::fault_of_workflow(place, &error).map_or(Stop::Fatal(error), Stop::Failed)
    })
}
