//! Published workflows: numbered versions under a name, each with its code.

use crate::Journal;
use crate::db::{Durability, Turn, values};
use anyhow::{Context, Result};
use levada_model::plan::Params;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub name: String,
    /// From 1.
    pub version: u32,
    /// Of the package.
    pub digest: String,
    /// Microseconds since 1970.
    pub published: u64,
    pub by: String,
    /// With their defaults; null for those that a start must give.
    pub params: Params,
    pub inputs: Vec<String>,
}

impl Journal {
    /// Gives `draft` the next number of its name. If the latest version has the same package, that
    /// is returned instead.
    pub fn publish(&self, draft: &Version, package: &[u8]) -> Result<Version> {
        self.db.transaction(Durability::Synced, |db| {
            db.await_turn(Turn::Publishing)?;
            let version = match self.version(&draft.name, None)? {
                Some(latest) if latest.digest == draft.digest => return Ok(latest),
                latest => latest.map_or(1, |latest| latest.version + 1),
            };
            let new = Version { version, ..draft.clone() };
            let about = serde_json::to_string(&new)?;
            let sql = "INSERT INTO versions VALUES (?1, ?2, ?3, ?4)";
            db.execute(sql, &values![&new.name, version, &about, package])?;
            Ok(new)
        })
    }

    /// By default, the latest.
    pub fn version(&self, name: &str, number: Option<u32>) -> Result<Option<Version>> {
        let sql = "SELECT about FROM versions WHERE name = ?1 AND number BETWEEN ?2 AND ?3
            ORDER BY number DESC LIMIT 1";
        let values = values![name, number.unwrap_or(0), number.unwrap_or(u32::MAX)];
        self.db.one(sql, &values, |row| row.json(0))
    }

    /// Newest first.
    pub fn versions(&self, name: &str) -> Result<Vec<Version>> {
        let sql = "SELECT about FROM versions WHERE name = ?1 ORDER BY number DESC";
        self.db.all(sql, &values![name], |row| row.json(0))
    }

    /// The latest version of each, by name.
    pub fn workflows(&self) -> Result<Vec<Version>> {
        let sql = "SELECT about FROM versions
            WHERE (name, number) IN (SELECT name, max(number) FROM versions GROUP BY name)";
        let mut latest: Vec<Version> = self.db.all(sql, &[], |row| row.json(0))?;
        latest.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(latest)
    }

    pub fn package(&self, Version { name, version, .. }: &Version) -> Result<Vec<u8>> {
        let sql = "SELECT package FROM versions WHERE name = ?1 AND number = ?2";
        let package = self.db.one(sql, &values![name, *version], |row| Ok(row.bytes(0)?.to_vec()));
        package?.with_context(|| format!("the journal lacks the code of {name}@{version}"))
    }
}
