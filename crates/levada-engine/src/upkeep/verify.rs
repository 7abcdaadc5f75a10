//! `levada verify`: reading all that the journal says is stored, and marking what is not.

use super::usage::each_use;
use super::{revise_records, takes_space};
use crate::{Error, Home};
use anyhow::Result;
use levada_journal::Journal;
use levada_model::record::RecordId;
use levada_model::{Hold, Key, Place};
use levada_store::Condition;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Verified {
    pub documents: u64,
    pub checkpoints: u64,
    pub bytes: u64,
    /// Found now, or found earlier and still lacking in a workflow's latest run.
    pub damage: Vec<Damage>,
}

pub struct Damage {
    /// The step and key that last used it, if any did.
    pub owner: Option<(String, Key)>,
    pub condition: Condition,
    /// Logs are not rebuilt.
    pub is_log: bool,
    /// It has been removed, so its activation starts afresh.
    pub is_checkpoint: bool,
}

pub fn verify(home: &Home) -> Result<Verified, Error> {
    let _home_turn = home.upkeep_turn().map_err(Error::Fault)?;
    let Some(mut journal) = home.journal().map_err(Error::Invalid)? else {
        return Ok(Verified::default());
    };
    home.claim_store(&journal).map_err(Error::Invalid)?;
    examine(home, &mut journal).map_err(Error::Fault)
}

fn examine(home: &Home, journal: &mut Journal) -> Result<Verified> {
    let turn = journal.upkeep_turn()?;
    journal.check_integrity()?;
    let (store, mut verified) = (home.store(), Verified::default());
    let mut reader = store.reader();
    // Each with whether it was found just now.
    let mut found: FxHashMap<RecordId, Vec<(Damage, bool)>> = FxHashMap::default();
    let heads = journal.batch_heads()?;
    revise_records(journal, &turn, &heads, |_, id, record| {
        let outputs =
            record.attempt.result.iter_mut().flatten().map(|output| (&mut output.content, false));
        let mut is_changed = false;
        for (content, is_log) in
            outputs.chain(record.attempt.log.as_deref_mut().map(|log| (log, true)))
        {
            let is_stored = takes_space(content);
            if is_stored || matches!(content.place, Place::Inline(_)) {
                verified.documents += 1;
                verified.bytes += content.size;
            }
            let condition = reader.examine(content)?;
            if condition != Condition::Intact {
                found.entry(id).or_default().push((
                    Damage { owner: None, condition, is_log, is_checkpoint: false },
                    is_stored,
                ));
                content.place = if is_log { Place::Dropped(Hold::default()) } else { Place::Lost };
                is_changed |= is_stored;
            }
        }
        Ok(is_changed)
    })?;
    if !found.is_empty() {
        each_use(journal, &home.runs(journal)?, |usage, record, key| {
            for (damage, is_new) in found.remove(&record).unwrap_or_default() {
                let owner = Some((usage.plan[usage.step].name.clone(), key.clone()));
                verified
                    .damage
                    .extend((is_new || usage.is_current).then_some(Damage { owner, ..damage }));
            }
        })?;
    }
    verified.damage.sort_by(|a, b| a.owner.cmp(&b.owner));
    verified.damage.extend(
        found.into_values().flatten().filter_map(|(damage, is_new)| is_new.then_some(damage)),
    );
    super::checkpoints::examine(home, &mut verified)?;
    Ok(verified)
}
