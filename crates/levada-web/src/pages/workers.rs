//! The workers that runs have now, and the machines that have worked lately.

use crate::app::Lane;
use crate::{App, Caller, Json, Result};
use axum::extract::State;
use levada_engine::Home;
use levada_journal::{Journal, Right, RunQuery};
use levada_model::record::RunStatus;
use serde::Serialize;
use std::collections::BTreeMap;
use utoipa::ToSchema;

const RECENT_RUNS: u32 = 50;

#[derive(Serialize, ToSchema)]
pub struct Fleet {
    workers: Vec<WorkerInfo>,
    /// Those that worked for the latest 50 runs.
    machines: Vec<MachineInfo>,
    /// The steps for which there is no worker.
    waits: Vec<WorkerWait>,
}

#[derive(Serialize, ToSchema)]
struct WorkerInfo {
    /// Empty for the machine of a local run.
    name: String,
    runs: Vec<u32>,
}

#[derive(Serialize, ToSchema)]
struct MachineInfo {
    machine: String,
    attempts: u64,
    latest_run: u32,
}

#[derive(Serialize, ToSchema)]
struct WorkerWait {
    run: u32,
    message: String,
}

/// List the workers at work, and the machines of recent runs
#[utoipa::path(get, path = "/api/workers", tag = "inspection",
    responses((status = OK, body = Fleet)))]
pub async fn list_workers(State(app): State<App>, caller: Caller) -> Result<Json<Fleet>> {
    caller.require(Right::Read)?;
    app.journal_in(Lane::Inspection, |journal, home| fleet(journal, home)).await.map(Json)
}

fn fleet(journal: &Journal, home: &Home) -> Result<Fleet> {
    let mut runs = BTreeMap::new();
    for summary in
        home.latest_runs(journal, &RunQuery { limit: RECENT_RUNS, ..RunQuery::default() })?
    {
        runs.insert(summary.id, summary.progress);
    }
    for run in journal.submissions()?.into_iter().map(|held| held.run) {
        runs.extend(journal.progress(run)?.map(|progress| (run, progress)));
    }
    let (mut workers, mut waits) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    for (run, mut progress) in runs.into_iter().filter(|(_, it)| it.status == RunStatus::Running) {
        if progress.workers.is_empty() && !progress.running.is_empty() {
            progress.workers.push(String::new());
        }
        progress.workers.into_iter().for_each(|name| workers.entry(name).or_default().push(run.0));
        waits.extend(progress.waits.into_iter().map(|message| WorkerWait { run: run.0, message }));
    }
    let mut machines = journal.machine_use(RECENT_RUNS)?;
    machines.sort_unstable_by(|a, b| a.machine.cmp(&b.machine));
    Ok(Fleet {
        workers: workers.into_iter().map(|(name, runs)| WorkerInfo { name, runs }).collect(),
        machines: Vec::from_iter(machines.into_iter().map(|it| MachineInfo {
            machine: it.machine,
            attempts: it.attempts,
            latest_run: it.latest_run.0,
        })),
        waits,
    })
}
