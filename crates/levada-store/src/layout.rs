//! Where in the store's folder each thing lies, and the version of that format.

use anyhow::{Result, bail};
use levada_model::record::RunId;
use levada_model::{Digest, PackId};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// Kept in the name of an empty file, which a crash cannot leave half written.
const FORMAT: u32 = 1;
const FORMAT_PREFIX: &str = "format-";

#[derive(Clone)]
pub struct Layout {
    pub root: PathBuf,
}

#[derive(Clone, Copy)]
pub enum StoredFile {
    Pack(PackId),
    Object(Digest),
    /// Left by a compaction that was killed.
    Draft,
}

impl StoredFile {
    pub fn is_object(self) -> bool {
        matches!(self, Self::Object(_))
    }
}

impl Layout {
    pub const DRAFT_PREFIX: &str = "draft-";

    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    pub fn create(&self) -> Result<()> {
        let mark = self.root.join(format!("{FORMAT_PREFIX}{FORMAT}"));
        if !mark.exists() {
            fs_err::create_dir_all(&self.root)?;
            fs_err::File::create(mark)?;
        }
        Ok(())
    }

    /// Refuses a store that a newer version wrote.
    pub fn check_format(&self) -> Result<()> {
        // Asked first, since listing a store of many packs takes a while.
        let is_marked = |format: u32| self.root.join(format!("{FORMAT_PREFIX}{format}")).exists();
        if !self.root.exists() || is_marked(FORMAT) && !is_marked(FORMAT + 1) {
            return Ok(());
        }
        for entry in fs_err::read_dir(&self.root)? {
            let name = entry?.file_name();
            let format = name
                .to_str()
                .and_then(|name| name.strip_prefix(FORMAT_PREFIX)?.parse::<u32>().ok());
            if let Some(format) = format.filter(|&format| format > FORMAT) {
                bail!(
                    "a newer Levada wrote the store {} (format {format}); upgrade, or use another home",
                    self.root.display()
                );
            }
        }
        Ok(())
    }

    pub fn first_pack(run: RunId) -> PackId {
        PackId(u64::from(run.0) << 32)
    }

    pub fn pack(&self, pack: PackId) -> PathBuf {
        self.root.join(format!("{}-{}.pack", pack.0 >> 32, pack.0 as u32))
    }

    pub fn compacted_pack(&self, pack: PackId) -> PathBuf {
        self.pack(pack).with_extension("compact")
    }

    pub fn object_folder(&self, digest: Digest) -> PathBuf {
        self.root.join(format!("{digest:.2}"))
    }

    pub fn object(&self, digest: Digest) -> PathBuf {
        self.object_folder(digest).join(digest.to_string())
    }

    pub fn recognise(name: &OsStr) -> Option<StoredFile> {
        let name = name.to_str()?;
        if name.starts_with(Self::DRAFT_PREFIX) {
            return Some(StoredFile::Draft);
        }
        match name.strip_suffix(".pack").or(name.strip_suffix(".compact")) {
            Some(numbers) => {
                let (run, number) = numbers.split_once('-')?;
                let first = Self::first_pack(RunId(run.parse().ok()?));
                Some(StoredFile::Pack(PackId(first.0 + u64::from(number.parse::<u32>().ok()?))))
            }
            None => Some(StoredFile::Object(blake3::Hash::from_hex(name).ok()?.into())),
        }
    }
}
