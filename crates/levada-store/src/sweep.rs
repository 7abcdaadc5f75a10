//! Freeing all of the store that is not wanted.

use crate::layout::{Layout, StoredFile};
use crate::{Store, pack};
use anyhow::Result;
use levada_model::record::WriterId;
use levada_model::{Content, Digest, PackId, Place, Stamp};
use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;
use std::ops::Range;
use std::path::Path;

/// The bytes that are to remain.
#[derive(Default)]
pub struct Wanted {
    packs: HashMap<PackId, Vec<Range<u64>>>,
    objects: HashSet<Digest>,
}

impl Wanted {
    /// Returns how many bytes of the store this adds.
    pub fn add(&mut self, content: &Content) -> u64 {
        let add = |file: &Content| match file.place {
            Place::Object if self.objects.insert(file.digest) => file.size,
            Place::Packed { pack, offset } => {
                let ranges = self.packs.entry(pack).or_default();
                match ranges.last_mut() {
                    Some(last) if last.end == offset => last.end += file.size,
                    _ => ranges.push(offset..offset + file.size),
                }
                file.size
            }
            _ => 0,
        };
        content.files().map(add).sum()
    }

    pub(crate) fn fate(&mut self, stored: StoredFile, size: u64, live: Option<LiveRun>) -> Fate {
        match stored {
            StoredFile::Pack(pack)
                if live.is_some_and(|live| pack >= Layout::first_pack(live.writer)) =>
            {
                Fate::Stays
            }
            StoredFile::Pack(pack) if let Some(ranges) = self.packs.get_mut(&pack) => {
                pack::tidy(ranges);
                let compacted = pack::compacted_size(ranges);
                if compacted < size { Fate::Shrinks(pack, compacted) } else { Fate::Stays }
            }
            StoredFile::Object(digest) if self.objects.contains(&digest) => Fate::Stays,
            _ => Fate::Unwanted,
        }
    }

    /// Those of a pack that shrinks.
    pub(crate) fn ranges(&self, pack: PackId) -> &[Range<u64>] {
        &self.packs[&pack]
    }
}

pub enum Fate {
    Stays,
    /// To this size.
    Shrinks(PackId, u64),
    Unwanted,
}

/// The earliest of the runs that are adding to the store meanwhile.
#[derive(Clone, Copy)]
pub struct LiveRun {
    pub writer: WriterId,
    /// Microseconds since 1970.
    pub started: u64,
}

#[derive(Default)]
pub struct Swept {
    pub bytes_before: u64,
    pub bytes_after: u64,
    pub files_removed: u64,
    pub packs_compacted: u64,
}

impl Store {
    pub fn sweep(&self, mut wanted: Wanted, live: Option<LiveRun>, dry_run: bool) -> Result<Swept> {
        if let Some(mirror) = &self.mirror {
            return mirror.sweep(self, wanted, live, dry_run);
        }
        let (mut swept, mut to_compact) = (Swept::default(), Vec::new());
        for (stored, path, size) in self.layout.files()? {
            let remains = match wanted.fate(stored, size, live) {
                Fate::Stays => size,
                Fate::Shrinks(pack, compacted) => {
                    to_compact.push((compacted, pack));
                    compacted
                }
                Fate::Unwanted => {
                    let removed = self.remove_unless_fresh(stored, &path, live, dry_run)?;
                    swept.files_removed += u64::from(removed);
                    if removed { 0 } else { size }
                }
            };
            swept.bytes_before += size;
            swept.bytes_after += remains;
        }
        // Compacting takes room before it gives any, so it comes last, and the smallest first.
        to_compact.sort_unstable();
        // A crash can leave a pack beside its compacted twin.
        to_compact.dedup();
        swept.packs_compacted = to_compact.len() as u64;
        for (_, pack) in to_compact.into_iter().filter(|_| !dry_run) {
            pack::compact(&self.layout, pack, wanted.ranges(pack))?;
        }
        Ok(swept)
    }

    /// The live run may be writing a draft, or have just made or taken up an object that no record
    /// names yet.
    pub(crate) fn remove_unless_fresh(
        &self,
        stored: StoredFile,
        path: &Path,
        live: Option<LiveRun>,
        dry_run: bool,
    ) -> Result<bool> {
        let live = live.filter(|_| !matches!(stored, StoredFile::Pack(_)));
        let folder = fs_err::File::open(&self.layout.root)?;
        folder.lock()?;
        let remove = || -> std::io::Result<bool> {
            let changed = Stamp::from(&fs_err::metadata(path)?).changed_ns;
            let at_latest = changed + levada_sys::LONGEST_TICK.as_nanos() as i64;
            let is_fresh = live.is_some_and(|live| at_latest >= live.started as i64 * 1000);
            if !is_fresh && !dry_run {
                fs_err::remove_file(path)?;
            }
            Ok(!is_fresh)
        };
        match remove() {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => Ok(removed?),
        }
    }
}
