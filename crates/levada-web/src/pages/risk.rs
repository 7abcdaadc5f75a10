//! How likely each of a run's steps is to fail, by which the page colours its graph.

use super::Visit;
use crate::{App, Caller, Json, Path, Result};
use axum::extract::State;
use levada_forecast::risk::{History, Patience, StepRisk};
use levada_model::record::RunId;
use serde::Serialize;
use utoipa::ToSchema;

/// So many of each step's latest activations are read.
const ENOUGH: u64 = 50_000;

#[derive(Serialize, ToSchema)]
pub struct RunRisks {
    /// Those that have ever failed.
    steps: Vec<RiskyStep>,
}

#[derive(Serialize, ToSchema)]
struct RiskyStep {
    step: String,
    /// That one of its activations fails, with this run's params.
    chance: f64,
    evidence: String,
}

/// The risks of a run's steps, by this run and those before it
#[utoipa::path(get, path = "/api/runs/{run}/risk", tag = "inspection",
    params(("run" = u32, Path)), responses((status = OK, body = RunRisks)))]
pub async fn run_risk(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
) -> Result<Json<RunRisks>> {
    app.visit(&caller, run, assess).await
}

fn assess(visit: &Visit) -> Result<RunRisks> {
    let (journal, run) = (Some(visit.browser.journal), visit.browser.run);
    let next = RunId(run.id.0.saturating_add(1));
    let history = History::read(
        journal,
        (&run.plan, &run.identities),
        Some(next),
        ENOUGH,
        Patience::default(),
    )?;
    let risky = |step| {
        let StepRisk { chance, evidence } = history.of_step(step);
        Some(RiskyStep {
            step: run.plan[step].name.clone(),
            chance,
            evidence: evidence?.to_string(),
        })
    };
    Ok(RunRisks { steps: run.plan.step_ids().filter_map(risky).collect() })
}
