//! A run's activations and documents in a temporary database, where they can be joined and sorted.

use anyhow::Result;
use levada_model::record::RunId;
use levada_model::{Digest, Key, StepId, StreamId};
use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row};

const SCHEMA: &str = "
    PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA cache_size = -32768;
    CREATE TABLE activations (
        number INTEGER PRIMARY KEY, step, key, round, meta, error,
        run, started, nanos, peak_memory, machine -- NULL if it was never started
    );
    CREATE TABLE documents (
        number INTEGER PRIMARY KEY, stream, key, round, size, digest,
        maker -- NULL for an input
    );
    -- A document has one more name for each workflow that it is handed to or from.
    CREATE TABLE names (stream, key, round, document, PRIMARY KEY (stream, key, round)) WITHOUT ROWID;
    CREATE TABLE reads (activation, document, maker, PRIMARY KEY (activation, document)) WITHOUT ROWID;
    BEGIN";

pub struct Graph {
    pub db: Connection,
}

/// One that has run, was reused or has failed. They are numbered from 1.
pub struct Activation {
    pub number: i64,
    pub step: StepId,
    pub key: Key,
    pub round: u32,
    /// As JSON, for an imported run.
    pub meta: Option<String>,
    pub error: Option<String>,
    /// The last, if it was ever started.
    pub attempt: Option<Attempt>,
}

pub struct Attempt {
    /// An earlier one if the result was reused.
    pub run: RunId,
    pub started: u64,
    pub nanos: u64,
    pub peak_memory: u64,
    pub machine: String,
}

impl Attempt {
    pub fn ended(&self) -> u64 {
        self.started + self.nanos / 1000
    }
}

pub struct Document {
    pub number: i64,
    pub stream: StreamId,
    pub key: Key,
    pub round: u32,
    pub size: u64,
    pub digest: Digest,
    pub is_input: bool,
}

impl Graph {
    /// SQLite keeps it in `TMPDIR`, under no name.
    pub fn new() -> Result<Self> {
        let db = Connection::open("")?;
        db.set_prepared_statement_cache_capacity(32);
        db.execute_batch(SCHEMA)?;
        Ok(Self { db })
    }

    pub fn execute(&self, sql: &str, values: impl Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(values)?)
    }

    pub fn one<T: FromSql>(&self, sql: &str, values: impl Params) -> Result<Option<T>> {
        Ok(self.db.prepare_cached(sql)?.query_row(values, |row| row.get(0)).optional()?)
    }

    pub fn each(
        &self,
        sql: &str,
        values: impl Params,
        mut each: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.db.prepare_cached(sql)?;
        let mut rows = statement.query(values)?;
        while let Some(row) = rows.next()? {
            each(row)?;
        }
        Ok(())
    }

    /// `sql` selects whole rows of `activations`.
    pub fn activations(
        &self,
        sql: &str,
        values: impl Params,
        mut each: impl FnMut(Activation) -> Result<()>,
    ) -> Result<()> {
        self.each(sql, values, |row| {
            let attempt = |run| -> Result<_> {
                let (started, nanos, peak_memory) = (row.get(7)?, row.get(8)?, row.get(9)?);
                Ok(Attempt { run: RunId(run), started, nanos, peak_memory, machine: row.get(10)? })
            };
            each(Activation {
                number: row.get(0)?,
                step: StepId(row.get(1)?),
                key: Key::new(row.get_ref(2)?.as_str()?),
                round: row.get(3)?,
                meta: row.get(4)?,
                error: row.get(5)?,
                attempt: row.get::<_, Option<u32>>(6)?.map(attempt).transpose()?,
            })
        })
    }

    /// `sql` selects whole rows of `documents`.
    pub fn documents(
        &self,
        sql: &str,
        values: impl Params,
        mut each: impl FnMut(Document) -> Result<()>,
    ) -> Result<()> {
        self.each(sql, values, |row| {
            each(Document {
                number: row.get(0)?,
                stream: StreamId(row.get(1)?),
                key: Key::new(row.get_ref(2)?.as_str()?),
                round: row.get(3)?,
                size: row.get(4)?,
                digest: Digest(row.get(5)?),
                is_input: row.get::<_, Option<i64>>(6)?.is_none(),
            })
        })
    }
}

/// Questions about the activation `?1`.
pub const READ: &str =
    "SELECT documents.* FROM reads CROSS JOIN documents ON number = document WHERE activation = ?1";
pub const MADE: &str = "SELECT * FROM documents WHERE maker = ?1";
pub const PARENTS: &str = "SELECT * FROM activations
    WHERE number IN (SELECT maker FROM reads WHERE activation = ?1)";
pub const CHILDREN: &str = "SELECT * FROM activations
    WHERE number IN (SELECT activation FROM reads WHERE maker = ?1)";

pub const ALL_ACTIVATIONS: &str = "SELECT * FROM activations";
pub const ALL_DOCUMENTS: &str = "SELECT * FROM documents";
