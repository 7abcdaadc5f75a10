//! Indexes of runs, for a process that is asked many questions. The journal has lineage in the
//! order in which it came about, so each question would otherwise take a pass over a stream.
//!
//! An index is made when it is first needed, and from then on reads only the pages that are new.

mod activations;
mod cache;
mod documents;
mod search;
mod spans;
mod uses;

pub use cache::Indexes;
pub use search::Search;
pub use spans::{Bar, Row, Timeline, Window};
pub use uses::Users;

use anyhow::{Context, Result};
use levada_journal::paging::{Item, Series};
use levada_journal::{Journal, Run};
use levada_model::Key;
use levada_model::record::Entry;

/// Answers questions about one run.
#[derive(Clone, Copy)]
pub struct Browser<'a> {
    pub journal: &'a Journal,
    pub run: &'a Run,
    pub indexes: &'a Indexes,
}

/// A stretch of a list.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub offset: usize,
    pub limit: usize,
}

pub struct Listing<T> {
    /// The length of the whole list.
    pub total: usize,
    pub items: Vec<T>,
}

impl Stretch {
    pub fn first(limit: usize) -> Self {
        Self { offset: 0, limit }
    }

    fn of<T>(self, all: impl Iterator<Item = T>) -> Listing<T> {
        let mut listing = Listing { total: 0, items: Vec::new() };
        for item in all {
            if listing.total >= self.offset && listing.items.len() < self.limit {
                listing.items.push(item);
            }
            listing.total += 1;
        }
        listing
    }
}

/// Where an item lies in its series.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Spot {
    page: u32,
    item: u32,
}

const STARTED_OVER: &str = "the run has just started over; ask again";

impl Browser<'_> {
    /// Reads each page once, in whatever order the spots come.
    fn fetch<T>(
        self,
        series: Series,
        spots: impl IntoIterator<Item = Spot>,
        mut read: impl FnMut(usize, &Item) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut spots: Vec<_> = spots.into_iter().zip(0..).collect();
        spots.sort_unstable();
        let mut found = Vec::with_capacity(spots.len());
        for on_page in spots.chunk_by(|a, b| a.0.page == b.0.page) {
            let page = self.journal.page(self.run.id, series, on_page[0].0.page)?;
            let items = page.context(STARTED_OVER)?.items;
            for &(spot, at) in on_page {
                found.push((at, read(at, items.get(spot.item as usize).context(STARTED_OVER)?)?));
            }
        }
        found.sort_unstable_by_key(|&(at, _)| at);
        Ok(found.into_iter().map(|(_, item)| item).collect())
    }
}

fn entry_of(item: &Item) -> Result<&Entry> {
    match item {
        Item::Entry(entry) => Ok(entry),
        Item::Arrival(_) => anyhow::bail!("the journal has an arrival among a step's entries"),
    }
}

/// Sorts by key and round, and keeps the latest of each: a rebuild takes the place of
/// what it rebuilt. The sort merges the rows that are new into those that were sorted before.
fn sort_keeping_latest<R>(rows: &mut Vec<R>, name: impl Fn(&R) -> (&Key, u32)) {
    rows.sort_by(|a, b| name(a).cmp(&name(b)));
    rows.dedup_by(|later, kept| {
        let is_same = name(later) == name(kept);
        if is_same {
            std::mem::swap(later, kept);
        }
        is_same
    });
}

/// Among sorted rows, the one with this key: of the given round, or else of its last.
fn find<'r, R>(
    rows: &'r [R],
    key: &Key,
    round: Option<u32>,
    name: impl Fn(&R) -> (&Key, u32),
) -> Option<&'r R> {
    let upto = (key, round.unwrap_or(u32::MAX));
    let row = rows[..rows.partition_point(|row| name(row) <= upto)].last()?;
    (name(row).0 == key && round.is_none_or(|round| round == name(row).1)).then_some(row)
}

/// The memory of a key beyond its own size.
fn spilled(key: &Key) -> usize {
    Some(key.as_str().len()).filter(|&length| length > size_of_val(key)).unwrap_or(0)
}
