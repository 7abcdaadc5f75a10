//! Choosing who of a role gets a new task.

use crate::db::{Db, values};
use anyhow::Result;
use levada_model::question::Policy;
use std::collections::btree_map::{BTreeMap, Entry};

/// Lives for one transaction, so that many new tasks cost one look at each role.
#[derive(Default)]
pub struct Rota(BTreeMap<String, Team>);

struct Team {
    /// By name, each with the number of their open tasks.
    members: Vec<(String, u64)>,
    last_chosen: Option<String>,
}

impl Rota {
    pub fn next(&mut self, db: &Db, role: &str, policy: Policy) -> Result<Option<String>> {
        if policy == Policy::Claim {
            return Ok(None);
        }
        let Team { members, last_chosen } = match self.0.entry(role.to_owned()) {
            Entry::Occupied(team) => team.into_mut(),
            Entry::Vacant(team) => team.insert(Team::load(db, role)?),
        };
        if members.is_empty() {
            return Ok(None);
        }
        let position = match policy {
            Policy::LeastBusy => (0..members.len()).min_by_key(|&at| members[at].1),
            Policy::Random => Some(getrandom::u32()? as usize % members.len()),
            _ => members.iter().position(|(name, _)| Some(name) > last_chosen.as_ref()),
        };
        let (name, load) = &mut members[position.unwrap_or(0)];
        *load += 1;
        *last_chosen = Some(name.clone());
        Ok(last_chosen.clone())
    }
}

impl Team {
    fn load(db: &Db, role: &str) -> Result<Self> {
        let sql = "SELECT name, (SELECT count(*) FROM tasks WHERE assignee = name AND state = 0)
            FROM members WHERE role = ?1";
        let mut members =
            db.all(sql, &values![role], |row| Ok((row.text(0)?.to_owned(), row.int(1)?)))?;
        members.sort();
        let sql = "SELECT assignee FROM tasks WHERE role = ?1 AND assignee IS NOT NULL
            ORDER BY id DESC LIMIT 1";
        let last_chosen = db.one(sql, &values![role], |row| Ok(row.text(0)?.to_owned()))?;
        Ok(Self { members, last_chosen })
    }
}
