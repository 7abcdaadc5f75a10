//! Copying all of a store to a plain folder, and back.

use crate::layout::{Layout, StoredFile};
use crate::{Damaged, Store, Vault, vault};
use anyhow::{Result, ensure};
use levada_model::checkpoint::Name;
use std::path::Path;

/// A live run may replace a checkpoint while it is read. One that never holds still is left out.
const CHECKPOINT_TRIES: usize = 5;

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
        copy_checkpoints(&self.vault(), &Vault::new(folder, None))?;
        for entry in walkdir::WalkDir::new(folder.join(vault::FOLDER)).into_iter().flatten() {
            let name = entry.path().strip_prefix(folder)?.to_string_lossy();
            names.extend(entry.file_type().is_file().then(|| name.into_owned()));
        }
        Ok(names)
    }

    /// Adds these files of a folder that [`Store::save`] wrote, durably.
    pub fn load(&self, folder: &Path, names: &[&str]) -> Result<()> {
        let names = Vec::from_iter(names.iter().filter(|name| !name.starts_with(vault::FOLDER)));
        if let Some(name) = names.iter().find(|name| Layout::recognise(name).is_none()) {
            anyhow::bail!("{name:?} is no file of a store");
        }
        let files = Vec::from_iter(names.iter().map(|&&name| (name.to_owned(), folder.join(name))));
        copy_checkpoints(&Vault::new(folder, None), &self.vault())?;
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

    fn vault(&self) -> Vault {
        Vault::new(&self.layout.root, self.mirror.as_ref().map(|mirror| mirror.backing.clone()))
    }

    fn names(&self) -> Result<Vec<String>> {
        if let Some(mirror) = &self.mirror {
            return Ok(mirror.backing.list("")?.into_iter().map(|file| file.name).collect());
        }
        let name = |path: &Path| Some(path.strip_prefix(&self.layout.root).ok()?.to_str()?.into());
        Ok(self.layout.files()?.iter().filter_map(|(_, path, _)| name(path)).collect())
    }
}

fn copy_checkpoints(from: &Vault, to: &Vault) -> Result<()> {
    for name in from.sizes()?.into_keys() {
        for _ in 0..CHECKPOINT_TRIES {
            match copy_checkpoint(name, from, to) {
                Err(error) if error.is::<Damaged>() => continue,
                copied => copied?,
            }
            break;
        }
    }
    Ok(())
}

fn copy_checkpoint(name: Name, from: &Vault, to: &Vault) -> Result<()> {
    let Some(manifest) = from.manifest(name)? else { return Ok(()) };
    let mut draft = to.draft(&manifest)?;
    for (_, content) in std::mem::take(&mut draft.lacking) {
        let mut source = from.open(name, content)?;
        draft.add(content, |target| Ok(std::io::copy(&mut source, target).map(drop)?))?;
    }
    draft.commit()
}
