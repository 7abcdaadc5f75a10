//! Where checkpoints lie: `checkpoints/<name>/` has a manifest, and files named by their digests.
//!
//! The files are durable before the manifest is replaced, and those of the old one go only after
//! that. So a crash at any moment leaves one whole checkpoint.

use crate::hashing;
use crate::{BackedFile, Backing};
use anyhow::{Context, Result, bail, ensure};
use levada_model::checkpoint::{Manifest, Name};
use levada_model::{Content, Digest};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{ErrorKind, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tempfile::{NamedTempFile, TempPath};

pub const FOLDER: &str = "checkpoints";
const MANIFEST: &str = "manifest";
/// A manifest of another format fails its checksum.
const FORMAT: &[u8] = b"levada checkpoint 1";

pub struct Vault {
    store: PathBuf,
    /// If there is one, the folder only holds files on their way.
    backing: Option<Arc<dyn Backing>>,
}

/// A checkpoint that is being written. Dropping it leaves the one before.
pub struct Draft<'a> {
    vault: &'a Vault,
    manifest: &'a Manifest,
    /// The files that are yet to be added, each with its path in the checkpoint.
    pub lacking: Vec<(&'a str, &'a Content)>,
    added: Vec<(String, TempPath)>,
}

/// The bytes are not those that were saved.
#[derive(Debug)]
pub struct Damaged;

impl std::fmt::Display for Damaged {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("the checkpoint is damaged")
    }
}

impl std::error::Error for Damaged {}

fn place(name: Name, file: impl std::fmt::Display) -> String {
    format!("{FOLDER}/{}/{file}", name.0)
}

fn has_content(file: &mut File, content: &Content) -> Result<bool> {
    file.rewind()?;
    Ok(hashing::hash(file)? == (content.digest, content.size))
}

impl Vault {
    pub fn new(store: &Path, backing: Option<Arc<dyn Backing>>) -> Self {
        Self { store: store.to_owned(), backing }
    }

    /// The bytes under each name, whether or not they make a whole checkpoint.
    pub fn sizes(&self) -> Result<BTreeMap<Name, u64>> {
        let mut sizes = BTreeMap::new();
        for file in self.list(&format!("{FOLDER}/"))? {
            if let Some(name) = file.name.split('/').nth(1).and_then(Name::parse) {
                *sizes.entry(name).or_default() += file.size;
            }
        }
        Ok(sizes)
    }

    pub fn manifest(&self, name: Name) -> Result<Option<Manifest>> {
        let Some(mut file) = self.get(&place(name, MANIFEST))? else { return Ok(None) };
        let mut bytes = Vec::new();
        std::io::copy(&mut file, &mut bytes)?;
        let (sum, body) = bytes.split_first_chunk().context(Damaged)?;
        ensure!(Digest::of_parts([FORMAT, body]).0 == *sum, Damaged);
        Ok(Some(postcard::from_bytes(body).context(Damaged)?))
    }

    /// One of a checkpoint's files, once its bytes have been found right.
    pub fn open(&self, name: Name, content: &Content) -> Result<File> {
        let mut file = self.get(&place(name, content.digest))?.context(Damaged)?;
        ensure!(has_content(&mut file, content)?, Damaged);
        Ok(file)
    }

    pub fn draft<'a>(&'a self, manifest: &'a Manifest) -> Result<Draft<'a>> {
        let (name, mut lacking) = (manifest.name, Vec::from_iter(manifest.files()));
        let mut present = self.files_of(name)?;
        lacking.retain(|(_, content)| present.insert(place(name, content.digest)));
        fs_err::create_dir_all(self.folder(name))?;
        Ok(Draft { vault: self, manifest, lacking, added: Vec::new() })
    }

    pub fn remove(&self, name: Name) -> Result<()> {
        self.delete(vec![place(name, MANIFEST)])?;
        if self.backing.is_some() {
            self.delete(self.files_of(name)?.into_iter().collect())?;
        }
        unless_absent(fs_err::remove_dir_all(self.folder(name))).map(drop)
    }

    fn folder(&self, name: Name) -> PathBuf {
        self.store.join(place(name, ""))
    }

    fn files_of(&self, name: Name) -> Result<BTreeSet<String>> {
        Ok(self.list(&place(name, ""))?.into_iter().map(|file| file.name).collect())
    }

    fn list(&self, folder: &str) -> Result<Vec<BackedFile>> {
        if let Some(backing) = &self.backing {
            return backing.list(folder);
        }
        // Whatever cannot be seen has just been removed.
        let entries = walkdir::WalkDir::new(self.store.join(folder)).into_iter().flatten();
        let describe = |entry: walkdir::DirEntry| {
            let file = entry.metadata().ok().filter(|file| file.is_file())?;
            let name = entry.path().strip_prefix(&self.store).ok()?.to_str()?.to_owned();
            Some(BackedFile { name, size: file.len(), written: file.modified().ok()? })
        };
        Ok(entries.filter_map(describe).collect())
    }

    fn get(&self, place: &str) -> Result<Option<File>> {
        let Some(backing) = &self.backing else {
            return unless_absent(fs_err::File::open(self.store.join(place)).map(Into::into));
        };
        fs_err::create_dir_all(&self.store)?;
        let mut file = tempfile::tempfile_in(&self.store)?;
        let is_there = backing.download(place, &file)?;
        file.rewind()?;
        Ok(is_there.then_some(file))
    }

    /// Returns when they are durable.
    fn put(&self, name: Name, files: Vec<(String, TempPath)>) -> Result<()> {
        if let Some(backing) = &self.backing {
            let files = files.iter().map(|(place, file)| (place.clone(), file.to_path_buf()));
            return backing.upload(&Vec::from_iter(files));
        }
        for (place, file) in files {
            fs_err::File::open(&*file)?.sync_data()?;
            file.persist(self.store.join(place))?;
        }
        Ok(fs_err::File::open(self.folder(name))?.sync_all()?)
    }

    fn delete(&self, places: Vec<String>) -> Result<()> {
        let remove = |place| unless_absent(fs_err::remove_file(self.store.join(place))).map(drop);
        match &self.backing {
            Some(backing) => backing.delete(&places, None).map(drop),
            None => places.into_iter().try_for_each(remove),
        }
    }
}

impl Draft<'_> {
    /// `write` gives the bytes of one of the files that it lacks.
    pub fn add(
        &mut self,
        content: &Content,
        write: impl FnOnce(&mut File) -> Result<()>,
    ) -> Result<()> {
        let mut file = self.new_file()?;
        write(file.as_file_mut())?;
        levada_sys::start_writeback(file.as_file());
        if !has_content(file.as_file_mut(), content)? {
            bail!("a file changed while it was being copied");
        }
        self.added.push((place(self.manifest.name, content.digest), file.into_temp_path()));
        Ok(())
    }

    /// Makes it the checkpoint of its name, durably, and frees the one before.
    pub fn commit(mut self) -> Result<()> {
        let (vault, name) = (self.vault, self.manifest.name);
        vault.put(name, std::mem::take(&mut self.added))?;
        let mut stale = vault.files_of(name)?;
        let is_first = !stale.remove(&place(name, MANIFEST));
        let needed = self.manifest.files().map(|(_, content)| place(name, content.digest));
        let is_whole = BTreeSet::from_iter(needed).iter().all(|place| stale.remove(place));
        ensure!(is_whole, "another worker was saving the same activation");

        let (mut file, body) = (self.new_file()?, postcard::to_stdvec(self.manifest)?);
        file.write_all(&[&Digest::of_parts([FORMAT, &body]).0[..], &body].concat())?;
        vault.put(name, vec![(place(name, MANIFEST), file.into_temp_path())])?;
        if is_first && vault.backing.is_none() {
            for folder in [&vault.store.join(FOLDER), &vault.store] {
                fs_err::File::open(folder)?.sync_all()?;
            }
        }
        vault.delete(stale.into_iter().collect())
    }

    fn new_file(&self) -> Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("part-").permissions(std::fs::Permissions::from_mode(0o644));
        Ok(builder.tempfile_in(self.vault.folder(self.manifest.name))?)
    }
}

fn unless_absent<T>(result: std::io::Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => Ok(Some(result?)),
    }
}
