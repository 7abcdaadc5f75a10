//! The servers that share the journal, and what they must agree on.

use crate::Journal;
use crate::db::{Durability, values};
use anyhow::{Context, Result};
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct ServerEntry {
    pub name: String,
    pub addresses: Vec<String>,
    pub site: Option<String>,
    /// On the database's clock, so that those of the servers need not agree.
    pub silent_for: Duration,
}

impl Journal {
    pub fn heartbeat(&self, name: &str, addresses: &[String], site: Option<&str>) -> Result<()> {
        let (now, addresses) = (self.db.clock(), serde_json::to_string(addresses)?);
        let sql = format!(
            "INSERT INTO servers VALUES (?1, ?2, ?3, {now}) ON CONFLICT (name) DO UPDATE
            SET addresses = excluded.addresses, site = excluded.site, heard = excluded.heard"
        );
        let values = values![name, &addresses, site];
        self.db.transaction(Durability::Expendable, |db| db.execute(&sql, &values).map(drop))
    }

    /// By name.
    pub fn servers(&self) -> Result<Vec<ServerEntry>> {
        let sql = format!("SELECT name, addresses, site, {} - heard FROM servers", self.db.clock());
        let mut servers = self.db.all(&sql, &[], |row| {
            Ok(ServerEntry {
                name: row.text(0)?.to_owned(),
                addresses: row.json(1)?,
                site: row.optional_text(2)?.map(str::to_owned),
                // The clock may have been set back.
                silent_for: Duration::from_millis(row.int::<i64>(3)?.try_into().unwrap_or(0)),
            })
        })?;
        // A database's own order depends on its locale.
        servers.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(servers)
    }

    pub fn retire(&self, name: &str) -> Result<()> {
        let sql = "DELETE FROM servers WHERE name = ?1";
        self.db.transaction(Durability::Synced, |db| db.execute(sql, &values![name]).map(drop))
    }

    /// The first that was ever proposed under this name.
    pub fn secret(&self, name: &str, proposed: &[u8]) -> Result<Vec<u8>> {
        self.db.make_private()?;
        self.db.transaction(Durability::Synced, |db| {
            let sql = "INSERT INTO secrets VALUES (?1, ?2) ON CONFLICT DO NOTHING";
            db.execute(sql, &values![name, proposed])?;
            let sql = "SELECT bytes FROM secrets WHERE name = ?1";
            let secret = db.one(sql, &values![name], |row| Ok(row.bytes(0)?.to_vec()))?;
            secret.with_context(|| format!("the secret `{name}` was deleted meanwhile"))
        })
    }
}
