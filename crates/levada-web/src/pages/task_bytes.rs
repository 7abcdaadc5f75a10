//! What is in a task's documents. The right to them is the task's, whichever runs have asked it.

use super::bytes::{Part, Scale, Subject};
use super::preview::Preview;
use crate::{App, Caller, Json, Path, Query, Result};
use axum::extract::State;
use axum::response::Response;

/// The preview of one of a task's documents
#[utoipa::path(get, path = "/api/tasks/{id}/documents/{position}/preview", tag = "tasks",
    params(("id" = i64, Path), ("position" = usize, Path), Part),
    responses((status = OK, body = Preview)))]
pub async fn task_preview(
    State(app): State<App>,
    caller: Caller,
    Path((id, position)): Path<(i64, usize)>,
    Query(part): Query<Part>,
) -> Result<Json<Preview>> {
    Subject::of(&app, app.task_document(caller, id, position).await?, part)?.preview().await
}

/// The picture of one of a task's documents
#[utoipa::path(get, path = "/api/tasks/{id}/documents/{position}/picture", tag = "tasks",
    params(("id" = i64, Path), ("position" = usize, Path), Part, Scale),
    responses((status = OK, description = "The picture", content_type = "image/*")))]
pub async fn task_picture(
    State(app): State<App>,
    caller: Caller,
    Path((id, position)): Path<(i64, usize)>,
    Query(part): Query<Part>,
    Query(scale): Query<Scale>,
) -> Result<Response> {
    Subject::of(&app, app.task_document(caller, id, position).await?, part)?.picture(scale).await
}

/// The bytes of one of a task's documents, or of a file within it
#[utoipa::path(get, path = "/api/tasks/{id}/documents/{position}/content", tag = "tasks",
    params(("id" = i64, Path), ("position" = usize, Path), Part),
    responses((status = OK, description = "The bytes", content_type = "*/*")))]
pub async fn task_content(
    State(app): State<App>,
    caller: Caller,
    Path((id, position)): Path<(i64, usize)>,
    Query(part): Query<Part>,
) -> Result<Response> {
    Subject::of(&app, app.task_document(caller, id, position).await?, part)?.content().await
}
