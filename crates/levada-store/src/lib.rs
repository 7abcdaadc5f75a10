//! Bytes by digest. Small documents wait in the memory tier and are appended to packs behind the
//! run; large ones are files of their own, synced behind it. With a backing, the folder is a cache.

mod backing;
mod copying;
mod hashing;
mod holding;
#[doc(hidden)]
pub mod layout;
mod mirror;
mod output;
mod owner;
#[doc(hidden)]
pub mod pack;
mod passing;
mod reader;
mod source;
mod spares;
mod sparse;
mod spent;
mod sweep;
mod tier;
mod transit;
mod vault;

pub use backing::{BackedFile, Backing};
pub use output::make_tree;
pub use reader::{Condition, Reader};
pub use source::{hash_file, is_executable, walk_tree};
pub use sweep::{LiveRun, Swept, Wanted};
pub use vault::{Damaged, Draft, Vault};

use anyhow::Result;
use layout::Layout;
use levada_model::record::WriterId;
use levada_model::{Content, Digest, INLINE_BYTES, Place};
use mirror::Mirror;
use pack::PackTables;
use parking_lot::Mutex;
use passing::Passage;
use std::collections::HashSet;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;
use tier::Tier;

/// Starts the name of a file in the store's folder that is no part of the store yet.
pub const DRAFT_PREFIX: &str = Layout::DRAFT_PREFIX;

/// Documents above this size are files of their own.
pub const PACKED_BYTES: u64 = 1 << 20;

/// A mapped file counts as this process's memory, so a larger one is read in pieces.
const MAPPED_BYTES: u64 = 32 << 20;

/// An `Err` from any method is a fault of the machine or the home, never of a step.
pub struct Store {
    layout: Layout,
    tier: Option<Arc<Tier>>,
    mirror: Option<Arc<Mirror>>,
    packs: PackTables,
    /// The large files that this process has hashed.
    intact: Arc<Mutex<HashSet<Digest>>>,
    opened: SystemTime,
    /// Set in a view that keeps nothing.
    passage: Option<Passage>,
}

impl Store {
    pub fn read_only(root: &Path) -> Self {
        Self::backed_read_only(root, None)
    }

    /// Adds nothing to the backing, though reading leaves copies in the folder.
    pub fn backed_read_only(root: &Path, backing: Option<Arc<dyn Backing>>) -> Self {
        Self {
            mirror: backing.map(|backing| Arc::new(Mirror::new(Layout::new(root), backing))),
            layout: Layout::new(root),
            tier: None,
            packs: Mutex::default(),
            intact: Arc::default(),
            opened: SystemTime::now(),
            passage: None,
        }
    }

    /// Refuses a store that a newer version wrote.
    pub fn check_format(&self) -> Result<()> {
        self.layout.check_format()?;
        self.mirror.iter().try_for_each(|mirror| mirror.check_format())
    }

    /// Opens the store for a run that adds to it. Producers wait while more than
    /// `tier_bytes` are only in memory.
    pub fn for_run(root: &Path, writer: WriterId, tier_bytes: u64) -> Result<Self> {
        Self::backed_for_run(root, None, writer, tier_bytes)
    }

    pub fn backed_for_run(
        root: &Path,
        backing: Option<Arc<dyn Backing>>,
        writer: WriterId,
        tier_bytes: u64,
    ) -> Result<Self> {
        let mut store = Self::backed_read_only(root, backing);
        let first_pack = match &store.mirror {
            Some(mirror) => mirror.begin(writer)?,
            None => Layout::first_pack(writer),
        };
        let is_cache = store.mirror.is_some();
        store.tier = Some(Tier::start(Layout::new(root), first_pack, tier_bytes, is_cache)?);
        Ok(store)
    }

    /// A view in which whatever is put lives only as long as its [`Content`]: in the memory tier, or
    /// in `scratch` when that is full.
    pub fn passing(&self, scratch: &Path) -> Self {
        let passage = self.tier.as_ref().map(|tier| Passage::new(scratch, tier.limit / 2));
        let passage = passage.or_else(|| self.passage.clone());
        Self {
            layout: self.layout.clone(),
            tier: self.tier.clone(),
            mirror: self.mirror.clone(),
            packs: Mutex::default(),
            intact: self.intact.clone(),
            opened: self.opened,
            passage,
        }
    }

    fn tier(&self) -> Result<&Tier> {
        self.tier.as_deref().ok_or_else(|| anyhow::anyhow!("the store is open for reading only"))
    }

    pub fn put(&self, bytes: Vec<u8>) -> Result<Content> {
        let whole = 0..bytes.len();
        Ok(self.put_many(bytes, &[whole])?.swap_remove(0))
    }

    /// Like [`Store::put`], but kept even by a passing view.
    pub fn put_lasting(&self, bytes: Vec<u8>) -> Result<Content> {
        if bytes.len() <= INLINE_BYTES || self.tier.is_none() {
            return self.put(bytes);
        }
        self.put_packed(bytes)
    }

    /// Like [`Store::put_lasting`], but never inline.
    pub fn put_packed(&self, bytes: Vec<u8>) -> Result<Content> {
        let bytes = Arc::new(bytes);
        let (pack, offset) = self.tier()?.hold(bytes.clone())?;
        Ok(Content::at(&bytes, Place::Packed { pack, offset }))
    }

    /// Takes a batch of documents that lie in one buffer, with no copy. The whole buffer is stored,
    /// so it should hold little else.
    pub fn put_many(&self, buffer: Vec<u8>, documents: &[Range<usize>]) -> Result<Vec<Content>> {
        let buffer = Arc::new(buffer);
        if documents.iter().all(|range| range.len() <= INLINE_BYTES) {
            return Ok(documents
                .iter()
                .map(|range| Content::inline(&buffer[range.clone()]))
                .collect());
        }
        let start = match &self.passage {
            Some(passage) => {
                Place::Passing { hold: passage.take_batch(buffer.clone())?, offset: 0 }
            }
            None => self
                .tier()?
                .hold(buffer.clone())
                .map(|(pack, offset)| Place::Packed { pack, offset })?,
        };
        let texts = Vec::from_iter(documents.iter().map(|range| &buffer[range.clone()]));
        let content = |(range, digest): (&Range<usize>, Digest)| {
            let mut place = match range.len() {
                ..=INLINE_BYTES => Place::Inline(buffer[range.clone()].into()),
                _ => start.clone(),
            };
            if let Place::Packed { offset, .. } | Place::Passing { offset, .. } = &mut place {
                *offset += range.start as u64;
            }
            Content { digest, size: range.len() as u64, executable: false, place }
        };
        Ok(documents.iter().zip(Digest::of_each(&texts)).map(content).collect())
    }

    /// Takes a regular file on the store's file system, which nothing else links to or will write.
    /// A large one is moved; a small one is read and left where it is.
    pub fn adopt(&self, path: &Path) -> Result<Content> {
        let mut file = fs_err::File::open(path)?;
        let metadata = file.metadata()?;
        let executable = source::is_executable(&metadata);
        if metadata.len() <= PACKED_BYTES {
            let mut bytes = Vec::with_capacity(metadata.len() as usize);
            file.read_to_end(&mut bytes)?;
            return Ok(Content { executable, ..self.put(bytes)? });
        }
        self.adopt_whole(path)
    }

    /// Like [`Store::adopt`], but moves the file whatever its size.
    pub fn adopt_whole(&self, path: &Path) -> Result<Content> {
        let metadata = fs_err::metadata(path)?;
        let executable = source::is_executable(&metadata);
        // Mapped, which is safe only because nothing else can shorten it.
        let (digest, size) = if metadata.len() <= MAPPED_BYTES {
            let mut hasher = blake3::Hasher::new();
            (hasher.update_mmap(path)?.finalize().into(), hasher.count())
        } else {
            hashing::hash(fs_err::File::open(path)?.file())?
        };
        if let Some(passage) = &self.passage {
            let place = Place::Passing { hold: passage.take_file(path, size)?, offset: 0 };
            return Ok(Content { digest, size, executable, place });
        }
        self.install(path, digest, metadata.permissions().mode() & 0o444)?;
        match (self.tier()?, &self.mirror) {
            (_, Some(mirror)) => mirror.send_later(digest),
            (tier, None) => tier.sync_behind(digest, size)?,
        }
        Ok(Content { digest, size, executable, place: Place::Object })
    }

    fn install(&self, path: &Path, digest: Digest, mode: u32) -> Result<()> {
        // Keeps a sweep from removing the object between our finding it and marking it as fresh.
        let folder = fs_err::File::open(&self.layout.root)?;
        folder.lock_shared()?;
        let object = self.layout.object(digest);
        // Replacing a synced object with an unsynced twin could lose it in a power cut.
        if !self.is_intact(digest) {
            fs_err::create_dir_all(self.layout.object_folder(digest))?;
            match fs_err::rename(path, &object) {
                // The settings can put the store on another file system than the home.
                Err(error) if error.kind() == std::io::ErrorKind::CrossesDevices => {
                    self.draft_from(path)?.persist(&object)?
                }
                moved => moved?,
            }
            self.intact.lock().insert(digest);
        }
        Ok(fs_err::set_permissions(object, std::fs::Permissions::from_mode(mode))?)
    }

    /// Like [`Store::adopt`], for a file that is someone else's. `scratch` takes the copy.
    pub fn copy_in(&self, path: &Path, scratch: &Path) -> Result<Content> {
        if fs_err::metadata(path)?.len() <= PACKED_BYTES {
            return self.adopt(path);
        }
        let folder = tempfile::tempdir_in(scratch)?;
        let copy = folder.path().join("copy");
        reflink_copy::reflink_or_copy(path, &copy)?;
        self.adopt(&copy)
    }

    /// In a passing view, may move a file whose document has passed to this path, if that is free.
    /// To write an output over it is quicker than to make a new file.
    pub fn lend_spare(&self, target: &Path) {
        self.passage.iter().for_each(|passage| passage.spares.lend(target));
    }

    /// Says that this run will not read these documents again, so that they need not stay in memory.
    pub fn release<'c>(&self, contents: impl Iterator<Item = &'c Content>) {
        if let Some(tier) = &self.tier {
            tier.release(contents.flat_map(Content::files));
        }
    }

    /// Returns once everything that was put before the call would survive a power cut, or with a
    /// backing, the loss of this machine.
    pub fn sync(&self) -> Result<()> {
        let tier = self.tier()?;
        let Some(mirror) = &self.mirror else { return tier.sync() };
        let open = tier.seal();
        tier.sync()?;
        mirror.send(open)
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader::new(self)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if let (Some(tier), None) = (&self.tier, &self.passage) {
            tier.stop();
        }
    }
}
