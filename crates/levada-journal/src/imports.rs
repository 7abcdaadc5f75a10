//! Runs that other systems made. They are read like any other, but have no bytes in the store.

use crate::db::{Durability, Turn, values};
use crate::encoding::NO_TAG;
use crate::writing::{RunRow, add_batches, add_pages, sorted_pages};
use crate::{Group, Journal, Progress};
use anyhow::Result;
use levada_model::record::RunId;
use levada_model::{Digest, Identity, Plan};
use serde::{Deserialize, Serialize};

/// What is known of an imported run beyond what our own runs record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Import {
    /// "WfFormat 1.5", "DAX 2.1".
    pub format: String,
    /// The name and version of what ran it, if the trace says.
    pub system: Option<(String, String)>,
    pub timing: Timing,
    pub machines: Vec<Machine>,
    /// Whether different documents have one file name.
    pub repeats_file_names: bool,
}

/// How far the times of an imported run's attempts are the trace's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Timing {
    Whole,
    /// A task with no start on record has the earliest that its parents allow.
    Durations,
    /// Besides, some tasks have no run time, and 0 in its place.
    Partial,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub cores: Option<u64>,
    pub megahertz: Option<u64>,
    pub memory: Option<u64>,
}

pub struct ImportedRun {
    /// Of the trace's text. A journal takes each trace once.
    pub digest: Digest,
    pub import: Import,
    /// Microseconds since 1970, or 0 if the trace does not say.
    pub started: u64,
    pub plan: Plan,
    pub identities: Vec<Identity>,
    pub progress: Progress,
}

impl Journal {
    /// The run that the trace with this digest became.
    pub fn import_of(&self, digest: &Digest) -> Result<Option<RunId>> {
        let sql = "SELECT run FROM imports WHERE digest = ?1";
        Ok(self.db.number(sql, &values![digest])?.map(RunId))
    }

    /// Adds a whole run at once, unless the journal has it, and says whether it did. `contents`
    /// gives the records and lineage for a number, and is called again if another run takes that.
    /// Hold the home's upkeep turn, so that no local run has chosen the number and not yet begun.
    pub fn import(
        &mut self,
        file: &str,
        new: &ImportedRun,
        mut contents: impl FnMut(RunId) -> Result<Group>,
    ) -> Result<(RunId, bool)> {
        let row = RunRow::new(file, &new.plan, &new.identities, &new.progress)?;
        let import = serde_json::to_string(&new.import)?;
        loop {
            if let Some(known) = self.import_of(&new.digest)? {
                return Ok((known, false));
            }
            let run = self.next_run()?;
            let mut group = contents(run)?;
            for batch in &mut group.batches {
                batch.tags.as_chunks_mut().0.fill(NO_TAG.to_le_bytes());
            }
            let pages = sorted_pages(&group);
            let is_added = self.db.transaction(Durability::Synced, |db| {
                db.await_turn(Turn::Upkeep)?;
                if self.next_run()? != run || self.import_of(&new.digest)?.is_some() {
                    return Ok(false);
                }
                row.insert(db, run, new.started)?;
                let sql = "INSERT INTO imports VALUES (?1, ?2, ?3)";
                db.execute(sql, &values![run, &new.digest, &import])?;
                add_batches(db, run, &group.batches, false)?;
                add_pages(db, run, &pages).map(|()| true)
            })?;
            if is_added {
                return Ok((run, true));
            }
        }
    }
}
