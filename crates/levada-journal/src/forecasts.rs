//! What forecasts start from, beside the records: calibrations, and the lessons of earlier runs.

use crate::Journal;
use crate::db::{Durability, values};
use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

impl Journal {
    /// Newest first.
    pub fn calibrations<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let sql = "SELECT calibration FROM calibrations ORDER BY measured DESC";
        self.db.all(sql, &[], |row| row.json(0))
    }

    pub fn set_calibration(
        &self,
        machine: &str,
        store: &str,
        measured: u64,
        calibration: &impl Serialize,
    ) -> Result<()> {
        let (measured, json) = (i64::try_from(measured)?, serde_json::to_string(calibration)?);
        let sql = "INSERT INTO calibrations VALUES (?1, ?2, ?3, ?4) ON CONFLICT (machine, store)
            DO UPDATE SET measured = excluded.measured, calibration = excluded.calibration";
        let values = values![machine, store, measured, &json];
        self.write(Durability::Synced, |db| db.execute(sql, &values).map(drop))
    }

    pub fn lessons<T: DeserializeOwned>(&self, workflow: &str) -> Result<Option<T>> {
        let sql = "SELECT lessons FROM lessons WHERE workflow = ?1";
        self.db.one(sql, &values![workflow], |row| row.json(0))
    }

    /// They are synced with the next commit.
    pub fn set_lessons(&self, workflow: &str, lessons: &impl Serialize) -> Result<()> {
        let json = serde_json::to_string(lessons)?;
        let sql = "INSERT INTO lessons VALUES (?1, ?2)
            ON CONFLICT (workflow) DO UPDATE SET lessons = excluded.lessons";
        let values = values![workflow, &json];
        self.write(Durability::WithNextSync, |db| db.execute(sql, &values).map(drop))
    }
}
