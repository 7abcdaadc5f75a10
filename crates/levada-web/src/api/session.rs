//! Signing in and out.

use super::users::UserInfo;
use crate::accounts::{self, Profile, SESSION_TIME, Secret};
use crate::app::blocking;
use crate::{App, Caller, Error, Json, Query, Result};
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderName, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use levada_journal::TokenKind;
use serde::{Deserialize, Serialize};
use std::net::SocketAddr;
use std::time::Instant;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

type Peer = Extension<ConnectInfo<SocketAddr>>;

pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(who_am_i, sign_in, sign_out)).routes(routes!(set_password))
}

pub fn link_page() -> Router<App> {
    let script = ([(header::CONTENT_TYPE, "text/javascript")], include_str!("sign_in.js"));
    Router::new().route("/sign-in", get(follow_link)).route("/sign-in.js", get(script))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct SignIn {
    name: String,
    password: String,
}

#[derive(Serialize, ToSchema)]
struct Session {
    token: String,
    #[serde(flatten)]
    user: UserInfo,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPassword {
    /// Needed if there is one.
    old: Option<String>,
    new: String,
}

#[derive(Deserialize)]
struct Link {
    code: String,
}

/// Who the caller is
#[utoipa::path(get, path = "/api/session", tag = "access", responses((status = OK, body = UserInfo)))]
async fn who_am_i(caller: Caller) -> Json<UserInfo> {
    Json(caller.user.into())
}

/// Sign in with a password
#[utoipa::path(post, path = "/api/session", tag = "access", security(()), request_body = SignIn,
    responses((status = OK, body = Session)))]
async fn sign_in(
    State(app): State<App>,
    peer: Peer,
    Json(asked): Json<SignIn>,
) -> Result<Response> {
    check_password(&app, peer, &asked.name, asked.password).await?;
    session_of(&app, asked.name).await
}

/// Revoke the token that the request came with
#[utoipa::path(delete, path = "/api/session", tag = "access", responses((status = NO_CONTENT)))]
async fn sign_out(State(app): State<App>, caller: Caller) -> Result<Response> {
    app.journal(move |journal, _| Ok(journal.revoke_token(&caller.token.id, None)?)).await?;
    Ok((StatusCode::NO_CONTENT, set_cookie(&app, None)).into_response())
}

/// Set one's own password, which ends all sessions and opens a new one
#[utoipa::path(put, path = "/api/session/password", tag = "access", request_body = NewPassword,
    responses((status = OK, body = Session)))]
async fn set_password(
    State(app): State<App>,
    peer: Peer,
    caller: Caller,
    Json(NewPassword { old, new }): Json<NewPassword>,
) -> Result<Response> {
    if !caller.user.has_password {
        caller.require_session()?;
        caller.require_lasting(None)?;
    }
    let user = caller.user;
    if user.has_password {
        let checked = check_password(&app, peer, &user.name, old.unwrap_or_default()).await;
        checked.map_err(|error| match error.status {
            StatusCode::UNAUTHORIZED => Error::forbidden("the old password is wrong"),
            _ => error,
        })?;
    }
    let (name, profile) =
        (user.name.clone(), Profile { password: Some(new), ..Profile::default() });
    app.journal(move |journal, _| accounts::change_user(journal, &name, profile)).await?;
    session_of(&app, user.name).await
}

async fn follow_link(
    State(app): State<App>,
    method: Method,
    caller: Result<Caller>,
    Query(Link { code }): Query<Link>,
) -> Result<Response> {
    let page = |token| Html(include_str!("sign_in.html").replace("{token}", token));
    // Programs that check links must not use this one up.
    if method == Method::HEAD {
        return Ok(page("").into_response());
    }
    let session = app.journal(move |journal, _| {
        match journal.token(&Secret::from(code.as_str()).digest())? {
            Some(link)
                if link.kind == TokenKind::Link && journal.revoke_token(&link.id, None)? =>
            {
                accounts::open_session(journal, &link.user).map(Some)
            }
            _ => Ok(None),
        }
    });
    Ok(match session.await? {
        Some(session) => {
            (set_cookie(&app, Some(&session.token)), page(&session.token)).into_response()
        }
        None if caller.is_ok() => page("").into_response(),
        None => {
            let advice =
                "This link has been used, or has expired. `levada users link` makes another.";
            (StatusCode::UNAUTHORIZED, advice).into_response()
        }
    })
}

async fn check_password(app: &App, peer: Peer, name: &str, password: String) -> Result<()> {
    let wrong = || Error::unauthorised("the name or the password is wrong");
    accounts::check_name("user", name).map_err(|_| wrong())?;
    let (from, owned) = (peer.0.0.ip(), name.to_owned());
    app.attempts.admit(name, from, Instant::now())?;
    let known = app.journal(move |journal, _| Ok(journal.password_hash(&owned)?)).await?;
    let turn = app.attempts.hashing.clone().acquire_owned().await?;
    let verify = move || Ok((accounts::verify(&password, known.as_deref()), turn).0);
    blocking(verify).await?.then(|| app.attempts.forgive(name, from)).ok_or_else(wrong)
}

async fn session_of(app: &App, name: String) -> Result<Response> {
    let session = app.journal(move |journal, _| {
        let token = accounts::open_session(journal, &name)?.token;
        Ok(Session { token, user: accounts::user(journal, &name)?.into() })
    });
    let session = session.await?;
    Ok((set_cookie(app, Some(&session.token)), Json(session)).into_response())
}

fn set_cookie(app: &App, token: Option<&str>) -> [(HeaderName, String); 1] {
    let (value, seconds) =
        token.map_or((String::new(), 0), |it| (Secret::from(it).cookie(), SESSION_TIME.as_secs()));
    let secure = if app.address.url.starts_with("https:") { "; Secure" } else { "" };
    let name = app.address.cookie_name();
    let cookie = format!("{name}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Strict");
    [(header::SET_COOKIE, cookie + secure)]
}
