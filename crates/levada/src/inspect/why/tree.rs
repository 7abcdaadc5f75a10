//! The lineage of one activation or document, back to the inputs.

use crate::inspect::View;
use crate::inspect::activations::{fate_name, record_of};
use crate::inspect::lineage::{self, Found, Gather, Origin};
use crate::keyword::keyword;
use crate::text;
use anyhow::Result;
use levada_journal::Timing;
use levada_model::plan::Producer;
use levada_model::record::{DocumentId, Entry, Parents};
use levada_model::{Document, Key, Meta, StepId, StreamId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::collections::BTreeMap;
use std::rc::Rc;

/// Past so many documents, no more activations are opened.
const MOST_DOCUMENTS: usize = 500;

#[derive(Default, Serialize)]
pub struct Node {
    /// Of the stream; at the root, of the step.
    pub name: String,
    pub key: Key,
    pub round: u32,
    /// Unless it is an activation with no document, or with several.
    pub document: Option<Described>,
    /// For an input, where it was read.
    pub source: Option<String>,
    pub activation: Option<Work>,
    /// Its activation appears earlier in the tree, with its inputs.
    pub shown_above: bool,
    /// Its inputs are left out to keep the tree small.
    pub cut: bool,
    pub inputs: Vec<Input>,
}

#[derive(Serialize)]
pub struct Described {
    pub digest: Option<String>,
    pub size: u64,
    pub meta: Meta,
}

#[derive(Serialize)]
pub struct Work {
    pub state: &'static str,
    /// The run that did it.
    pub run: u32,
    /// Unless an imported trace does not say.
    pub started: Option<String>,
    /// Unless it was this one.
    pub machine: Option<String>,
    pub seconds: f64,
    pub peak_memory: u64,
    pub input_size: u64,
    pub outputs: usize,
}

#[derive(Serialize)]
pub struct Input {
    pub name: String,
    pub keyword: &'static str,
    /// How many documents it held, if it is a collection.
    pub count: Option<u64>,
    /// The first and last round that lie between the activation and the documents shown.
    pub rounds_left_out: Option<(u32, u32)>,
    pub documents: Vec<Node>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Want {
    Document(DocumentId),
    FirstOf(Gather),
}

impl Want {
    fn place(&mut self) -> (StreamId, Option<&mut u32>) {
        match self {
            Want::Document(id) => (id.stream, Some(&mut id.round)),
            Want::FirstOf(gather) => (gather.stream, gather.round.as_mut()),
        }
    }
}

type ActivationId = (StepId, Key, u32);

/// Each look at a stream reads its outlines, so the tree is first loaded stream by stream, later
/// ones first, and only then put together.
struct Loader<'a> {
    view: &'a View,
    members: usize,
    pending: BTreeMap<(u32, StreamId), FxHashSet<Want>>,
    loaded: FxHashMap<Want, Vec<Found>>,
    opened: FxHashMap<ActivationId, Vec<(Input, Vec<Want>)>>,
    shown: FxHashSet<ActivationId>,
}

pub fn of_entry(view: &View, step: StepId, entry: Rc<Entry>, members: usize) -> Result<Node> {
    let mut loader = Loader::new(view, members);
    loader.load(&Origin::Made(step, entry.clone()))?;
    let outputs = view.journal.outputs(view.plan(), step, &entry)?;
    let document = if let [only] = outputs.as_slice() { Some(describe(view, only)) } else { None };
    let name = view.plan()[step].name.clone();
    let node =
        Node { name, key: entry.key.clone(), round: entry.round, document, ..Node::default() };
    loader.with_activation(node, step, &entry)
}

pub fn of_document(view: &View, found: Found, members: usize) -> Result<Node> {
    let mut loader = Loader::new(view, members);
    loader.load(&found.origin)?;
    loader.node(&found)
}

impl<'a> Loader<'a> {
    fn new(view: &'a View, members: usize) -> Self {
        let (pending, loaded, opened, shown) = Default::default();
        Self { view, members, pending, loaded, opened, shown }
    }

    fn load(&mut self, root: &Origin) -> Result<()> {
        let lineage = self.view.lineage();
        self.open(root)?;
        while let Some((_, wants)) = self.pending.pop_last() {
            let ids = wants.iter().filter_map(|want| match want {
                Want::Document(id) => Some(id),
                Want::FirstOf(_) => None,
            });
            let mut documents = lineage.find(ids)?;
            let mut origins = Vec::new();
            for want in wants {
                let found: Vec<_> = match &want {
                    Want::Document(id) => documents.remove(id).into_iter().collect(),
                    Want::FirstOf(gather) => lineage.first(gather, self.members)?,
                };
                origins.extend(found.iter().map(|found| found.origin.clone()));
                self.loaded.insert(want, found);
            }
            origins.iter().try_for_each(|origin| self.open(origin))?;
        }
        Ok(())
    }

    fn want(&mut self, mut want: Want) {
        let (stream, _) = want.place();
        let depth = match self.view.plan()[stream].producer {
            Producer::Input(_) => 0,
            Producer::Step { step, .. } | Producer::Caller { step, .. } => step.0 + 1,
        };
        if !self.loaded.contains_key(&want) {
            self.pending.entry((depth, stream)).or_default().insert(want);
        }
    }

    fn open(&mut self, origin: &Origin) -> Result<()> {
        match origin {
            Origin::Input => {}
            Origin::Alias(id) => self.want(Want::Document(id.clone())),
            Origin::Made(step, entry) => {
                let id = (*step, entry.key.clone(), entry.round);
                if self.loaded.len() < MOST_DOCUMENTS && !self.opened.contains_key(&id) {
                    let inputs = (0..entry.parents.len()).map(|at| self.input(*step, entry, at));
                    let inputs: Vec<_> = inputs.collect::<Result<_>>()?;
                    inputs
                        .iter()
                        .flat_map(|(_, wants)| wants)
                        .for_each(|want| self.want(want.clone()));
                    self.opened.insert(id, inputs);
                }
            }
        }
        Ok(())
    }

    fn input(&self, step: StepId, entry: &Entry, at: usize) -> Result<(Input, Vec<Want>)> {
        let binding = &self.view.plan()[step].bindings[at];
        let (count, mut wants): (_, Vec<_>) = match &entry.parents[at] {
            Parents::One(id) => (None, vec![Want::Document(id.clone())]),
            Parents::Missing if entry.feed.is_empty() => (None, Vec::new()),
            &Parents::All(count) => {
                let gathers = self.view.lineage().gathers(step, entry, at)?;
                (Some(count), gathers.into_iter().map(Want::FirstOf).collect())
            }
            Parents::Several(_) | Parents::Missing => {
                let ids = lineage::listed(entry, at);
                let first = ids.iter().take(self.members).map(|&id| Want::Document(id.clone()));
                (Some(ids.len() as u64), first.collect())
            }
        };
        // Of a loop, the round that was asked about and the first are enough to reach the inputs.
        let leaps = binding.feedback.is_some() && entry.round > 2;
        if leaps {
            wants.iter_mut().filter_map(|want| want.place().1).for_each(|round| *round = 1);
        }
        let input = Input {
            name: binding.name.clone(),
            keyword: keyword(&binding.mode),
            count,
            rounds_left_out: leaps.then(|| (2, entry.round - 1)),
            documents: Vec::new(),
        };
        Ok((input, wants))
    }

    fn nodes(&mut self, wants: &[Want], most: usize) -> Result<Vec<Node>> {
        let found = wants.iter().filter_map(|want| self.loaded.get(want)).flatten();
        let mut found: Vec<_> = found.cloned().collect();
        found.sort_by(|a, b| a.document.key.cmp(&b.document.key));
        found.iter().take(most).map(|found| self.node(found)).collect()
    }

    fn node(&mut self, Found { document, origin }: &Found) -> Result<Node> {
        let plan = self.view.plan();
        let node = Node {
            name: plan[document.stream].name.clone(),
            key: document.key.clone(),
            round: document.round,
            document: Some(describe(self.view, document)),
            ..Node::default()
        };
        match origin {
            Origin::Input if self.view.summary.import.is_some() => Ok(node),
            Origin::Input => Ok(Node { source: lineage::source(plan, document), ..node }),
            Origin::Made(step, entry) => self.with_activation(node, *step, entry),
            // The same document under its earlier name says more.
            Origin::Alias(id) => {
                Ok(self.nodes(&[Want::Document(id.clone())], 1)?.pop().unwrap_or(node))
            }
        }
    }

    fn with_activation(&mut self, mut node: Node, step: StepId, entry: &Entry) -> Result<Node> {
        if let Some(id) = record_of(&entry.fate) {
            let (record, import) =
                (self.view.journal.record(id)?, self.view.summary.import.as_ref());
            let has_start = import.is_none_or(|import| import.timing == Timing::Whole);
            node.activation = Some(Work {
                state: fate_name(&entry.fate),
                run: id.run.0,
                started: has_start.then(|| text::time(record.attempt.started)),
                machine: Some(self.view.journal.machine(id)?).filter(|name| !name.is_empty()),
                seconds: record.attempt.nanos as f64 / 1e9,
                peak_memory: record.attempt.peak_memory,
                input_size: record.input_size,
                outputs: record.attempt.result.map_or(0, |outputs| outputs.len()),
            });
        }
        let id = (step, entry.key.clone(), entry.round);
        let Some(inputs) = self.opened.remove(&id) else {
            node.shown_above = self.shown.contains(&id);
            node.cut = !node.shown_above;
            return Ok(node);
        };
        self.shown.insert(id);
        for (input, wants) in inputs {
            if wants.is_empty() && self.view.summary.import.is_some() {
                continue;
            }
            let most = if input.count.is_some() { self.members } else { 1 };
            node.inputs.push(Input { documents: self.nodes(&wants, most)?, ..input });
        }
        Ok(node)
    }
}

fn describe(view: &View, document: &Document) -> Described {
    let content = &document.content;
    Described {
        digest: view.digest(content.digest),
        size: content.size,
        meta: document.meta.clone(),
    }
}
