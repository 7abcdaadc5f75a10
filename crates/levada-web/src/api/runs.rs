//! Runs: their list, how one stands, its results, and stopping it.

use super::page_size;
use crate::app::{Lane, blocking};
use crate::caller::no_such_run;
use crate::{App, Caller, Json, Path, Query, Result, data};
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use levada_cluster::client::{ServerState, Standing};
use levada_inspect::text;
use levada_journal::{Right, RunQuery, RunSummary};
use levada_model::Plan;
use levada_model::record::{RunId, RunStatus, Tally};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_runs))
        .routes(routes!(run_status))
        .routes(routes!(cancel_run))
        .routes(routes!(run_results))
        .routes(routes!(run_plan))
        .routes(routes!(run_standing))
        .routes(routes!(list_servers))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct RunChoice {
    /// Only runs with a lower number.
    before: Option<u32>,
    workflow: Option<String>,
    /// From 1 to 1,000; 100 if left out.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct RunPage {
    runs: Vec<RunInfo>,
    /// The `before` of the next page, if there is one.
    next: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct RunInfo {
    run: u32,
    workflow: String,
    version: Option<u32>,
    file: String,
    /// `running`, `waiting`, `continued`, `done`, `failed` or `interrupted`.
    #[schema(value_type = String)]
    status: RunStatus,
    started: Option<String>,
    seconds: f64,
    /// The one that holds it now.
    server: Option<String>,
    imported: bool,
    /// It took only some of the inputs, for `levada predict --sample`.
    sample: bool,
    #[serde(flatten)]
    counts: Counts,
}

#[derive(Serialize, ToSchema)]
struct Counts {
    executed: u64,
    reused: u64,
    skipped: u64,
    failed: u64,
    blocked: u64,
    waiting: u64,
    running: u64,
    queued: u64,
    complete: bool,
}

#[derive(Serialize, ToSchema)]
struct RunDetail {
    #[serde(flatten)]
    info: RunInfo,
    #[schema(value_type = Object)]
    params: Value,
    #[schema(value_type = BTreeMap<String, Counts>)]
    steps: Map<String, Value>,
    /// The first few of each step.
    failures: Vec<StepFailure>,
    error: Option<String>,
    workers: Vec<String>,
    /// The steps for which there is no worker, in words.
    waits: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct StepFailure {
    step: String,
    key: Option<String>,
    message: String,
}

impl From<Tally> for Counts {
    fn from(tally: Tally) -> Self {
        let Tally {
            executed,
            reused,
            skipped,
            failed,
            blocked,
            waiting,
            running,
            queued,
            complete,
        } = tally;
        Self { executed, reused, skipped, failed, blocked, waiting, running, queued, complete }
    }
}

impl From<&RunSummary> for RunInfo {
    fn from(run: &RunSummary) -> Self {
        Self {
            run: run.id.0,
            workflow: run.workflow.clone(),
            version: run.version,
            file: run.file.clone(),
            status: run.progress.status,
            started: (run.started > 0).then(|| text::time(run.started)),
            seconds: levada_inspect::fate::seconds_so_far(run),
            server: run.holder.clone().filter(|name| !name.is_empty()),
            imported: run.import.is_some(),
            sample: run.progress.is_sample,
            counts: levada_inspect::fate::total(&run.progress.tallies).into(),
        }
    }
}

/// List the runs that the caller may read, newest first
#[utoipa::path(get, path = "/api/runs", tag = "runs", params(RunChoice),
    responses((status = OK, body = RunPage)))]
async fn list_runs(
    State(app): State<App>,
    caller: Caller,
    Query(choice): Query<RunChoice>,
) -> Result<Json<RunPage>> {
    let size = page_size(choice.limit)?;
    let runs = app.journal(move |journal, home| {
        let (before, workflow) = (choice.before.map(RunId), choice.workflow.as_deref());
        let reviewer = caller.as_reviewer();
        let query = RunQuery { before, workflow, reviewer, imports: true, limit: size + 1 };
        Ok(home.latest_runs(journal, &query)?)
    });
    let runs = runs.await?;
    let next = runs.get(size as usize).map(|first| first.id.0 + 1);
    Ok(Json(RunPage { runs: runs.iter().take(size as usize).map(Into::into).collect(), next }))
}

/// How a run stands
#[utoipa::path(get, path = "/api/runs/{run}", tag = "runs", params(("run" = u32, Path)),
    responses((status = OK, body = RunDetail)))]
async fn run_status(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
) -> Result<Json<RunDetail>> {
    app.run(&caller, run, |journal, home, run| {
        let summary = home.summary(journal, run.id)?.ok_or_else(|| no_such_run(run.id))?;
        let (info, progress, plan) = (RunInfo::from(&summary), summary.progress, run.plan);
        let steps = plan.steps.iter().zip(progress.tallies);
        let failures = progress.problems.into_iter().map(|problem| StepFailure {
            step: plan[problem.step].name.clone(),
            key: problem.key.map(|key| key.to_string()),
            message: problem.failure.message,
        });
        Ok(Json(RunDetail {
            info,
            params: json!(plan.params),
            steps: steps.map(|(step, it)| (step.name.clone(), json!(Counts::from(it)))).collect(),
            failures: failures.collect(),
            error: progress.error,
            workers: progress.workers,
            waits: progress.waits,
        }))
    })
    .await
}

/// Ask a run that servers hold to stop
#[utoipa::path(post, path = "/api/runs/{run}/cancel", tag = "runs", params(("run" = u32, Path)),
    responses((status = NO_CONTENT)))]
async fn cancel_run(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
) -> Result<StatusCode> {
    caller.require(Right::Start)?;
    app.run(&caller, run, |_, _, _| Ok(())).await?;
    app.desk(Lane::Quick, move |desk| desk.cancel(RunId(run))).await?;
    app.nudge();
    Ok(StatusCode::NO_CONTENT)
}

/// A run's results, as a tar archive
#[utoipa::path(get, path = "/api/runs/{run}/results", tag = "runs", params(("run" = u32, Path)),
    responses((status = OK, content_type = "application/octet-stream")))]
async fn run_results(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
) -> Result<Response> {
    // They are written out on the server first, which is too much to ask for a task.
    caller.require(Right::Read)?;
    let home = app.run(&caller, run, |_, home, _| Ok(home.clone())).await?;
    let (scratch, folder) = blocking(move || {
        let scratch = home.new_scratch()?;
        let written = levada_engine::write_results_again(&home, RunId(run), scratch.path());
        let written = written.map_err(|error| crate::Error::conflict(format!("{error:#}")))?;
        fs_err::create_dir_all(&written.folder)?;
        Ok((scratch, written.folder))
    })
    .await?;
    Ok(data::file(&format!("results-{run}.tar"), data::archive(scratch, folder)))
}

/// For `levada start --wait`: the compiled workflow, in a form that may change
#[utoipa::path(get, path = "/api/runs/{run}/plan", tag = "command", params(("run" = u32, Path)),
    responses((status = OK, body = Object)))]
async fn run_plan(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
) -> Result<Json<Plan>> {
    caller.require(Right::Start)?;
    app.run(&caller, run, |_, _, run| Ok(Json(run.plan))).await
}

/// For `levada start --wait` and `cancel`: the progress, in a form that may change
#[utoipa::path(get, path = "/api/runs/{run}/standing", tag = "command",
    params(("run" = u32, Path)), responses((status = OK, body = Object)))]
async fn run_standing(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
) -> Result<Json<Standing>> {
    caller.require(Right::Start)?;
    app.desk(Lane::Quick, move |desk| desk.standing(RunId(run))).await.map(Json)
}

/// List the servers, and the runs that each holds
#[utoipa::path(get, path = "/api/servers", tag = "runs",
    responses((status = OK, body = Vec<Object>)))]
async fn list_servers(State(app): State<App>, caller: Caller) -> Result<Json<Vec<ServerState>>> {
    caller.require(Right::Read)?;
    app.desk(Lane::Quick, |desk| desk.servers()).await.map(Json)
}
