//! What was asked for the steps of a live run, and what was chosen for them.

use crate::Journal;
use crate::db::{Durability, values};
use anyhow::Result;
use levada_model::StepId;
use levada_model::record::RunId;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::BTreeMap;

impl Journal {
    /// Replaces what this step had under that name.
    pub fn steer(
        &self,
        run: RunId,
        step: StepId,
        name: &str,
        value: &impl Serialize,
    ) -> Result<()> {
        let sql = "INSERT INTO steering VALUES (?1, ?2, ?3, ?4)
            ON CONFLICT (run, step, name) DO UPDATE SET value = excluded.value";
        let json = serde_json::to_string(value)?;
        let values = values![run, i64::try_from(step.index())?, name, &json];
        self.db.transaction(Durability::Expendable, |db| db.execute(sql, &values).map(drop))
    }

    pub fn steering<T: DeserializeOwned>(
        &self,
        run: RunId,
        name: &str,
    ) -> Result<BTreeMap<StepId, T>> {
        let sql = "SELECT step, value FROM steering WHERE run = ?1 AND name = ?2";
        let all =
            self.db.all(sql, &values![run, name], |row| Ok((StepId(row.int(0)?), row.json(1)?)))?;
        Ok(all.into_iter().collect())
    }
}
