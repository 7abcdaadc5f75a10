//! How a run stands, as `run` and `status` both report it.

use crate::failure::Pointer;
use crate::output::{self, Paint, Tone};
use crate::text;
use levada_journal::Progress;
use levada_model::Plan;
use levada_model::record::{Problem, RunId, RunStatus, Tally};
use serde_json::{Map, Value, json};

pub use levada_inspect::fate::{ended, total};

/// A tally's numbers under their names. Every report has the first four.
pub fn counts(tally: &Tally) -> [(&'static str, u64); 8] {
    [
        ("executed", tally.executed),
        ("reused", tally.reused),
        ("skipped", tally.skipped),
        ("failed", tally.failed),
        ("blocked", tally.blocked),
        ("waiting", tally.waiting),
        ("running", tally.running),
        ("queued", tally.queued),
    ]
}

/// `3 executed, 40 reused`.
pub fn phrase(tally: &Tally) -> String {
    let counts = counts(tally).into_iter().filter(|(_, count)| *count > 0);
    let parts: Vec<_> = counts.map(|(name, n)| format!("{} {name}", text::number(n))).collect();
    match parts.is_empty() {
        true if tally.complete => "nothing to do".to_owned(),
        true => "not started".to_owned(),
        false => parts.join(", "),
    }
}

pub fn status_name(status: RunStatus) -> &'static str {
    match status {
        RunStatus::Running => "running",
        RunStatus::Waiting => "waiting",
        RunStatus::Continued => "continued",
        RunStatus::Done => "done",
        RunStatus::Failed => "failed",
        RunStatus::Interrupted => "interrupted",
    }
}

/// `Run 3 of tissue: done in 1.2 s`.
pub fn headline(run: RunId, plan: &Plan, progress: &Progress, paint: Paint) -> String {
    let (tone, link) = match progress.status {
        RunStatus::Running => (Tone::Busy, "for"),
        RunStatus::Waiting => (Tone::Warning, "after"),
        RunStatus::Continued => (Tone::Plain, "by a later run, after"),
        RunStatus::Done => (Tone::Good, "in"),
        RunStatus::Failed => (Tone::Bad, "after"),
        RunStatus::Interrupted => (Tone::Warning, "after"),
    };
    let status = paint.apply(tone, status_name(progress.status));
    let (name, seconds) = (text::line(&plan.name), text::seconds(progress.seconds));
    format!("Run {} of {name}: {status} {link} {seconds}", run.0)
}

pub fn table(plan: &Plan, tallies: &[Tally], paint: Paint) -> String {
    let totals = counts(&total(tallies));
    let columns: Vec<_> = (0..totals.len()).filter(|&at| at < 4 || totals[at].1 > 0).collect();
    let names: Vec<_> = columns.iter().map(|&at| format!(">{}", totals[at].0)).collect();
    let headings: Vec<_> =
        ["step"].into_iter().chain(names.iter().map(String::as_str)).chain([""]).collect();
    let rows = plan.steps.iter().zip(tallies).map(|(step, tally)| {
        let numbers = columns.iter().map(|&at| text::number(counts(tally)[at].1));
        let note = match tally.complete {
            true => "",
            false if *tally == Tally::default() => "not started",
            false => "unfinished",
        };
        [step.name.clone()].into_iter().chain(numbers).chain([note.to_owned()]).collect()
    });
    output::table(&headings, rows.collect(), paint)
}

/// The counts of what has ended, and of what waits if anything does.
pub fn tally_json(tally: &Tally) -> Map<String, Value> {
    let waiting = (tally.waiting > 0).then_some(("waiting", tally.waiting));
    let counts = counts(tally).into_iter().take(5).chain(waiting);
    counts.map(|(name, n)| (name.to_owned(), n.into())).collect()
}

pub fn json(run: Option<RunId>, plan: &Plan, progress: &Progress, pointer: &Pointer) -> Value {
    let steps: Map<_, _> = (plan.steps.iter().zip(&progress.tallies))
        .map(|(step, tally)| (step.name.clone(), tally_json(tally).into()))
        .collect();
    let failure = |problem: &Problem| {
        json!({
            "step": plan[problem.step].name, "key": problem.key,
            "message": problem.failure.message, "attempts": problem.attempts,
            "reproduce": pointer.reproduce(plan, problem),
        })
    };
    let mut report = json!({
        "run": run, "workflow": plan.name, "status": progress.status, "seconds": progress.seconds,
        "steps": steps, "failures": progress.problems.iter().map(failure).collect::<Vec<_>>(),
        "error": progress.error,
    });
    crate::run::forecast::add_json(&mut report, plan, progress);
    report
}
