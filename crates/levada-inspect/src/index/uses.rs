//! Lineage forward: what was made from a document.

use super::cache::Index;
use super::{Browser, Listing, Spot, Stretch};
use crate::lineage::{Gather, listed, maker, sources};
use anyhow::Result;
use levada_journal::paging::{Item, Series};
use levada_model::plan::{Action, Producer, Step};
use levada_model::record::{DocumentId, Entry, Fate, Parents};
use levada_model::{Document, Key, StepId, StreamId};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

/// A million are scanned in a millisecond, so they are not sorted.
#[derive(Default)]
struct Uses {
    /// Each document that an item names, by a hash of its id.
    named: Vec<(u64, Spot)>,
    gathers: Vec<Taken>,
}

/// What one `all` binding took from one stream.
#[derive(Clone)]
struct Taken {
    stream: StreamId,
    round: Option<u32>,
    spot: Spot,
    /// In an inner workflow: the entry's key, and how many documents it took.
    within: Option<Box<(Key, u64)>>,
}

pub struct Users {
    /// For each step that took it.
    pub activations: Vec<(StepId, Listing<Entry>)>,
    /// The same document, as it was handed to or from an inner workflow.
    pub aliases: Vec<Arc<Document>>,
}

fn hash(id: &DocumentId) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}

impl Index for Uses {
    type Of = Series;

    fn series(_: Browser, series: Series) -> Series {
        series
    }

    fn add(&mut self, browser: Browser, series: Series, spot: Spot, item: Item) -> Result<()> {
        let plan = &browser.run.plan;
        match (series, item) {
            (_, Item::Arrival(arrival)) => {
                self.named.extend(arrival.alias_of.map(|id| (hash(&id), spot)));
            }
            // A rebuild has the parents of the entry that it follows.
            (Series::Entries(step), Item::Entry(entry))
                if !matches!(entry.fate, Fate::Rebuilt(_)) =>
            {
                for binding in 0..plan[step].bindings.len() {
                    self.named
                        .extend(listed(&entry, binding).into_iter().map(|id| (hash(id), spot)));
                    let Some(&Parents::All(count)) = entry.parents.get(binding) else { continue };
                    for Gather { stream, round, .. } in sources(plan, step, binding, entry.round) {
                        let within =
                            plan[step].caller.map(|_| Box::new((entry.key.clone(), count)));
                        self.gathers.push(Taken { stream, round, spot, within });
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.named[..]) + self.gathers.len() * size_of::<(Taken, Key, u64)>()
    }
}

impl Browser<'_> {
    /// With the first `limit` activations of each step, in the order in which they ended.
    pub fn users(self, document: &Document, limit: usize) -> Result<Users> {
        let (plan, id) = (&self.run.plan, DocumentId::from(document));
        let last = self.document(id.stream, &id.key, None)?;
        let is_last = last.is_some_and(|last| last.document.round == id.round);
        let reads = |step: &Step| step.bindings.iter().any(|binding| binding.reads(id.stream));
        let mut users = Users { activations: Vec::new(), aliases: Vec::new() };
        for step in plan.step_ids().filter(|&step| reads(&plan[step])) {
            let spots = self.uses_in(Series::Entries(step), &id, is_last)?;
            let Listing { total, items } = Stretch::first(limit).of(spots.into_iter());
            if total > 0 {
                let items = self.entries_at(step, items)?;
                users.activations.push((step, Listing { total, items }));
            }
        }
        let may_have_it = |&stream: &StreamId| match plan[stream].producer {
            Producer::Caller { step, .. } => reads(&plan[step]),
            Producer::Step { step, .. } if maker(plan, stream).is_none() => matches!(
                &plan[step].action,
                Action::Workflow { exports } if exports.contains(&(id.stream, stream))
            ),
            _ => false,
        };
        for series in plan.stream_ids().filter(may_have_it).map(Series::Arrivals) {
            let spots = self.uses_in(series, &id, is_last)?.into_iter().take(limit);
            let aliases = self.fetch(series, spots, |_, item| match item {
                Item::Arrival(arrival) => Ok(Some(arrival.document.clone())),
                Item::Entry(_) => Ok(None),
            })?;
            users.aliases.extend(aliases.into_iter().flatten());
        }
        Ok(users)
    }

    /// What an entry's `all` binding took.
    pub fn gathers(self, step: StepId, entry: &Entry, binding: usize) -> Result<Vec<Gather>> {
        let mut gathers = sources(&self.run.plan, step, binding, entry.round);
        if let (Some(_), Some(&Parents::All(count))) =
            (self.run.plan[step].caller, entry.parents.get(binding))
        {
            let under = self.firing(&gathers, &entry.key, count)?;
            gathers.iter_mut().for_each(|gather| gather.under = under.clone());
        }
        Ok(gathers)
    }

    /// The key of an inner workflow's firing: the longest prefix with `count` documents under it.
    fn firing(self, gathers: &[Gather], key: &Key, count: u64) -> Result<Key> {
        for prefix in key.prefixes() {
            let under = |gather: &Gather| self.count(&Gather { under: prefix.clone(), ..*gather });
            if gathers.iter().map(under).sum::<Result<usize>>()? as u64 >= count {
                return Ok(prefix);
            }
        }
        Ok(Key::default())
    }

    fn uses_in(self, series: Series, id: &DocumentId, is_last: bool) -> Result<Vec<Spot>> {
        let wanted = hash(id);
        let (mut spots, gathers): (Vec<_>, Vec<_>) = self.consult(series, |uses: &Uses| {
            let named = uses.named.iter().filter(|(own, _)| *own == wanted).map(|&(_, spot)| spot);
            (named.collect(), uses.gathers.clone())
        })?;
        let fits = |taken: &&Taken| {
            taken.stream == id.stream && taken.round.map_or(is_last, |round| round == id.round)
        };
        for of_entry in gathers.chunk_by(|a, b| a.spot == b.spot) {
            let Some(Taken { spot, within, .. }) = of_entry.iter().find(fits) else { continue };
            let is_member = match within.as_deref() {
                None => true,
                Some((key, count)) => {
                    let gather = |it: &Taken| Gather {
                        stream: it.stream,
                        round: it.round,
                        under: key.clone(),
                    };
                    let beside = of_entry.iter().filter(|other| other.within == *within);
                    let firing = self.firing(&Vec::from_iter(beside.map(gather)), key, *count)?;
                    id.key.after(&firing).is_some()
                }
            };
            spots.extend(is_member.then_some(*spot));
        }
        spots.sort_unstable();
        spots.dedup();
        Ok(spots)
    }
}
