//! Stores the files that a tool's output object names.

use super::refusal;
use crate::Context;
use crate::stop::Stop;
use anyhow::{Result, ensure};
use levada_cwl::tool::Folders;
use levada_cwl::value::{Files, local_paths, location};
use levada_model::{Content, Place, TreeEntry};
use serde_json::Value;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Finds all before it stores any, since storing moves files that links may lead to.
pub fn store(
    made: &Value,
    folders: &Folders,
    context: &Context,
    files: &mut Files,
) -> Result<(), Stop> {
    let mut origins = HashMap::new();
    let mut shapes = HashMap::new();
    for (path, is_directory) in local_paths(made) {
        // An input that is only passed on is what it was given as.
        let is_input =
            path.starts_with(&folders.inputs) && files.find(&location::of_path(&path)).is_some();
        if is_input || shapes.contains_key(&path) {
            continue;
        }
        let mut note = |path: &Path| {
            origins.insert(path.to_owned(), origin(path, folders)?);
            Ok(Content::inline(&[]))
        };
        let shape = match is_directory {
            true => folders.within_reach(&path).and_then(|_| levada_store::walk_tree(&path, note)),
            false => note(&path),
        };
        shapes.insert(path, shape.map_err(refusal)?);
    }
    let mut stored: HashMap<&Path, Content> = HashMap::new();
    let mut content_of = |path: &Path| {
        let (real_path, is_shared) = &origins[path];
        let content = match stored.get(real_path.as_path()) {
            Some(content) => return anyhow::Ok(content.clone()),
            None if *is_shared => context.store.copy_in(real_path, &context.scratch)?,
            None => context.store.adopt(real_path)?,
        };
        stored.insert(real_path, content.clone());
        Ok(content)
    };
    for (path, shape) in shapes {
        let content = match &shape.place {
            Place::Tree(entries) => {
                let entry = |TreeEntry { path: name, file }: &TreeEntry| {
                    let file = file.as_ref().map(|_| content_of(&path.join(name))).transpose()?;
                    Ok(TreeEntry { path: name.clone(), file })
                };
                Content::tree(entries.iter().map(entry).collect::<Result<_>>()?)
            }
            _ => content_of(&path)?,
        };
        files.know(location::of_path(&path), content);
    }
    Ok(())
}

/// A link that a container made may name the output directory as it was called there.
pub fn mend_links(folders: &Folders) -> Result<()> {
    if folders.output_as_seen == folders.output {
        return Ok(());
    }
    let entries =
        walkdir::WalkDir::new(&folders.output).follow_root_links(false).into_iter().flatten();
    for link in Vec::from_iter(entries.filter(|entry| entry.path_is_symlink())) {
        if let Ok(rest) = fs_err::read_link(link.path())?.strip_prefix(&folders.output_as_seen) {
            fs_err::remove_file(link.path())?;
            fs_err::os::unix::fs::symlink(folders.output.join(rest), link.path())?;
        }
    }
    Ok(())
}

/// The real path, and whether the file has other names too.
fn origin(path: &Path, folders: &Folders) -> Result<(PathBuf, bool)> {
    let mut file = fs_err::symlink_metadata(path)?;
    // The usual case needs no search for links.
    let is_plain =
        file.is_file() && path.parent() == Some(&folders.output) && !folders.output.is_symlink();
    let real_path = if is_plain { path.to_owned() } else { folders.within_reach(path)? };
    if !is_plain {
        file = fs_err::metadata(&real_path)?;
    }
    ensure!(file.is_file(), "{} is not a regular file", path.display());
    if file.mode() & 0o004 == 0 {
        fs_err::File::open(&real_path)?;
    }
    Ok((real_path, file.nlink() > 1))
}
