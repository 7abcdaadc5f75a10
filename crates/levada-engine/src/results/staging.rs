//! Where results are written and synced before they get their names.

use super::holdings::if_settled;
use anyhow::Result;
use fs_err::File;
use levada_model::Stamp;
use std::path::{Path, PathBuf};

/// With more than this, one sync of the file system is quicker than one for each.
const SYNCED_ONE_BY_ONE: usize = 32;

const INCOMING: &str = ".levada-incoming";
const LOCK: &str = "lock";

/// Dropping it removes what was not published.
pub struct Staging<'a> {
    results: &'a Path,
    /// Its own, since other runs may be writing to the same results. The lock shows that it lives.
    folder: Option<(tempfile::TempDir, File)>,
    /// Each lies under its position here, so that no folders need making.
    paths: indexmap::IndexSet<String, rustc_hash::FxBuildHasher>,
    has_published: bool,
}

impl<'a> Staging<'a> {
    /// Removes what killed runs left.
    pub fn new(results: &'a Path) -> Self {
        for left in std::fs::read_dir(results.join(INCOMING)).into_iter().flatten().flatten() {
            let lock = std::fs::File::options().write(true).open(left.path().join(LOCK));
            if !lock
                .is_ok_and(|lock| matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)))
            {
                let _ = std::fs::remove_dir_all(left.path());
            }
        }
        Self { results, folder: None, paths: Default::default(), has_published: false }
    }

    pub fn place_for(&mut self, path: &str) -> Result<PathBuf> {
        if self.folder.is_none() {
            fs_err::create_dir_all(self.results.join(INCOMING))?;
            let folder = tempfile::tempdir_in(self.results.join(INCOMING))?;
            let lock = File::create(folder.path().join(LOCK))?;
            // Where there are no locks, another run can make this one fail, but no more.
            let _ = lock.file().try_lock();
            self.folder = Some((folder, lock));
        }
        let (position, _) = self.paths.insert_full(path.to_owned());
        Ok(self.place(position))
    }

    fn place(&self, position: usize) -> PathBuf {
        let folder = self.folder.as_ref().map(|(folder, _)| folder.path());
        folder.unwrap_or(self.results).join(position.to_string())
    }

    pub fn sync(&self) -> Result<()> {
        let staged = (0..self.paths.len()).map(|position| self.place(position));
        sync_all(self.results, staged.collect())
    }

    /// Returns the file's stamp, if any later write would change that.
    pub fn publish(&mut self, path: &str) -> Result<Option<Stamp>> {
        self.has_published = true;
        let (staged, target) = (self.place_for(path)?, self.results.join(path));
        let before = if_settled(Stamp::from(&fs_err::symlink_metadata(&staged)?));
        fs_err::rename(staged, &target)?;
        // Renaming renews the time of change. The time of modification is old enough to show a write.
        let is_untouched = |now: &Stamp| {
            before.is_some_and(|it| Stamp { changed_ns: now.changed_ns, ..it } == *now)
        };
        Ok(std::fs::symlink_metadata(target).ok().map(|it| Stamp::from(&it)).filter(is_untouched))
    }

    /// Makes the new names durable. `folders` are those within the results that got any.
    pub fn finish<'p>(self, folders: impl Iterator<Item = &'p str>) -> Result<()> {
        let (results, has_published) = (self.results, self.has_published);
        drop(self);
        let own = results.ancestors().take(2).map(Path::to_owned);
        let folders = folders.map(|folder| results.join(folder)).chain(own);
        if has_published { sync_all(results, folders.collect()) } else { Ok(()) }
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        self.folder = None;
        let _ = std::fs::remove_dir(self.results.join(INCOMING));
    }
}

fn sync_all(results: &Path, paths: Vec<PathBuf>) -> Result<()> {
    if paths.len() > SYNCED_ONE_BY_ONE {
        return Ok(levada_sys::sync_file_system(File::open(results)?.file())?);
    }
    Ok(paths.into_iter().try_for_each(|path| File::open(path)?.sync_all())?)
}
