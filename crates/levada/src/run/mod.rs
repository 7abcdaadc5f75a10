//! `levada run`.

mod dry;
mod progress;
mod signals;
mod summary;

use crate::args::{HomeArg, RunArgs};
use crate::failure::Pointer;
use crate::inspect::why;
use crate::{exit, names, output, workflow};
use anyhow::Result;
use levada_engine::Options;
use levada_model::Plan;
use levada_model::plan::Keep;
use levada_model::record::RunStatus;
use progress::Display;

pub fn run(args: &RunArgs, home: &HomeArg) -> Result<u8> {
    let interrupted = signals::watch()?;
    let mut plan = workflow::compile(&args.workflow)?;
    plan.options = repeatable_options(args)?;
    if args.keep_all {
        plan.steps.iter_mut().for_each(|step| step.settings.keep = Keep::All);
    }
    let options = options(args, &plan)?;
    let pointer = Pointer::new(home, None);
    let mut display = Display::new(&plan, &pointer, args.quiet || args.dry_run);
    let outcome =
        levada_engine::run(plan.clone(), &home.locate()?, &options, &mut display, &interrupted);
    display.erase();
    let outcome = outcome.map_err(exit::from_engine)?;

    let print_json = |mut report: serde_json::Value| {
        report["warnings"] = display.warnings().into();
        output::print_json(&report)
    };
    let printed = if args.dry_run {
        let reasons = why::forecast(&home.locate()?, &plan, &outcome)?;
        match args.format.json {
            true => print_json(dry::json(&plan, &outcome, &reasons, &pointer)),
            false => output::print(&dry::describe(&plan, &outcome, &reasons)),
        }
    } else {
        output::tell(&summary::describe(&plan, &outcome, &pointer, args.quiet));
        if args.format.json { print_json(summary::json(&plan, &outcome, &pointer)) } else { Ok(()) }
    };
    // A reader that left early must not turn a failed run into a success.
    printed.or_else(|error| if output::is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
    Ok(match outcome.progress.status {
        RunStatus::Done => exit::DONE,
        RunStatus::Failed => exit::FAILED,
        RunStatus::Running | RunStatus::Interrupted => exit::INTERRUPTED,
    })
}

/// The options that decide what the run makes.
fn repeatable_options(args: &RunArgs) -> Result<Vec<String>> {
    let mut words = Vec::new();
    if let Some(file) = &args.workflow.params_file {
        words.extend(["--params".to_owned(), std::path::absolute(file)?.display().to_string()]);
    }
    for (option, pairs) in [("-p", &args.workflow.param), ("-i", &args.workflow.input)] {
        for (name, value) in pairs {
            words.extend([option.to_owned(), format!("{name}={value}")]);
        }
    }
    words.extend(args.until.iter().flat_map(|step| ["--until".to_owned(), step.clone()]));
    Ok(words)
}

fn options(args: &RunArgs, plan: &Plan) -> Result<Options> {
    let steps = |names: &[String]| -> Result<Vec<_>> {
        names.iter().map(|name| names::step(plan, name)).collect()
    };
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    Ok(Options {
        jobs: args.jobs.unwrap_or_else(cores),
        until: steps(&args.until)?,
        force: steps(&args.force)?,
        dry_run: args.dry_run,
        fail_fast: args.fail_fast,
        memory_tier: args.memory_tier.unwrap_or(Options::DEFAULT_MEMORY_TIER),
    })
}
