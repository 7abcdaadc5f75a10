//! What a run does not have, and where or how to get it.

use super::View;
use super::lineage::Origin;
use crate::args::HomeArg;
use crate::{standing, text};
use anyhow::Result;
use levada_journal::RunQuery;
use levada_model::plan::Producer;
use levada_model::record::{DocumentId, RunStatus, Tally};
use levada_model::{Document, Plan, StepId};

/// The step that a step's or a stream's name stands for, or `None` within for an input.
fn step_of(plan: &Plan, name: &str) -> Option<Option<StepId>> {
    match plan.stream_named(name).map(|stream| &plan[stream].producer) {
        Some(Producer::Step { step, .. } | Producer::Caller { step, .. }) => Some(Some(*step)),
        Some(Producer::Input(_)) => Some(None),
        None => plan.step_named(name).map(Some),
    }
}

fn was_reached(tally: &Tally) -> bool {
    tally.complete || standing::ended(tally) > 0
}

impl View {
    /// Points to the latest other run that has a step or an input.
    pub(super) fn other_run_with(&self, name: &str) -> Result<Option<String>> {
        let query = RunQuery { reviewer: HomeArg::reviewer(), ..super::SEARCHED };
        for summary in self.home.latest_runs(&self.journal, &query)? {
            let run = self.journal.run(summary.id)?.filter(|run| run.id != self.run.id);
            let Some(run) = run else { continue };
            let Some(step) = step_of(&run.plan, name) else { continue };
            if step.is_none_or(|step| was_reached(&summary.progress.tallies[step.index()])) {
                let (id, file) = (run.id.0, text::line(&summary.file));
                return Ok(Some(format!("run {id} of {file} has it: add `--run {id}`")));
            }
        }
        Ok(None)
    }

    /// Says so, if the run waits or has ended, and has not come to a step.
    pub(super) fn left_out(&self, name: &str) -> Result<Option<String>> {
        let step = step_of(self.plan(), name).flatten();
        if self.is_live() || step.is_none_or(|step| was_reached(self.tally(step))) {
            return Ok(None);
        }
        let run = self.run.id.0;
        let mut report = match self.progress().status {
            RunStatus::Done => format!("`{name}` was left out of run {run} by `--until`"),
            RunStatus::Waiting => {
                format!("run {run} is waiting, and nothing of `{name}` has ended yet")
            }
            _ => format!("run {run} ended without coming to `{name}`"),
        };
        report.extend(self.other_run_with(name)?.map(|hint| format!("; {hint}")));
        Ok(Some(report))
    }

    /// If a document that the store lacks was dropped on purpose: its step, and words that say so.
    pub(super) fn dropped(&self, document: &Document) -> Result<Option<(StepId, String)>> {
        let mut id = DocumentId::from(document);
        while let Some(found) = self.lineage().find([&id])?.remove(&id) {
            match found.origin {
                Origin::Alias(earlier) => id = earlier,
                Origin::Made(step, _) if found.document.content.is_dropped() => {
                    let name = text::keyed(&self.plan()[id.stream].name, &id.key);
                    return Ok(Some((
                        step,
                        format!("{name} was not kept (`keep: needed`, or `gc`)"),
                    )));
                }
                _ => break,
            }
        }
        Ok(None)
    }
}
