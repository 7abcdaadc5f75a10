//! Turns away requests that another site made a browser send, and tells browsers what may run.

use crate::Error;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use std::net::IpAddr;
use std::sync::Arc;

const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' blob: data:; media-src 'self'; font-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";
/// For all that may hold a user's bytes. An SVG keeps its styles and embedded pictures.
const DATA_POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'; \
    img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// What the server may be called.
#[derive(Clone)]
pub struct Names {
    /// Besides IP addresses. `None` under TLS, where a browser checks the name itself.
    pub hosts: Option<Vec<String>>,
    /// That of a proxy, which may not pass on the host that the browser asked for.
    pub origin: Option<String>,
}

pub async fn guard(State(names): State<Arc<Names>>, request: Request, next: Next) -> Response {
    let is_data = request.uri().path().starts_with("/api/");
    let mut response = match admit(&names, &request, is_data) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    let headers = response.headers_mut();
    headers.entry("cache-control").or_insert(HeaderValue::from_static("no-store"));
    for (name, value) in [
        ("content-security-policy", if is_data { DATA_POLICY } else { PAGE_POLICY }),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("referrer-policy", "same-origin"),
    ] {
        headers.insert(name, HeaderValue::from_static(value));
    }
    response
}

fn admit(names: &Names, request: &Request, is_data: bool) -> Result<(), Error> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let host = header("host").unwrap_or_default();
    if !names.cover(host) {
        return Err(Error::new(
            StatusCode::MISDIRECTED_REQUEST,
            "this server does not go by that name; use its IP address, or start it with --web-url",
        ));
    }
    let is_own = |origin: &str| {
        origin.split_once("://").is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(host))
            || names.origin.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(origin))
    };
    // Another port of this host is the same site, but may be another user's.
    let is_foreign = header("origin").is_some_and(|origin| !is_own(origin))
        || header("sec-fetch-site").is_some_and(|site| !matches!(site, "same-origin" | "none"));
    let is_link = !is_data
        && request.method().is_safe()
        && header("sec-fetch-dest").is_some_and(|place| place == "document");
    match is_foreign && !is_link {
        true => Err(Error::forbidden("requests from other sites are refused")),
        false => Ok(()),
    }
}

impl Names {
    /// Any other name may be one that a stranger has pointed at this machine.
    fn cover(&self, host: &str) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let host = authority.host();
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || (self.hosts.as_ref())
                .is_none_or(|all| all.iter().any(|it| it.eq_ignore_ascii_case(host)))
    }
}
