//! What forecasts start from, beside the records: calibrations, and the lessons of earlier runs.

use crate::Journal;
use crate::db::{Durability, values};
use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What is expected of a live run, and what was expected of one that has ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    /// As of the progress's `seconds`. `None` if nothing is known, or the run has ended.
    pub seconds_left: Option<f64>,
    /// Some step or input is unknown, and counts as nothing.
    pub is_lower_bound: bool,
    /// The whole run, as earlier runs let it be predicted when its work began.
    pub predicted_seconds: Option<f64>,
    /// One for each step, or none.
    pub steps: Vec<StepForecast>,
}

/// The time for which a step's activations hold their slots, added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepForecast {
    pub predicted_busy_seconds: Option<f64>,
    pub busy_seconds: f64,
}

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
