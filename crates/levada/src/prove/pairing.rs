//! Conditions exclude each other for one key, and not where a step brings different keys together.

use levada_model::plan::{Action, Mode};
use levada_model::{Plan, StepId, StreamId};
use std::collections::BTreeSet;

/// The branches that must have fired, each with the binding, if any, that last changed the key.
type Needed = BTreeSet<(StepId, Option<(StepId, usize)>)>;

/// Whether some step needs two of these branches, for keys that may differ.
pub fn pairs_across_keys(plan: &Plan, branches: &[StepId]) -> bool {
    let mut needs = Vec::<Needed>::new();
    for id in plan.step_ids() {
        let step = &plan[id];
        let mut own = step.caller.map(|it| needs[it.index()].clone()).unwrap_or_default();
        own.extend(branches.contains(&id).then_some((id, None)));
        for (at, binding) in step.bindings.iter().enumerate().filter(|(_, it)| !it.optional) {
            let keeps_key = matches!(binding.mode, Mode::Each | Mode::First);
            let of_stream = |&stream: &StreamId| -> Needed {
                let theirs = maker(plan, stream).and_then(|maker| needs.get(maker.index()));
                let change = |earlier| if keeps_key { earlier } else { Some((id, at)) };
                theirs.into_iter().flatten().map(|&(it, earlier)| (it, change(earlier))).collect()
            };
            let streams = binding.streams.iter().map(of_stream);
            own.extend(streams.reduce(|one, other| &one & &other).unwrap_or_default());
        }
        if own.iter().any(|one| own.iter().any(|other| one.0 != other.0 && one.1 != other.1)) {
            return true;
        }
        needs.push(own);
    }
    false
}

fn maker(plan: &Plan, stream: StreamId) -> Option<StepId> {
    let step = plan.producer_of(stream)?;
    let Action::Workflow { exports } = &plan[step].action else { return Some(step) };
    exports.iter().find(|it| it.1 == stream).map_or(Some(step), |it| maker(plan, it.0))
}
