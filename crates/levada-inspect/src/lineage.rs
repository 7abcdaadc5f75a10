//! Questions about one run's lineage. Each reads only the pages that may bear on it.

use crate::text;
use anyhow::{Context, Result};
use levada_journal::outlines::{Concern, Outline};
use levada_journal::paging::{Series, pages_of};
use levada_journal::{Journal, Run};
use levada_model::plan::{Producer, Source};
use levada_model::record::{DocumentId, Entry, Parents};
use levada_model::{Document, Key, Place, Plan, StepId, StreamId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

pub use levada_journal::outlines::Sought;
pub use levada_journal::parents::{Gather, listed, maker, sources};

/// So many keys are looked through for one that is like a key that is not there.
const KEYS_NEARBY: u32 = 20_000;

#[derive(Clone, Copy)]
pub struct Lineage<'a> {
    pub journal: &'a Journal,
    pub run: &'a Run,
}

#[derive(Clone)]
pub struct Found {
    pub document: Arc<Document>,
    pub origin: Origin,
}

#[derive(Clone)]
pub enum Origin {
    Input,
    Made(StepId, Rc<Entry>),
    /// Handed to or from an inner workflow.
    Alias(DocumentId),
}

/// Leaves one of the journal's passes early.
#[derive(Debug)]
struct Enough;

impl std::fmt::Display for Enough {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("enough was read")
    }
}

fn go_on(flow: ControlFlow<()>) -> Result<()> {
    if flow.is_continue() { Ok(()) } else { Err(anyhow::Error::msg(Enough)) }
}

fn ended(pass: Result<()>) -> Result<()> {
    pass.or_else(|error| if error.is::<Enough>() { Ok(()) } else { Err(error) })
}

pub fn stop_if(condition: bool) -> ControlFlow<()> {
    if condition { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
}

impl Lineage<'_> {
    /// Where a stream's documents are found.
    pub fn series_of(self, stream: StreamId) -> Series {
        maker(&self.run.plan, stream).map_or(Series::Arrivals(stream), Series::Entries)
    }

    pub fn outlines(self, of: Series, sought: &Sought) -> Result<Vec<Outline>> {
        self.journal.outlines_with(self.run.id, of, sought)
    }

    /// The pages around the place where a key would be, in order.
    pub fn outlines_near(self, of: Series, key: &Key) -> Result<Vec<Outline>> {
        let mut outlines = self.journal.outlines(self.run.id, of)?;
        let place = outlines.iter().position(|outline| !outline.ends_before(key)).unwrap_or(0);
        outlines.sort_by_key(|outline| outline.page.abs_diff(place as u32));
        let mut keys = 0;
        outlines.retain(|outline| {
            keys += u64::from(outline.keys);
            keys - u64::from(outline.keys) < KEYS_NEARBY.into()
        });
        outlines.sort_by_key(|outline| outline.page);
        Ok(outlines)
    }

    /// All that are on these pages.
    pub fn entries(
        self,
        step: StepId,
        pages: impl IntoIterator<Item = Outline>,
        mut each: impl FnMut(Entry) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        ended(self.journal.entries_on(self.run.id, step, pages_of(pages), |it| go_on(each(it)?)))
    }

    /// The entry that calls for most attention, with the least key among such, and whether no other
    /// entry has another key.
    pub fn most_telling(self, step: StepId, round: Option<u32>) -> Result<Option<(Entry, bool)>> {
        fn rank(entry: &Entry) -> (Concern, &Key, Reverse<u32>) {
            (Concern::from(&entry.fate), &entry.key, Reverse(entry.round))
        }
        let mut outlines = self.journal.outlines(self.run.id, Series::Entries(step))?;
        outlines.sort_by(|a, b| (a.concern, &a.least).cmp(&(b.concern, &b.least)));
        let found = RefCell::new(None::<(Entry, bool)>);
        let may_matter = |page: &Outline| {
            found.borrow().as_ref().is_none_or(|(best, is_alone)| {
                *is_alone || (page.concern, &page.least, Reverse(u32::MAX)) <= rank(best)
            })
        };
        self.entries(step, outlines.into_iter().take_while(may_matter), |entry| {
            if round.is_none_or(|round| round == entry.round) {
                found.replace_with(|found| match found.take() {
                    None => Some((entry, true)),
                    Some((best, is_alone)) => {
                        let is_alone = is_alone && best.key == entry.key;
                        Some((if rank(&entry) < rank(&best) { entry } else { best }, is_alone))
                    }
                });
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(found.into_inner())
    }

    /// The entry with this key, of the given round or else of its last. A rebuild's entry follows
    /// the one that it replaces.
    pub fn entry(self, step: StepId, key: &Key, round: Option<u32>) -> Result<Option<Entry>> {
        let mut best: Option<Entry> = None;
        let pages = self.outlines(Series::Entries(step), &Sought::keys([key.clone()]))?;
        self.journal.entries_on(self.run.id, step, pages_of(pages), |entry| {
            let fits = entry.key == *key && round.is_none_or(|round| round == entry.round);
            if fits && best.as_ref().is_none_or(|best| best.round <= entry.round) {
                best = Some(entry);
            }
            Ok(())
        })?;
        Ok(best)
    }

    /// A stream's documents on these pages, of all rounds. `worthwhile` spares the reading of an
    /// activation's outputs; their keys all start with the one that it is given.
    pub fn scan(
        self,
        stream: StreamId,
        pages: impl IntoIterator<Item = Outline>,
        worthwhile: impl Fn(&Key) -> bool,
        mut each: impl FnMut(Found) -> ControlFlow<()>,
    ) -> Result<()> {
        let plan = &self.run.plan;
        let Some(step) = maker(plan, stream) else {
            return ended(self.journal.arrivals_on(
                self.run.id,
                stream,
                pages_of(pages),
                |arrival| {
                    let origin = arrival.alias_of.map_or(Origin::Input, Origin::Alias);
                    go_on(each(Found { document: arrival.document, origin }))
                },
            ));
        };
        self.entries(step, pages, |entry| {
            if entry.feed.is_empty() && !worthwhile(&entry.key) {
                return Ok(ControlFlow::Continue(()));
            }
            let outputs = self.journal.outputs(plan, step, &entry)?;
            let origin = Origin::Made(step, Rc::new(entry));
            let mut own = outputs.into_iter().filter(|output| output.stream == stream);
            Ok(own.try_for_each(|own| each(Found { document: own.into(), origin: origin.clone() })))
        })
    }

    /// Leaves out those that the journal does not have.
    pub fn find<'i>(
        self,
        ids: impl IntoIterator<Item = &'i DocumentId>,
    ) -> Result<FxHashMap<DocumentId, Found>> {
        let mut by_stream = FxHashMap::<_, FxHashSet<_>>::default();
        for id in ids {
            by_stream.entry(id.stream).or_default().insert(id);
        }
        let mut all = FxHashMap::default();
        for (stream, mut wanted) in by_stream {
            let prefixes: FxHashSet<_> = wanted.iter().flat_map(|id| id.key.prefixes()).collect();
            let keep = |found: Found| {
                let id = DocumentId::from(&*found.document);
                if wanted.remove(&id) {
                    all.insert(id, found);
                }
                stop_if(wanted.is_empty())
            };
            let sought = Sought::keys(prefixes.iter().cloned());
            let pages = self.outlines(self.series_of(stream), &sought)?;
            self.scan(stream, pages, |key| prefixes.contains(key), keep)?;
        }
        Ok(all)
    }

    /// The document with this key, of the given round or else of its last.
    pub fn with_key(
        self,
        stream: StreamId,
        key: &Key,
        round: Option<u32>,
    ) -> Result<Option<Found>> {
        let mut best: Option<Found> = None;
        let keep = |found: Found| {
            let own = found.document.round;
            if found.document.key != *key || round.is_some_and(|round| round != own) {
                return ControlFlow::Continue(());
            }
            if best.as_ref().is_none_or(|best| best.document.round < own) {
                best = Some(found);
            }
            stop_if(own == 0 || round.is_some())
        };
        let pages = self.outlines(self.series_of(stream), &Sought::makers_of(key))?;
        self.scan(stream, pages, |own| key.after(own).is_some(), keep)?;
        Ok(best)
    }

    /// The first so many of a gather, in key order.
    pub fn first(self, gather: &Gather, count: usize) -> Result<Vec<Found>> {
        let kept = RefCell::new(BTreeMap::<Key, Found>::new());
        let worthwhile = |key: &Key| {
            let kept = kept.borrow();
            kept.len() < count || kept.last_key_value().is_some_and(|(last, _)| key <= last)
        };
        let mut pages = self.outlines_under(gather.stream, &gather.under)?;
        pages.sort_by(|a, b| a.least.cmp(&b.least));
        let pages = pages.into_iter().take_while(|page| worthwhile(&page.least));
        self.scan(gather.stream, pages, worthwhile, |found| {
            let Document { key, round, .. } = &*found.document;
            if gather.takes(&found.document) && worthwhile(key) {
                let mut kept = kept.borrow_mut();
                if kept.get(key).is_none_or(|other| other.document.round < *round) {
                    kept.insert(key.clone(), found);
                }
                if kept.len() > count {
                    kept.pop_last();
                }
            }
            ControlFlow::Continue(())
        })?;
        Ok(kept.into_inner().into_values().collect())
    }

    /// Every document that an entry had under a binding, in no set order.
    pub fn each_parent(
        self,
        step: StepId,
        entry: &Entry,
        binding: usize,
        mut each: impl FnMut(Document),
    ) -> Result<()> {
        if !matches!(entry.parents.get(binding), Some(Parents::All(_))) {
            let found = self.find(listed(entry, binding))?;
            found.into_values().for_each(|found| each(Arc::unwrap_or_clone(found.document)));
            return Ok(());
        }
        let gathers = self.gathers(step, entry, binding)?;
        gathers.iter().try_for_each(|gather| self.each_member(gather, &mut each))
    }

    /// What an entry's `all` binding took.
    pub fn gathers(self, step: StepId, entry: &Entry, binding: usize) -> Result<Vec<Gather>> {
        let mut gathers = sources(&self.run.plan, step, binding, entry.round);
        let (Some(_), Some(&Parents::All(count))) =
            (self.run.plan[step].caller, entry.parents.get(binding))
        else {
            return Ok(gathers);
        };
        // The firing's key is a prefix of the entry's: one that has that many documents under it.
        for prefix in entry.key.prefixes() {
            let mut members = 0;
            for gather in &mut gathers {
                gather.under = prefix.clone();
                self.each_member(gather, |_| members += 1)?;
            }
            if members >= count {
                break;
            }
        }
        Ok(gathers)
    }

    fn outlines_under(self, stream: StreamId, prefix: &Key) -> Result<Vec<Outline>> {
        self.outlines(self.series_of(stream), &Sought::makers_under(prefix))
    }

    /// The documents that a gather's round and key select, of all rounds if it names none.
    pub fn each_selected(
        self,
        gather: &Gather,
        mut each: impl FnMut(Document) -> Result<()>,
    ) -> Result<()> {
        let (pages, mut outcome) = (self.outlines_under(gather.stream, &gather.under)?, Ok(()));
        let is_related =
            |key: &Key| key.after(&gather.under).or_else(|| gather.under.after(key)).is_some();
        self.scan(gather.stream, pages, is_related, |found| {
            if gather.takes(&found.document) {
                outcome = each(Arc::unwrap_or_clone(found.document));
            }
            stop_if(outcome.is_err())
        })?;
        outcome
    }

    fn each_member(self, gather: &Gather, mut each: impl FnMut(Document)) -> Result<()> {
        if gather.round.is_none() && has_rounds(&self.run.plan, gather.stream) {
            let documents = self.journal.documents(self.run, gather.stream)?;
            documents.into_iter().filter(|document| gather.takes(document)).for_each(each);
            return Ok(());
        }
        self.each_selected(gather, |document| {
            each(document);
            Ok(())
        })
    }
}

fn has_rounds(plan: &Plan, stream: StreamId) -> bool {
    matches!(plan[stream].producer, Producer::Step { step, .. } if plan[step].in_loop.is_some())
}

/// One of the results of [`Lineage::find`] that must be there.
pub fn expect<'f>(
    found: &'f FxHashMap<DocumentId, Found>,
    plan: &Plan,
    id: &DocumentId,
) -> Result<&'f Found> {
    let name = || text::keyed(&plan[id.stream].name, &id.key);
    found.get(id).with_context(|| format!("the journal has no record of {}", name()))
}

/// Where the document of an input was read.
pub fn source(plan: &Plan, document: &Document) -> Option<String> {
    let Producer::Input(input) = plan[document.stream].producer else { return None };
    Some(match (&plan[input].source, &document.content.place) {
        (Source::Lines { path }, _) => format!("line {} of {}", document.key, text::path(path)),
        (Source::Dataset { workflow, stream, .. }, _) => format!("the dataset {workflow}/{stream}"),
        (Source::Cwl(_), _) => "an input of the CWL process".to_owned(),
        (Source::Values(_), _) => "a value in the workflow".to_owned(),
        (Source::Files { pattern, .. }, _) if pattern.starts_with("s3://") => {
            format!("a match of {pattern}")
        }
        (_, Place::Source { file, .. }) => text::path(&file.path),
        (Source::Rows { path, .. }, _) => format!("a row of {}", text::path(path)),
        (Source::Files { pattern, .. }, _) => format!("a match of {pattern}"),
    })
}
