//! Reference data: an input of a run that all the activations of some step read.
//!
//! A genome of 3 GB beside 100 kB of reads would hide how the work grows, so a task of a trace is
//! measured by its other inputs.

use super::experience::Experience;
use super::graph::{Graph, Job};
use anyhow::Result;
use levada_journal::{Journal, Witness, parents};
use levada_model::StepId;
use levada_model::plan::Producer;
use levada_model::record::{DocumentId, Entry, RecordId, RunId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::hash::Hash;

/// The bytes of reference data that each witness read.
#[derive(Default)]
pub struct PastReferences(FxHashMap<RecordId, u64>);

impl PastReferences {
    pub fn find(journal: &Journal, experiences: &[Option<Experience>]) -> Result<Self> {
        let witnesses = experiences.iter().flatten().flat_map(Experience::witnesses);
        let (mut found, wanted) =
            (Self::default(), witnesses.map(|it| it.id).collect::<FxHashSet<_>>());
        for run in BTreeSet::from_iter(wanted.iter().map(|id| id.run)) {
            found.add_run(journal, run, &wanted)?;
        }
        Ok(found)
    }

    pub fn own_bytes(&self, witness: &Witness) -> Option<u64> {
        own_bytes(witness.record.input_size, self.0.get(&witness.id).copied().unwrap_or(0))
    }

    fn add_run(
        &mut self,
        journal: &Journal,
        run: RunId,
        wanted: &FxHashSet<RecordId>,
    ) -> Result<()> {
        let Some(plan) = journal.run(run)?.map(|run| run.plan) else { return Ok(()) };
        let inputs = |entry: &Entry| -> FxHashSet<DocumentId> {
            let all = (0..entry.parents.len()).flat_map(|binding| parents::listed(entry, binding));
            all.filter(|it| matches!(plan[it.stream].producer, Producer::Input(_)))
                .cloned()
                .collect()
        };
        let (mut common, mut reads) = (Common::default(), Vec::new());
        for step in plan.step_ids() {
            journal.entries(run, step, |entry| {
                if let Some(record) = entry.fate.success() {
                    let inputs = inputs(&entry);
                    reads.extend(wanted.contains(&record).then(|| (record, inputs.clone())));
                    common.add(step, inputs);
                }
                Ok(())
            })?;
        }
        let (references, mut sizes) = (common.references(), FxHashMap::default());
        if references.is_empty() {
            return Ok(());
        }
        for stream in FxHashSet::from_iter(references.iter().map(|it| it.stream)) {
            journal.arrivals(run, stream, |arrival| {
                let id = DocumentId::from(&*arrival.document);
                sizes.extend(references.contains(&id).then(|| (id, arrival.document.content.size)));
                Ok(())
            })?;
        }
        for (record, inputs) in reads {
            let read = inputs.iter().filter_map(|it| sizes.get(it));
            self.0.insert(record, read.fold(0, |sum, size| size.saturating_add(sum)));
        }
        Ok(())
    }
}

/// The same measure for a run to come.
pub fn measurer(graph: &Graph) -> impl Fn(&Job) -> Option<u64> {
    let mut common = Common::default();
    for job in &graph.jobs {
        let reads = job.reads.iter().copied();
        common.add(job.step, reads.filter(|&file| graph.files[file].maker.is_none()).collect());
    }
    let references = common.references();
    move |job| {
        let reads = || job.reads.iter().copied();
        own_bytes(graph.bytes(reads()), graph.bytes(reads().filter(|it| references.contains(it))))
    }
}

/// `None` unless it reads mostly reference data, but not only that.
fn own_bytes(all: u64, references: u64) -> Option<u64> {
    Some(all.saturating_sub(references)).filter(|own| (1..references).contains(own))
}

/// For each step, the inputs that all its activations so far have read, and whether there were several.
struct Common<File>(FxHashMap<StepId, (FxHashSet<File>, bool)>);

impl<File> Default for Common<File> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<File: Eq + Hash> Common<File> {
    fn add(&mut self, step: StepId, inputs: FxHashSet<File>) {
        match self.0.get_mut(&step) {
            Some((common, are_several)) => {
                common.retain(|file| inputs.contains(file));
                *are_several = true;
            }
            None => _ = self.0.insert(step, (inputs, false)),
        }
    }

    fn references(self) -> FxHashSet<File> {
        let of_several = self.0.into_values().filter(|(_, are_several)| *are_several);
        of_several.flat_map(|(common, _)| common).collect()
    }
}
