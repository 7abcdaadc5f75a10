//! Symbolic links in a command's checkpoint, such as `latest`, which must come back as links.

use anyhow::{Context, Result, ensure};
use levada_model::{Content, TreeEntry};
use std::path::{Component, Path, PathBuf};

/// A link is an entry without a file, whose path is its own, then this, then its target.
const ARROW: char = '\0';

/// An entry's own path and its target, if it is a link.
pub fn link_of(entry: &TreeEntry) -> Option<(&str, &str)> {
    entry.path.split_once(ARROW)
}

/// Describes a directory. A link that leads out of it to a file stands for that file.
pub fn walk(root: &Path, mut describe: impl FnMut(&Path) -> Result<Content>) -> Result<Content> {
    let mut entries = Vec::new();
    for found in walkdir::WalkDir::new(root).min_depth(1) {
        let found = found?;
        let (mut path, mut file) = (text(found.path().strip_prefix(root)?)?, None);
        if found.file_type().is_symlink() {
            let target = fs_err::read_link(found.path())?;
            if let Some(inside) = within(root, found.depth() - 1, &target) {
                path = format!("{path}{ARROW}{}", text(&inside)?);
            } else {
                ensure!(
                    found.path().is_file(),
                    "the link `{path}` leads out of the checkpoint's directory, and not to a file"
                );
                file = Some(describe(found.path())?);
            }
        } else if !found.file_type().is_dir() {
            file = Some(describe(found.path())?);
        }
        entries.push(TreeEntry { path, file });
    }
    Ok(Content::tree(entries))
}

fn text(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).with_context(|| format!("{path:?} is not a UTF-8 name"))
}

/// The target of a link so many folders below `root`, unless it leaves that. It is made relative,
/// since the next attempt has another root.
fn within(root: &Path, depth: usize, target: &Path) -> Option<PathBuf> {
    let relative = match target.strip_prefix(root) {
        Ok(rest) if depth == 0 && rest.as_os_str().is_empty() => ".".into(),
        Ok(rest) => Path::new(&"../".repeat(depth)).join(rest),
        Err(_) => target.to_owned(),
    };
    relative.components().try_fold(depth, |depth, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    })?;
    Some(relative)
}
