//! Managing users and tokens, for the API and for commands that have the journal at hand.

mod attempts;
mod passwords;
mod tokens;

pub(crate) use attempts::Attempts;
pub(crate) use passwords::verify;
pub use tokens::{Issued, NewToken, Secret, SignInLink, TokenInfo, issue, link, revoke, tokens};
pub(crate) use tokens::{SESSION_TIME, open_session};

use crate::{Error, Result};
use levada_journal::{Journal, Right, User, UserChange};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use utoipa::ToSchema;

const NAME_CHARACTERS: usize = 100;
const ROLES: usize = 100;

/// What is left out stays as it is.
#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub roles: Option<BTreeSet<String>>,
    /// Any of `read`, `signal`, `start` and `admin`.
    #[schema(value_type = Option<Vec<String>>)]
    pub rights: Option<BTreeSet<Right>>,
    pub password: Option<String>,
}

impl Profile {
    fn into_change(self) -> Result<UserChange> {
        let Self { roles, rights, password } = self;
        if roles.as_ref().is_some_and(|roles| roles.len() > ROLES) {
            return Err(Error::invalid(format!("a user has at most {ROLES} roles")));
        }
        let roles = roles
            .map(|roles| roles.iter().map(|it| role(it)).collect::<Result<_>>())
            .transpose()?;
        let password_hash = password.as_deref().map(passwords::hash).transpose()?;
        Ok(UserChange { roles, rights, password_hash })
    }
}

/// As a workflow spells it, since one that no workflow can name would get no tasks.
fn role(name: &str) -> Result<String> {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let starts_well = name.starts_with(|it: char| !it.is_ascii_digit());
    if starts_well && name.chars().all(is_allowed) && name.len() <= NAME_CHARACTERS {
        return Ok(name.to_ascii_lowercase());
    }
    Err(Error::invalid(format!(
        "as in a workflow, a role's name has up to {NAME_CHARACTERS} letters from a to z, digits \
         and _, and does not start with a digit"
    )))
}

pub(crate) fn check_name(what: &str, name: &str) -> Result<()> {
    let is_allowed = |it: char| it.is_alphanumeric() || "._-@+".contains(it);
    let starts_well = name.starts_with(|it: char| it.is_alphanumeric() || it == '_');
    if starts_well && name.chars().all(is_allowed) && name.chars().count() <= NAME_CHARACTERS {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "a {what}'s name has up to {NAME_CHARACTERS} letters, digits and any of . _ - @ +, and \
         starts with a letter or digit"
    )))
}

fn no_such_user(name: &str) -> Error {
    Error::not_found(format!("there is no user `{name}`; `levada users` lists them"))
}

pub fn user(journal: &Journal, name: &str) -> Result<User> {
    check_name("user", name)?;
    journal.user(name)?.ok_or_else(|| no_such_user(name))
}

pub fn add_user(journal: &Journal, name: &str, profile: Profile) -> Result<User> {
    check_name("user", name)?;
    match journal.add_user(name, &profile.into_change()?)? {
        true => user(journal, name),
        false => Err(Error::conflict(format!("there is a user `{name}` already"))),
    }
}

pub fn change_user(journal: &Journal, name: &str, profile: Profile) -> Result<User> {
    journal.change_user(name, &profile.into_change()?)?;
    user(journal, name)
}

pub fn remove_user(journal: &Journal, name: &str) -> Result<()> {
    journal.remove_user(name)?.then_some(()).ok_or_else(|| no_such_user(name))
}

/// The user of this process, made an administrator: who can write to the journal is one anyway.
pub fn owner(journal: &Journal) -> Result<String> {
    let name = Some(levada_sys::user_name()).filter(|name| check_name("user", name).is_ok());
    let name = name.unwrap_or("owner".into());
    if !journal.user(&name)?.is_some_and(|user| user.may(Right::Admin)) {
        let change = UserChange { rights: Some([Right::Admin].into()), ..Default::default() };
        if !journal.add_user(&name, &change)? {
            journal.change_user(&name, &change)?;
        }
    }
    Ok(name)
}
