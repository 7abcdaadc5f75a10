//! The extractors of axum, refusing in the API's own format.

use crate::Error;
use crate::api::BODY_BYTES;
use crate::api::uploads::whole_body;
use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub struct Json<T>(pub T);
pub struct Path<T>(pub T);
pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = Error;

    /// Whatever its `Content-Type`, which programs often get wrong. No body is `{}`.
    async fn from_request(request: Request, _: &S) -> Result<Self, Error> {
        let body = whole_body(request.into_body(), BODY_BYTES).await?;
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii();
        let read = axum::Json::from_bytes(if text.is_empty() { b"{}" } else { text });
        read.map(|json| Self(json.0)).map_err(|why| Error::invalid(why.body_text()))
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

/// PostgreSQL cannot even compare a text that holds a null.
fn refuse_nulls(text: &str) -> Result<(), Error> {
    if text.contains("%00") { Err(Error::invalid("the address holds a null")) } else { Ok(()) }
}

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Error> {
        refuse_nulls(parts.uri.path())?;
        let found = axum::extract::Path::from_request_parts(parts, state).await;
        found.map(|path| Self(path.0)).map_err(|why| Error::invalid(why.body_text()))
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Error> {
        refuse_nulls(parts.uri.query().unwrap_or_default())?;
        let found = axum::extract::Query::try_from_uri(&parts.uri);
        found.map(|query| Self(query.0)).map_err(|why| Error::invalid(why.body_text()))
    }
}
