//! Which runs and steps have used each record.

use anyhow::Result;
use levada_journal::{Journal, Run, RunSummary};
use levada_model::plan::{Action, Source};
use levada_model::record::{Fate, RecordId, RunId, RunStatus};
use levada_model::{Digest, Key, Plan, StepId, StreamId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Calls `each` for the uses of records, the newest run first. It may leave out a use that differs
/// from a later one only in its run, as nearly all of a rerun's do.
pub fn each_use(
    journal: &Journal,
    runs: &[RunSummary],
    mut each: impl FnMut(&Use, RecordId, &Key),
) -> Result<()> {
    let (mut current, mut borrowed) = (FxHashSet::default(), FxHashSet::default());
    let (mut seen_whole, mut seen_done) = (FxHashSet::default(), FxHashSet::default());
    for summary in runs {
        let workflow = &summary.file;
        if seen_done.contains(&workflow) && !summary.is_unloaded() {
            continue;
        }
        let Some(Run { plan, .. }) = journal.run(summary.id)? else { continue };
        // A run that was cut short has not looked up all that the next one will reuse.
        let is_whole =
            plan.sample.is_none() && summary.progress.tallies.iter().all(|tally| tally.complete);
        let is_done = is_whole && summary.progress.status == RunStatus::Done;
        let is_latest =
            !seen_done.contains(&workflow) && (is_done || !seen_whole.contains(&workflow));
        if is_latest || summary.is_unloaded() {
            current.insert(summary.id);
            borrowed.extend(datasets(&plan));
        }
        seen_whole.extend(is_whole.then_some(workflow));
        seen_done.extend(is_done.then_some(workflow));
    }
    let (mut run, mut seen_pages) = (None, FxHashSet::default());
    for summary in runs {
        journal.turn_to(summary.id, &mut run)?;
        let Some(Run { plan, .. }) = &run else { continue };
        let is_current = current.contains(&summary.id);
        let lent = borrowed.iter().filter(|(workflow, _)| *workflow == plan.name);
        let results = plan.outputs.iter().map(|output| output.stream);
        let ends: Vec<_> =
            lent.filter_map(|(_, stream)| plan.stream_named(stream)).chain(results).collect();
        for pages in journal.entry_pages(summary.id)?.chunk_by(|a, b| a.step == b.step) {
            let step = pages[0].step;
            let is_shown = |&stream: &StreamId| plan.is_asked_about(stream);
            let is_end = || plan[step].streams.iter().any(|&stream| is_among(plan, &ends, stream));
            let is_precious = || {
                !plan[step].settings.cache
                    || summary.is_unloaded()
                    || plan[step].streams.iter().any(is_shown)
                    || is_end()
            };
            let usage = Use {
                run: summary,
                plan,
                step,
                // The store has the only copy of the results of a run that was started by name.
                is_current: is_current || (summary.version.is_some() && is_end()),
                is_precious: is_current && is_precious(),
            };
            let user = Digest::of_parts([&plan.name, &plan[step].name]);
            let new = pages.iter().filter(|page| {
                let seen = |digest| (digest, user, usage.is_current, usage.is_precious);
                page.digest.is_none_or(|digest| seen_pages.insert(seen(digest)))
            });
            let new = Vec::from_iter(new.map(|page| page.number..page.number + 1));
            if new.is_empty() {
                continue;
            }
            journal.entries_on(summary.id, step, new.into_iter(), |entry| {
                let failed =
                    if let Fate::Failed { record, .. } = entry.fate { record } else { None };
                entry
                    .fate
                    .success()
                    .or(failed)
                    .into_iter()
                    .for_each(|record| each(&usage, record, &entry.key));
                Ok(())
            })?;
        }
    }
    Ok(())
}

pub struct Use<'a> {
    pub run: &'a RunSummary,
    pub plan: &'a Plan,
    pub step: StepId,
    /// The run is its workflow's latest success, its latest whole run, or later than that.
    pub is_current: bool,
    /// In such a run, the step yields results or a dataset in use, or cannot be repeated.
    pub is_precious: bool,
}

/// Under its own name, or one that an inner workflow exports it as.
fn is_among(plan: &Plan, ends: &[StreamId], stream: StreamId) -> bool {
    let exports = plan.steps.iter().flat_map(|step| match &step.action {
        Action::Workflow { exports } => &exports[..],
        _ => &[],
    });
    ends.contains(&stream)
        || exports
            .filter(|(inner, _)| *inner == stream)
            .any(|&(_, outer)| is_among(plan, ends, outer))
}

/// The workflows and streams that this plan takes as inputs.
pub fn datasets(plan: &Plan) -> impl Iterator<Item = (String, String)> {
    plan.inputs.iter().filter_map(|input| match &input.source {
        Source::Dataset { workflow, stream, .. } => Some((workflow.clone(), stream.clone())),
        _ => None,
    })
}

/// A small value for each record, without a map entry for each.
#[derive(Default)]
pub struct ByRecord<T>(FxHashMap<(RunId, u32), Vec<T>>);

impl<T: Copy + Default> ByRecord<T> {
    pub fn get(&self, id: RecordId) -> T {
        let batch = self.0.get(&(id.run, id.batch));
        batch.and_then(|batch| batch.get(id.position as usize).copied()).unwrap_or_default()
    }

    pub fn get_mut(&mut self, id: RecordId) -> &mut T {
        let batch = self.0.entry((id.run, id.batch)).or_default();
        batch.resize(batch.len().max(id.position as usize + 1), T::default());
        &mut batch[id.position as usize]
    }
}
