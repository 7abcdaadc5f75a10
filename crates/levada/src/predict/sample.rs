//! Running a few inputs to learn from.

use crate::args::HomeArg;
use crate::failure::Pointer;
use crate::run::progress::Display;
use crate::run::signals;
use crate::{exit, output, standing, text};
use anyhow::Result;
use levada_engine::Options;
use levada_model::plan::{Keep, Sample};
use levada_model::record::RunStatus;
use levada_model::{Plan, StepId};

/// The steps that a sample runs: none that asks or waits, and none that cannot run without one.
pub fn reach(plan: &Plan) -> Vec<StepId> {
    let mut is_out: Vec<_> = plan.steps.iter().map(|step| step.question().is_some()).collect();
    // Each pair is a step and one that it needs. An inner workflow runs whole or not at all.
    let mut links = Vec::new();
    for id in plan.step_ids() {
        let read = plan[id].bindings.iter().flat_map(|it| it.streams.iter().chain(&it.feedback));
        links.extend(read.filter_map(|&stream| Some((id, plan.producer_of(stream)?))));
        links.extend(plan[id].caller.into_iter().flat_map(|caller| [(id, caller), (caller, id)]));
    }
    let mut has_grown = true;
    while std::mem::take(&mut has_grown) {
        for (step, needed) in &links {
            if is_out[needed.index()] && !is_out[step.index()] {
                (is_out[step.index()], has_grown) = (true, true);
            }
        }
    }
    plan.step_ids().filter(|step| !is_out[step.index()]).collect()
}

/// Says whether the last sample went without a failure. The first may be too small for a step.
pub fn run(plan: &Plan, samples: [Sample; 2], home: &HomeArg, slots: u32) -> Result<bool> {
    let mut until = reach(plan);
    if until.is_empty() {
        output::tell("No sample is run: each step asks or waits, or needs one that does\n");
        return Ok(true);
    }
    if until.len() == plan.steps.len() {
        until.clear();
    }
    let options = Options { until, ..Options::local(slots) };
    let (signals, pointer, mut status) = (signals::watch()?, Pointer::new(home, None), None);
    for sample in samples {
        let inputs = sample.values().map(|keys| keys.len() as u64).max().unwrap_or(0);
        let mut plan = Plan { sample: Some(sample), ..plan.clone() };
        // What is dropped would have to be made again for the steps after a gather.
        plan.steps.iter_mut().for_each(|step| step.settings.keep = Keep::All);
        let mut display = Display::new(&plan, &pointer, true);
        let outcome = levada_engine::run(
            plan.clone(),
            &home.locate()?,
            &options,
            &mut display,
            &signals.interrupted,
        );
        let outcome = outcome.map_err(|error| exit::from_run(error, &signals.interrupted))?;
        let progress = outcome.progress;
        if progress.status == RunStatus::Interrupted {
            let stop = anyhow::anyhow!("the sample was interrupted; what it finished is kept");
            return Err(exit::from_run(levada_engine::Error::Fault(stop), &signals.interrupted));
        }
        output::tell(&format!(
            "Sample of {}: {} executed in {}\n",
            text::count(inputs, "input"),
            text::count(standing::total(&progress.tallies).executed, "activation"),
            text::seconds(progress.seconds),
        ));
        status = Some(progress.status);
    }
    Ok(status != Some(RunStatus::Failed))
}
