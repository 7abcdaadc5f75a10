//! Writing documents out, to a stream or as files, in bounded memory.

use crate::sparse::{self, Sparse};
use crate::{PACKED_BYTES, Reader, hashing};
use anyhow::{Context, Result};
use fs_err::File;
use fs_err::os::unix::fs::OpenOptionsExt;
use levada_model::{Content, Place, Stamp, TreeEntry};
use levada_sys::LONGEST_TICK;
use std::io::{BufReader, Write};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

/// A smaller file is as quickly read and hashed as it is checked by its stamp.
const STAMPED_BYTES: u64 = 64 << 10;

/// Makes a directory's folders at a new path, and has `make_file` make each of its files.
pub fn make_tree(
    entries: &[TreeEntry],
    target: &Path,
    mut make_file: impl FnMut(&Content, &Path) -> Result<()>,
) -> Result<()> {
    fs_err::create_dir(target)?;
    for entry in entries {
        let path = target.join(&entry.path);
        match &entry.file {
            Some(file) => {
                fs_err::create_dir_all(path.parent().unwrap_or(target))?;
                make_file(file, &path)?;
            }
            None => fs_err::create_dir_all(path)?,
        }
    }
    Ok(())
}

impl Reader<'_> {
    /// Streams a document of any size.
    pub fn copy_to(&mut self, content: &Content, target: &mut impl Write) -> Result<()> {
        match self.large_file(content)? {
            Some(file) => self.copy_file(content, &file, target),
            None => Ok(target.write_all(self.read(content)?)?),
        }
    }

    /// Makes a writable copy of a file or directory at a new path whose parent exists.
    pub fn materialise(&mut self, content: &Content, target: &Path) -> Result<()> {
        if let Place::Tree(entries) = &content.place {
            return make_tree(entries, target, |file, path| self.materialise(file, path));
        }
        let mode = if content.executable { 0o777 } else { 0o666 };
        let file =
            fs_err::OpenOptions::new().write(true).create_new(true).mode(mode).open(target)?;
        self.fill(content, file.file())
            .with_context(|| format!("cannot write {}", target.display()))
    }

    fn fill(&mut self, content: &Content, mut target: &std::fs::File) -> Result<()> {
        let Some(source) = self.large_file(content)?.or_else(|| self.settled_file(content)) else {
            return Ok(target.write_all(self.read(content)?)?);
        };
        if levada_sys::share_blocks(source.file(), target) {
            self.store.confirm(content)
        } else if sparse::is_sparse(&source.metadata()?) {
            let mut target = Sparse(target);
            self.copy_file(content, &source, &mut target)?;
            Ok(target.flush()?)
        } else {
            self.copy_file(content, &source, &mut target)
        }
    }

    /// An object that has yet to be checked is hashed on the way, so that it is read only once.
    fn copy_file(&self, content: &Content, source: &File, target: &mut impl Write) -> Result<()> {
        let store = self.store;
        if content.place != Place::Object || store.intact.lock().contains(&content.digest) {
            // From file to file, the system does it with no buffer of ours.
            let mut source = BufReader::with_capacity(hashing::BUFFER_BYTES, source.file());
            std::io::copy(&mut source, target)?;
            return store.confirm(content);
        }
        if hashing::copy(source.file(), target)? != content.digest {
            return Err(store.damaged(source.path()));
        }
        store.intact.lock().insert(content.digest);
        Ok(())
    }

    fn large_file(&self, content: &Content) -> Result<Option<File>> {
        let path = (content.size > PACKED_BYTES).then(|| self.store.file_of(content)).flatten();
        Ok(path.map(File::open).transpose()?)
    }

    /// The user's file, if it has the stamp that it was hashed with and any write would change that.
    fn settled_file(&self, content: &Content) -> Option<File> {
        let Place::Source { file: source, .. } = &content.place else { return None };
        let changed = UNIX_EPOCH + Duration::from_nanos(source.stamp.changed_ns.try_into().ok()?);
        if content.size < STAMPED_BYTES || changed + LONGEST_TICK >= self.store.opened {
            return None;
        }
        let file = File::open(self.store.file_of(content)?).ok()?;
        (Stamp::from(&file.metadata().ok()?) == source.stamp).then_some(file)
    }
}
