//! Events from other systems.

use super::shapes;
use crate::{App, Caller, Json, Path, Query, Result};
use axum::extract::State;
use levada_inspect::task::SignalView;
use levada_journal::Right;
use levada_journal::tasks::Signal;
use levada_model::question::Fields;
use levada_model::record::RunId;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(signal))
}

#[derive(Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Addressee {
    /// With none, it is for every key.
    pub key: Option<String>,
    /// With none, it is for the one run that waits for it, or else the first that will.
    pub run: Option<u32>,
    /// The sender's own id for the event; one that has come before is ignored.
    pub id: Option<String>,
}

/// Send an event, with its fields as a JSON object
#[utoipa::path(post, path = "/api/signals/{name}", tag = "tasks",
    params(("name" = String, Path), Addressee), request_body = Object,
    responses((status = OK, body = shapes::Signalled, description = "The event is durable")))]
async fn signal(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Query(to): Query<Addressee>,
    Json(fields): Json<Fields>,
) -> Result<Json<SignalView>> {
    caller.require(Right::Signal)?;
    let outcome = app.journal(move |journal, _| {
        let (key, run, id) = (to.key.as_deref(), to.run.map(RunId), to.id.as_deref());
        let sender = &caller.user.name;
        Ok(journal.signal(&Signal { name: &name, key, run, id, fields: &fields, sender })?)
    });
    let outcome = outcome.await?;
    app.nudge();
    Ok(Json(outcome.into()))
}
