//! Keeping indexes up to date, and within a bound.

use super::{Browser, Spot};
use anyhow::Result;
use levada_journal::paging::{Item, Series};
use levada_model::record::RunId;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use std::any::{Any, TypeId};
use std::hash::Hash;
use std::sync::Arc;
use std::time::Instant;

/// Counted for each index, so that many empty ones are bounded too.
const OVERHEAD: usize = 16 << 10;

pub(super) trait Index: Default + Send + 'static {
    /// What it is an index of.
    type Of: Copy + Into<Subject>;

    fn series(browser: Browser, of: Self::Of) -> Series;
    fn add(&mut self, browser: Browser, of: Self::Of, spot: Spot, item: Item) -> Result<()>;
    /// Called after items were added.
    fn settle(&mut self) {}
    fn bytes(&self) -> usize;
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Subject {
    Series(Series),
    Stream(levada_model::StreamId),
}

impl From<Series> for Subject {
    fn from(series: Series) -> Self {
        Self::Series(series)
    }
}

impl From<levada_model::StepId> for Subject {
    fn from(step: levada_model::StepId) -> Self {
        Self::Series(Series::Entries(step))
    }
}

impl From<levada_model::StreamId> for Subject {
    fn from(stream: levada_model::StreamId) -> Self {
        Self::Stream(stream)
    }
}

/// The indexes of one journal. Those that were unused for longest make room for others.
pub struct Indexes {
    most_bytes: usize,
    slots: Mutex<FxHashMap<Name, Slot>>,
}

type Name = (RunId, TypeId, Subject);

struct Slot {
    reading: Arc<dyn Any + Send + Sync>,
    bytes: usize,
    used: Instant,
}

/// An index, and how far it has read.
#[derive(Default)]
struct Reading<I> {
    index: I,
    pages: u32,
    /// The numbers and digests of its first and last page, which tell if the run started over.
    ends: Vec<(u32, Vec<u8>)>,
}

impl<I: Index> Reading<I> {
    fn catch_up(&mut self, browser: Browser, of: I::Of) -> Result<()> {
        let (Browser { journal, run, .. }, series) = (browser, I::series(browser, of));
        for (number, digest) in &self.ends {
            if journal.page_digest(run.id, series, *number)?.as_ref() != Some(digest) {
                *self = Self::default();
                break;
            }
        }
        let before = self.pages;
        while let Some(page) = journal.page(run.id, series, self.pages)? {
            for (item, at) in page.items.into_iter().zip(0..) {
                self.index.add(browser, of, Spot { page: self.pages, item: at }, item)?;
            }
            self.ends.truncate(1);
            self.ends.push((self.pages, page.digest));
            self.pages += 1;
        }
        if self.pages > before {
            self.index.settle();
        }
        Ok(())
    }
}

impl Indexes {
    /// One index that is larger than the bound is kept, and then no other.
    pub fn within(most_bytes: usize) -> Self {
        Self { most_bytes, slots: Mutex::default() }
    }

    pub fn bytes(&self) -> usize {
        self.slots.lock().values().map(|slot| slot.bytes).sum()
    }

    fn reading<I: Index>(&self, name: Name) -> Arc<Mutex<Reading<I>>> {
        let mut slots = self.slots.lock();
        let slot = slots.entry(name).or_insert_with(|| Slot {
            reading: Arc::new(Mutex::new(Reading::<I>::default())),
            bytes: OVERHEAD,
            used: Instant::now(),
        });
        // The name holds the type.
        slot.reading.clone().downcast().unwrap_or_default()
    }

    fn account(&self, name: Name, bytes: usize) {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.get_mut(&name) {
            (slot.bytes, slot.used) = (bytes + OVERHEAD, Instant::now());
        }
        let mut total: usize = slots.values().map(|slot| slot.bytes).sum();
        while total > self.most_bytes {
            let others = slots.iter().filter(|(other, _)| **other != name);
            let Some((&oldest, slot)) = others.min_by_key(|(_, slot)| slot.used) else { break };
            total -= slot.bytes;
            slots.remove(&oldest);
        }
    }
}

impl Browser<'_> {
    /// `ask` has the index to itself, and must not consult another.
    pub(super) fn consult<I: Index, T>(self, of: I::Of, ask: impl FnOnce(&I) -> T) -> Result<T> {
        let name = (self.run.id, TypeId::of::<I>(), of.into());
        let reading = self.indexes.reading::<I>(name);
        let mut reading = reading.lock();
        let outcome = reading.catch_up(self, of);
        if outcome.is_err() {
            // It may have half a page.
            *reading = Reading::default();
        }
        self.indexes.account(name, reading.index.bytes());
        outcome.map(|()| ask(&reading.index))
    }
}
