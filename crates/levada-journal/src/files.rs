//! What is known of files outside the home: inputs that were hashed, and results that were written.

use crate::Journal;
use crate::encoding;
use anyhow::Result;
use levada_model::{Digest, Stamp};
use rusqlite::params;
use rustc_hash::FxHashMap;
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
    pub fn stamps(&self, input: &str) -> Result<FxHashMap<Sighting, Digest>> {
        let stamps = self.collect_rows("SELECT stamps FROM stamps WHERE input = ?", [input])?;
        Ok(stamps.into_iter().collect())
    }

    pub fn result_files(&self, workflow: &str) -> Result<Vec<ResultFile>> {
        self.collect_rows("SELECT files FROM results WHERE workflow = ?", [workflow])
    }

    /// Those of the other workflows in the same folder, which share its results folder.
    pub fn neighbours_result_files(&self, workflow: &str) -> Result<Vec<ResultFile>> {
        let folder = &workflow[..workflow.rfind('/').map_or(0, |slash| slash + 1)];
        let sql = "SELECT files FROM results WHERE workflow != ?1 AND substr(workflow, 1, length(?2)) = ?2
            AND instr(substr(workflow, length(?2) + 1), '/') = 0";
        self.collect_rows(sql, [workflow, folder])
    }

    pub fn set_result_files(&self, workflow: &str, files: &[ResultFile]) -> Result<()> {
        let files = encoding::encode_all(files)?;
        self.db.execute("REPLACE INTO results VALUES (?, ?)", params![workflow, files])?;
        Ok(())
    }

    fn collect_rows<T: serde::de::DeserializeOwned>(
        &self,
        sql: &str,
        params: impl rusqlite::Params,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        self.decode_rows(sql, params, |item| {
            items.push(item);
            Ok(())
        })?;
        Ok(items)
    }
}
