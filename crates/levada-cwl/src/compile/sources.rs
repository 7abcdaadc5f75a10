//! What the `source` fields of one workflow mean, and the order that they give its steps.

use super::wiring::Link;
use crate::document::{Node, short_name};
use crate::mistake::{Result, suggestion};
use crate::process::Interface;
use crate::reading::StepDraft;
use std::collections::{BTreeSet, HashMap};

pub struct Sources {
    /// Each input, and each `step/output` with the position of its step.
    owners: HashMap<String, Option<usize>>,
    /// For each source its first value, then each version that a step makes of it in place.
    versions: HashMap<String, Vec<(Option<usize>, Link)>>,
    /// For each step, those that it reads.
    reads: Vec<BTreeSet<usize>>,
}

impl Sources {
    pub fn new(interface: &Interface, steps: &[StepDraft]) -> Result<Self> {
        let mut owners =
            HashMap::from_iter(interface.inputs.iter().map(|it| (it.name.clone(), None)));
        for (position, step) in steps.iter().enumerate() {
            for output in &step.outputs {
                owners.insert(
                    format!("{}/{}", step.name, short_name(output.text()?)),
                    Some(position),
                );
            }
        }
        let mut sources = Self { owners, versions: HashMap::new(), reads: Vec::new() };
        for step in steps {
            let owner = |source| Ok(sources.owners[sources.name_of(source)?]);
            let reads = step.sources().map(owner).filter_map(Result::transpose);
            sources.reads.push(reads.collect::<Result<_>>()?);
        }
        Ok(sources)
    }

    /// A source may start with the identifiers of the workflows around it.
    pub fn name_of<'n>(&self, source: &'n Node) -> Result<&'n str> {
        let name = source.text()?.rsplit('#').next().unwrap_or_default();
        let tails = name.match_indices('/').map(|(at, _)| &name[at + 1..]);
        let is_scoped = source.key().contains('#');
        let mut spellings =
            std::iter::once(name).chain(tails.filter(|it| is_scoped || it.contains('/')));
        spellings.find(|it| self.owners.contains_key(*it)).ok_or_else(|| {
            let hint = suggestion(name, self.owners.keys().map(String::as_str));
            source.mistake(format!("`{name}` is neither an input nor in a step's `out`{hint}"))
        })
    }

    /// Each step after those that it reads, and otherwise as written.
    pub fn order(&self, steps: &[StepDraft]) -> Result<Vec<usize>> {
        let (mut order, mut is_placed) = (Vec::new(), vec![false; steps.len()]);
        let is_ready =
            |at: usize, placed: &[bool]| !placed[at] && self.reads[at].iter().all(|&it| placed[it]);
        while let Some(first) = is_placed.iter().position(|placed| !placed) {
            let Some(next) = (first..steps.len()).find(|&at| is_ready(at, &is_placed)) else {
                let StepDraft { name, node, .. } = &steps[first];
                return Err(
                    node.mistake(format!("`{name}` waits for steps that wait for each other"))
                );
            };
            is_placed[next] = true;
            order.push(next);
        }
        Ok(order)
    }

    pub fn define(&mut self, name: String, updater: Option<usize>, link: Link) {
        self.versions.entry(name).or_default().push((updater, link));
    }

    /// A step sees what those before it changed in place. The workflow's outputs see all of it.
    pub fn links(&self, sources: &[Node], reader: Option<usize>) -> Result<Vec<Link>> {
        let is_seen =
            |updater: Option<usize>| updater.zip(reader).is_none_or(|(a, b)| self.precedes(a, b));
        let link = |source: &Node| {
            let versions = self.versions.get(self.name_of(source)?).map_or(&[][..], Vec::as_slice);
            let latest = versions.iter().rfind(|(updater, _)| is_seen(*updater));
            latest.map(|(_, link)| link.clone()).ok_or_else(|| source.mistake("this has no value"))
        };
        sources.iter().map(link).collect()
    }

    fn precedes(&self, earlier: usize, later: usize) -> bool {
        let (mut seen, mut waiting) = (BTreeSet::new(), vec![later]);
        while let Some(step) = waiting.pop() {
            waiting.extend(self.reads[step].iter().filter(|&&read| seen.insert(read)));
        }
        seen.contains(&earlier)
    }
}
