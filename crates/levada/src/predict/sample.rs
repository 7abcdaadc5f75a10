//! Running a few inputs to learn from.

use crate::args::HomeArg;
use crate::failure::Pointer;
use crate::run::progress::Display;
use crate::run::signals;
use crate::{exit, output, standing, text};
use anyhow::Result;
use levada_engine::Options;
use levada_model::Plan;
use levada_model::plan::{Keep, Sample};
use levada_model::record::RunStatus;

/// Says whether the last sample went without a failure. The first may be too small for a step.
pub fn run(plan: &Plan, samples: [Sample; 2], home: &HomeArg, slots: u32) -> Result<bool> {
    let (signals, pointer, mut status) = (signals::watch()?, Pointer::new(home, None), None);
    for sample in samples {
        let inputs = sample.values().map(|keys| keys.len() as u64).max().unwrap_or(0);
        let mut plan = Plan { sample: Some(sample), ..plan.clone() };
        // What is dropped would have to be made again for the steps after a gather.
        plan.steps.iter_mut().for_each(|step| step.settings.keep = Keep::All);
        let (options, mut display) = (Options::local(slots), Display::new(&plan, &pointer, true));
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
