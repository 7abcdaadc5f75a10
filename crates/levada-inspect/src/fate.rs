//! What became of activations.

use levada_journal::RunSummary;
use levada_model::record::{Fate, RecordId, RunStatus, Tally};
use std::time::{Duration, UNIX_EPOCH};

/// The record of its last attempt, if it was ever started.
pub fn record_of(fate: &Fate) -> Option<RecordId> {
    match fate {
        Fate::Failed { record, .. } => *record,
        other => other.success(),
    }
}

pub fn fate_name(fate: &Fate) -> &'static str {
    match fate {
        Fate::Executed(_) => "executed",
        Fate::Reused(_) => "reused",
        Fate::Rebuilt(_) => "rebuilt",
        Fate::Failed { .. } => "failed",
        Fate::Declined | Fate::Skipped | Fate::Withdrawn => "skipped",
        Fate::Blocked => "blocked",
    }
}

pub fn ended(tally: &Tally) -> u64 {
    tally.executed + tally.reused + tally.skipped + tally.failed + tally.blocked
}

pub fn total(tallies: &[Tally]) -> Tally {
    let sum = |field: fn(&Tally) -> u64| tallies.iter().map(field).sum();
    Tally {
        executed: sum(|tally| tally.executed),
        reused: sum(|tally| tally.reused),
        skipped: sum(|tally| tally.skipped),
        failed: sum(|tally| tally.failed),
        blocked: sum(|tally| tally.blocked),
        queued: sum(|tally| tally.queued),
        running: sum(|tally| tally.running),
        waiting: sum(|tally| tally.waiting),
        complete: tallies.iter().all(|tally| tally.complete),
    }
}

/// The journal's time for a live run is that of its latest commit.
pub fn seconds_so_far(run: &RunSummary) -> f64 {
    match (run.progress.status, (UNIX_EPOCH + Duration::from_micros(run.started)).elapsed()) {
        (RunStatus::Running, Ok(elapsed)) => elapsed.as_secs_f64(),
        _ => run.progress.seconds,
    }
}
