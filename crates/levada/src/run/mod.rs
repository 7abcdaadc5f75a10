//! `levada run`.

mod dry;
pub mod forecast;
pub mod progress;
pub mod signals;
pub mod summary;
mod watch;

use crate::args::{HomeArg, RunArgs, StepChoices, WorkflowArgs};
use crate::failure::Pointer;
use crate::inspect::why;
use crate::planning::follow::read_schedule;
use crate::{cluster, exit, names, output, workflow};
use anyhow::Result;
use levada_cluster::RunFleet;
use levada_engine::{Home, Options, Outcome};
use levada_model::Plan;
use levada_model::plan::Keep;
use progress::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub fn run(args: &RunArgs, home: &HomeArg) -> Result<u8> {
    let signals = signals::watch()?;
    let (plan, own_home) = (plan(&args.workflow, &args.steps)?, home.locate()?);
    let fleet = fleet(args, home, &plan)?;
    let mut options = Options {
        jobs: cluster::own_cores(args.jobs.filter(|&jobs| jobs > 0), false),
        until: names::steps(&plan, &args.steps.until)?,
        force: names::steps(&plan, &args.steps.force)?,
        dry_run: args.dry_run,
        fail_fast: args.steps.fail_fast,
        skip_risky: args.skip_risky,
        memory_tier: args.memory_tier.unwrap_or(Options::DEFAULT_MEMORY_TIER),
        fleet: fleet.clone().map(|fleet| fleet as _),
        stays: args.wait,
        arrived: None,
        tenure: None,
        hand_over: signals.hung_up,
    };
    let (pointer, interrupted) = (Pointer::new(home, None), &signals.interrupted);
    let once = |options: &Options| run_once(args, &plan, &own_home, options, &pointer, interrupted);
    let status = match args.watch {
        false => once(&options).map(|outcome| exit::of_run(outcome.progress.status)),
        true => watch::watch(&plan, &own_home, args.settle, interrupted, |arrived| {
            options.arrived = Some(arrived);
            let outcome = once(&options);
            options.force.clear();
            Ok(outcome?.run)
        }),
    };
    fleet.iter().for_each(|fleet| fleet.close());
    status
}

fn run_once(
    args: &RunArgs,
    plan: &Plan,
    home: &Home,
    options: &Options,
    pointer: &Pointer,
    interrupted: &Arc<AtomicBool>,
) -> Result<Outcome> {
    let mut display = Display::new(plan, pointer, args.quiet || args.dry_run);
    let outcome = levada_engine::run(plan.clone(), home, options, &mut display, interrupted);
    display.erase();
    let outcome = outcome.map_err(|error| exit::from_run(error, interrupted))?;

    let print_json = |mut report: serde_json::Value| {
        report["warnings"] = display.warnings().into();
        output::print_json(&report)
    };
    let printed = if args.dry_run {
        let reasons = why::forecast(home, plan, &outcome)?;
        match args.format.json {
            true => print_json(dry::json(plan, &outcome, &reasons, pointer)),
            false => output::print(&dry::describe(plan, &outcome, &reasons)),
        }
    } else {
        output::tell(&summary::describe(plan, &outcome, pointer, args.quiet));
        if args.format.json { print_json(summary::json(plan, &outcome, pointer)) } else { Ok(()) }
    };
    // A reader that left early must not turn a failed run into a success.
    printed.or_else(|error| if output::is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
    Ok(outcome)
}

pub fn plan(workflow: &WorkflowArgs, steps: &StepChoices) -> Result<Plan> {
    let mut plan = workflow::compile(workflow)?;
    plan.options = repeatable_options(workflow, steps)?;
    if steps.keep_all {
        plan.steps.iter_mut().for_each(|step| step.settings.keep = Keep::All);
    }
    Ok(plan)
}

/// The options that decide what the run makes.
fn repeatable_options(workflow: &WorkflowArgs, steps: &StepChoices) -> Result<Vec<String>> {
    let mut words = Vec::from_iter(workflow.job.clone());
    words.extend(workflow.no_container.then(|| "--no-container".to_owned()));
    if let Some(file) = &workflow.params_file {
        words.extend(["--params".to_owned(), std::path::absolute(file)?.display().to_string()]);
    }
    for (option, pairs) in [("-p", &workflow.param), ("-i", &workflow.input)] {
        for (name, value) in pairs {
            words.extend([option.to_owned(), format!("{name}={value}")]);
        }
    }
    words.extend(steps.until.iter().flat_map(|step| ["--until".to_owned(), step.clone()]));
    Ok(words)
}

/// A dry run opens no port and asks for no worker.
fn fleet(args: &RunArgs, home: &HomeArg, plan: &Plan) -> Result<Option<Arc<RunFleet>>> {
    if args.on.is_none() && args.listen.is_none() {
        anyhow::ensure!(
            args.advertise.is_none(),
            exit::invalid("--advertise needs --listen or --on")
        );
        let alone = "with `--jobs 0` nothing could run; give --on or --listen for workers to do it";
        return if args.jobs == Some(0) { Err(exit::invalid(alone)) } else { Ok(None) };
    }
    let profile = cluster::profile(&home.load_settings()?, args.on.as_deref())?;
    let (root, jobs) =
        (std::path::absolute(home.root())?, cluster::own_cores(args.jobs, profile.is_some()));
    let fleet = RunFleet::new(root, args.listen.clone(), args.advertise.clone(), profile, jobs);
    let schedule = args.follow.as_deref().map(|file| read_schedule(file, plan)).transpose()?;
    Ok((!args.dry_run).then(|| Arc::new(fleet.following(schedule))))
}
