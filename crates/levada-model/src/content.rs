//! A document's bytes: what they are and where they lie.

use crate::Digest;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::any::Any;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

/// Bytes up to this length travel and are journalled inside their [`Content`].
pub const INLINE_BYTES: usize = 24;
/// Between machines, bytes up to this length go with their task or report. Longer ones stay where
/// they are until they are asked for.
pub const CARRIED_BYTES: u64 = 64 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    pub digest: Digest,
    /// For a directory, the sum over its files.
    pub size: u64,
    pub executable: bool,
    pub place: Place,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Inline(#[serde(with = "in_one_piece")] SmallVec<[u8; INLINE_BYTES]>),
    /// In the memory tier until the pack is written.
    Packed {
        pack: PackId,
        offset: u64,
    },
    /// A file of the store, named by the digest.
    Object,
    /// All or part of one of the user's files.
    Source {
        file: Arc<SourceFile>,
        offset: u64,
    },
    /// A directory: all its files and empty folders, sorted by path.
    Tree(Arc<[TreeEntry]>),
    /// Not kept, or collected since. It is rebuilt from its lineage if something needs it; within a
    /// run, the core holds that lineage here.
    Dropped(Hold),
    /// Found missing or damaged. The next run rebuilds it, needed or not.
    Lost,
    /// Not to be kept: the store frees the bytes when the last hold on them ends.
    Passing {
        hold: Hold,
        offset: u64,
    },
}

mod in_one_piece {
    use serde::{Deserialize, Deserializer, Serializer};

    type Bytes = smallvec::SmallVec<[u8; super::INLINE_BYTES]>;

    pub fn serialize<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        #[derive(Deserialize)]
        struct Piece<'a>(#[serde(borrow, with = "serde_bytes")] std::borrow::Cow<'a, [u8]>);
        Ok(Bytes::from_slice(&Piece::deserialize(deserializer)?.0))
    }
}

/// Something that lives as long as the documents that refer to it, within one process.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Hold {
    #[serde(skip)]
    held: Option<Arc<dyn Any + Send + Sync>>,
}

impl Hold {
    pub fn new(held: Arc<impl Any + Send + Sync>) -> Self {
        Self { held: Some(held) }
    }

    pub fn get<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        self.held.clone()?.downcast().ok()
    }
}

impl PartialEq for Hold {
    fn eq(&self, other: &Self) -> bool {
        let address = |hold: &Self| hold.held.as_ref().map(|held| Arc::as_ptr(held).cast::<()>());
        address(self) == address(other)
    }
}

impl std::fmt::Debug for Hold {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Hold")
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PackId(pub u64);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeEntry {
    pub path: String,
    /// `None` for an empty folder.
    pub file: Option<Content>,
}

/// `Eq` lets two references to one of these be compared by address.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    pub path: PathBuf,
    /// As it was when the file was hashed.
    pub stamp: Stamp,
}

/// What the file system says of a file; any write changes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified_ns: i64,
    pub changed_ns: i64,
}

impl From<&std::fs::Metadata> for Stamp {
    fn from(file: &std::fs::Metadata) -> Self {
        let ns = |seconds: i64, nanos| seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos);
        Self {
            inode: file.ino(),
            size: file.size(),
            modified_ns: ns(file.mtime(), file.mtime_nsec()),
            changed_ns: ns(file.ctime(), file.ctime_nsec()),
        }
    }
}

impl Content {
    /// Bytes that are held in memory, whatever their length.
    pub fn inline(bytes: &[u8]) -> Self {
        Self::at(bytes, Place::Inline(SmallVec::from_slice(bytes)))
    }

    pub fn at(bytes: &[u8], place: Place) -> Self {
        Self { digest: Digest::of(bytes), size: bytes.len() as u64, executable: false, place }
    }

    pub fn tree(mut entries: Vec<TreeEntry>) -> Self {
        entries.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        // A derived key keeps a directory from having the digest of any file.
        let mut hasher = blake3::Hasher::new_derive_key("levada directory");
        for entry in &entries {
            hasher.update(entry.path.as_bytes()).update(&[0]);
            match &entry.file {
                Some(file) => {
                    hasher.update(&[1 + u8::from(file.executable)]).update(&file.digest.0)
                }
                None => hasher.update(&[0]),
            };
        }
        let size = entries.iter().flat_map(|entry| &entry.file).map(|file| file.size).sum();
        let place = Place::Tree(entries.into());
        Self { digest: hasher.finalize().into(), size, executable: false, place }
    }

    /// As the journal has it: without bytes that are only passing.
    pub fn as_recorded(&self) -> Self {
        match self.is_passing() {
            true => Self { place: Place::Dropped(Hold::default()), ..*self },
            false => self.clone(),
        }
    }

    /// The files of a directory, or else this one.
    pub fn files(&self) -> impl Iterator<Item = &Content> {
        let entries = if let Place::Tree(entries) = &self.place { Some(&**entries) } else { None };
        let files = entries.unwrap_or_default().iter().flat_map(|entry| &entry.file);
        files.chain(entries.is_none().then_some(self))
    }

    /// The same, with each of its files replaced.
    pub fn map_files<E>(&self, mut map: impl FnMut(&Self) -> Result<Self, E>) -> Result<Self, E> {
        let Place::Tree(entries) = &self.place else { return map(self) };
        let entry = |TreeEntry { path, file }: &TreeEntry| {
            Ok(TreeEntry { path: path.clone(), file: file.as_ref().map(&mut map).transpose()? })
        };
        Ok(self.moved(Place::Tree(entries.iter().map(entry).collect::<Result<_, E>>()?)))
    }

    pub fn moved(&self, place: Place) -> Self {
        Self { place, ..*self }
    }

    pub fn is_passing(&self) -> bool {
        self.files().any(|file| matches!(file.place, Place::Passing { .. }))
    }

    /// Whether a worker may be alone in holding this file.
    pub fn may_be_abroad(&self) -> bool {
        matches!(self.place, Place::Object | Place::Passing { .. })
    }

    pub fn is_dropped(&self) -> bool {
        matches!(self.place, Place::Dropped(_))
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.place, Place::Tree(_))
    }
}
