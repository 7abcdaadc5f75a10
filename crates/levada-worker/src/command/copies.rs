//! Makes a slot's copies of inputs, and uses again those that a command left as they were.
//!
//! A small file takes the bytes of the next input, since making and removing a file can cost a third
//! of a short command. A large file waits for the next activation that needs the same document.

use anyhow::Result;
use levada_model::{Content, Digest, Place, Stamp};
use levada_store::{PACKED_BYTES, Reader, make_tree};
use levada_sys::LONGEST_TICK;
use std::collections::VecDeque;
use std::fs::{self, File, Metadata};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

const MAX_BLANKS: usize = 8;
/// Of large documents that are remembered, and of activations that a copy of one waits for.
const MEMORY: usize = 64;
/// The large copies of all slots take at most this part of the disk's free space.
const DISK_SHARE: u64 = 16;

/// Of all slots.
static SHELVED_BYTES: AtomicU64 = AtomicU64::new(0);

/// What makes two large copies alike: the digest, and whether they are executable.
type Likeness = (Digest, bool);

pub struct Copies {
    /// Where they wait.
    folder: PathBuf,
    /// How many have been taken back, and how many activations have ended.
    serial: usize,
    round: usize,
    lent: Vec<Lent>,
    blanks: Vec<PathBuf>,
    /// The oldest first.
    shelved: Vec<Shelved>,
    /// Most documents are needed once, so a copy is kept only from the second time on.
    seen: VecDeque<Likeness>,
}

struct Lent {
    path: PathBuf,
    as_given: Metadata,
    /// Of a large one.
    likeness: Option<Likeness>,
}

struct Shelved {
    path: PathBuf,
    likeness: Likeness,
    round: usize,
    _room: Room,
}

/// So many of [`SHELVED_BYTES`].
struct Room(u64);

impl Drop for Room {
    fn drop(&mut self) {
        SHELVED_BYTES.fetch_sub(self.0, Relaxed);
    }
}

impl Copies {
    pub fn new(folder: &Path) -> Self {
        let (lent, blanks, shelved, seen) = Default::default();
        Self { folder: folder.to_owned(), serial: 0, round: 0, lent, blanks, shelved, seen }
    }

    /// Like [`Reader::materialise`].
    pub fn make(&mut self, reader: &mut Reader, content: &Content, target: &Path) -> Result<()> {
        if let Place::Tree(entries) = &content.place {
            return make_tree(entries, target, |file, path| self.make(reader, file, path));
        }
        let likeness =
            (content.size > PACKED_BYTES).then_some((content.digest, content.executable));
        let is_wanted_back = match likeness {
            Some(likeness) => self.note(likeness) && levada_sys::shows_mapped_writes(&self.folder),
            None => content.size > 0 && !content.executable && self.lent.len() < MAX_BLANKS,
        };
        // A rename would hide that two inputs need one path.
        let may_reuse = is_wanted_back && fs::symlink_metadata(target).is_err();
        let spare = match likeness {
            _ if !may_reuse => None,
            Some(likeness) => self.take_shelved(likeness),
            None => self.fill_blank(reader, content)?,
        };
        if spare.is_none_or(|spare| fs::rename(spare, target).is_err()) {
            reader.materialise(content, target)?;
        }
        if is_wanted_back {
            self.lent.extend(Lent::new(target, likeness));
        }
        Ok(())
    }

    /// Call when a command has ended. It looks only under `root`.
    pub fn take_back(&mut self, root: &Path) {
        for lent in std::mem::take(&mut self.lent) {
            if !lent.is_untouched(root) {
                continue;
            }
            let room = lent.likeness.map(|_| self.make_room(lent.as_given.len()));
            if let Some(None) = room {
                continue;
            }
            self.serial += 1;
            let (path, round) = (self.folder.join(format!("copy-{}", self.serial)), self.round);
            match (fs::rename(lent.path, &path), lent.likeness.zip(room.flatten())) {
                (Ok(()), Some((likeness, _room))) => {
                    self.shelved.push(Shelved { path, likeness, round, _room })
                }
                (Ok(()), None) => self.blanks.push(path),
                (Err(_), _) => {}
            }
        }
        self.round += 1;
        for stale in self.shelved.extract_if(.., |it| it.round + MEMORY < self.round) {
            let _ = fs::remove_file(stale.path);
        }
    }

    /// Says whether it was needed not long ago.
    fn note(&mut self, likeness: Likeness) -> bool {
        let place = self.seen.iter().position(|seen| *seen == likeness);
        place.and_then(|at| self.seen.remove(at));
        self.seen.truncate(MEMORY - 1);
        self.seen.push_front(likeness);
        place.is_some()
    }

    fn take_shelved(&mut self, likeness: Likeness) -> Option<PathBuf> {
        let at = self.shelved.iter().position(|it| it.likeness == likeness)?;
        Some(self.shelved.remove(at).path)
    }

    fn fill_blank(&mut self, reader: &mut Reader, content: &Content) -> Result<Option<PathBuf>> {
        let Some(blank) = self.blanks.pop() else { return Ok(None) };
        let bytes = reader.read(content)?;
        let filled = File::options().write(true).open(&blank).and_then(|mut file| {
            file.write_all(bytes)?;
            if file.metadata()?.len() > content.size { file.set_len(content.size) } else { Ok(()) }
        });
        Ok(filled.ok().map(|()| blank))
    }

    /// Gives up this slot's oldest copies for it, as far as needed.
    fn make_room(&mut self, size: u64) -> Option<Room> {
        let most = levada_sys::free_space(&self.folder).ok()? / DISK_SHARE;
        (size <= most).then_some(())?;
        SHELVED_BYTES.fetch_add(size, Relaxed);
        let room = Room(size);
        while SHELVED_BYTES.load(Relaxed) > most {
            let oldest = (!self.shelved.is_empty()).then(|| self.shelved.remove(0))?;
            let _ = fs::remove_file(oldest.path);
        }
        Some(room)
    }
}

impl Lent {
    fn new(path: &Path, likeness: Option<Likeness>) -> Option<Self> {
        if likeness.is_some() {
            // Dated back, so that any write shows.
            File::open(path).ok()?.set_modified(SystemTime::now() - LONGEST_TICK).ok()?;
        }
        Some(Self { path: path.to_owned(), as_given: fs::symlink_metadata(path).ok()?, likeness })
    }

    /// The command may have moved its folder away, or left a server that is still reading it.
    fn is_untouched(&self, root: &Path) -> bool {
        let state = |it: &Metadata| (Stamp::from(it), it.mode(), it.uid(), it.gid(), it.nlink());
        let mut folders = self.path.ancestors().skip(1).take_while(|it| it.starts_with(root));
        self.path.starts_with(root)
            && folders.all(|folder| !folder.is_symlink())
            && fs::symlink_metadata(&self.path)
                .is_ok_and(|now| state(&now) == state(&self.as_given))
            && !levada_sys::may_be_open(&self.path)
    }
}
