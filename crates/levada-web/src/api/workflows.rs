//! The registry: publishing workflows, and starting them by name.

use super::uploads::whole_body;
use crate::app::Lane;
use crate::{App, Caller, Json, Path, Result};
use axum::body::Body;
use axum::extract::State;
use axum::http::StatusCode;
use levada_cluster::{Package, Start};
use levada_journal::{Right, Version};
use levada_model::value_text;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

const PACKAGE_BYTES: usize = 512 << 20;

pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_workflows, publish))
        .routes(routes!(list_versions))
        .routes(routes!(start_run))
        .routes(routes!(start_runs))
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewRun {
    /// The latest, if left out.
    version: Option<u32>,
    /// Each takes the type of its default, and may be given as text.
    params: BTreeMap<String, Value>,
    /// Patterns or paths in place of the inputs' own: absolute on the server, or in S3.
    inputs: BTreeMap<String, String>,
    /// From -10 to 10.
    priority: i32,
    /// Steps to execute or ask again, even where they could be reused.
    force: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Started {
    run: u32,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct AllStarted {
    pub runs: Vec<u32>,
}

impl NewRun {
    fn of(self, name: &str) -> Start {
        let params = self.params.into_iter().map(|(name, it)| (name, value_text(&it).into_owned()));
        Start {
            name: name.to_owned(),
            version: self.version,
            params: params.collect(),
            inputs: self.inputs.into_iter().collect(),
            priority: self.priority,
            force: self.force,
        }
    }
}

impl From<Start> for NewRun {
    fn from(Start { version, params, inputs, priority, force, .. }: Start) -> Self {
        let params = params.into_iter().map(|(name, text)| (name, text.into())).collect();
        Self { version, params, inputs: inputs.into_iter().collect(), priority, force }
    }
}

/// List the latest version of each published workflow
#[utoipa::path(get, path = "/api/workflows", tag = "workflows",
    responses((status = OK, body = Vec<super::shapes::Version>)))]
async fn list_workflows(State(app): State<App>, caller: Caller) -> Result<Json<Vec<Version>>> {
    caller.require(Right::Read)?;
    app.desk(Lane::Quick, |desk| desk.workflows()).await.map(Json)
}

/// List a workflow's versions, newest first
#[utoipa::path(get, path = "/api/workflows/{name}", tag = "workflows",
    params(("name" = String, Path)), responses((status = OK, body = Vec<super::shapes::Version>)))]
async fn list_versions(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<Json<Vec<Version>>> {
    caller.require(Right::Read)?;
    app.desk(Lane::Quick, move |desk| desk.versions(&name)).await.map(Json)
}

/// Publish a package that `levada publish` has made
#[utoipa::path(post, path = "/api/workflows", tag = "workflows",
    request_body(content_type = "application/octet-stream"),
    responses((status = CREATED, body = super::shapes::Version)))]
async fn publish(
    State(app): State<App>,
    caller: Caller,
    body: Body,
) -> Result<(StatusCode, Json<Version>)> {
    caller.require(Right::Start)?;
    let bytes = whole_body(body, PACKAGE_BYTES).await?;
    let version = app.desk(Lane::Starts, move |desk| {
        let package = Package::from_bytes(&bytes)?;
        drop(bytes);
        desk.publish(&package, &caller.user.name)
    });
    Ok((StatusCode::CREATED, Json(version.await?)))
}

/// Start a run
#[utoipa::path(post, path = "/api/workflows/{name}/runs", tag = "workflows",
    params(("name" = String, Path)), request_body = NewRun,
    responses((status = CREATED, body = Started)))]
async fn start_run(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(asked): Json<NewRun>,
) -> Result<(StatusCode, Json<Started>)> {
    caller.require(Right::Start)?;
    let run = app.desk(Lane::Starts, move |desk| desk.start(&asked.of(&name))).await?;
    app.nudge();
    Ok((StatusCode::CREATED, Json(Started { run: run.0 })))
}

/// Start up to 1,000 runs, all or none
#[utoipa::path(post, path = "/api/workflows/{name}/batches", tag = "workflows",
    params(("name" = String, Path)), request_body = Vec<NewRun>,
    responses((status = CREATED, body = AllStarted)))]
async fn start_runs(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(asked): Json<Vec<NewRun>>,
) -> Result<(StatusCode, Json<AllStarted>)> {
    caller.require(Right::Start)?;
    let starts = Vec::from_iter(asked.into_iter().map(|run| run.of(&name)));
    let runs = app.desk(Lane::Starts, move |desk| desk.start_all(&starts)).await?;
    app.nudge();
    Ok((StatusCode::CREATED, Json(AllStarted { runs: runs.iter().map(|run| run.0).collect() })))
}
