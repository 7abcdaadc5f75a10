//! The journal in a file.

use super::pool::Pool;
use super::{Durability, Row, Value};
use anyhow::{Context, Result};
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};
use std::cell::Cell;
use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(30);

/// The log is moved into the journal at this length, and what is left of it when a run ends.
const LOG_PAGES: u32 = 512;

static POOL: Pool<PathBuf, Connection> = Pool::new(64);

pub struct Sqlite {
    connection: Connection,
    path: PathBuf,
    /// Whether commits are synced, once that has been set.
    syncs: Cell<Option<bool>>,
}

impl Drop for Sqlite {
    fn drop(&mut self) {
        if POOL.serves(&self.path)
            && self.connection.is_autocommit()
            && self.script("PRAGMA shrink_memory").is_ok()
            && let Ok(stand_in) = Connection::open_in_memory()
        {
            POOL.keep(std::mem::replace(&mut self.connection, stand_in));
        }
    }
}

impl Sqlite {
    pub fn keep_connections(path: &Path) {
        POOL.open(path.to_owned());
    }

    pub fn create(path: &Path) -> Result<Self> {
        Self::connect(path, OpenFlags::default())
    }

    /// Leaves the files as they are, unless something is written.
    pub fn open(path: &Path) -> Result<Self> {
        let had_log = path.with_extension("db-wal").exists();
        // Only a connection that may write removes the side files that reading creates.
        let db = Self::connect(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
        db.connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, had_log)?;
        Ok(db)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self> {
        let open = || Connection::open_with_flags(path, flags - OpenFlags::SQLITE_OPEN_URI);
        let connection = POOL.take(&path.to_owned()).map_or_else(open, Ok)?;
        connection.busy_timeout(PATIENCE)?;
        connection.pragma_update(None, "wal_autocheckpoint", LOG_PAGES)?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self { connection, path: path.to_owned(), syncs: Cell::new(None) })
    }

    pub fn lay_out(&self) -> Result<()> {
        // An empty journal holds nothing to lose, and its first commit syncs it.
        // Most of it is long blobs, and each page costs several system calls. Yet each of some
        // seventy tables and indexes takes a page, which a first run writes and syncs.
        let sql = "PRAGMA synchronous = OFF; PRAGMA page_size = 8192; PRAGMA journal_mode = WAL";
        let asked = Instant::now();
        loop {
            match self.connection.execute_batch(sql) {
                // When two change the mode at once, SQLite refuses one without waiting.
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && asked.elapsed() < PATIENCE =>
                {
                    std::thread::sleep(Duration::from_millis(2));
                }
                result => return Ok(result?),
            }
        }
    }

    /// Side files that are made later get the mode of the main one.
    pub fn make_private(&self) -> Result<()> {
        for suffix in ["", "-wal", "-shm"] {
            let mut file = self.path.clone().into_os_string();
            file.push(suffix);
            match std::fs::set_permissions(&file, Permissions::from_mode(0o600)) {
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                made => made.with_context(|| format!("cannot make {} private", file.display()))?,
            }
        }
        Ok(())
    }

    pub fn script(&self, sql: &str) -> Result<()> {
        Ok(self.connection.execute_batch(sql)?)
    }

    pub fn execute(&self, sql: &str, values: &[Value]) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(rusqlite::params_from_iter(values))?)
    }

    pub fn each(
        &self,
        sql: &str,
        values: &[Value],
        each: &mut dyn FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(rusqlite::params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            each(Row::Sqlite(row))?;
        }
        Ok(())
    }

    pub fn transaction<T>(
        &self,
        durability: Durability,
        body: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let syncs = durability == Durability::Synced;
        if self.syncs.get() != Some(syncs) {
            let level = if syncs { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.syncs.set(Some(syncs));
        }
        let _turn = POOL.turn_to_write(&self.path);
        // One that began by reading could not wait for another writer.
        let open = Transaction::new_unchecked(&self.connection, TransactionBehavior::Immediate)?;
        let result = body()?;
        open.commit()?;
        Ok(result)
    }
}
