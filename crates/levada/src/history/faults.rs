//! `levada import` of a fault log: into the history, or replayed against simulated jobs.

use crate::args::ImportArgs;
use crate::output::{self, Paint};
use crate::text;
use anyhow::{Result, ensure};
use levada_engine::history;
use levada_exchange::import::faults::NamedLog;
use levada_forecast::history::mtbf::{self, Exposure};
use levada_forecast::history::replay::Replay;
use levada_inspect::history::span;
use levada_journal::Journal;
use serde_json::{Value, json};
use std::path::Path;

/// Bounds a replay's memory and time.
const MOST_REPLAYED: usize = 10_000;
const MOST_FAULTS_TIMES_MACHINES: usize = 10_000_000;
const FIXED_PERIODS: [(&str, f64); 3] = [("10m", 600.0), ("1h", 3600.0), ("1d", 86_400.0)];

/// Counts the machines that never failed too, and checks what a replay needs.
pub fn fit(mut named: NamedLog, args: &ImportArgs) -> Result<NamedLog> {
    let (log, failed) = (&mut named.log, named.names.len());
    log.machines = args.machines.map_or(failed, |machines| machines as usize);
    ensure!(log.machines >= failed, "it names {failed} machines, more than --machines says");
    if !args.replay.is_empty() {
        let (faults, machines) = (log.faults.len(), log.machines);
        let is_small = faults <= MOST_REPLAYED && faults * machines <= MOST_FAULTS_TIMES_MACHINES;
        ensure!(
            is_small,
            "a replay takes up to 10,000 faults, and 10 million faults times machines"
        );
        let fits = args.replay.iter().all(|&nodes| nodes as usize <= machines);
        ensure!(fits, "it has only {machines} machines to replay a job on");
    }
    Ok(named)
}

/// The branch of the history that a file's log goes to.
pub fn branch(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    format!("faults/{}", history::part(levada_model::split_extension(&name).0))
}

/// Replaces what a file of the same name brought before.
pub fn add(journal: &Journal, file: &Path, named: &NamedLog, args: &ImportArgs) -> Result<Value> {
    let under = branch(file);
    let has_replaced = journal.forget_elements(&under)? > 0;
    named.feed(&under).replace_in(journal).map_err(super::refusal_if_full)?;
    let (log, element) = (&named.log, format!("{under}/uptime"));
    let exposure = Exposure::of(&log.uptime());
    let guess = "machines that never failed are not counted; give the number of all as --machines";
    let replaced = format!("it replaces the log that was `{under}`; to keep two, name them apart");
    let mut warnings = named.warnings.clone();
    warnings.extend(args.machines.is_none().then_some(guess));
    warnings.extend(has_replaced.then_some(replaced.as_str()));
    if !args.format.json {
        output::tell(&format!(
            "{}: {} of {} in {}, an MTBF of {}; see `levada history {}`\n",
            text::path(file),
            text::count(log.faults.len() as u64, "fault"),
            text::count(log.machines as u64, "machine"),
            span(log.end - log.start),
            exposure.mtbf().map_or(String::new(), span),
            text::shell_word(&element),
        ));
        warnings.iter().for_each(|warning| output::warn(warning));
    }
    Ok(json!({
        "file": file.to_string_lossy(), "status": "imported", "format": "faults",
        "element": element, "faults": log.faults.len(), "failures": exposure.failures,
        "machines": log.machines, "mtbf": exposure.mtbf(), "warnings": warnings,
    }))
}

pub fn replay(file: &Path, named: &NamedLog, args: &ImportArgs) -> Result<Value> {
    let NamedLog { log, warnings, .. } = named;
    let (replay, mut rows, mut cases) = (Replay::new(log, mtbf::PRIOR), Vec::new(), Vec::new());
    for nodes in args.replay.iter().map(|&nodes| nodes as usize) {
        // Small jobs see few failures, and so need more sets for the same precision.
        let sets = (8000 / nodes).clamp(50, 1000);
        let jobs = replay.jobs(nodes, sets);
        for cost in args.cost.iter().map(std::time::Duration::as_secs_f64) {
            let (adaptive, (best_period, best)) =
                (jobs.adaptive_waste(cost), jobs.best_in_hindsight(cost));
            let fixed = FIXED_PERIODS.map(|(name, period)| (name, jobs.fixed_waste(cost, period)));
            let percent = |waste: f64| format!("{:.2}%", waste * 100.0);
            let mut row = vec![nodes.to_string(), span(cost), percent(adaptive), percent(best)];
            row.extend([span(best_period), format!("{:.3}", adaptive / best)]);
            rows.push(row.into_iter().chain(fixed.map(|(_, waste)| percent(waste))).collect());
            cases.push(json!({
                "nodes": nodes, "cost": cost, "sets": sets, "failures": jobs.mean_failures(),
                "adaptive": adaptive, "best": best, "best_period": best_period,
                "fixed": Value::from_iter(fixed),
            }));
        }
    }
    if !args.format.json {
        let headings = [
            ">nodes",
            ">cost",
            ">adaptive",
            ">best fixed",
            ">its period",
            ">ratio",
            ">10m",
            ">1h",
            ">1d",
        ];
        output::print(&output::table(&headings, rows, Paint::stdout()))?;
        warnings.iter().for_each(|warning| output::warn(warning));
    }
    Ok(
        json!({"file": file.to_string_lossy(), "status": "replayed", "waste": cases, "warnings": warnings}),
    )
}
