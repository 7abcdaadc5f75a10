//! Where results are written and synced before they get their names.

use anyhow::Result;
use fs_err::File;
use std::path::{Path, PathBuf};

/// With more than this, one sync of the file system is quicker than one for each.
const SYNCED_ONE_BY_ONE: usize = 32;

/// Dropping it removes what was not published.
pub struct Staging<'a> {
    results: &'a Path,
    folder: PathBuf,
    /// Each lies under its position here, so that no folders need making.
    paths: indexmap::IndexSet<String, rustc_hash::FxBuildHasher>,
    has_published: bool,
}

impl<'a> Staging<'a> {
    pub fn new(results: &'a Path) -> Self {
        let folder = results.join(".levada-incoming");
        let _ = std::fs::remove_dir_all(&folder);
        Self { results, folder, paths: Default::default(), has_published: false }
    }

    pub fn place_for(&mut self, path: &str) -> Result<PathBuf> {
        if self.paths.is_empty() {
            fs_err::create_dir_all(&self.folder)?;
        }
        let (position, _) = self.paths.insert_full(path.to_owned());
        Ok(self.folder.join(position.to_string()))
    }

    pub fn sync(&self) -> Result<()> {
        let staged = (0..self.paths.len()).map(|position| self.folder.join(position.to_string()));
        sync_all(self.results, staged.collect())
    }

    pub fn publish(&mut self, path: &str) -> Result<()> {
        self.has_published = true;
        Ok(fs_err::rename(self.place_for(path)?, self.results.join(path))?)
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
        if !self.paths.is_empty() {
            let _ = std::fs::remove_dir_all(&self.folder);
        }
    }
}

fn sync_all(results: &Path, paths: Vec<PathBuf>) -> Result<()> {
    if paths.len() > SYNCED_ONE_BY_ONE {
        return Ok(levada_sys::sync_file_system(File::open(results)?.file())?);
    }
    Ok(paths.into_iter().try_for_each(|path| File::open(path)?.sync_all())?)
}
