//! What became of activations.

use levada_model::record::{Fate, RecordId, Tally};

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
