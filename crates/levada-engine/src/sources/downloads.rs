//! Local copies of objects in S3: in the home's cache, the latest version of each that was used.

use super::remote::RemoteFile;
use crate::Home;
use anyhow::{Result, bail};
use levada_model::{Digest, Key, split_extension};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

/// A longer one would not fit into a file's name.
const LONGEST_EXTENSION: usize = 30;

#[derive(Clone)]
pub struct Downloads {
    folder: PathBuf,
    /// The home must stay as it is.
    pub look_only: bool,
}

/// An object that is needed whole before a run has its home.
pub struct Loan {
    pub path: PathBuf,
    temporary: Option<TempDir>,
}

impl Downloads {
    pub fn new(home: &Home, look_only: bool) -> Self {
        Self { folder: home.cache().join("s3"), look_only }
    }

    /// Where this version lies once it is downloaded.
    pub fn place(&self, file: &RemoteFile) -> PathBuf {
        let short = |text: String| format!("{:.32}", Digest::of(text.as_bytes()));
        let name = file.object.key.rsplit('/').next().unwrap_or_default();
        let (stem, extension) = split_extension(name);
        let extension = if extension.len() > LONGEST_EXTENSION { "" } else { extension };
        let name = Key::new(stem).to_path("object", extension);
        self.folder.join(short(file.url())).join(short(file.object.version())).join(name)
    }

    pub fn has(&self, file: &RemoteFile) -> bool {
        std::fs::metadata(self.place(file)).is_ok_and(|copy| copy.len() == file.object.size)
    }

    /// Downloads the object unless it is there.
    pub fn fetch(&self, file: &RemoteFile) -> Result<PathBuf> {
        self.keep(file, |draft| download(file, draft))
    }

    /// Never writes in the home.
    pub fn borrow(&self, file: &RemoteFile) -> Result<Loan> {
        let place = self.place(file);
        if self.has(file) {
            return Ok(Loan { path: place, temporary: None });
        }
        let folder = tempfile::tempdir()?;
        let path = folder.path().join(place.file_name().unwrap_or_default());
        download(file, fs_err::File::create(&path)?.file())?;
        Ok(Loan { path, temporary: Some(folder) })
    }

    /// Saves the next run the download.
    pub fn keep_loan(&self, file: &RemoteFile, loan: &Loan) -> Result<()> {
        if loan.temporary.is_some() && !self.look_only {
            self.keep(file, |mut draft| {
                std::io::copy(fs_err::File::open(&loan.path)?.file_mut(), &mut draft)?;
                Ok(())
            })?;
        }
        Ok(())
    }

    fn keep(
        &self,
        file: &RemoteFile,
        fill: impl FnOnce(&std::fs::File) -> Result<()>,
    ) -> Result<PathBuf> {
        let place = self.place(file);
        let Some(version) = place.parent().filter(|_| !self.has(file)) else { return Ok(place) };
        fs_err::create_dir_all(version)?;
        // Two inputs may want one object at the same time.
        let _turn = crate::home::Lock::on_folder(version)?;
        if !self.has(file) {
            remove_other_versions(version);
            let read_only = std::fs::Permissions::from_mode(0o444);
            // Those of a killed run are removed.
            fs_err::read_dir(version)?.try_for_each(|draft| fs_err::remove_file(draft?.path()))?;
            let draft = tempfile::Builder::new().permissions(read_only).tempfile_in(version)?;
            fill(draft.as_file())?;
            draft.as_file().sync_data()?;
            draft.persist(&place)?;
        }
        Ok(place)
    }
}

fn download(file: &RemoteFile, target: &std::fs::File) -> Result<()> {
    if !file.bucket.download(&file.object, target)? {
        bail!("{} changed after it was listed; run again once it is complete", file.url());
    }
    Ok(())
}

fn remove_other_versions(version: &Path) {
    let versions = version.parent().into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    for other in versions.map(|other| other.path()).filter(|other| other != version) {
        let _ = std::fs::remove_dir_all(other);
    }
}
