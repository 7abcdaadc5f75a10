//! Why a request failed, as a status and `{"error": message}`.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use levada_cluster::Refused;
use levada_journal::tasks::Refusal;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug)]
pub struct Error {
    pub status: StatusCode,
    pub message: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Failure {
    pub error: String,
}

impl Error {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn unauthorised(message: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, message)
    }

    pub fn forbidden(message: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match error.downcast_ref() {
            Some(Refusal::Unknown(_)) => StatusCode::NOT_FOUND,
            Some(Refusal::Invalid(_)) => StatusCode::BAD_REQUEST,
            Some(Refusal::TooLate(_)) => StatusCode::CONFLICT,
            None if error.is::<Refused>() => StatusCode::BAD_REQUEST,
            None => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, format!("{error:#}"))
    }
}

impl Error {
    /// For the command line, where a refusal is the user's mistake.
    pub fn into_anyhow(self) -> anyhow::Error {
        match self.status.is_client_error() {
            true => Refused(self.message).into(),
            false => anyhow::anyhow!(self.message),
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        // The cause may name the server's files and database, so only its log gets it.
        let error = match self.status {
            StatusCode::INTERNAL_SERVER_ERROR => "the server failed; its log says why".to_owned(),
            _ => self.message.clone(),
        };
        let mut response = (self.status, axum::Json(Failure { error })).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            let scheme = header::HeaderValue::from_static("Bearer");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, scheme);
        }
        response.extensions_mut().insert(self);
        response
    }
}
