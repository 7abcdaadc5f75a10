//! Reading packs, whole or compacted.
//!
//! A document's offset in its pack never changes, so compacting rewrites no record and disturbs no
//! reader. A compacted pack starts with the list of the stretches that it still has: their number,
//! then each one's offset and length, all as 64-bit little-endian numbers. Their bytes follow.

use crate::layout::Layout;
use anyhow::{Context, Result};
use fs_err::File;
use levada_model::{PackId, Stamp};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::io::{BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::sync::Arc;

/// The stretches of packs that were opened before.
pub type PackTables = Mutex<HashMap<PackId, (Stamp, Stretches)>>;

/// In order: each range of offsets, and where it starts in the file.
#[derive(Clone, Default)]
pub struct Stretches(Arc<[(Range<u64>, u64)]>);

impl Stretches {
    pub fn whole(size: u64) -> Self {
        Self([(0..size, 0)].into())
    }

    /// Where an offset lies in the file, and how many bytes follow it unbroken.
    pub fn locate(&self, offset: u64) -> Option<(u64, u64)> {
        let (range, start) =
            self.0.get(self.0.partition_point(|(range, _)| range.end <= offset))?;
        Some((start + offset.checked_sub(range.start)?, range.end - offset))
    }

    pub fn has(&self, offset: u64, size: u64) -> bool {
        self.locate(offset).is_some_and(|(_, unbroken)| unbroken >= size)
    }
}

pub fn open(layout: &Layout, tables: &PackTables, pack: PackId) -> Result<(File, Stretches)> {
    let (mut file, compacted) = match File::open(layout.pack(pack)) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            (File::open(layout.compacted_pack(pack)).map_err(|_| error)?, true)
        }
        whole => (whole?, false),
    };
    let stamp = Stamp::from(&file.metadata()?);
    let mut tables = tables.lock();
    let stretches = match tables.get(&pack) {
        Some((known, stretches)) if *known == stamp => stretches.clone(),
        _ if compacted => read_table(&mut file, stamp.size)?,
        _ => Stretches::whole(stamp.size),
    };
    tables.insert(pack, (stamp, stretches.clone()));
    Ok((file, stretches))
}

/// How many bytes the table takes of a compacted pack that starts so.
pub fn table_size(head: &[u8]) -> u64 {
    let count = head.first_chunk().map_or(0, |count| u64::from_le_bytes(*count));
    count.saturating_mul(16).saturating_add(8)
}

pub fn read_table(file: &mut impl Read, file_size: u64) -> Result<Stretches> {
    let mut count = [0; 8];
    file.read_exact(&mut count)?;
    let mut table = Vec::new();
    file.take(u64::from_le_bytes(count).saturating_mul(16)).read_to_end(&mut table)?;
    let mut start = 8 + table.len() as u64;
    let stretch = |[offset, length]: &[[u8; 8]; 2]| {
        // A file that was cut short has only what is before the cut.
        let (offset, length) =
            (u64::from_le_bytes(*offset), u64::from_le_bytes(*length).min(file_size - start));
        start += length;
        (offset..offset.saturating_add(length), start - length)
    };
    Ok(Stretches(table.as_chunks().0.as_chunks().0.iter().map(stretch).collect()))
}

/// Sorts ranges and joins those that touch.
pub fn tidy(ranges: &mut Vec<Range<u64>>) {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        if touches {
            kept.end = kept.end.max(next.end);
        }
        touches
    });
}

pub fn compacted_size(ranges: &[Range<u64>]) -> u64 {
    8 + ranges.iter().map(|range| 16 + range.end - range.start).sum::<u64>()
}

/// Replaces a pack with one that has only these tidy ranges, as far as it has them.
pub fn compact(layout: &Layout, pack: PackId, ranges: &[Range<u64>]) -> Result<()> {
    let (mut old, stretches) = open(layout, &PackTables::default(), pack)?;
    let present = |range: &Range<u64>| {
        let (start, unbroken) = stretches.locate(range.start)?;
        Some((range.start, unbroken.min(range.end - range.start), start))
    };
    let kept: Vec<_> = ranges.iter().filter_map(present).collect();
    let draft = tempfile::Builder::new()
        .prefix(Layout::DRAFT_PREFIX)
        .permissions(old.metadata()?.permissions())
        .tempfile_in(&layout.root)?;
    let mut new = BufWriter::new(draft.as_file());
    let table = kept.iter().flat_map(|&(offset, length, _)| [offset, length]);
    [kept.len() as u64]
        .into_iter()
        .chain(table)
        .try_for_each(|n| new.write_all(&n.to_le_bytes()))?;
    for (_, length, start) in kept {
        old.seek(SeekFrom::Start(start))?;
        std::io::copy(&mut (&mut old).take(length), &mut new)?;
    }
    new.into_inner().map_err(|error| error.into_error())?.sync_all()?;
    draft.persist(layout.compacted_pack(pack)).context("cannot replace a pack")?;
    File::open(&layout.root)?.sync_all()?;
    if layout.pack(pack).exists() {
        fs_err::remove_file(layout.pack(pack))?;
    }
    Ok(())
}
