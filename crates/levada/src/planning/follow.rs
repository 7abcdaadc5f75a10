//! Reading the files that plans come from and go to.

use crate::exit::invalid;
use crate::text;
use anyhow::Result;
use levada_model::Plan;
use levada_model::schedule::Schedule;
use serde::de::DeserializeOwned;
use std::io::Read;
use std::path::Path;

const MOST_BYTES: u64 = 16 << 20;

pub fn read_json<T: DeserializeOwned>(file: &Path, what: &str) -> Result<T> {
    let read = || {
        let mut json = String::new();
        std::fs::File::open(file)?.take(MOST_BYTES).read_to_string(&mut json)?;
        anyhow::Ok(serde_json::from_str(json.trim_start_matches('\u{feff}'))?)
    };
    read().map_err(|why| invalid(format!("cannot read {what} {}: {why}", text::path(file))))
}

pub fn read_schedule(file: &Path, plan: &Plan) -> Result<Schedule> {
    let schedule: Schedule = read_json(file, "the plan")?;
    let refuse = |why| invalid(format!("cannot follow the plan {}: {why}", text::path(file)));
    schedule.check(plan).map(|()| schedule).map_err(refuse)
}
