//! Looking after a home between and beside runs: freeing space, and checking the store.

mod backup;
mod checkpoints;
mod gc;
mod usage;
mod verify;

pub use backup::{Copied, backup, restore};
pub use gc::{Collected, GcOptions, gc};
pub use verify::{Damage, Verified, verify};

use anyhow::Result;
use levada_journal::{BatchHead, Journal, UpkeepTurn};
use levada_model::Content;
use levada_model::record::{Record, RecordId};

/// So many changed batches are written in one transaction.
const BATCHES_PER_COMMIT: usize = 64;

/// Lets `revise` see every record, and keeps those that it says it has changed.
fn revise_records(
    journal: &mut Journal,
    turn: &UpkeepTurn,
    heads: &[BatchHead],
    mut revise: impl FnMut(BatchHead, RecordId, &mut Record) -> Result<bool>,
) -> Result<()> {
    let mut changed = Vec::new();
    for (at, &head) in heads.iter().enumerate() {
        let (mut records, mut is_changed) = (journal.batch(head)?, false);
        for (record, position) in records.iter_mut().zip(0..) {
            is_changed |=
                revise(head, RecordId { run: head.run, batch: head.number, position }, record)?;
        }
        changed.extend(is_changed.then_some((head, records)));
        if changed.len() >= BATCHES_PER_COMMIT || at + 1 == heads.len() && !changed.is_empty() {
            turn.confirm()?;
            journal.replace_places(&std::mem::take(&mut changed))?;
        }
    }
    Ok(())
}

/// Whether a choice of `--step` is this step, or the inner workflow that it is in.
fn names(chosen: &str, step: &str) -> bool {
    step.strip_prefix(chosen).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// A record's outputs, then its log.
fn contents(record: &mut Record) -> impl Iterator<Item = &mut Content> {
    let outputs = record.attempt.result.iter_mut().flatten().map(|output| &mut output.content);
    outputs.chain(record.attempt.log.as_deref_mut())
}

fn takes_space(content: &Content) -> bool {
    use levada_model::Place::{Object, Packed};
    content.files().any(|file| matches!(file.place, Packed { .. } | Object))
}
