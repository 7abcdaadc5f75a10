//! `levada predict`.

mod report;
mod sample;
mod setbacks;
mod trace;

use crate::args::{HomeArg, PredictArgs, WorkloadArgs};
use crate::exit::{self, invalid};
use crate::{calibrate, cluster, output, text, workflow};
use anyhow::{Result, ensure};
use levada_forecast::calibration::Calibration;
use levada_forecast::prediction::{Cluster, NO_HISTORY, Workload};
use levada_model::StepId;
use levada_model::expr::Expr;
use setbacks::Setbacks;

/// A run that writes fewer bytes hardly depends on the speed of its store.
const WORTH_CALIBRATING: u64 = 128 << 20;

/// A run that is ready to be simulated.
pub struct Prepared {
    pub workload: Workload,
    /// That of this machine, unless it is a trace.
    pub calibration: Calibration,
    /// It is another system's run, whose machines are unknown.
    pub is_trace: bool,
    pub has_sample_failed: bool,
    /// No sample was asked for, and one would run a step that has no history.
    pub wants_sample: bool,
}

pub fn predict(args: &PredictArgs, home: &HomeArg) -> Result<u8> {
    let slots = cluster::own_cores(args.slots, false);
    let Prepared { workload, calibration, is_trace, has_sample_failed, wants_sample } =
        prepare(&args.workload, home, slots)?;
    // More slots than this machine has cores stand for a larger machine of its kind.
    let scale = slots.div_ceil(cluster::own_cores(None, false));
    let memory =
        if is_trace { u64::MAX >> 2 } else { levada_sys::total_memory() * u64::from(scale) };
    let cluster =
        Cluster { nodes: 1, cores: slots, memory, speed: 1.0, is_local: true, calibration };
    let forecast = workload.simulate(&cluster);
    let advice = match (is_trace, wants_sample) {
        (true, _) => "To learn from other runs of it, `levada import` them.\n",
        (_, true) => {
            "To learn from a few inputs, add `--sample N`. The real run reuses that work.\n"
        }
        _ => "",
    };
    match args.format.json {
        true => output::print_json(&report::json(&workload, &forecast, slots))?,
        false => output::print(&report::describe(&workload, &forecast, slots, advice))?,
    }
    Ok(if has_sample_failed { exit::FAILED } else { exit::DONE })
}

/// A sample, if one is asked for, runs on so many slots as far as this machine has cores.
pub fn prepare(args: &WorkloadArgs, home_arg: &HomeArg, slots: u32) -> Result<Prepared> {
    let remote = "a server does not predict; give --home a folder on this machine";
    ensure!(!home_arg.is_remote(), invalid(remote));
    let (home, cores) = (home_arg.locate()?, cluster::own_cores(None, false));
    if let Some(file) = args.workflow.file.as_deref().filter(|file| trace::is_trace(file)) {
        let (workload, calibration) = (trace::workload(file, args, &home)?, trace::storage());
        return Ok(Prepared {
            workload,
            calibration,
            is_trace: true,
            has_sample_failed: false,
            wants_sample: false,
        });
    }
    let mut plan = workflow::compile(&args.workflow)?;
    let inputs = levada_engine::read_inputs(&plan, &home, cores).map_err(exit::from_engine)?;
    let has_sample_failed = match args.sample {
        Some(count) => {
            let samples = levada_forecast::prediction::samples(&plan, &inputs, count as usize);
            !sample::run(&plan, samples, home_arg, slots.min(cores))?
        }
        None => false,
    };
    let calibration = |written: u64| match calibrate::current(&home)? {
        assumed
            if !assumed.is_measured() && args.sample.is_some() && written > WORTH_CALIBRATING =>
        {
            calibrate::measure_and_keep(&home)
        }
        known => Ok(known),
    };
    let setbacks = Setbacks::of(&plan, home.journal()?.as_ref(), &home.name_of(&plan.file))?;
    let reach = sample::reach(&plan);
    for loser in setbacks.losers(&plan) {
        let step = &mut plan.steps[loser.index()];
        let name = text::line(&step.name);
        output::tell(&format!("{name} is left out: it has always lost its `first`\n"));
        step.when =
            Some(Expr::parse("false").map_err(|_| anyhow::anyhow!("`false` is no condition"))?);
    }
    let (mut workload, calibration) =
        levada_engine::foresee(plan, &home, inputs, calibration).map_err(exit::from_engine)?;
    let mut wants_sample = false;
    for (id, step) in (0..).map(StepId).zip(&mut workload.steps) {
        let Some(why) = step.outlook.obstacle.as_mut().filter(|why| why.as_str() == NO_HISTORY)
        else {
            continue;
        };
        match setbacks.has_only_failed(id) {
            true => *why = "it has only failed so far".to_owned(),
            false => wants_sample |= args.sample.is_none() && reach.contains(&id),
        }
    }
    Ok(Prepared { workload, calibration, is_trace: false, has_sample_failed, wants_sample })
}
