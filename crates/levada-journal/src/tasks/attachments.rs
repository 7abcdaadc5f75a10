//! The files of answers, in pieces, so that none is ever in memory as a whole.

use super::Refusal;
use crate::Journal;
use crate::connection::random_token;
use crate::db::{Durability, values};
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::io::{Read, Write};

pub const MOST_ATTACHED_BYTES: u64 = 4 << 30;
const PIECE_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub field: String,
    /// With no folder in it.
    pub name: String,
    pub size: u64,
    upload: i64,
}

impl Journal {
    /// Stores a file for [`Journal::answer`].
    pub fn attach(&self, field: &str, name: &str, mut bytes: impl Read) -> Result<Attachment> {
        let name = name.rsplit(['/', '\\']).next().filter(|name| !name.trim().is_empty());
        let name = name.unwrap_or(field).replace(char::is_control, "_");
        let mut file = Attachment { field: field.into(), name, size: 0, upload: random_token()? };
        let mut store = || {
            let mut piece = Vec::new();
            for number in 0u32.. {
                piece.clear();
                if bytes.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)? == 0 {
                    break;
                }
                file.size += piece.len() as u64;
                let limit = format!("`{field}` is larger than {} GiB", MOST_ATTACHED_BYTES >> 30);
                ensure!(file.size <= MOST_ATTACHED_BYTES, Refusal::Invalid(limit));
                let sql = "INSERT INTO attachments VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
                let row = values![file.upload, number, &piece];
                self.db.transaction(Durability::Synced, |db| db.execute(sql, &row))?;
            }
            Ok(())
        };
        match store() {
            Ok(()) => Ok(file),
            Err(error) => self.discard_attachments(&[file]).and(Err(error)),
        }
    }

    /// For files that became part of no answer.
    pub fn discard_attachments(&self, files: &[Attachment]) -> Result<()> {
        files.iter().try_for_each(|file| {
            let sql = "DELETE FROM attachments WHERE upload = ?1";
            let delete = |db: &crate::db::Db| db.execute(sql, &values![file.upload]).map(drop);
            self.db.transaction(Durability::Expendable, delete)
        })
    }

    pub fn copy_attachment(&self, file: &Attachment, to: &mut impl Write) -> Result<()> {
        (0..file.size.div_ceil(PIECE_BYTES) as u32).try_for_each(|number| {
            let sql = "SELECT bytes FROM attachments WHERE upload = ?1 AND number = ?2";
            self.db
                .one(sql, &values![file.upload, number], |row| Ok(to.write_all(row.bytes(0)?)?))?
                .with_context(|| format!("the journal is damaged: it lacks part of {}", file.name))
        })
    }
}
