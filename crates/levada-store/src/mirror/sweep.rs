//! Freeing what a backing holds and is not wanted, and then the cache.

use super::Mirror;
use crate::layout::{Layout, StoredFile};
use crate::sweep::{Fate, LiveRun, Swept, Wanted};
use crate::{Store, pack};
use anyhow::Result;
use levada_model::PackId;
use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

/// S3 refuses requests from a clock that is further from its own than this.
const CLOCK_SLACK: Duration = Duration::from_secs(15 * 60);

impl Mirror {
    pub fn sweep(
        &self,
        store: &Store,
        mut wanted: Wanted,
        live: Option<LiveRun>,
        dry_run: bool,
    ) -> Result<Swept> {
        let fresh_from = live
            .map(|live| SystemTime::UNIX_EPOCH + Duration::from_micros(live.started) - CLOCK_SLACK);
        let files = self.backing.list("")?;
        let (mut swept, mut unwanted, mut to_compact) =
            (Swept::default(), Vec::new(), BTreeSet::new());
        for file in &files {
            let stored = match Layout::recognise(&file.name) {
                None | Some(StoredFile::Draft) => continue,
                Some(stored) => stored,
            };
            let is_fresh = stored.is_object() && fresh_from.is_some_and(|at| file.written > at);
            swept.bytes_before += file.size;
            swept.bytes_after += match wanted.fate(stored, file.size, live) {
                Fate::Unwanted if !is_fresh => {
                    unwanted.push((stored, file));
                    0
                }
                // A download and an upload are worth it only for a good part of the pack.
                Fate::Shrinks(pack, size) if size <= file.size - file.size / 4 => {
                    if to_compact.insert(pack) { size } else { 0 }
                }
                _ => file.size,
            };
        }
        swept.files_removed = unwanted.len() as u64;
        swept.packs_compacted = to_compact.len() as u64;
        if dry_run {
            return Ok(swept);
        }
        let (objects, packs): (Vec<_>, Vec<_>) =
            unwanted.into_iter().partition(|(stored, _)| stored.is_object());
        for (files, unless_newer) in [(objects, fresh_from), (packs, None)] {
            let names: Vec<_> = files.iter().map(|(_, file)| file.name.clone()).collect();
            let deleted = self.backing.delete(&names, unless_newer)?;
            for ((_, spared), _) in files.iter().zip(deleted).filter(|(_, deleted)| !deleted) {
                swept.files_removed -= 1;
                swept.bytes_after += spared.size;
            }
        }
        to_compact.into_iter().try_for_each(|pack| self.compact(pack, &wanted))?;
        let backed = files.iter().flat_map(|file| Layout::recognise(&file.name)).collect();
        self.trim(store, wanted, &backed, live)?;
        Ok(swept)
    }

    /// The new file is there before the old one goes, so a reader always finds one.
    fn compact(&self, pack: PackId, wanted: &Wanted) -> Result<()> {
        self.fetch_pack(pack)?;
        pack::compact(&self.layout, pack, wanted.ranges(pack))?;
        let compacted = (Layout::compacted_pack_name(pack), self.layout.compacted_pack(pack));
        self.backing.upload(&[compacted])?;
        self.backing.delete(&[Layout::pack_name(pack)], None).map(drop)
    }

    /// Leaves only what a live run may be using, and wanted files of which the backing has no copy.
    fn trim(
        &self,
        store: &Store,
        mut wanted: Wanted,
        backed: &HashSet<StoredFile>,
        live: Option<LiveRun>,
    ) -> Result<()> {
        for (stored, path, size) in self.layout.files()? {
            let is_spare = live.is_none() && backed.contains(&stored);
            if is_spare || matches!(wanted.fate(stored, size, live), Fate::Unwanted) {
                store.remove_unless_fresh(stored, &path, live, false)?;
            }
        }
        Ok(())
    }
}
