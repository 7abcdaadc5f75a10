//! Tokens, sessions and sign-in links.

use super::no_such_user;
use crate::{Error, Result};
use levada_journal::{Journal, Token, TokenKind};
use levada_model::Digest;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use utoipa::ToSchema;

pub const SESSION_TIME: Duration = Duration::from_secs(14 * 24 * 3600);
const LINK_TIME: Duration = Duration::from_secs(24 * 3600);
const LONGEST_DAYS: u64 = 36_500;
const LABEL_CHARACTERS: usize = 200;
const TOKENS_OF_A_USER: usize = 1000;

/// A cookie is the hash of the secret, and the journal has the hash of the cookie, so that neither
/// gives away the one before it.
pub struct Secret(String);

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl Secret {
    pub(crate) fn cookie(&self) -> String {
        let key = blake3::derive_key("levada cookie", self.0.as_bytes());
        blake3::Hash::from_bytes(key).to_hex().to_string()
    }

    pub(crate) fn digest_of_cookie(cookie: &str) -> Digest {
        Digest(blake3::derive_key("levada token", cookie.as_bytes()))
    }

    pub(crate) fn digest(&self) -> Digest {
        Self::digest_of_cookie(&self.cookie())
    }
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewToken {
    /// The caller, if left out.
    pub user: Option<String>,
    /// What it is for.
    pub label: String,
    /// How long it lasts; for ever, if left out.
    pub seconds: Option<u64>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub id: String,
    pub user: String,
    /// `token`, `session` or `link`.
    #[schema(value_type = String)]
    pub kind: TokenKind,
    pub label: String,
    pub created: String,
    pub expires: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Issued {
    /// Shown only this once.
    pub token: String,
    #[serde(flatten)]
    pub info: TokenInfo,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SignInLink {
    pub link: String,
}

impl From<Token> for TokenInfo {
    fn from(Token { id, user, kind, label, created, expires }: Token) -> Self {
        let time = |milliseconds: u64| levada_inspect::text::time(milliseconds * 1000);
        Self { id, user, kind, label, created: time(created), expires: expires.map(time) }
    }
}

pub fn issue(journal: &Journal, user: &str, label: &str, seconds: Option<u64>) -> Result<Issued> {
    super::check_name("user", user)?;
    if label.chars().count() > LABEL_CHARACTERS || label.contains(char::is_control) {
        let rule = format!("a label is one line of up to {LABEL_CHARACTERS} characters");
        return Err(Error::invalid(rule));
    }
    if seconds.is_some_and(|seconds| !(1..=LONGEST_DAYS * 24 * 3600).contains(&seconds)) {
        return Err(Error::invalid(format!("a token lasts from 1 s to {LONGEST_DAYS} days")));
    }
    if journal.tokens(Some(user))?.len() >= TOKENS_OF_A_USER {
        return Err(Error::conflict(format!("{user} has {TOKENS_OF_A_USER} tokens; revoke some")));
    }
    make(journal, user, TokenKind::Token, label, seconds.map(Duration::from_secs))
}

pub fn open_session(journal: &Journal, user: &str) -> Result<Issued> {
    make(journal, user, TokenKind::Session, "", Some(SESSION_TIME))
}

/// An address that signs the user in, once.
pub fn link(journal: &Journal, url: &str, user: &str) -> Result<String> {
    let code = make(journal, user, TokenKind::Link, "", Some(LINK_TIME))?.token;
    Ok(format!("{url}/sign-in?code={code}"))
}

fn make(
    journal: &Journal,
    user: &str,
    kind: TokenKind,
    label: &str,
    lifetime: Option<Duration>,
) -> Result<Issued> {
    let secret = Secret(format!("levada_{}", levada_cluster::random_hex()?));
    let token = journal.add_token(&secret.digest(), user, kind, label, lifetime)?;
    Ok(Issued { token: secret.0, info: token.ok_or_else(|| no_such_user(user))?.into() })
}

/// Of one user, or of all.
pub fn tokens(journal: &Journal, user: Option<&str>) -> Result<Vec<TokenInfo>> {
    Ok(journal.tokens(user)?.into_iter().map(TokenInfo::from).collect())
}

/// With a user, it must be theirs.
pub fn revoke(journal: &Journal, id: &str, user: Option<&str>) -> Result<()> {
    // What was given may be the secret itself, which is not to be repeated.
    let unknown = || Error::not_found("no token has that id; `levada tokens` lists them");
    journal.revoke_token(id, user)?.then_some(()).ok_or_else(unknown)
}
