//! Users and their tokens.

use crate::accounts::{self, Issued, NewToken, Profile, SignInLink, TokenInfo};
use crate::{App, Caller, Error, Json, Path, Result};
use axum::extract::State;
use axum::http::StatusCode;
use levada_journal::{Journal, Right, User};
use serde::Serialize;
use std::collections::BTreeSet;
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new()
        .routes(routes!(list_users))
        .routes(routes!(add_user, change_user, remove_user))
        .routes(routes!(make_link))
        .routes(routes!(list_tokens, make_token))
        .routes(routes!(revoke_token))
}

#[derive(Serialize, ToSchema)]
pub struct UserInfo {
    name: String,
    roles: BTreeSet<String>,
    /// Those that were given.
    #[schema(value_type = Vec<String>)]
    rights: BTreeSet<Right>,
    /// Those, and the ones that come with them.
    #[schema(value_type = Vec<String>)]
    may: Vec<Right>,
    has_password: bool,
}

impl From<User> for UserInfo {
    fn from(user: User) -> Self {
        let all = [Right::Read, Right::Signal, Right::Start, Right::Admin];
        let may = all.into_iter().filter(|&right| user.may(right)).collect();
        let User { name, roles, rights, has_password } = user;
        Self { name, roles, rights, may, has_password }
    }
}

/// List the users; without the right `read`, those who share a role with the caller
#[utoipa::path(get, path = "/api/users", tag = "access",
    responses((status = OK, body = Vec<UserInfo>)))]
async fn list_users(State(app): State<App>, caller: Caller) -> Result<Json<Vec<UserInfo>>> {
    let mut users = app.journal(|journal, _| Ok(journal.users()?)).await?;
    let own = &caller.user;
    users.retain(|it| own.may(Right::Read) || it == own || !it.roles.is_disjoint(&own.roles));
    Ok(Json(users.into_iter().map(UserInfo::from).collect()))
}

/// Add a user
#[utoipa::path(post, path = "/api/users/{name}", tag = "access", params(("name" = String, Path)),
    request_body = Profile, responses((status = CREATED, body = UserInfo)))]
async fn add_user(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(profile): Json<Profile>,
) -> Result<(StatusCode, Json<UserInfo>)> {
    require_rights_for(&caller, &profile)?;
    let user = app.journal(move |journal, _| accounts::add_user(journal, &name, profile)).await?;
    Ok((StatusCode::CREATED, Json(user.into())))
}

/// Change a user's roles, rights or password
#[utoipa::path(patch, path = "/api/users/{name}", tag = "access", params(("name" = String, Path)),
    request_body = Profile, responses((status = OK, body = UserInfo)))]
async fn change_user(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(profile): Json<Profile>,
) -> Result<Json<UserInfo>> {
    require_rights_for(&caller, &profile)?;
    let user = app.journal(move |journal, _| {
        if profile.rights.as_ref().is_some_and(|rights| !rights.contains(&Right::Admin)) {
            require_another_admin(journal, &name)?;
        }
        accounts::change_user(journal, &name, profile)
    });
    Ok(Json(user.await?.into()))
}

/// Remove a user, with their tokens
#[utoipa::path(delete, path = "/api/users/{name}", tag = "access", params(("name" = String, Path)),
    responses((status = NO_CONTENT)))]
async fn remove_user(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<StatusCode> {
    caller.require(Right::Admin)?;
    app.journal(move |journal, _| {
        require_another_admin(journal, &name)?;
        accounts::remove_user(journal, &name)
    })
    .await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make a link that signs a user in, once and within a day
#[utoipa::path(post, path = "/api/users/{name}/link", tag = "access",
    params(("name" = String, Path)), responses((status = CREATED, body = SignInLink)))]
async fn make_link(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
) -> Result<(StatusCode, Json<SignInLink>)> {
    require_self_or_admin(&caller, &name)?;
    caller.require_lasting(None)?;
    let url = app.address.url.clone();
    let link = app.journal(move |journal, _| accounts::link(journal, &url, &name)).await?;
    Ok((StatusCode::CREATED, Json(SignInLink { link })))
}

/// List one's own tokens, sessions and links; an administrator gets everyone's
#[utoipa::path(get, path = "/api/tokens", tag = "access",
    responses((status = OK, body = Vec<TokenInfo>)))]
async fn list_tokens(State(app): State<App>, caller: Caller) -> Result<Json<Vec<TokenInfo>>> {
    app.journal(move |journal, _| accounts::tokens(journal, limited_to(&caller))).await.map(Json)
}

/// Make a token
#[utoipa::path(post, path = "/api/tokens", tag = "access", request_body = NewToken,
    responses((status = CREATED, body = Issued)))]
async fn make_token(
    State(app): State<App>,
    caller: Caller,
    Json(NewToken { user, label, seconds }): Json<NewToken>,
) -> Result<(StatusCode, Json<Issued>)> {
    let user = user.unwrap_or(caller.user.name.clone());
    require_self_or_admin(&caller, &user)?;
    caller.require_lasting(seconds)?;
    let issued = app.journal(move |journal, _| accounts::issue(journal, &user, &label, seconds));
    Ok((StatusCode::CREATED, Json(issued.await?)))
}

/// Revoke a token, session or link
#[utoipa::path(delete, path = "/api/tokens/{id}", tag = "access", params(("id" = String, Path)),
    responses((status = NO_CONTENT)))]
async fn revoke_token(
    State(app): State<App>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<StatusCode> {
    app.journal(move |journal, _| accounts::revoke(journal, &id, limited_to(&caller))).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn limited_to(caller: &Caller) -> Option<&str> {
    (!caller.may(Right::Admin)).then_some(&caller.user.name)
}

fn require_rights_for(caller: &Caller, profile: &Profile) -> Result<()> {
    caller.require(Right::Admin)?;
    profile.password.iter().try_for_each(|_| caller.require_lasting(None))
}

fn require_self_or_admin(caller: &Caller, name: &str) -> Result<()> {
    if caller.user.name == name { caller.require_session() } else { caller.require(Right::Admin) }
}

/// Without one, users could be managed only on the server's own machine.
fn require_another_admin(journal: &Journal, leaving: &str) -> Result<()> {
    if journal.users()?.iter().any(|user| user.name != leaving && user.may(Right::Admin)) {
        return Ok(());
    }
    Err(Error::conflict(format!("{leaving} is the only administrator; make another one first")))
}
