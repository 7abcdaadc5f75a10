//! Copying all of a store to a plain folder, and back.

use crate::Store;
use crate::layout::{Layout, StoredFile};
use anyhow::{Result, ensure};
use std::path::Path;

impl Store {
    /// Copies at least all that was synced before the call, provided that no sweep runs meanwhile.
    /// Returns the files' names.
    pub fn save(&self, folder: &Path) -> Result<Vec<String>> {
        let mut names = self.names()?;
        names.retain(|name| Layout::recognise(name).is_some_and(|it| it != StoredFile::Draft));
        for name in &names {
            let target = folder.join(name);
            fs_err::create_dir_all(target.with_file_name(""))?;
            match &self.mirror {
                Some(mirror) => {
                    let is_there =
                        mirror.backing.download(name, fs_err::File::create(target)?.file())?;
                    ensure!(is_there, "{}{name} was deleted meanwhile", mirror.backing.address());
                }
                None => _ = reflink_copy::reflink_or_copy(self.layout.root.join(name), target)?,
            }
        }
        Ok(names)
    }

    /// Adds these files of a folder that [`Store::save`] wrote, durably.
    pub fn load(&self, folder: &Path, names: &[&str]) -> Result<()> {
        if let Some(name) = names.iter().find(|name| Layout::recognise(name).is_none()) {
            anyhow::bail!("{name:?} is no file of a store");
        }
        let files = Vec::from_iter(names.iter().map(|&name| (name.to_owned(), folder.join(name))));
        if let Some(mirror) = &self.mirror {
            mirror.backing.create(&Layout::format_mark(), &[])?;
            return mirror.backing.upload(&files);
        }
        self.layout.create()?;
        for (name, file) in files {
            let target = self.layout.root.join(name);
            fs_err::create_dir_all(target.with_file_name(""))?;
            reflink_copy::reflink_or_copy(file, target)?;
        }
        Ok(levada_sys::sync_file_system(fs_err::File::open(&self.layout.root)?.file())?)
    }

    /// Whether it has no documents, and belongs to no journal.
    pub fn is_unused(&self) -> Result<bool> {
        Ok(self.is_empty()? && self.owner()?.is_none())
    }

    fn names(&self) -> Result<Vec<String>> {
        if let Some(mirror) = &self.mirror {
            return Ok(mirror.backing.list("")?.into_iter().map(|file| file.name).collect());
        }
        let name = |path: &Path| Some(path.strip_prefix(&self.layout.root).ok()?.to_str()?.into());
        Ok(self.layout.files()?.iter().filter_map(|(_, path, _)| name(path)).collect())
    }
}
