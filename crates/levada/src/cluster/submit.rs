//! `levada submit`.

use crate::args::{HomeArg, SubmitArgs};
use crate::failure::Pointer;
use crate::run::{self, progress::Display, signals};
use crate::{exit, names, output, standing};
use anyhow::Result;
use levada_cluster::client::{Choices, Client};
use levada_engine::Observer;
use levada_journal::Progress;
use levada_model::record::{RunId, RunStatus};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

const POLL: Duration = Duration::from_millis(200);
/// How long the servers or their journal may be away before the wait is given up.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn submit(args: &SubmitArgs, home: &HomeArg) -> Result<u8> {
    let plan = run::plan(&args.workflow, &args.steps)?;
    let choices = Choices {
        priority: args.priority,
        until: names::steps(&plan, &args.steps.until)?,
        force: names::steps(&plan, &args.steps.force)?,
        fail_fast: args.steps.fail_fast,
    };
    let (own_home, client) = (home.locate()?, Client::new(&home.join_file()));
    let (identities, warnings) =
        levada_engine::identify(plan.clone(), &own_home).map_err(exit::from_engine)?;
    let pointer = Pointer::new(home, None);
    let mut display = Display::new(&plan, &pointer, !args.wait);
    warnings.iter().for_each(|warning| display.warn(warning));
    let (run, is_seen) = client.submit(&plan, &identities, &own_home, choices)?;
    let pointer = Pointer::new(home, Some(run));
    let fetch = format!("levada results {}{}", run.0, Pointer::new(home, None).options());
    if !args.wait {
        output::tell(&format!(
            "submitted run {} of {}; see `levada status{}`\n",
            run.0,
            plan.name,
            pointer.options()
        ));
        match args.format.json {
            true => output::print_json(&serde_json::json!({"run": run}))?,
            false => output::print(&format!("{}\n", run.0))?,
        }
        return Ok(exit::DONE);
    }

    let ended = wait(&client, run, &mut display);
    display.erase();
    let Some(progress) = ended? else {
        output::tell(&format!("run {0} goes on; `levada cancel {0}` stops it\n", run.0));
        return Ok(exit::INTERRUPTED);
    };
    progress.problems.iter().for_each(|problem| display.problem(problem, ""));
    let paint = output::Paint::stderr();
    let error =
        progress.error.as_ref().map(|error| format!("error: {}\n", crate::text::lines(error)));
    let headline = standing::headline(run, &plan, &progress, paint);
    output::tell(&format!(
        "{}{}{headline}\n",
        standing::table(&plan, &progress.tallies, paint),
        error.unwrap_or_default()
    ));
    if progress.status == RunStatus::Done && !is_seen && !plan.outputs.is_empty() {
        output::tell(&format!(
            "the servers do not see this folder; `{fetch}` fetches the results\n"
        ));
    }
    if args.format.json {
        output::print_json(&standing::json(Some(run), &plan, &progress, &pointer))?;
    }
    Ok(exit::of_run(progress.status))
}

/// `None` if the user stops waiting.
fn wait(client: &Client, run: RunId, display: &mut Display) -> Result<Option<Progress>> {
    let (signals, mut answered) = (signals::watch()?, Instant::now());
    let mut waits = Vec::new();
    while !signals.interrupted.load(Ordering::Relaxed) {
        match client.standing(run) {
            Ok(standing) if standing.holder.is_none() => return Ok(Some(standing.progress)),
            Ok(standing) => {
                let new = standing.progress.waits.iter().filter(|wait| !waits.contains(*wait));
                new.for_each(|wait| display.note(wait));
                display.progress(&standing.progress.tallies);
                waits = standing.progress.waits;
                answered = Instant::now();
            }
            Err(error) if answered.elapsed() > PATIENCE => return Err(error),
            Err(_) => {}
        }
        std::thread::sleep(POLL);
    }
    Ok(None)
}
