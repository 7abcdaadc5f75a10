//! Where users are kept: in a journal that is at hand, or behind a server's API.

use crate::args::HomeArg;
use crate::exit::invalid;
use anyhow::Result;
use levada_engine::Home;
use levada_journal::{Journal, User};
use levada_web::accounts::{self, Issued, NewToken, Profile, SignInLink, TokenInfo};
use levada_web::client::{Remote, escaped};
use levada_web::{Address, Error};

pub enum Book {
    Here(Box<(Journal, Home)>),
    There(Remote),
}

impl Book {
    pub fn open(home: &HomeArg) -> Result<Self> {
        if let Some(url) = home.url() {
            return Ok(Self::There(Remote::new(url)?));
        }
        let home = home.locate()?;
        if home.journal()?.is_none() {
            home.create()?;
        }
        Ok(Self::Here(Box::new((home.journal_to_write()?, home))))
    }

    fn either<A, T>(
        &self,
        argument: A,
        here: impl FnOnce(&Journal, A) -> levada_web::Result<T>,
        there: impl FnOnce(&Remote, A) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Here(own) => here(&own.0, argument).map_err(Error::into_anyhow),
            Self::There(remote) => there(remote, argument),
        }
    }

    pub fn own_name(&self) -> Result<String> {
        let there = |remote: &Remote, ()| Ok(remote.get::<User>("/api/session")?.name);
        self.either((), |journal, ()| accounts::owner(journal), there)
    }

    pub fn users(&self) -> Result<Vec<User>> {
        self.either("/api/users", |journal, _| Ok(journal.users()?), Remote::get)
    }

    pub fn add_user(&self, name: &str, profile: Profile) -> Result<User> {
        self.either(
            profile,
            |journal, profile| accounts::add_user(journal, name, profile),
            |remote, profile| remote.post(&path_of(name), &profile),
        )
    }

    pub fn change_user(&self, name: &str, profile: Profile) -> Result<User> {
        self.either(
            profile,
            |journal, profile| accounts::change_user(journal, name, profile),
            |remote, profile| remote.patch(&path_of(name), &profile),
        )
    }

    pub fn remove_user(&self, name: &str) -> Result<()> {
        self.either(name, accounts::remove_user, |remote, name| remote.delete(&path_of(name)))
    }

    pub fn link(&self, name: &str) -> Result<String> {
        match self {
            Self::Here(own) => {
                let unknown = || invalid("this home has no web page yet; start `levada serve`");
                let address = Address::of_home(own.1.root()).ok_or_else(unknown)?;
                accounts::link(&own.0, &address.url, name).map_err(Error::into_anyhow)
            }
            Self::There(remote) => {
                Ok(remote.post::<SignInLink>(&format!("{}/link", path_of(name)), &())?.link)
            }
        }
    }

    pub fn tokens(&self) -> Result<Vec<TokenInfo>> {
        self.either("/api/tokens", |journal, _| accounts::tokens(journal, None), Remote::get)
    }

    pub fn issue(&self, asked: NewToken) -> Result<Issued> {
        let here = |journal: &Journal, NewToken { user, label, seconds }| {
            let user = user.map_or_else(|| accounts::owner(journal), Ok)?;
            accounts::issue(journal, &user, &label, seconds)
        };
        self.either(asked, here, |remote, asked| remote.post("/api/tokens", &asked))
    }

    pub fn revoke(&self, id: &str) -> Result<()> {
        self.either(
            id,
            |journal, id| accounts::revoke(journal, id, None),
            |remote, id| remote.delete(&format!("/api/tokens/{}", escaped(id))),
        )
    }
}

fn path_of(user: &str) -> String {
    format!("/api/users/{}", escaped(user))
}
