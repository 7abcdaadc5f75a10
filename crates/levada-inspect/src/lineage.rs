//! Questions about one run's lineage. Each takes one pass over a stream and keeps little of it.

use crate::text;
use anyhow::{Context, Result};
use levada_journal::{Journal, Run};
use levada_model::plan::{Producer, Source};
use levada_model::record::{DocumentId, Entry, Parents};
use levada_model::{Document, Key, Place, Plan, StepId, StreamId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

pub use levada_journal::parents::{Gather, listed, maker, sources};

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
    pub fn entries(
        self,
        step: StepId,
        mut each: impl FnMut(Entry) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        ended(self.journal.entries(self.run.id, step, |entry| go_on(each(entry)?)))
    }

    /// The entry with this key, of the given round or else of its last. A rebuild's entry follows
    /// the one that it replaces.
    pub fn entry(self, step: StepId, key: &Key, round: Option<u32>) -> Result<Option<Entry>> {
        let mut best: Option<Entry> = None;
        self.journal.entries(self.run.id, step, |entry| {
            let fits = entry.key == *key && round.is_none_or(|round| round == entry.round);
            if fits && best.as_ref().is_none_or(|best| best.round <= entry.round) {
                best = Some(entry);
            }
            Ok(())
        })?;
        Ok(best)
    }

    /// A stream's documents, of all rounds. `worthwhile` spares the reading of an activation's
    /// outputs; their keys all start with the one that it is given.
    pub fn scan(
        self,
        stream: StreamId,
        worthwhile: impl Fn(&Key) -> bool,
        mut each: impl FnMut(Found) -> ControlFlow<()>,
    ) -> Result<()> {
        let plan = &self.run.plan;
        let Some(step) = maker(plan, stream) else {
            return ended(self.journal.arrivals(self.run.id, stream, |arrival| {
                let origin = arrival.alias_of.map_or(Origin::Input, Origin::Alias);
                go_on(each(Found { document: arrival.document, origin }))
            }));
        };
        self.entries(step, |entry| {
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
            self.scan(stream, |key| prefixes.contains(key), keep)?;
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
        self.scan(stream, |own| key.after(own).is_some(), keep)?;
        Ok(best)
    }

    /// The first so many of a gather, in key order.
    pub fn first(self, gather: &Gather, count: usize) -> Result<Vec<Found>> {
        let kept = std::cell::RefCell::new(std::collections::BTreeMap::<Key, Found>::new());
        let worthwhile = |key: &Key| {
            let kept = kept.borrow();
            kept.len() < count || kept.last_key_value().is_some_and(|(last, _)| key <= last)
        };
        self.scan(gather.stream, worthwhile, |found| {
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
        let mut prefixes: Vec<_> = entry.key.prefixes().map(|prefix| (prefix, 0)).collect();
        for gather in &gathers {
            self.each_member(gather, |member| {
                for (prefix, under) in &mut prefixes {
                    *under += u64::from(member.key.after(prefix).is_some());
                }
            })?;
        }
        if let Some((prefix, _)) = prefixes.into_iter().find(|&(_, under)| under >= count) {
            gathers.iter_mut().for_each(|gather| gather.under = prefix.clone());
        }
        Ok(gathers)
    }

    fn each_member(self, gather: &Gather, mut each: impl FnMut(Document)) -> Result<()> {
        let mut offer = |document| {
            if gather.takes(&document) {
                each(document);
            }
            Ok(())
        };
        if gather.round.is_none() && has_rounds(&self.run.plan, gather.stream) {
            self.journal.documents(self.run, gather.stream)?.into_iter().try_for_each(&mut offer)
        } else {
            self.journal.each_document(self.run, gather.stream, offer)
        }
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
