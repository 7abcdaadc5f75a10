//! What commands and filters share in laying out a folder of inputs, and in clearing it.

use levada_model::Key;
use levada_model::plan::Binding;
use levada_model::record::Failure;
use std::fs::Permissions;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// Where a document goes: as `as:` says, or else under `prefix` in a folder named for its input.
pub fn place_of(binding: &Binding, prefix: &str, key: &Key, extension: &str) -> String {
    let name = &binding.name;
    let Some(template) = &binding.placed_as else {
        return format!("{prefix}{name}/{}", key.to_path(name, extension));
    };
    key.fill(template, name, extension)
}

/// A path that is taken or impossible is the workflow's fault, and anything else the machine's.
pub fn fault_of_workflow(path: &str, error: &anyhow::Error) -> Option<Box<Failure>> {
    let message = match error.downcast_ref::<io::Error>()?.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => format!(
            "two inputs need the path {path}; give each a place of its own with `as:` and `{{key}}`"
        ),
        ErrorKind::InvalidFilename => {
            format!("an input's path is too long for the file system: {path}")
        }
        _ => return None,
    };
    Some(Failure::invalid(message))
}

/// Removes a file or a directory, if it is still there, whatever a step made of its permissions.
pub fn remove_by_force(path: &Path) -> io::Result<()> {
    match std::fs::symlink_metadata(path) {
        Err(_) => Ok(()),
        Ok(file) if !file.is_dir() => fs_err::remove_file(path),
        Ok(_) if std::fs::remove_dir_all(path).is_ok() => Ok(()),
        Ok(_) => {
            let mut folders = vec![path.to_owned()];
            while let Some(folder) = folders.pop() {
                let _ = std::fs::set_permissions(&folder, Permissions::from_mode(0o700));
                let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
                let inner = entries.filter(|entry| entry.file_type().is_ok_and(|t| t.is_dir()));
                folders.extend(inner.map(|entry| entry.path()));
            }
            fs_err::remove_dir_all(path)
        }
    }
}
