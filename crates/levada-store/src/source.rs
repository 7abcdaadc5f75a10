//! Hashing the user's files, and noticing that they changed.

use crate::hashing;
use anyhow::{Context, Result, anyhow, bail};
use levada_model::{Content, Digest, Place, SourceFile, Stamp, TreeEntry};
use std::fs::Metadata;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Describes one of the user's files where it lies. `known` may give the digest for a stamp, which
/// saves reading the file.
pub fn hash_file(path: PathBuf, known: impl FnOnce(&Stamp) -> Option<Digest>) -> Result<Content> {
    let metadata = fs_err::metadata(&path)?;
    if !metadata.is_file() {
        bail!("{} is not a regular file", path.display());
    }
    let stamp = Stamp::from(&metadata);
    let digest = match known(&stamp) {
        Some(digest) => digest,
        None => {
            let file = fs_err::File::open(&path)?;
            let (digest, size) = hashing::hash_sized(file.file(), stamp.size)
                .with_context(|| format!("cannot read {}", path.display()))?;
            if size != stamp.size || Stamp::from(&file.metadata()?) != stamp {
                return Err(changed(&path));
            }
            digest
        }
    };
    let place = Place::Source { file: Arc::new(SourceFile { path, stamp }), offset: 0 };
    Ok(Content { digest, size: stamp.size, executable: is_executable(&metadata), place })
}

/// Describes a directory, with `describe` for each of its files. Links are followed, so that the
/// result stands alone.
pub fn walk_tree(
    root: &Path,
    mut describe: impl FnMut(&Path) -> Result<Content>,
) -> Result<Content> {
    // Listed first, since `describe` may move files away.
    let found: Vec<_> = walkdir::WalkDir::new(root)
        .follow_links(true)
        .min_depth(1)
        .into_iter()
        .collect::<Result<_, _>>()
        .map_err(|error| match error.path().filter(|it| it.is_symlink() && !it.exists()) {
            Some(link) => anyhow!("{} is a broken link", link.display()),
            None => anyhow!("{error}"),
        })?;
    let mut entries = Vec::new();
    for (at, entry) in found.iter().enumerate() {
        let is_folder = entry.file_type().is_dir();
        if is_folder && found.get(at + 1).is_some_and(|next| next.depth() > entry.depth()) {
            continue;
        }
        let path = entry.path().strip_prefix(root)?.to_str();
        let path = path.with_context(|| format!("{:?} is not a UTF-8 name", entry.path()))?;
        let file = if is_folder { None } else { Some(describe(entry.path())?) };
        entries.push(TreeEntry { path: path.to_owned(), file });
    }
    Ok(Content::tree(entries))
}

pub fn is_executable(file: &Metadata) -> bool {
    file.permissions().mode() & 0o100 != 0
}

pub fn confirm(source: &SourceFile, digest: Digest) -> Result<()> {
    let now = hash_file(source.path.clone(), |stamp| (*stamp == source.stamp).then_some(digest))?;
    if now.digest == digest { Ok(()) } else { Err(changed(&source.path)) }
}

pub fn changed(path: &Path) -> anyhow::Error {
    anyhow!("{} changed while it was in use; run again once it is complete", path.display())
}
