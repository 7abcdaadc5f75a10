//! The endpoints, and their OpenAPI description.

pub mod commands;
mod metrics;
mod runs;
mod session;
mod shapes;
pub mod signals;
pub mod tasks;
pub mod uploads;
mod users;
pub mod workflows;

use crate::error::Failure;
use crate::{App, Error, Result, pages};
use axum::Router;
use axum::http::header;
use axum::routing::get;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;

/// The largest body, except where files are sent.
pub const BODY_BYTES: usize = 1 << 20;
pub const LARGEST_PAGE: u32 = 1000;

#[derive(OpenApi)]
#[openapi(info(title = "Levada"), security(("token" = [])), components(schemas(Failure)))]
struct Description;

pub fn router() -> Router<App> {
    let (router, description) = OpenApiRouter::with_openapi(Description::openapi())
        .merge(runs::endpoints())
        .merge(tasks::endpoints())
        .merge(signals::endpoints())
        .merge(workflows::endpoints())
        .merge(commands::endpoints())
        .merge(metrics::endpoints())
        .merge(session::endpoints())
        .merge(users::endpoints())
        .merge(pages::endpoints())
        .split_for_parts();
    let description = serde_json::json!(with_what_all_share(description)).to_string();
    let describe = ([(header::CONTENT_TYPE, "application/json")], description);
    router.route("/openapi.json", get(describe)).merge(session::link_page())
}

fn page_size(asked: Option<u32>) -> Result<u32> {
    let size = Some(asked.unwrap_or(100)).filter(|size| (1..=LARGEST_PAGE).contains(size));
    size.ok_or_else(|| Error::invalid(format!("`limit` is from 1 to {LARGEST_PAGE}")))
}

fn with_what_all_share(mut description: openapi::OpenApi) -> openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    let failure = ResponseBuilder::new()
        .description("A refusal or a failure")
        .content("application/json", Content::new(Some(Ref::from_schema_name("Failure"))))
        .build();
    for path in description.paths.paths.values_mut() {
        let all = [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete];
        for operation in all.into_iter().flatten() {
            operation.responses.responses.insert("default".into(), failure.clone().into());
        }
    }
    description
}
