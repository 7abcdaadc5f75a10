//! The web page, and the endpoints that show one run.

use crate::App;
use axum::Router;
use utoipa_axum::router::OpenApiRouter;

/// Endpoints under `/api/runs/{run}/`.
pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new()
}

/// The page's own files, which need no sign-in.
pub fn assets() -> Router<App> {
    Router::new()
}
