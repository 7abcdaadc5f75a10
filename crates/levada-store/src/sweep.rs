//! Freeing all of the store that is not wanted.

use crate::layout::{Layout, StoredFile};
use crate::{Store, pack};
use anyhow::Result;
use levada_model::record::RunId;
use levada_model::{Content, Digest, PackId, Place, Stamp};
use std::collections::{HashMap, HashSet};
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
}

/// A run that is adding to the store meanwhile.
#[derive(Clone, Copy)]
pub struct LiveRun {
    pub id: RunId,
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

/// File times can lag the clock by this much.
const CLOCK_SLACK_NS: i64 = 2_000_000_000;

impl Store {
    pub fn sweep(&self, mut wanted: Wanted, live: Option<LiveRun>, dry_run: bool) -> Result<Swept> {
        let mut swept = Swept::default();
        if !self.layout.root.exists() {
            return Ok(swept);
        }
        let files = walkdir::WalkDir::new(&self.layout.root).max_depth(2).into_iter();
        let mut to_compact = Vec::new();
        for file in files.collect::<Result<Vec<_>, _>>()? {
            let stored = Layout::recognise(file.file_name()).filter(|_| file.file_type().is_file());
            let Some(stored) = stored else { continue };
            let size = file.metadata()?.len();
            let remains = match stored {
                StoredFile::Pack(pack)
                    if live.is_some_and(|live| pack >= Layout::first_pack(live.id)) =>
                {
                    size
                }
                StoredFile::Pack(pack) if let Some(ranges) = wanted.packs.get_mut(&pack) => {
                    pack::tidy(ranges);
                    let compacted = pack::compacted_size(ranges);
                    to_compact.extend((compacted < size).then_some((compacted, pack)));
                    compacted.min(size)
                }
                StoredFile::Object(digest) if wanted.objects.contains(&digest) => size,
                _ => {
                    let removed = self.remove_unless_fresh(
                        file.path(),
                        live.filter(|_| stored.is_object()),
                        dry_run,
                    )?;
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
            pack::compact(&self.layout, pack, &wanted.packs[&pack])?;
        }
        Ok(swept)
    }

    /// The live run may have just made or taken up a file that no record names yet.
    fn remove_unless_fresh(
        &self,
        path: &Path,
        live: Option<LiveRun>,
        dry_run: bool,
    ) -> Result<bool> {
        let folder = fs_err::File::open(&self.layout.root)?;
        folder.lock()?;
        let changed = Stamp::from(&fs_err::metadata(path)?).changed_ns;
        let is_fresh =
            live.is_some_and(|live| changed + CLOCK_SLACK_NS >= live.started as i64 * 1000);
        if !is_fresh && !dry_run {
            fs_err::remove_file(path)?;
        }
        Ok(!is_fresh)
    }
}
