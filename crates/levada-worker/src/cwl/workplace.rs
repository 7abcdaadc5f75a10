//! The folders in which a slot's CWL tools run, one after another.

use crate::command::{Copies, WorkFolder};
use crate::stop::Stop;
use anyhow::Result;
use levada_cwl::Tool;
use levada_cwl::tool::{Folders, Invocation};
use levada_cwl::value::entries_at;
use levada_model::{Digest, TreeEntry};
use levada_store::Store;
use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

pub struct Workplace {
    output: WorkFolder,
    temporary: WorkFolder,
    inputs: WorkFolder,
}

impl Workplace {
    pub fn new(root: &Path) -> Result<Self> {
        let folder = |name| WorkFolder::new(root.join(name));
        Ok(Self { output: folder("work")?, temporary: folder("tmp")?, inputs: folder("in")? })
    }

    pub fn folders(&self, tool: &Tool, is_contained: bool) -> Folders {
        let container = tool.container.as_ref().filter(|_| is_contained);
        let chosen = container.and_then(|it| it.output_directory.as_ref()).map(PathBuf::from);
        Folders {
            output: self.output.path.clone(),
            output_as_seen: chosen.unwrap_or_else(|| self.output.path.clone()),
            temporary: self.temporary.path.clone(),
            inputs: self.inputs.path.clone(),
            is_contained,
        }
    }

    pub fn empty(&mut self, copies: &mut Copies) -> Result<()> {
        copies.take_back(&self.inputs.path);
        self.output.empty(&[])?;
        self.temporary.empty(&[])?;
        // Nearly every tool needs the first folder of inputs.
        self.inputs.empty(&[self.inputs.path.join("0")])
    }
}

/// Makes a copy of all that the tool is to find. Directories of the same name merge.
pub fn furnish(
    invocation: &Invocation,
    folders: &Folders,
    store: &Store,
    copies: &mut Copies,
) -> Result<(), Stop> {
    let mut reader = store.reader();
    let mut made = HashSet::from([folders.output.clone()]);
    let mut written: HashMap<PathBuf, Digest> = HashMap::new();
    for (path, content) in &invocation.placements {
        for TreeEntry { path, file } in entries_at(&path.to_string_lossy(), content) {
            let path = PathBuf::from(path);
            let folder = path.parent().filter(|_| file.is_some()).unwrap_or(&path);
            if !made.contains(folder) {
                fs_err::create_dir_all(folder).map_err(|error| blame(error.into(), &path))?;
                made.insert(folder.to_owned());
            }
            if let Some(file) = file
                && written.insert(path.clone(), file.digest) != Some(file.digest)
            {
                copies.make(&mut reader, &file, &path).map_err(|error| blame(error, &path))?;
            }
        }
    }
    Ok(())
}

fn blame(error: anyhow::Error, path: &Path) -> Stop {
    let name = path.file_name().unwrap_or_default().display();
    match error.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
        Some(ErrorKind::AlreadyExists | ErrorKind::NotADirectory) => {
            Stop::invalid(format!("two different files need the name {name} in one directory"))
        }
        Some(ErrorKind::InvalidFilename | ErrorKind::InvalidInput) => {
            Stop::invalid(format!("the file system does not take the name {name}"))
        }
        _ => Stop::Fatal(error),
    }
}
