//! Getting documents back as bytes.

use crate::holding::io_kind;
use crate::pack::Stretches;
use crate::passing::Passing;
use crate::{PACKED_BYTES, Store, source};
use anyhow::{Context, Result, anyhow, bail};
use levada_model::{Content, Digest, Hold, PackId, Place, SourceFile, Stamp};
use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

const READ_AHEAD: u64 = 256 << 10;
/// A join or a merge reads from several places in turn.
const WINDOWS: usize = 4;

/// Reads neighbouring documents with one system call. Keep one for a batch.
pub struct Reader<'s> {
    pub(crate) store: &'s Store,
    /// The most recently used comes first.
    windows: Vec<Window>,
    /// The one last read from: the members of a gather lie all over a pack.
    pack: Option<(PackId, Arc<fs_err::File>, Stretches)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Condition {
    Intact,
    Missing,
    Damaged,
}

struct Window {
    origin: Origin,
    start: u64,
    bytes: Arc<Vec<u8>>,
    /// Known to be as hashed, so its documents need no second hashing.
    trusted: bool,
}

#[derive(Clone, PartialEq)]
enum Origin {
    Pack(PackId),
    Object(Digest),
    Source(Arc<SourceFile>),
    Passing(Hold),
}

impl<'s> Reader<'s> {
    pub(crate) fn new(store: &'s Store) -> Self {
        Self { store, windows: Vec::new(), pack: None }
    }

    /// A whole document in memory. For a large one, prefer [`Store::file_of`] or [`Reader::copy_to`].
    pub fn read<'a>(&'a mut self, content: &'a Content) -> Result<&'a [u8]> {
        let offset = match &content.place {
            Place::Inline(bytes) => return Ok(bytes),
            Place::Packed { offset, .. }
            | Place::Source { offset, .. }
            | Place::Passing { offset, .. } => *offset,
            _ => 0,
        };
        let end = offset + content.size;
        let covers = |w: &Window| w.start <= offset && end <= w.end() && w.origin.has(content);
        if let Some(at) = self.windows.iter().position(covers) {
            self.windows[..=at].rotate_right(1);
        } else {
            let window = self.load(Origin::of(content)?, offset, content.size)?;
            self.windows.truncate(WINDOWS - 1);
            self.windows.insert(0, window);
        }
        if self.store.mirror.is_some() {
            self.replace_bad_copy(offset, content)?;
        }
        let window = &self.windows[0];
        window.intact(offset, content).ok_or_else(|| match &window.origin {
            Origin::Source(file) => source::changed(&file.path),
            // What an inner workflow hands over is recorded with a place that `gc` does not revise.
            Origin::Pack(_) if window.bytes.is_empty() => anyhow!(
                "the document was not kept, or was lost; a run rebuilds it when a step needs it"
            ),
            stored => self.store.damaged(&self.path(stored)),
        })
    }

    /// A cache is not synced, so a power cut can leave anything in it.
    fn replace_bad_copy(&mut self, offset: u64, content: &Content) -> Result<()> {
        let window = &self.windows[0];
        if let (Some(mirror), &Origin::Pack(pack)) = (&self.store.mirror, &window.origin)
            && !window.trusted
            && window.intact(offset, content).is_none()
        {
            mirror.fetch_pack(pack)?;
            self.windows.clear();
            self.pack = None;
            let window = self.load(Origin::Pack(pack), offset, content.size)?;
            self.windows.push(window);
        }
        Ok(())
    }

    /// Hashes what the store has of a document, or its backing if there is one. Dropped bytes are
    /// not missed.
    pub fn examine(&mut self, content: &Content) -> Result<Condition> {
        let mut worst = Condition::Intact;
        for file in content.files() {
            match self.examine_file(file)? {
                Condition::Intact => {}
                fault => worst = fault,
            }
        }
        Ok(worst)
    }

    fn examine_file(&mut self, file: &Content) -> Result<Condition> {
        let read = match (&file.place, &self.store.mirror) {
            (Place::Packed { pack, .. }, Some(mirror)) => match mirror.fetch_pack(*pack) {
                Err(error) if io_kind(&error) != Some(ErrorKind::NotFound) => return Err(error),
                fetched => {
                    self.pack = None;
                    fetched.and_then(|()| self.read(file).map(drop))
                }
            },
            (Place::Packed { .. }, None) => self.read(file).map(drop),
            (Place::Object, Some(mirror)) => return mirror.examine_object(file.digest),
            (Place::Object, None) => fs_err::File::open(self.store.layout.object(file.digest))
                .map_err(Into::into)
                .and_then(|_| self.store.confirm(file)),
            (Place::Lost, _) => return Ok(Condition::Missing),
            _ => Ok(()),
        };
        let Err(error) = read else { return Ok(Condition::Intact) };
        match io_kind(&error) {
            // That says nothing of the bytes.
            Some(ErrorKind::PermissionDenied) => Err(error),
            Some(ErrorKind::NotFound) => Ok(Condition::Missing),
            _ => Ok(Condition::Damaged),
        }
    }

    fn path(&self, origin: &Origin) -> PathBuf {
        match origin {
            Origin::Pack(pack) => self.store.layout.pack(*pack),
            Origin::Object(digest) => self.store.layout.object(*digest),
            Origin::Source(file) => file.path.clone(),
            Origin::Passing(hold) => {
                hold.get::<Passing>().and_then(|passing| passing.file()).unwrap_or_default()
            }
        }
    }

    /// Anew if it has grown since.
    fn open_pack(
        &mut self,
        id: PackId,
        start: u64,
        size: u64,
    ) -> Result<(Arc<fs_err::File>, Stretches)> {
        let (file, stretches) = match self.pack.take() {
            Some((open, file, stretches)) if open == id && stretches.has(start, size) => {
                (file, stretches)
            }
            _ => self.store.open_pack(id).map(|(file, stretches)| (file.into(), stretches))?,
        };
        self.pack = Some((id, file.clone(), stretches.clone()));
        Ok((file, stretches))
    }

    fn load(&mut self, origin: Origin, start: u64, size: u64) -> Result<Window> {
        let mut trusted = false;
        if let (Origin::Pack(pack), Some(tier)) = (&origin, &self.store.tier) {
            trusted = self.store.is_own(*pack);
            if let Some((start, bytes)) = tier.batch_at((*pack, start)) {
                return Ok(Window { origin, start, bytes, trusted });
            }
        }
        if let Origin::Passing(hold) = &origin {
            trusted = true;
            if let Some(bytes) = hold.get::<Passing>().and_then(|passing| passing.bytes()) {
                return Ok(Window { origin, start: 0, bytes, trusted });
            }
        }
        if let Origin::Object(object) = origin {
            self.store.obtain(object)?;
        }
        let follows = |w: &Window| (w.start..w.end() + 4096).contains(&start) && w.origin == origin;
        let (mut buffer, length) = match self.windows.iter().position(follows) {
            Some(at) => (Arc::into_inner(self.windows.remove(at).bytes), size.max(READ_AHEAD)),
            None => (None, size),
        };
        let path = self.path(&origin);
        let mut bytes = buffer.take().unwrap_or_default();
        bytes.resize(length as usize, 0);
        let (file, position) = match origin {
            Origin::Pack(pack) => {
                let (file, stretches) = self.open_pack(pack, start, size)?;
                let (position, unbroken) = stretches.locate(start).unwrap_or_default();
                bytes.truncate(unbroken as usize);
                (file, position)
            }
            _ => (fs_err::File::open(&path)?.into(), start),
        };
        let read = fill(file.file(), position, &mut bytes);
        bytes.truncate(read.with_context(|| format!("cannot read {}", path.display()))?);
        if let Origin::Source(source) = &origin {
            trusted =
                source.stamp.size > PACKED_BYTES && Stamp::from(&file.metadata()?) == source.stamp;
        }
        Ok(Window { origin, start, bytes: Arc::new(bytes), trusted })
    }
}

impl Origin {
    fn of(content: &Content) -> Result<Self> {
        Ok(match &content.place {
            Place::Packed { pack, .. } => Self::Pack(*pack),
            Place::Object => Self::Object(content.digest),
            Place::Source { file, .. } => Self::Source(file.clone()),
            Place::Passing { hold, .. } => Self::Passing(hold.clone()),
            Place::Dropped(_) => bail!(
                "the document was not kept; a run rebuilds it when a step needs it, or with --force"
            ),
            Place::Lost => bail!("the document was lost; the next run rebuilds it"),
            Place::Tree(_) => bail!("the document is a directory"),
            Place::Inline(_) => bail!("the document lies in no file"),
        })
    }

    /// Clones nothing, since all slots share the count of references to a file of lines.
    fn has(&self, content: &Content) -> bool {
        match (self, &content.place) {
            (Self::Pack(own), Place::Packed { pack, .. }) => own == pack,
            (Self::Object(own), Place::Object) => *own == content.digest,
            (Self::Source(own), Place::Source { file, .. }) => own == file,
            (Self::Passing(own), Place::Passing { hold, .. }) => own == hold,
            _ => false,
        }
    }
}

impl Window {
    /// The document that starts at this offset, if its bytes are right.
    fn intact(&self, offset: u64, content: &Content) -> Option<&[u8]> {
        let start = (offset - self.start) as usize;
        let bytes = self.bytes.get(start..start + content.size as usize)?;
        (self.trusted || Digest::of(bytes) == content.digest).then_some(bytes)
    }

    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }
}

/// Reads until the buffer is full or the file ends, and returns how much that was.
fn fill(file: &File, offset: u64, buffer: &mut [u8]) -> std::io::Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match file.read_at(&mut buffer[filled..], offset + filled as u64) {
            Ok(0) => break,
            Ok(read) => filled += read,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}
