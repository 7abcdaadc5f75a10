//! Choosing the pages of a run's lineage that can answer a question, without reading the others.
//!
//! Lineage is in the order in which it came about. Where that is near key order, each page's least
//! and greatest key rule out nearly all. Where it is not, as for a sheet's keys, its sieve does.

use crate::Journal;
use crate::db::values;
use crate::paging::{PAGES_AT_ONCE, Series, pages_of};
use crate::sieve::{self, Mark};
use anyhow::{Context, Result};
use levada_model::record::{Entry, Fate, RunId};
use levada_model::{Key, StepId};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

/// A page with fewer keys is read as soon as its sieve would be.
const WORTH_A_SIEVE: u32 = 32;

/// How much a fate calls for attention, the most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Concern {
    Failed,
    Blocked,
    Executed,
    Reused,
    Nothing,
}

impl From<&Fate> for Concern {
    fn from(fate: &Fate) -> Self {
        match fate {
            Fate::Failed { .. } => Self::Failed,
            Fate::Blocked => Self::Blocked,
            Fate::Executed(_) | Fate::Rebuilt(_) => Self::Executed,
            Fate::Reused(_) => Self::Reused,
            Fate::Declined | Fate::Skipped | Fate::Withdrawn => Self::Nothing,
        }
    }
}

/// Bounds on what a page has. The keys of the calls in an entry's feed count too.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    #[serde(skip)]
    pub page: u32,
    pub least: Key,
    /// `None` if it is not known.
    pub greatest: Option<Key>,
    pub keys: u32,
    pub concern: Concern,
}

impl Outline {
    fn unknown(page: u32) -> Self {
        Self { page, least: Key::default(), greatest: None, keys: 1, concern: Concern::Failed }
    }

    pub fn ends_before(&self, key: &Key) -> bool {
        self.greatest.as_ref().is_some_and(|greatest| greatest < key)
    }
}

/// Makes the outline and the sieve of a page as it fills.
#[derive(Default)]
pub(crate) struct Outliner {
    outline: Option<Outline>,
    marks: Vec<Mark>,
}

impl Outliner {
    pub fn note_entry(&mut self, entry: &Entry) {
        self.note(&entry.key, Concern::from(&entry.fate));
        entry.feed.iter().for_each(|call| self.note(&call.key, Concern::Nothing));
    }

    pub fn note(&mut self, key: &Key, concern: Concern) {
        sieve::each_mark(key, |mark| self.marks.push(mark));
        let first = || Outline { least: key.clone(), keys: 0, concern, ..Outline::unknown(0) };
        let outline = self.outline.get_or_insert_with(first);
        if outline.greatest.as_ref().is_none_or(|greatest| greatest < key) {
            outline.greatest = Some(key.clone());
        } else if *key < outline.least {
            outline.least = key.clone();
        }
        outline.keys += 1;
        outline.concern = outline.concern.min(concern);
    }

    /// The outline as it is stored, and the sieve or nothing.
    pub fn finish(self) -> (Vec<u8>, Vec<u8>) {
        let outline = self.outline.unwrap_or_else(|| Outline::unknown(0));
        let has_many = outline.keys >= WORTH_A_SIEVE;
        let sieve = if has_many { sieve::of(&self.marks) } else { Vec::new() };
        (postcard::to_stdvec(&outline).unwrap_or_default(), sieve)
    }
}

/// The keys that a question is about.
pub struct Sought {
    /// In order.
    keys: Vec<Key>,
    /// With a key that follows all that lie under it.
    under: Option<(Key, Key)>,
}

impl Sought {
    pub fn keys(keys: impl IntoIterator<Item = Key>) -> Self {
        let mut keys = Vec::from_iter(keys);
        keys.sort_unstable();
        Self { keys, under: None }
    }

    /// Those of the activations that can have made a document with this key.
    pub fn makers_of(key: &Key) -> Self {
        Self::keys(key.prefixes())
    }

    /// Those of the activations that can have made a document whose key starts with these parts.
    pub fn makers_under(prefix: &Key) -> Self {
        let bound = Key::new(format!("{prefix}\0"));
        Self { under: Some((prefix.clone(), bound)), ..Self::makers_of(prefix) }
    }

    fn is_everything(&self) -> bool {
        self.under.as_ref().is_some_and(|(prefix, _)| prefix.is_empty())
    }

    /// The marks of what may lie within an outline.
    fn marks_within<'a>(&'a self, outline: &'a Outline) -> impl Iterator<Item = Mark> {
        let from = &self.keys[self.keys.partition_point(|key| *key < outline.least)..];
        let keys = from.iter().take_while(|key| !outline.ends_before(key));
        let overlaps = |it: &&(Key, Key)| outline.least < it.1 && !outline.ends_before(&it.0);
        let under = self.under.iter().filter(overlaps);
        keys.map(sieve::mark_of).chain(under.map(|(prefix, _)| sieve::mark_under(prefix)))
    }
}

impl Journal {
    /// Of all pages, in order.
    pub fn outlines(&self, run: RunId, of: Series) -> Result<Vec<Outline>> {
        let sql = "SELECT number, outline FROM lineage
            WHERE run = ?1 AND kind = ?2 AND owner = ?3 ORDER BY number";
        let (kind, owner) = of.columns();
        self.db.all(sql, &values![run, kind, owner], |row| {
            let page = row.int(0)?;
            let Some(bytes) = row.optional_bytes(1)? else { return Ok(Outline::unknown(page)) };
            Ok(Outline { page, ..postcard::from_bytes(bytes).context("the journal is damaged")? })
        })
    }

    /// The entries of a step that were executed or failed, with some of the others.
    pub fn entries_of_work(
        &self,
        run: RunId,
        step: StepId,
        each: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut outlines = self.outlines(run, Series::Entries(step))?;
        outlines.retain(|outline| outline.concern <= Concern::Executed);
        self.entries_on(run, step, pages_of(outlines), each)
    }

    /// Of the pages that have what is sought, and of a few others, in order.
    pub fn outlines_with(&self, run: RunId, of: Series, sought: &Sought) -> Result<Vec<Outline>> {
        let mut outlines = self.outlines(run, of)?;
        if sought.is_everything() {
            return Ok(outlines);
        }
        outlines.retain(|outline| sought.marks_within(outline).next().is_some());
        let sql = "SELECT number, sieve FROM lineage JOIN sieves ON sieves.page = lineage.page
            WHERE run = ?1 AND kind = ?2 AND owner = ?3 AND number >= ?4 AND number <= ?5";
        let ((kind, owner), mut ruled_out) = (of.columns(), FxHashSet::default());
        let adjoin = |a: &Outline, b: &Outline| {
            a.page + 1 == b.page && !b.page.is_multiple_of(PAGES_AT_ONCE)
        };
        for stretch in outlines.chunk_by(adjoin) {
            let (first, last) = (stretch[0].page, stretch[stretch.len() - 1].page);
            self.db.each(sql, &values![run, kind, owner, first, last], |row| {
                let (page, sieve) = (row.int::<u32>(0)?, row.bytes(1)?);
                let mut marks = sought.marks_within(&stretch[(page - first) as usize]);
                if !marks.any(|mark| sieve::may_have(sieve, mark)) {
                    ruled_out.insert(page);
                }
                Ok(())
            })?;
        }
        outlines.retain(|outline| !ruled_out.contains(&outline.page));
        Ok(outlines)
    }
}
