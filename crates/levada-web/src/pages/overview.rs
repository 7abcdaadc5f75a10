//! What every page of a run shows, and asks for again while the run goes on.

use super::Visit;
use crate::{App, Caller, Json, Path, Result};
use axum::extract::State;
use levada_inspect::{fate, text};
use levada_journal::tasks::TaskFilter;
use levada_model::plan::Params;
use levada_model::record::{RunStatus, Tally};
use serde::Serialize;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Overview {
    run: u32,
    workflow: String,
    #[schema(value_type = String)]
    status: RunStatus,
    started: Option<String>,
    seconds: f64,
    seconds_left: Option<f64>,
    /// Some step has no timing yet.
    time_left_is_least: bool,
    /// For the whole run, near its start.
    predicted_seconds: Option<f64>,
    imported: bool,
    /// It took only some of the inputs, for `levada predict --sample`.
    sample: bool,
    server: Option<String>,
    /// Whether servers see it through. A local run that waits goes on with the next `levada run`.
    is_submitted: bool,
    /// Those for people.
    open_tasks: u64,
    error: Option<String>,
    /// The steps for which there is no worker, in words.
    waits: Vec<String>,
    #[schema(value_type = Object)]
    params: Params,
    steps: Vec<StepOverview>,
    streams: Vec<String>,
    /// The first key of each batch that is under way.
    running: Vec<UnderWay>,
    /// Failures of a step as a whole, such as keys that a join could not match.
    problems: Vec<StepProblem>,
}

#[derive(Serialize, ToSchema)]
struct StepOverview {
    name: String,
    /// The number of its activations in each state, and `complete`.
    #[serde(flatten)]
    #[schema(value_type = Object)]
    tally: Tally,
}

#[derive(Serialize, ToSchema)]
struct UnderWay {
    step: String,
    key: String,
}

#[derive(Serialize, ToSchema)]
struct StepProblem {
    step: String,
    message: String,
}

/// A run's steps and streams, and how they stand
#[utoipa::path(get, path = "/api/runs/{run}/overview", tag = "inspection",
    params(("run" = u32, Path)), responses((status = OK, body = Overview)))]
pub async fn run_overview(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
) -> Result<Json<Overview>> {
    app.visit(&caller, run, |visit| {
        let of_run = TaskFilter { run: Some(visit.summary.id), ..TaskFilter::default() };
        Ok(overview(visit, visit.browser.journal.count_tasks(&of_run)?))
    })
    .await
}

fn overview(visit @ Visit { summary, .. }: &Visit, open_tasks: u64) -> Overview {
    let (plan, progress) = (visit.plan(), &summary.progress);
    let (seconds, forecast) = (fate::seconds_so_far(summary), &progress.forecast);
    let left = forecast.seconds_left.filter(|_| progress.status == RunStatus::Running);
    let of_steps = progress.problems.iter().filter(|problem| problem.key.is_none());
    Overview {
        run: summary.id.0,
        workflow: summary.workflow.clone(),
        status: progress.status,
        started: (summary.started > 0).then(|| text::time(summary.started)),
        seconds,
        seconds_left: left.map(|left| (left - (seconds - progress.seconds)).max(0.0)),
        time_left_is_least: forecast.is_lower_bound,
        predicted_seconds: forecast.predicted_seconds,
        imported: summary.import.is_some(),
        sample: summary.progress.is_sample,
        server: summary.holder.clone().filter(|name| !name.is_empty()),
        is_submitted: summary.holder.is_some(),
        open_tasks,
        error: progress.error.as_deref().map(text::lines),
        waits: progress.waits.clone(),
        params: plan.params.clone(),
        steps: (plan.steps.iter().zip(&progress.tallies))
            .map(|(step, &tally)| StepOverview { name: step.name.clone(), tally })
            .collect(),
        streams: plan.streams.iter().map(|stream| stream.name.clone()).collect(),
        running: (progress.running.iter())
            .map(|(step, key)| UnderWay { step: plan[*step].name.clone(), key: key.to_string() })
            .collect(),
        problems: of_steps
            .map(|problem| StepProblem {
                step: plan[problem.step].name.clone(),
                message: text::lines(&problem.failure.message),
            })
            .collect(),
    }
}
