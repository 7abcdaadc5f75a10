//! Which steps of an expansion can be believed.

use super::imagining::Imagination;
use crate::prediction::graph::Graph;
use crate::prediction::models::Models;
use crate::prediction::workload::{NO_HISTORY, Outlook};
use levada_core::is_exhaustion;
use levada_model::plan::{Action, Mode, Producer};
use levada_model::record::{Problem, Tally};
use levada_model::{Plan, StepId, StreamId};

pub fn judge(
    plan: &Plan,
    models: &Models,
    graph: &Graph,
    imagination: &Imagination,
    tallies: &[Tally],
    problems: &[Problem],
) -> Vec<Outlook> {
    let mut works = vec![false; plan.steps.len()];
    graph.jobs.iter().for_each(|job| works[job.step.index()] = true);
    // For each step so far, the first step that it comes from which cannot be predicted.
    let mut culprits = Vec::<Option<StepId>>::new();
    let mut outlooks = Vec::<Outlook>::new();
    for step in plan.step_ids() {
        let (tally, mut outlook) = (tallies[step.index()], Outlook::default());
        let (mut culprit, mut follows_work) = (None, false);
        for binding in &plan[step].bindings {
            let makers = binding.streams.iter().flat_map(|&stream| makers(plan, stream));
            for maker in makers.filter(|maker| *maker < step) {
                let (theirs, fires) = (&outlooks[maker.index()], binding.mode.fires());
                culprit = culprit.or(culprits[maker.index()]);
                follows_work |= works[maker.index()];
                let is_guess = theirs.obstacle.is_some() && imagination.fans_out(maker);
                outlook.is_uncounted |= fires && (theirs.is_uncounted || is_guess);
                if fires && binding.mode != Mode::Group {
                    let added = theirs.count_deviation.hypot(imagination.count_deviation(maker));
                    outlook.count_deviation = outlook.count_deviation.max(added);
                }
            }
        }
        let is_caller = matches!(plan[step].action, Action::Workflow { .. });
        let when = plan[step].when.as_ref();
        let is_off = when.is_some_and(|when| when.constant(&plan[step].params) == Some(false));
        // If a sample never reached a step, its predecessors seem to yield nothing for it.
        let may_work = works[step.index()] || (follows_work && tally.reused == 0 && !is_caller);
        let problem = problems.iter().find(|problem| problem.step == step);
        outlook.obstacle = match (culprit, problem) {
            _ if is_caller || is_off => None,
            _ if tally.waiting > 0 => Some("it waits for a person, an event or a timer".to_owned()),
            _ if may_work && !models.has_history(step) => Some(NO_HISTORY.to_owned()),
            (Some(culprit), _) if may_work || tally.blocked > 0 || !tally.complete => {
                Some(format!("its inputs come from `{}`", plan[culprit].name))
            }
            (_, Some(problem)) => {
                let first_line = problem.failure.message.lines().next().unwrap_or_default();
                Some(format!("it fails in the simulation: {first_line}"))
            }
            _ => None,
        };
        if outlook.obstacle.is_some() {
            let is_cut_short = problem.is_some() || tally.blocked > 0 || !tally.complete;
            outlook.is_uncounted |=
                is_cut_short || plan[step].in_loop.is_some() || !works[step.index()];
        }
        let exhausted = problems.iter().filter(|it| it.step == step && is_exhaustion(&it.failure));
        outlook.exhausted = exhausted.filter_map(|it| it.key.clone()).collect();
        outlook.reused = tally.reused;
        culprits.push(outlook.obstacle.as_ref().and(culprit.or(Some(step))));
        outlooks.push(outlook);
    }
    for (step, outlook) in plan.step_ids().zip(&mut outlooks) {
        outlook.count_deviation = outlook.count_deviation.hypot(imagination.rounds_deviation(step));
    }
    outlooks
}

/// The steps that execute to make a stream, seen through the borders of inner workflows.
fn makers(plan: &Plan, stream: StreamId) -> Vec<StepId> {
    let sources: Vec<_> = match plan[stream].producer {
        Producer::Input(_) => Vec::new(),
        Producer::Caller { step, binding } => plan[step].bindings[binding].streams.clone(),
        Producer::Step { step, .. } => match &plan[step].action {
            Action::Workflow { exports } => {
                exports.iter().filter(|export| export.1 == stream).map(|it| it.0).collect()
            }
            _ => return vec![step],
        },
    };
    sources.into_iter().flat_map(|source| makers(plan, source)).collect()
}
