//! What is known of files outside the home: inputs that were hashed, and results that were written.

use crate::Journal;
use crate::db::{Durability, Value, values};
use crate::encoding;
use anyhow::Result;
use levada_model::{Digest, Stamp};
use serde::{Deserialize, Serialize};

/// An input file at one moment. Stamps alone can repeat, on different or foreign file systems.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sighting {
    /// From its path within the project.
    pub name: [u8; 8],
    pub stamp: Stamp,
}

pub struct StampUpdate {
    pub input: String,
    pub stamps: Vec<(Sighting, Digest)>,
    /// These are all that the input has now.
    pub replace: bool,
}

/// A file in a results folder, as Levada left it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ResultFile {
    pub path: String,
    pub digest: Digest,
    pub stamp: Option<Stamp>,
}

impl Journal {
    pub fn stamps<C: Default + Extend<(Sighting, Digest)>>(&self, input: &str) -> Result<C> {
        self.collect_rows("SELECT stamps FROM stamps WHERE input = ?1", &values![input])
    }

    pub fn result_files(&self, workflow: &str) -> Result<Vec<ResultFile>> {
        self.collect_rows("SELECT files FROM results WHERE workflow = ?1", &values![workflow])
    }

    /// Those of the other workflows in the same folder, which share its results folder.
    pub fn neighbours_result_files(&self, workflow: &str) -> Result<Vec<ResultFile>> {
        let folder = &workflow[..workflow.rfind('/').map_or(0, |slash| slash + 1)];
        let sql = "SELECT files FROM results
            WHERE workflow != ?1 AND substr(workflow, 1, length(?2)) = ?2
            AND substr(workflow, length(?2) + 1) NOT LIKE '%/%'";
        self.collect_rows(sql, &values![workflow, folder])
    }

    pub fn set_result_files(&self, workflow: &str, files: &[ResultFile]) -> Result<()> {
        let files = encoding::encode_all(files)?;
        let sql = "INSERT INTO results VALUES (?1, ?2)
            ON CONFLICT (workflow) DO UPDATE SET files = excluded.files";
        self.write(Durability::Synced, |db| db.execute(sql, &values![workflow, &files]).map(drop))
    }

    fn collect_rows<T: serde::de::DeserializeOwned, C: Default + Extend<T>>(
        &self,
        sql: &str,
        values: &[Value],
    ) -> Result<C> {
        let mut items = C::default();
        let mut keep = |item| {
            items.extend([item]);
            Ok(())
        };
        self.db.each(sql, values, |row| encoding::decode_each(row.bytes(0)?, &mut keep))?;
        Ok(items)
    }
}
