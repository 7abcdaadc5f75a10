//! `levada run`.

mod dry;
mod progress;
mod signals;
mod summary;

use crate::args::{HomeArg, RunArgs};
use crate::failure::Pointer;
use crate::{exit, names, output, workflow};
use anyhow::Result;
use levada_engine::Options;
use levada_model::Plan;
use levada_model::record::RunStatus;
use progress::Display;

pub fn run(args: &RunArgs, home: &HomeArg) -> Result<u8> {
    let interrupted = signals::watch()?;
    let plan = workflow::compile(&args.workflow)?;
    let options = options(args, &plan)?;
    let pointer = Pointer::new(home, None);
    let mut display = Display::new(&plan, &pointer, args.quiet || args.dry_run);
    let outcome =
        levada_engine::run(plan.clone(), &home.locate()?, &options, &mut display, &interrupted);
    display.erase();
    let outcome = outcome.map_err(exit::from_engine)?;

    let printed = match (args.dry_run, args.format.json) {
        (true, true) => output::print_json(&dry::json(&plan, &outcome, &pointer)),
        (true, false) => output::print(&dry::describe(&plan, &outcome)),
        (false, json) => {
            output::tell(&summary::describe(&plan, &outcome, &pointer, args.quiet));
            if json {
                output::print_json(&summary::json(&plan, &outcome, &pointer))
            } else {
                Ok(())
            }
        }
    };
    // A reader that left early must not turn a failed run into a success.
    printed.or_else(|error| if output::is_closed_pipe(&error) { Ok(()) } else { Err(error) })?;
    Ok(match outcome.progress.status {
        RunStatus::Done => exit::DONE,
        RunStatus::Failed => exit::FAILED,
        RunStatus::Running | RunStatus::Interrupted => exit::INTERRUPTED,
    })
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
