//! All that differs between SQLite and PostgreSQL. Queries are written once, with `?1` for values.

mod address;
pub mod copying;
mod outage;
mod pool;
mod postgresql;
mod sqlite;
mod value;

pub use address::Address;
pub use outage::stop_waiting;
pub use postgresql::Postgres;
pub use sqlite::Sqlite;
pub(crate) use value::values;
pub use value::{Row, Value};

use anyhow::Result;

pub enum Db {
    Sqlite(Sqlite),
    Postgres(Box<Postgres>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    Synced,
    /// It may be lost, but only together with the process that wrote it.
    WithNextSync,
    Expendable,
}

/// What only one transaction at a time may do. In SQLite, only one writes anyway.
#[derive(Clone, Copy)]
pub enum Turn {
    Migration,
    /// Adding a submission, or `gc` and `verify`.
    Upkeep,
    Stamps,
    Publishing,
    Tasks,
    /// `gc`, or a backup.
    Sweeping,
}

impl Db {
    /// Returns the number of rows changed.
    pub fn execute(&self, sql: &str, values: &[Value]) -> Result<usize> {
        match self {
            Self::Sqlite(db) => db.execute(sql, values),
            Self::Postgres(db) => db.execute(sql, values),
        }
    }

    /// Runs an `INSERT` with `VALUES (?1, ?2, …)` for each row. Returns the number added.
    pub fn insert<'a, const N: usize>(
        &self,
        sql: &str,
        rows: impl Iterator<Item = [Value<'a>; N]>,
    ) -> Result<usize> {
        match self {
            Self::Sqlite(db) => rows.map(|row| db.execute(sql, &row)).sum(),
            Self::Postgres(db) => db.insert(sql, &Vec::from_iter(rows)),
        }
    }

    /// `each` sees every row once, and may make queries of its own.
    pub fn each(
        &self,
        sql: &str,
        values: &[Value],
        mut each: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        match self {
            Self::Sqlite(db) => db.each(sql, values, &mut each),
            Self::Postgres(db) => {
                db.query(sql, values)?.iter().map(Row::Postgres).try_for_each(each)
            }
        }
    }

    pub fn all<T>(
        &self,
        sql: &str,
        values: &[Value],
        mut read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.each(sql, values, |row| read(row).map(|item| all.push(item)))?;
        Ok(all)
    }

    /// For a query that finds at most one row.
    pub fn one<T>(
        &self,
        sql: &str,
        values: &[Value],
        mut read: impl FnMut(Row) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut one = None;
        self.each(sql, values, |row| read(row).map(|item| one = Some(item)))?;
        Ok(one)
    }

    pub fn number<T: TryFrom<i64>>(&self, sql: &str, values: &[Value]) -> Result<Option<T>> {
        self.one(sql, values, |row| row.int(0))
    }

    pub fn finds(&self, sql: &str, values: &[Value]) -> Result<bool> {
        Ok(self.one(sql, values, |_| Ok(()))?.is_some())
    }

    /// The row that is found stays as it is until the transaction ends.
    pub fn finds_and_locks(&self, sql: &str, values: &[Value]) -> Result<bool> {
        match self {
            Self::Sqlite(_) => self.finds(sql, values),
            Self::Postgres(_) => self.finds(&format!("{sql} FOR UPDATE"), values),
        }
    }

    /// After an outage `body` is called again, even if its first call took effect. It must not
    /// pause: PostgreSQL ends a transaction that does.
    pub fn transaction<T>(
        &self,
        durability: Durability,
        mut body: impl FnMut(&Self) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Sqlite(db) => db.transaction(durability, || body(self)),
            Self::Postgres(db) => db.transaction(durability, || body(self)),
        }
    }

    /// The turn lasts until the transaction ends.
    pub fn await_turn(&self, turn: Turn) -> Result<()> {
        match self {
            Self::Sqlite(_) => Ok(()),
            Self::Postgres(db) => db.await_turn(turn),
        }
    }

    /// A connection that has the turn for as long as it lives, where one is needed.
    pub fn hold_turn(&self, turn: Turn) -> Result<Option<Self>> {
        match self {
            Self::Sqlite(_) => Ok(None),
            Self::Postgres(db) => db.hold_turn(turn).map(Self::Postgres).map(Some),
        }
    }

    /// An expression for the milliseconds since 1970.
    pub fn clock(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "CAST(unixepoch('subsec') * 1000 AS BIGINT)",
            Self::Postgres(_) => "CAST(extract(epoch FROM clock_timestamp()) * 1000 AS BIGINT)",
        }
    }

    /// Readies an empty database for its first tables.
    pub fn lay_out(&self) -> Result<()> {
        match self {
            Self::Sqlite(db) => db.lay_out(),
            Self::Postgres(_) => Ok(()),
        }
    }

    /// Runs a migration.
    pub fn define(&self, schema: &str) -> Result<()> {
        match self {
            Self::Sqlite(db) => db.script(schema),
            Self::Postgres(db) => db.define(schema),
        }
    }

    /// 0 for an empty database.
    pub fn format(&self) -> Result<usize> {
        let sql = match self {
            Self::Sqlite(_) => "PRAGMA user_version",
            Self::Postgres(db) if !db.has_table("levada_format")? => return Ok(0),
            Self::Postgres(_) => "SELECT version FROM levada_format",
        };
        Ok(self.number(sql, &[])?.unwrap_or(0))
    }

    pub fn set_format(&self, format: usize) -> Result<()> {
        match self {
            Self::Sqlite(db) => db.script(&format!("PRAGMA user_version = {format}")),
            Self::Postgres(db) => db.script(&format!(
                "CREATE TABLE IF NOT EXISTS levada_format (version BIGINT PRIMARY KEY);
                DELETE FROM levada_format; INSERT INTO levada_format VALUES ({format})"
            )),
        }
    }

    /// PostgreSQL's files are its administrator's to check.
    pub fn damage(&self) -> Result<Option<String>> {
        let Self::Sqlite(_) = self else { return Ok(None) };
        let verdict = self.one("PRAGMA quick_check(1)", &[], |row| Ok(row.text(0)?.to_owned()))?;
        Ok(verdict.filter(|verdict| verdict != "ok"))
    }

    /// Before a secret goes in. Who may read PostgreSQL is its administrator's to say.
    pub fn make_private(&self) -> Result<()> {
        if let Self::Sqlite(db) = self { db.make_private() } else { Ok(()) }
    }

    pub fn be_impatient(&self) {
        if let Self::Postgres(db) = self {
            db.be_impatient();
        }
    }
}

/// SQLite reports a full disk as a plain I/O error when it cannot grow the log's index.
pub fn is_out_of_room(error: &anyhow::Error) -> bool {
    use rusqlite::ffi::{SQLITE_FULL, SQLITE_IOERR_SHMSIZE};
    let cause = error.downcast_ref().and_then(rusqlite::Error::sqlite_error);
    let state = error.downcast_ref().and_then(postgres::Error::code);
    cause.is_some_and(|cause| matches!(cause.extended_code, SQLITE_FULL | SQLITE_IOERR_SHMSIZE))
        || state == Some(&postgres::error::SqlState::DISK_FULL)
}
