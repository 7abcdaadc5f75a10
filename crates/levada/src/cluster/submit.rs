//! `levada submit`.

use super::contact::Contact;
use crate::args::{Format, HomeArg, SubmitArgs};
use crate::failure::Pointer;
use crate::run::{self, progress::Display, signals};
use crate::{exit, names, output, standing};
use anyhow::Result;
use levada_cluster::client::Choices;
use levada_engine::Observer;
use levada_journal::Progress;
use levada_model::Plan;
use levada_model::record::{RunId, RunStatus};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// The pause between two looks is a tenth of the time so far, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// How long the servers or their journal may be away before the wait is given up.
const PATIENCE: Duration = Duration::from_secs(600);

pub fn submit(args: &SubmitArgs, home: &HomeArg) -> Result<u8> {
    let plan = run::plan(&args.workflow, &args.steps)?;
    let choices = Choices {
        priority: args.handling.priority,
        until: names::steps(&plan, &args.steps.until)?,
        force: names::steps(&plan, &args.steps.force)?,
        fail_fast: args.steps.fail_fast,
    };
    let (own_home, client) =
        (home.locate()?, Contact::link(home, "; with a URL, use `levada publish` and `start`")?);
    let (identities, warnings) =
        levada_engine::identify(plan.clone(), &own_home).map_err(exit::from_engine)?;
    let pointer = Pointer::new(home, None);
    let mut display = Display::new(&plan, &pointer, true);
    warnings.iter().for_each(|warning| display.warn(warning));
    let (run, is_seen) = client.submit(&plan, &identities, &own_home, choices)?;
    if !args.handling.wait {
        let options = Pointer::new(home, Some(run)).options();
        let name = &plan.name;
        output::tell(&format!("submitted run {} of {name}; see `levada status{options}`\n", run.0));
        print_number(run, &args.format)?;
        return Ok(exit::DONE);
    }
    let unseen = (!is_seen).then_some("the servers do not see this folder");
    follow(&Contact::Link(client), run, &plan, unseen, &args.format, home)
}

pub fn print_number(run: RunId, format: &Format) -> Result<()> {
    match format.json {
        true => output::print_json(&serde_json::json!({"run": run})),
        false => output::print(&format!("{}\n", run.0)),
    }
}

/// Shows a run until it ends or only waits, and returns the exit status of `levada run`. If its
/// results have to be fetched, `why_fetch` says why.
pub fn follow(
    client: &Contact,
    run: RunId,
    plan: &Plan,
    why_fetch: Option<&str>,
    format: &Format,
    home: &HomeArg,
) -> Result<u8> {
    let pointer = Pointer::new(home, Some(run));
    let mut display = Display::new(plan, &pointer, false);
    let ended = wait(client, run, &mut display);
    display.erase();
    let Some(progress) = ended? else {
        output::tell(&format!("run {0} goes on; `levada cancel {0}` stops it\n", run.0));
        return Ok(exit::INTERRUPTED);
    };
    progress.problems.iter().for_each(|problem| display.problem(problem, ""));
    let paint = output::Paint::stderr();
    let error =
        progress.error.as_ref().map(|error| format!("error: {}\n", crate::text::lines(error)));
    let headline = standing::headline(run, plan, &progress, paint);
    output::tell(&format!(
        "{}{}{headline}\n",
        standing::table(plan, &progress.tallies, paint),
        error.unwrap_or_default()
    ));
    let has_results = progress.status == RunStatus::Done && !plan.outputs.is_empty();
    if let Some(why) = why_fetch.filter(|_| has_results) {
        let options = Pointer::new(home, None).options();
        output::tell(&format!("{why}; `levada results {}{options}` fetches the results\n", run.0));
    }
    if format.json {
        output::print_json(&standing::json(Some(run), plan, &progress, &pointer))?;
    }
    Ok(exit::of_run(progress.status))
}

/// `None` if the user stops waiting.
fn wait(client: &Contact, run: RunId, display: &mut Display) -> Result<Option<Progress>> {
    let (signals, mut answered) = (signals::watch()?, Instant::now());
    let (began, mut waits) = (Instant::now(), Vec::new());
    while !signals.interrupted.load(Ordering::Relaxed) {
        match client.standing(run) {
            Ok(standing) if standing.holder.is_none() || standing.is_unloaded => {
                return Ok(Some(standing.progress));
            }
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
        std::thread::sleep((began.elapsed() / 10).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
    }
    Ok(None)
}
