//! `levada status` and `levada runs`.

use super::View;
use crate::args::{Format, HomeArg, RunChoice, RunsArgs};
use crate::output::{self, Paint, Tone};
use crate::{failure, standing, text};
use anyhow::Result;
use levada_journal::{RunQuery, RunSummary};
use levada_model::record::{Problem, RunId};
use serde_json::{Value, json};

fn bring_up_to_date(run: &mut RunSummary) {
    let seconds = levada_inspect::fate::seconds_so_far(run);
    let since = (seconds - run.progress.seconds).max(0.0);
    let left = &mut run.progress.forecast.seconds_left;
    *left = left.map(|left| (left - since).max(0.0));
    run.progress.seconds = seconds;
}

/// A trace need not say.
fn started(run: &RunSummary) -> Option<String> {
    (run.started > 0).then(|| text::time(run.started))
}

pub fn status(choice: &RunChoice, format: &Format, home: &HomeArg) -> Result<()> {
    let mut view = View::open(home, choice)?;
    bring_up_to_date(&mut view.summary);
    if format.json { output::print_json(&to_json(&view)) } else { output::print(&describe(&view)?) }
}

fn to_json(view: &View) -> Value {
    let (plan, progress) = (view.plan(), view.progress());
    let mut report = standing::json(Some(view.run.id), plan, progress, &view.pointer);
    for (step, tally) in plan.steps.iter().zip(&progress.tallies) {
        let step = &mut report["steps"][&step.name];
        step["running"] = tally.running.into();
        step["queued"] = tally.queued.into();
        step["complete"] = tally.complete.into();
    }
    report["started"] = started(&view.summary).into();
    report["imported"] = json!(view.summary.import);
    report["sample"] = progress.is_sample.into();
    if view.summary.import.is_some() {
        let failures = report["failures"].as_array_mut().into_iter().flatten();
        failures.for_each(|failure| failure["reproduce"] = Value::Null);
    }
    report["server"] = json!(view.summary.holder.as_ref().filter(|name| !name.is_empty()));
    report["version"] = json!(view.summary.version);
    report["waits"] = json!(progress.waits);
    report["workers"] = json!(progress.workers);
    report["params"] = json!(plan.params);
    report["running"] = (progress.running.iter())
        .map(|(step, key)| json!({"step": plan[*step].name, "key": key}))
        .collect();
    report
}

fn describe(view: &View) -> Result<String> {
    let (plan, progress, paint) = (view.plan(), view.progress(), Paint::stdout());
    let headline = standing::headline(view.run.id, plan, progress, paint);
    let since = started(&view.summary).map_or(String::new(), |time| format!(" (started {time})"));
    let mut report = format!("{headline}{since}\n");
    if let Some(import) = &view.summary.import {
        let system =
            import.system.as_ref().map(|(name, version)| format!(", run by {name} {version}"));
        let origin =
            format!("{} ({}{})", view.summary.file, import.format, system.unwrap_or_default());
        report += &format!("imported from {}\n", text::line(&origin));
    }
    if progress.is_sample {
        let note = "only a sample of the inputs, for `levada predict`; it writes no results";
        report += &format!("{}\n", paint.apply(Tone::Warning, note));
    }
    report += &standing::table(plan, &progress.tallies, paint);
    report += &crate::run::forecast::describe(plan, progress, paint);
    if let Some(server) = view.summary.holder.as_ref().filter(|name| !name.is_empty()) {
        report += &format!("server: {}\n", text::line(server));
    }
    if !progress.workers.is_empty() {
        let names = progress.workers.iter().map(|name| text::line(name).into_owned());
        report += &format!("workers: {}\n", text::some_of(names, progress.workers.len() as u64));
    }
    progress.waits.iter().for_each(|wait| report += &format!("{}\n", text::line(wait)));
    if !progress.running.is_empty() {
        let running =
            progress.running.iter().map(|(step, key)| text::keyed(&plan[*step].name, key));
        report += &format!("running: {}\n", text::some_of(running, progress.running.len() as u64));
    }
    for problem in &progress.problems {
        let log = view.read_log(problem.log.as_deref())?;
        // With no attempt, there is no advice to repeat it.
        let attempts = if view.summary.import.is_some() { 0 } else { problem.attempts };
        let problem = &Problem { attempts, ..problem.clone() };
        report += &format!("\n{}", failure::describe(plan, problem, &log, &view.pointer, paint));
    }
    let unseen =
        standing::total(&progress.tallies).failed.saturating_sub(progress.problems.len() as u64);
    if unseen > 0 {
        report +=
            &format!("\n`levada logs STEP` shows the other {}\n", text::count(unseen, "failure"));
    }
    if let Some(error) = &progress.error {
        report += &format!("{} {}\n", paint.apply(Tone::Bad, "error:"), text::lines(error));
    }
    Ok(report)
}

pub fn runs(RunsArgs { limit, before, workflow, format }: &RunsArgs, home: &HomeArg) -> Result<()> {
    let home = home.locate()?;
    let (before, workflow) = (before.map(RunId), workflow.as_deref());
    let reviewer = HomeArg::reviewer();
    let query =
        RunQuery { before, workflow, reviewer, imports: true, limit: limit.saturating_add(1) };
    let mut runs = match super::journal_of(&home)? {
        Some(journal) => home.latest_runs(&journal, &query)?,
        None => Vec::new(),
    };
    if let Some(next) = runs.split_off(runs.len().min(*limit as usize)).first() {
        let before = next.id.0 + 1;
        output::tell(&format!("these are the latest {limit}; `--before {before}` lists more\n"));
    }
    runs.iter_mut().for_each(bring_up_to_date);
    if format.json {
        let item = |run: &RunSummary| {
            let mut item = json!({
                "run": run.id, "workflow": run.workflow, "status": run.progress.status,
                "file": run.file, "imported": run.import.is_some(),
                "sample": run.progress.is_sample,
                "started": started(run), "seconds": run.progress.seconds,
            });
            for (name, count) in standing::tally_json(&standing::total(&run.progress.tallies)) {
                item[name] = count;
            }
            item
        };
        return output::print_json(&runs.iter().map(item).collect());
    }
    if runs.is_empty() {
        let such = if before.is_some() || workflow.is_some() { "such " } else { "" };
        output::tell(&match reviewer {
            Some(_) => format!("you have no task in any {such}run\n"),
            None if HomeArg::is_served() => format!("the server has no {such}runs\n"),
            None => format!("{} has no {such}runs\n", text::path(home.root())),
        });
        return Ok(());
    }
    let row = |run: &RunSummary| {
        vec![
            run.id.0.to_string(),
            text::line(&run.workflow).into_owned(),
            text::line(&run.file).into_owned(),
            standing::status_name(run.progress.status).to_owned()
                + if run.import.is_some() { ", imported" } else { "" }
                + if run.progress.is_sample { ", sample" } else { "" },
            started(run).unwrap_or_else(|| "unknown".into()),
            text::seconds(run.progress.seconds),
            standing::phrase(&standing::total(&run.progress.tallies)),
        ]
    };
    let headings = [">run", "workflow", "file", "status", "started", ">took", "activations"];
    output::print(&output::table(&headings, runs.iter().map(row).collect(), Paint::stdout()))
}
