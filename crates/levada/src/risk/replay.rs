//! `levada risk --replay`.

use super::report::percent;
use crate::exit::invalid;
use crate::output::{self, Paint};
use crate::{exchange, text};
use anyhow::Result;
use levada_exchange::import::Task;
use levada_forecast::risk::{self, Job, Score, Scores, Toll};
use std::path::Path;

pub fn replay(log: &Path, threshold: f64, json: bool) -> Result<()> {
    let refuse = |why: &str| invalid(format!("cannot replay {}: {why}", text::path(log)));
    let past = exchange::read_trace(log).map_err(|why| refuse(&why))?;
    let jobs = Vec::from_iter(past.tasks().iter().filter_map(job));
    anyhow::ensure!(!jobs.is_empty(), refuse("it does not say when its jobs were submitted"));
    let scores = risk::replay(jobs, threshold);
    match json {
        true => output::print_json(&serde_json::to_value(&scores)?),
        false => output::print(&describe(&scores, threshold)),
    }
}

fn job(task: &Task) -> Option<Job<'_>> {
    let cores = task.measures.get("coreCount").and_then(|cores| cores.as_f64()).unwrap_or(1.0);
    Some(Job {
        step: &task.step,
        meta: &task.measures,
        submitted: task.submitted?,
        ended: task.started? + task.nanos? / 1000,
        core_seconds: cores * task.nanos? as f64 / 1e9,
        has_failed: task.error.is_some(),
    })
}

fn describe(scores: &Scores, threshold: f64) -> String {
    let table = |headings: &[&str], rows| output::table(headings, rows, Paint::stdout());
    let score = |(name, score): (&str, &Score)| {
        let beside = |other: f64| match other {
            0.0 => format!("{other:.4}"),
            _ => format!("{other:.4} ({:+.1}%)", (score.model / other - 1.0) * 100.0),
        };
        let (jobs, model) = (text::number(score.jobs), format!("{:.4}", score.model));
        vec![name.into(), jobs, model, beside(score.overall_rate), beside(score.user_rate)]
    };
    let bin = |bin: &risk::Bin| {
        vec![text::number(bin.jobs), percent(bin.predicted), percent(bin.observed)]
    };
    let toll = |(name, toll): (String, &Toll)| {
        let hours = [toll.failed_core_hours, toll.good_core_hours].map(|it| it.round() as u64);
        let figures = [toll.failed_jobs, hours[0], toll.good_jobs, hours[1]].map(text::number);
        [name].into_iter().chain(figures).collect()
    };
    let halves = [("all", &scores.all), ("second half", &scores.second_half)];
    let tolls = [
        ("all".into(), &scores.total),
        (format!("above {threshold}"), &scores.above),
        (format!("surely above {threshold}"), &scores.surely_above),
    ];
    let bins = scores.calibration.iter().filter(|bin| bin.jobs > 0);
    [
        table(
            &["Brier score", ">jobs", ">model", ">overall rate", ">user's rate"],
            halves.map(score).into(),
        ),
        table(&[">jobs", ">predicted", ">failed"], bins.map(bin).collect()),
        table(
            &["jobs", ">failed", ">their core-hours", ">good", ">their core-hours"],
            tolls.map(toll).into(),
        ),
    ]
    .join("\n")
}
