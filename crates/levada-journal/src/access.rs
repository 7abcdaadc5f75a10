//! Users, their roles and rights, and the tokens that sign them in.

use crate::Journal;
use crate::db::{Db, Durability, Row, Turn, values};
use anyhow::Result;
use levada_model::Digest;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::time::Duration;

/// What a user may do besides their tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    /// Every run, task and metric.
    Read,
    Signal,
    /// Publish, start and cancel runs, and act on any task. That is to run code as the server.
    Start,
    /// Manage users and their tokens.
    Admin,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub name: String,
    pub roles: BTreeSet<String>,
    pub rights: BTreeSet<Right>,
    pub has_password: bool,
}

impl User {
    /// Who may run code could help themselves to the lesser rights, so they come with it.
    pub fn may(&self, right: Right) -> bool {
        self.rights.iter().any(|&own| own == right || own >= Right::Start.max(right))
    }
}

/// What is `None` stays as it is.
#[derive(Default)]
pub struct UserChange {
    pub roles: Option<BTreeSet<String>>,
    pub rights: Option<BTreeSet<Right>>,
    pub password_hash: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenKind {
    /// For programs.
    Token,
    /// For a browser.
    Session,
    /// Good only for getting one session.
    Link,
}

#[derive(Clone, Debug)]
pub struct Token {
    pub id: String,
    pub user: String,
    pub kind: TokenKind,
    pub label: String,
    /// Milliseconds since 1970.
    pub created: u64,
    pub expires: Option<u64>,
}

const TOKEN_COLUMNS: &str = "id, name, kind, label, created, expires";

fn token_in(row: Row) -> Result<Token> {
    Ok(Token {
        id: row.text(0)?.to_owned(),
        user: row.text(1)?.to_owned(),
        kind: row.json(2)?,
        label: row.text(3)?.to_owned(),
        created: row.int(4)?,
        expires: Some(row.int(5)?).filter(|&time| time != 0),
    })
}

impl Journal {
    pub fn user(&self, name: &str) -> Result<Option<User>> {
        let sql = "SELECT name, rights, password FROM users WHERE name = ?1";
        self.db.one(sql, &values![name], |row| self.user_in(row))
    }

    /// By name.
    pub fn users(&self) -> Result<Vec<User>> {
        let sql = "SELECT name, rights, password FROM users";
        let mut users = self.db.all(sql, &[], |row| self.user_in(row))?;
        users.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(users)
    }

    fn user_in(&self, row: Row) -> Result<User> {
        let (name, sql) = (row.text(0)?, "SELECT role FROM members WHERE name = ?1");
        let roles = self.db.all(sql, &values![name], |row| Ok(row.text(0)?.to_owned()))?;
        Ok(User {
            name: name.to_owned(),
            roles: roles.into_iter().collect(),
            rights: row.json(1)?,
            has_password: row.optional_text(2)?.is_some(),
        })
    }

    pub fn password_hash(&self, name: &str) -> Result<Option<String>> {
        let sql = "SELECT password FROM users WHERE name = ?1 AND password IS NOT NULL";
        self.db.one(sql, &values![name], |row| Ok(row.text(0)?.to_owned()))
    }

    /// Says whether the name was free.
    pub fn add_user(&self, name: &str, change: &UserChange) -> Result<bool> {
        self.db.make_private()?;
        self.db.transaction(Durability::Synced, |db| {
            let sql = "INSERT INTO users VALUES (?1, '[]', NULL) ON CONFLICT DO NOTHING";
            Ok(db.execute(sql, &values![name])? == 1 && change_user(db, name, change)?)
        })
    }

    /// Says whether there is such a user. A new password ends their sessions and links.
    pub fn change_user(&self, name: &str, change: &UserChange) -> Result<bool> {
        self.db.transaction(Durability::Synced, |db| change_user(db, name, change))
    }

    /// Says whether there was such a user.
    pub fn remove_user(&self, name: &str) -> Result<bool> {
        self.db.transaction(Durability::Synced, |db| {
            let is_known = lock_user(db, name)?;
            for table in ["tokens", "members", "users"] {
                db.execute(&format!("DELETE FROM {table} WHERE name = ?1"), &values![name])?;
            }
            release_tasks(db, name)?;
            Ok(is_known)
        })
    }

    /// `None` if there is no such user. Also forgets the user's expired tokens.
    pub fn add_token(
        &self,
        digest: &Digest,
        user: &str,
        kind: TokenKind,
        label: &str,
        lifetime: Option<Duration>,
    ) -> Result<Option<Token>> {
        let (id, kind) = (&digest.to_string()[..12], serde_json::to_string(&kind)?);
        let lifetime = lifetime.map_or(0, |it| it.as_millis().clamp(1, 1 << 50) as i64);
        let now = self.db.clock();
        let expired = format!("DELETE FROM tokens WHERE name = ?1 AND expires BETWEEN 1 AND {now}");
        let insert = format!(
            "INSERT INTO tokens
            VALUES (?1, ?2, ?3, ?4, ?5, {now}, CASE WHEN ?6 = 0 THEN 0 ELSE {now} + ?6 END)
            ON CONFLICT (digest) DO UPDATE SET label = excluded.label RETURNING {TOKEN_COLUMNS}"
        );
        self.db.transaction(Durability::Synced, |db| {
            if !lock_user(db, user)? {
                return Ok(None);
            }
            db.execute(&expired, &values![user])?;
            db.one(&insert, &values![digest, id, user, &kind, label, lifetime], token_in)
        })
    }

    /// Unless it has expired.
    pub fn token(&self, digest: &Digest) -> Result<Option<Token>> {
        self.db.one(&self.live_tokens("digest = ?1"), &values![digest], token_in)
    }

    /// Those that have not expired, oldest first; of one user or of all.
    pub fn tokens(&self, user: Option<&str>) -> Result<Vec<Token>> {
        let sql = self.live_tokens("name = coalesce(?1, name)") + " ORDER BY created, id";
        self.db.all(&sql, &values![user], token_in)
    }

    fn live_tokens(&self, condition: &str) -> String {
        let now = self.db.clock();
        format!(
            "SELECT {TOKEN_COLUMNS} FROM tokens
            WHERE {condition} AND (expires = 0 OR expires > {now})"
        )
    }

    /// Says whether this call removed it. With a user, it must be theirs.
    pub fn revoke_token(&self, id: &str, user: Option<&str>) -> Result<bool> {
        let sql = "DELETE FROM tokens WHERE id = ?1 AND name = coalesce(?2, name)";
        self.db.transaction(Durability::Synced, |db| Ok(db.execute(sql, &values![id, user])? == 1))
    }
}

fn lock_user(db: &Db, name: &str) -> Result<bool> {
    db.finds_and_locks("SELECT 1 FROM users WHERE name = ?1", &values![name])
}

/// Leaves to the others the open tasks of roles that a user no longer has.
fn release_tasks(db: &Db, name: &str) -> Result<()> {
    let sql = "UPDATE tasks SET assignee = NULL WHERE state = 0 AND assignee = ?1
        AND role NOT IN (SELECT role FROM members WHERE name = ?1)";
    db.await_turn(Turn::Tasks)?;
    db.execute(sql, &values![name]).map(drop)
}

fn change_user(db: &Db, name: &str, change: &UserChange) -> Result<bool> {
    if !lock_user(db, name)? {
        return Ok(false);
    }
    if let Some(roles) = &change.roles {
        db.execute("DELETE FROM members WHERE name = ?1", &values![name])?;
        let rows = roles.iter().map(|role| values![role, name]);
        db.insert("INSERT INTO members VALUES (?1, ?2)", rows)?;
        release_tasks(db, name)?;
    }
    if let Some(rights) = &change.rights {
        let rights = serde_json::to_string(rights)?;
        db.execute("UPDATE users SET rights = ?2 WHERE name = ?1", &values![name, &rights])?;
    }
    if let Some(hash) = &change.password_hash {
        db.execute("UPDATE users SET password = ?2 WHERE name = ?1", &values![name, hash])?;
        let kept = serde_json::to_string(&TokenKind::Token)?;
        db.execute("DELETE FROM tokens WHERE name = ?1 AND kind <> ?2", &values![name, &kept])?;
    }
    Ok(true)
}
