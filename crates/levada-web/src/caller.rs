//! Who asks, and what they may do.

use crate::accounts::Secret;
use crate::app::Lane;
use crate::{App, Error, Result};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use levada_engine::Home;
use levada_journal::{Journal, Right, Run, Token, TokenKind, User};
use levada_model::record::RunId;
use levada_model::{Digest, clock};

/// A handler that takes this is reached only by someone who has signed in.
#[derive(Clone)]
pub struct Caller {
    pub user: User,
    pub(crate) token: Token,
    digest: Digest,
}

impl Caller {
    pub fn may(&self, right: Right) -> bool {
        self.user.may(right)
    }

    pub fn require(&self, right: Right) -> Result<()> {
        let (name, word) = (&self.user.name, serde_json::to_value(right)?);
        let refusal =
            || Error::forbidden(format!("that takes the right {word}, which {name} lacks"));
        self.may(right).then_some(()).ok_or_else(refusal)
    }

    /// For making another way to sign in, which would outlive a token that expires or is revoked.
    pub(crate) fn require_session(&self) -> Result<()> {
        let may = self.token.kind == TokenKind::Session || self.may(Right::Admin);
        let refusal =
            "a token may not do that; sign in by password or link, or ask an administrator";
        may.then_some(()).ok_or_else(|| Error::forbidden(refusal))
    }

    /// For making a way to sign in that lasts so many seconds. `None` is for one that lasts for
    /// ever, or with which such a one can be made, as with a link or a password.
    pub(crate) fn require_lasting(&self, seconds: Option<u64>) -> Result<()> {
        let Some(expires) = self.token.expires.filter(|_| self.token.kind == TokenKind::Token)
        else {
            return Ok(());
        };
        let seconds_left = expires.saturating_sub(clock::now() / 1000) / 1000;
        let refusal = "a token that expires can make only tokens that expire before it, and no link or password";
        seconds
            .is_some_and(|it| it <= seconds_left)
            .then_some(())
            .ok_or_else(|| Error::forbidden(refusal))
    }

    /// Their name, if they may read only the runs in which they have a task.
    pub fn as_reviewer(&self) -> Option<&str> {
        (!self.may(Right::Read)).then_some(&self.user.name)
    }

    /// A run that is hidden from the caller looks the same as one that does not exist.
    pub fn may_read(&self, journal: &Journal, run: RunId) -> Result<()> {
        let may = self.as_reviewer().map_or(Ok(true), |name| journal.has_task_in(run, name))?;
        may.then_some(()).ok_or_else(|| no_such_run(run))
    }

    pub(crate) fn as_of_now(&self, journal: &Journal) -> Result<Self> {
        Self::with(self.digest, journal)
    }

    fn with(digest: Digest, journal: &Journal) -> Result<Self> {
        let unknown = || Error::unauthorised("the token is wrong, has expired or was revoked");
        let token = journal.token(&digest)?.filter(|token| token.kind != TokenKind::Link);
        let token = token.ok_or_else(unknown)?;
        Ok(Self { user: journal.user(&token.user)?.ok_or_else(unknown)?, token, digest })
    }
}

pub fn no_such_run(run: RunId) -> Error {
    Error::not_found(format!("there is no run {}, or you have no task in it", run.0))
}

impl App {
    /// As [`App::journal`], for a run that exists and that the caller may read.
    pub async fn run<T: Send + 'static>(
        &self,
        caller: &Caller,
        run: u32,
        work: impl FnOnce(&mut Journal, &Home, Run) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_in(Lane::Quick, caller, run, work).await
    }

    pub(crate) async fn run_in<T: Send + 'static>(
        &self,
        lane: Lane,
        caller: &Caller,
        run: u32,
        work: impl FnOnce(&mut Journal, &Home, Run) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (caller, id) = (caller.clone(), RunId(run));
        self.journal_in(lane, move |journal, home| {
            caller.may_read(journal, id)?;
            let run = journal.run(id)?.ok_or_else(|| no_such_run(id))?;
            work(journal, home, run)
        })
        .await
    }
}

impl FromRequestParts<App> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let digest = presented(parts, app)?;
        app.journal(move |journal, _| Self::with(digest, journal)).await
    }
}

/// A browser sends a cookie unasked, and to every port of the host, so one is good only for reading.
fn presented(parts: &Parts, app: &App) -> Result<Digest> {
    if let Some(value) = parts.headers.get(header::AUTHORIZATION) {
        let words = value.to_str().ok().and_then(|value| value.split_once(' '));
        let (_, token) = words
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or_else(|| Error::unauthorised("write `Authorization: Bearer TOKEN`"))?;
        return Ok(Secret::from(token.trim()).digest());
    }
    let cookie = cookie(&parts.headers, &app.address.cookie_name());
    cookie.filter(|_| parts.method.is_safe()).map(Secret::digest_of_cookie).ok_or_else(|| {
        Error::unauthorised("sign in, or send a token as `Authorization: Bearer TOKEN`")
    })
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // Other servers of this host may have set cookies that are not ASCII.
    let lines = headers.get_all(header::COOKIE).iter();
    let pairs = lines.flat_map(|line| line.as_bytes().split(|&byte| byte == b';'));
    let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok());
    pairs.find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix('='))
}
