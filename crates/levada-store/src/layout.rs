//! Where in the store's folder each thing lies, and the version of that format.

use anyhow::{Result, bail};
use levada_model::record::WriterId;
use levada_model::{Digest, PackId};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

/// Kept in the name of an empty file, which a crash cannot leave half written.
const FORMAT: u32 = 1;
pub(crate) const FORMAT_PREFIX: &str = "format-";

#[derive(Clone)]
pub struct Layout {
    pub root: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum StoredFile {
    Pack(PackId),
    Object(Digest),
    /// Being written, or left by a process that was killed.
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

    pub fn format_mark() -> String {
        format!("{FORMAT_PREFIX}{FORMAT}")
    }

    pub fn create(&self) -> Result<()> {
        let mark = self.root.join(Self::format_mark());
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
            Self::refuse_newer(
                &entry?.file_name().to_string_lossy(),
                &self.root.to_string_lossy(),
            )?;
        }
        Ok(())
    }

    /// Fails if `name` is the mark of a later format.
    pub fn refuse_newer(name: &str, store: &str) -> Result<()> {
        let format = name.strip_prefix(FORMAT_PREFIX).and_then(|format| format.parse::<u32>().ok());
        if let Some(format) = format.filter(|&format| format > FORMAT) {
            bail!(
                "a newer Levada wrote the store {store} (format {format}); upgrade, or use another home"
            );
        }
        Ok(())
    }

    pub fn first_pack(writer: WriterId) -> PackId {
        PackId(u64::from(writer.0) << 32)
    }

    pub fn pack_name(pack: PackId) -> String {
        format!("{}-{}.pack", pack.0 >> 32, pack.0 as u32)
    }

    pub fn compacted_pack_name(pack: PackId) -> String {
        format!("{}-{}.compact", pack.0 >> 32, pack.0 as u32)
    }

    pub fn object_name(digest: Digest) -> String {
        format!("{digest:.2}/{digest}")
    }

    pub fn pack(&self, pack: PackId) -> PathBuf {
        self.root.join(Self::pack_name(pack))
    }

    pub fn compacted_pack(&self, pack: PackId) -> PathBuf {
        self.root.join(Self::compacted_pack_name(pack))
    }

    pub fn object_folder(&self, digest: Digest) -> PathBuf {
        self.root.join(format!("{digest:.2}"))
    }

    pub fn object(&self, digest: Digest) -> PathBuf {
        self.root.join(Self::object_name(digest))
    }

    /// `name` is a path within the store. What Levada would not name so is not its own.
    pub fn recognise(name: &str) -> Option<StoredFile> {
        if let Some((_, digest)) = name.split_once('/') {
            let digest = blake3::Hash::from_hex(digest).ok()?.into();
            return (name == Self::object_name(digest)).then_some(StoredFile::Object(digest));
        }
        if name.starts_with(Self::DRAFT_PREFIX) {
            return Some(StoredFile::Draft);
        }
        let numbers = name.strip_suffix(".pack").or(name.strip_suffix(".compact"))?;
        let (writer, number) = numbers.split_once('-')?;
        let first = Self::first_pack(WriterId(writer.parse().ok()?));
        Some(StoredFile::Pack(PackId(first.0 + u64::from(number.parse::<u32>().ok()?))))
    }

    /// The store's own files in the folder, each with its size.
    pub fn files(&self) -> Result<Vec<(StoredFile, PathBuf, u64)>> {
        let is_ours = |entry: &walkdir::DirEntry| {
            entry.depth() != 1 || !entry.file_type().is_dir() || entry.file_name().len() == 2
        };
        let describe = |entry: walkdir::DirEntry| {
            let name = entry.path().strip_prefix(&self.root).ok().and_then(Path::to_str);
            let stored = name.and_then(Self::recognise).filter(|_| entry.file_type().is_file());
            let Some(stored) = stored else { return Ok(None) };
            let size = entry.metadata()?.len();
            walkdir::Result::Ok(Some((stored, entry.into_path(), size)))
        };
        let mut files = Vec::new();
        for entry in
            walkdir::WalkDir::new(&self.root).max_depth(2).into_iter().filter_entry(is_ours)
        {
            match entry.and_then(describe) {
                // A draft gets its real name at any moment.
                Err(error)
                    if error.io_error().is_some_and(|it| it.kind() == ErrorKind::NotFound) => {}
                found => files.extend(found?),
            }
        }
        Ok(files)
    }
}
