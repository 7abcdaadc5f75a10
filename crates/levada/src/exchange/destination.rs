//! Writing a file or a folder so that it appears whole or not at all, and replaces nothing unasked.

use crate::exit::invalid;
use crate::text;
use anyhow::{Context, Result, ensure};
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::Builder;

const DRAFT_PREFIX: &str = ".levada-export-";

pub fn file<T>(path: &Path, replaces: bool, fill: impl FnOnce(File) -> Result<T>) -> Result<T> {
    let shown = text::path(path);
    if let Ok(found) = path.symlink_metadata() {
        ensure!(found.is_file(), invalid(format!("{shown} is not a plain file; name another")));
        ensure!(replaces, invalid(format!("{shown} exists; name another file, or give --force")));
    }
    let mode = Permissions::from_mode(0o666);
    let draft = Builder::new().prefix(DRAFT_PREFIX).permissions(mode).tempfile_in(parent(path)?)?;
    let result = fill(draft.as_file().try_clone()?)?;
    draft.as_file().sync_all()?;
    let placed = if replaces { draft.persist(path) } else { draft.persist_noclobber(path) };
    placed.map_err(|failure| failure.error).with_context(|| format!("cannot write {shown}"))?;
    Ok(result)
}

pub fn folder<T>(path: &Path, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let shown = text::path(path);
    if let Ok(found) = path.symlink_metadata() {
        let is_empty = found.is_dir() && fs_err::read_dir(path)?.next().is_none();
        ensure!(is_empty, invalid(format!("{shown} exists; name a new or empty folder")));
    }
    let mut draft = Builder::new().prefix(DRAFT_PREFIX).tempdir_in(parent(path)?)?;
    let result = fill(draft.path())?;
    // This takes the place of an empty folder, and of nothing else.
    let placed = std::fs::rename(draft.path(), std::path::absolute(path)?);
    placed.with_context(|| format!("cannot write {shown}"))?;
    draft.disable_cleanup(true);
    Ok(result)
}

fn parent(path: &Path) -> Result<PathBuf> {
    let mut parent = std::path::absolute(path)?;
    parent.pop();
    ensure!(parent.is_dir(), invalid(format!("there is no folder {}", text::path(&parent))));
    Ok(parent)
}
