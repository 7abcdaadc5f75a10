//! Opening the journal, and bringing its format up to date.

use crate::history::BatchCache;
use anyhow::{Context, Result, bail};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags};
use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

/// The format's version is the number of these that have been applied.
const MIGRATIONS: &[&str] = &[include_str!("../migrations/1.sql")];

/// One connection. Any number may read while the holder of the home writes.
pub struct Journal {
    pub(crate) db: Connection,
    pub(crate) cache: RefCell<BatchCache>,
}

impl Journal {
    /// For the holder of the home. Creates or migrates the journal.
    pub fn open_to_write(path: &Path) -> Result<Self> {
        let open = || -> Result<Self> {
            let (mut journal, version) = Self::connect(path, OpenFlags::default())?;
            if version == 0 {
                // An empty journal holds nothing to lose, and its first commit syncs it.
                journal.db.execute_batch(
                    "PRAGMA page_size = 16384; PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL",
                )?;
            }
            journal.db.execute_batch("PRAGMA synchronous = NORMAL")?;
            if version < MIGRATIONS.len() {
                let transaction = journal.db.transaction()?;
                for migration in &MIGRATIONS[version..] {
                    transaction.execute_batch(migration)?;
                }
                transaction.pragma_update(None, "user_version", MIGRATIONS.len())?;
                transaction.commit()?;
            }
            Ok(journal)
        };
        open().with_context(|| format!("cannot open the journal {}", path.display()))
    }

    /// `None` if no run has been recorded there. Leaves the files as they are, unless their
    /// format is an older one.
    pub fn open_to_read(path: &Path) -> Result<Option<Self>> {
        if !path.exists() {
            return Ok(None);
        }
        let open = || -> Result<Option<Self>> {
            let had_log = path.with_extension("db-wal").exists();
            // Only a connection that may write removes the side files that reading creates.
            let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
            let (journal, version) = Self::connect(path, flags)?;
            journal.db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_log)?;
            match version {
                0 => Ok(None),
                current if current == MIGRATIONS.len() => Ok(Some(journal)),
                _ => Self::open_to_write(path).map(Some),
            }
        };
        open().with_context(|| format!("cannot read the journal {}", path.display()))
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<(Self, usize)> {
        let db = Connection::open_with_flags(path, flags - OpenFlags::SQLITE_OPEN_URI)?;
        db.busy_timeout(Duration::from_secs(30))?;
        let version: usize = db.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if version > MIGRATIONS.len() {
            bail!("a newer Levada wrote it (format {version}); upgrade, or use another home");
        }
        Ok((Self { db, cache: RefCell::default() }, version))
    }
}

/// SQLite reports a full disk as a plain I/O error when it cannot grow the log's index.
pub fn is_out_of_room(error: &anyhow::Error) -> bool {
    use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};
    let cause = error.downcast_ref().and_then(rusqlite::Error::sqlite_error);
    cause.is_some_and(|cause| matches!(cause.extended_code, SQLITE_FULL | SQLITE_IOERR_SHMSIZE))
}
