//! Steps that were started in the latest runs, and only failed or lost their `first`.

use anyhow::Result;
use levada_journal::Journal;
use levada_model::plan::{Action, Binding, Mode};
use levada_model::record::Fate;
use levada_model::{Plan, StepId, StreamId};

const MOST_RUNS: usize = 20;

#[derive(Clone, Copy, Default)]
struct Fortune {
    /// In any version. The others count only for today's command or function.
    has_succeeded: bool,
    has_failed: bool,
    was_withdrawn: bool,
}

/// One fortune for each step.
pub struct Setbacks(Vec<Fortune>);

impl Setbacks {
    /// `file` is the workflow's file, as the journal names it.
    pub fn of(plan: &Plan, journal: Option<&Journal>, file: &str) -> Result<Self> {
        let mut fortunes = vec![Fortune::default(); plan.steps.len()];
        let Some(journal) = journal else { return Ok(Self(fortunes)) };
        let races = plan.steps.iter().flat_map(|it| &it.bindings).any(|it| it.mode == Mode::First);
        for summary in journal.runs()?.iter().filter(|run| run.file == file).take(MOST_RUNS) {
            let Some(run) = journal.run(summary.id)? else { continue };
            for (then, tally) in run.plan.step_ids().zip(&summary.progress.tallies) {
                let Some(now) = plan.step_named(&run.plan[then].name) else { continue };
                let fortune = &mut fortunes[now.index()];
                fortune.has_succeeded |= tally.executed + tally.reused > 0;
                if fortune.has_succeeded || run.plan[then].action != plan[now].action {
                    continue;
                }
                fortune.has_failed |= tally.failed > 0;
                if races && tally.skipped > 0 && !fortune.was_withdrawn {
                    journal.entries(run.id, then, |entry| {
                        fortune.was_withdrawn |= entry.fate == Fate::Withdrawn;
                        Ok(())
                    })?;
                }
            }
        }
        Ok(Self(fortunes))
    }

    pub fn has_only_failed(&self, step: StepId) -> bool {
        let Fortune { has_succeeded, has_failed, .. } = self.0[step.index()];
        has_failed && !has_succeeded
    }

    /// The steps that serve only a `first`, and that another branch has always beaten.
    pub fn losers(&self, plan: &Plan) -> Vec<StepId> {
        let has_succeeded = |step: StepId| self.0[step.index()].has_succeeded;
        let has_winner = |binding: &Binding| {
            binding.streams.iter().any(|&stream| plan.producer_of(stream).is_none_or(has_succeeded))
        };
        let mut is_spare = vec![false; plan.steps.len()];
        for id in plan.step_ids().rev().filter(|&id| !has_succeeded(id)) {
            let own = &plan[id].streams;
            let bindings =
                plan.step_ids().flat_map(|it| plan[it].bindings.iter().map(move |b| (it, b)));
            let mut readers =
                bindings.filter(|(_, binding)| own.iter().any(|&it| binding.reads(it))).peekable();
            let only_races = readers.peek().is_some()
                && readers.all(|(reader, binding)| match binding.mode {
                    Mode::First => has_winner(binding),
                    Mode::Each => is_spare[reader.index()],
                    _ => false,
                });
            is_spare[id.index()] = only_races
                && plan[id].in_loop.is_none()
                && !own.iter().any(|&stream| is_handed_out(plan, stream));
        }
        let mut losers = Vec::new();
        for id in plan.step_ids().filter(|id| is_spare[id.index()]) {
            let is_lost =
                |&it: &StreamId| plan.producer_of(it).is_some_and(|it| losers.contains(&it));
            let mut needed = plan[id].bindings.iter().filter(|binding| !binding.optional);
            let Fortune { has_failed, was_withdrawn, .. } = self.0[id.index()];
            if has_failed || was_withdrawn || needed.any(|it| it.streams.iter().all(is_lost)) {
                losers.push(id);
            }
        }
        losers
    }
}

/// As a result, or by an inner workflow.
fn is_handed_out(plan: &Plan, stream: StreamId) -> bool {
    plan.outputs.iter().any(|output| output.stream == stream)
        || plan.steps.iter().any(|step| match &step.action {
            Action::Workflow { exports } => exports.iter().any(|export| export.0 == stream),
            _ => false,
        })
}
