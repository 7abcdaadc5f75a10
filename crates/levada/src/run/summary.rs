//! What is said when a run has ended.

use crate::failure::Pointer;
use crate::output::{Paint, Tone};
use crate::{risk, standing, text};
use levada_engine::{Outcome, ResultChanges};
use levada_model::plan::Step;
use levada_model::question::Respondent;
use levada_model::record::{RunStatus, Tally};
use levada_model::{Key, Plan};
use serde_json::{Map, Value, json};
use std::path::PathBuf;

pub fn describe(plan: &Plan, outcome: &Outcome, pointer: &Pointer, quiet: bool) -> String {
    let (paint, progress) = (Paint::stderr(), &outcome.progress);
    let mut report = String::new();
    if !quiet {
        report += &standing::table(plan, &progress.tallies, paint);
        report += &super::forecast::describe(plan, progress, paint);
        report += &written(&outcome.results);
    }
    for warning in warnings(plan, outcome) {
        report += &format!("{} {warning}\n", paint.apply(Tone::Warning, "note:"));
    }
    for failure in failures(plan, outcome, pointer) {
        report += &format!("{} {failure}\n", paint.apply(Tone::Bad, "failed:"));
    }
    for line in risk::in_run::describe(plan, &outcome.left_out) {
        report += &format!("{} {line}\n", paint.apply(Tone::Bad, "left out:"));
    }
    for wait in waits(plan, outcome) {
        report += &format!("{} {wait}\n", paint.apply(Tone::Warning, "waiting:"));
    }
    if let Some(error) = &progress.error {
        report += &format!("{} {}\n", paint.apply(Tone::Bad, "error:"), text::lines(error));
    }
    if !quiet || progress.status != RunStatus::Done {
        report += &standing::headline(outcome.run.unwrap_or_default(), plan, progress, paint);
        report += match progress.status {
            RunStatus::Done => "\n",
            RunStatus::Waiting => ". The same command goes on with what has come by then.\n",
            _ => ". The same command resumes it.\n",
        };
    }
    report
}

fn written(results: &ResultChanges) -> String {
    if results.written + results.unchanged == 0 {
        return String::new();
    }
    let (written, unchanged) = (text::number(results.written), text::number(results.unchanged));
    format!("{}/: {written} written, {unchanged} unchanged\n", text::path(&results.folder))
}

fn warnings(plan: &Plan, outcome: &Outcome) -> Vec<String> {
    let results = &outcome.results;
    let shown = |path: &PathBuf| text::path(&results.folder.join(path));
    let list = |paths: &[PathBuf]| text::some_of(paths.iter().map(shown), paths.len() as u64);
    let mut warnings = Vec::new();
    for (step, keys) in &outcome.allowed_failures {
        let failed = outcome.progress.tallies[step.index()].failed;
        warnings.push(format!(
            "{} had {}, which `allow_failures` lets pass: {}",
            plan[*step].name,
            text::count(failed, "failure"),
            text::some_of(keys.iter().map(text::key), failed),
        ));
    }
    for name in &outcome.empty_streams {
        warnings.push(format!("the stream `{name}` is empty"));
    }
    if !results.removed.is_empty() {
        warnings.push(format!(
            "removed what the workflow no longer yields: {}",
            list(&results.removed)
        ));
    }
    if !results.left.is_empty() {
        warnings.push(format!(
            "no longer yielded, but kept since you changed it: {}",
            list(&results.left)
        ));
    }
    if !results.outdated.is_empty() {
        warnings.push(format!(
            "left from an earlier run, not made by this one, and perhaps out of date: {}",
            list(&results.outdated)
        ));
    }
    for (from, to) in &results.moved_aside {
        warnings.push(format!(
            "your {} was in a result's way and is now {}",
            shown(from),
            shown(to)
        ));
    }
    warnings
}

/// One line for each step that awaits answers, and one for the next deadline.
fn waits(plan: &Plan, outcome: &Outcome) -> Vec<String> {
    let line = |(step, tally): (&Step, &Tally)| {
        let (name, count) = (&step.name, tally.waiting);
        Some(match &step.question().filter(|_| count > 0)?.to {
            Respondent::Person { role, .. } => {
                format!("{name} has {} for {role}; see `levada tasks`", text::count(count, "task"))
            }
            Respondent::Event { name: event, .. } => {
                format!(
                    "{name} awaits {}; send `levada signal {event}`",
                    text::count(count, "event")
                )
            }
            Respondent::Clock => format!("{name} has {}", text::count(count, "timer")),
        })
    };
    let deadline = outcome.next_deadline.map(|at| format!("time is next up at {}", text::time(at)));
    plan.steps.iter().zip(&outcome.progress.tallies).filter_map(line).chain(deadline).collect()
}

/// One line for each step whose failures were not allowed; the details have scrolled past.
fn failures(plan: &Plan, outcome: &Outcome, pointer: &Pointer) -> Vec<String> {
    let progress = &outcome.progress;
    let allowed = |step| outcome.allowed_failures.iter().any(|(allowed, _)| *allowed == step);
    let line = |step: levada_model::StepId| {
        let (name, failed) = (&plan[step].name, progress.tallies[step.index()].failed);
        let problems = progress.problems.iter().filter(|problem| problem.step == step);
        let mut keys: Vec<_> = problems.filter_map(|problem| problem.key.as_ref()).collect();
        keys.retain(|key| !key.is_empty());
        keys.sort();
        let keys = match keys.is_empty() {
            true => String::new(),
            false => format!(" [{}]", text::some_of(keys.into_iter().map(text::key), failed)),
        };
        let logs = pointer.command("logs", name, &Key::default());
        let left_out = outcome.left_out.risky.iter().filter(|it| it.0 == step).count() as u64;
        (failed > left_out && !allowed(step)).then(|| format!("{name}{keys}; see `{logs}`"))
    };
    plan.step_ids().filter_map(line).collect()
}

pub fn json(plan: &Plan, outcome: &Outcome, pointer: &Pointer) -> Value {
    let results = &outcome.results;
    let shown = |path: &PathBuf| results.folder.join(path).to_string_lossy().into_owned();
    let list = |paths: &[PathBuf]| paths.iter().map(shown).collect::<Vec<_>>();
    let moved = |(from, to): &(_, _)| json!({"from": shown(from), "to": shown(to)});
    let allowed: Map<_, _> = (outcome.allowed_failures.iter())
        .map(|(step, keys)| (plan[*step].name.clone(), json!(keys)))
        .collect();
    let mut report = standing::json(outcome.run, plan, &outcome.progress, pointer);
    report["allowed_failures"] = allowed.into();
    report["left_out"] = risk::in_run::json(plan, &outcome.left_out);
    report["empty_streams"] = json!(outcome.empty_streams);
    report["results"] = json!({
        "folder": results.folder.to_string_lossy(),
        "written": results.written, "unchanged": results.unchanged,
        "removed": list(&results.removed), "left": list(&results.left),
        "outdated": list(&results.outdated),
        "moved_aside": results.moved_aside.iter().map(moved).collect::<Vec<_>>(),
    });
    report
}
