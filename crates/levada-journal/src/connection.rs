//! Opening the journal, and bringing its format up to date.

use crate::Lease;
use crate::db::{Address, Db, Durability, Postgres, Sqlite, Turn, values};
use crate::history::BatchCache;
use anyhow::{Context, Result, ensure};
use std::cell::RefCell;
use std::path::PathBuf;

/// The format's version is the number of these that have been applied.
const MIGRATIONS: &[&str] = &[
    include_str!("../migrations/1.sql"),
    concat!(
        include_str!("../migrations/2/access.sql"),
        include_str!("../migrations/2/tasks.sql"),
        include_str!("../migrations/2/registry.sql"),
        include_str!("../migrations/2/history.sql"),
        include_str!("../migrations/2/forecasts.sql"),
    ),
    include_str!("../migrations/3/outlines.sql"),
];

/// The numbers below it are those of plain runs.
const FIRST_WRITER: u32 = 1 << 31;

#[derive(Clone)]
pub enum Location {
    File(PathBuf),
    /// A `postgres://` URL, which may hold a password.
    Postgres(String),
}

/// One connection. Any number may read and write at once.
pub struct Journal {
    pub(crate) db: Db,
    pub(crate) cache: RefCell<BatchCache>,
    pub(crate) fence: Option<Lease>,
    /// Tells this handle from all others.
    pub(crate) token: i64,
}

impl Journal {
    /// Creates or migrates the journal.
    pub fn open_to_write(location: &Location) -> Result<Self> {
        let open = || {
            let db = match location {
                Location::File(path) => Db::Sqlite(Sqlite::create(path)?),
                Location::Postgres(url) => Db::Postgres(Postgres::connect(Address::parse(url)?)?),
            };
            Self::up_to_date(known_format(&db)?, db)
        };
        open().with_context(|| format!("cannot open the journal {location}"))
    }

    /// `None` if no run has been recorded there. Leaves the files as they are, unless their
    /// format is an older one.
    pub fn open_to_read(location: &Location) -> Result<Option<Self>> {
        let open = || {
            let db = match location {
                Location::File(path) if !path.exists() => return Ok(None),
                Location::File(path) => Db::Sqlite(Sqlite::open(path)?),
                Location::Postgres(url) => Db::Postgres(Postgres::connect(Address::parse(url)?)?),
            };
            match known_format(&db)? {
                0 => Ok(None),
                format => Self::up_to_date(format, db).map(Some),
            }
        };
        open().with_context(|| format!("cannot read the journal {location}"))
    }

    /// From now on, this process uses connections to this journal again, rather than close them.
    pub fn keep_connections(location: &Location) -> Result<()> {
        match location {
            Location::File(path) => Sqlite::keep_connections(path),
            Location::Postgres(url) => Postgres::keep_connections(&Address::parse(url)?),
        }
        Ok(())
    }

    fn up_to_date(format: usize, db: Db) -> Result<Self> {
        if format == 0 {
            db.lay_out()?;
        }
        if format < MIGRATIONS.len() {
            db.transaction(Durability::WithNextSync, migrate)?;
        }
        Ok(Self { db, cache: RefCell::default(), fence: None, token: random_token()? })
    }

    /// A random name, given when the journal was created.
    pub fn name(&self) -> Result<String> {
        let name = self.db.one("SELECT name FROM journal", &[], |row| Ok(row.text(0)?.into()))?;
        name.context("the journal is damaged: it has no name")
    }

    /// From now on a call fails at once while the database is away, and the next one tries anew.
    /// A write that fails so may yet have been made.
    pub fn be_impatient(&self) {
        self.db.be_impatient();
    }
}

fn known_format(db: &Db) -> Result<usize> {
    let format = db.format()?;
    ensure!(
        format <= MIGRATIONS.len(),
        "a newer Levada wrote it (format {format}); upgrade, or use another home"
    );
    Ok(format)
}

fn migrate(db: &Db) -> Result<()> {
    db.await_turn(Turn::Migration)?;
    // Another process may have done it meanwhile.
    let format = known_format(db)?;
    MIGRATIONS[format..].iter().try_for_each(|migration| db.define(migration))?;
    if format == 0 {
        let name = format!("{:016x}{:016x}", random_token()?, random_token()?);
        db.execute("INSERT INTO journal VALUES (?1, ?2)", &values![&name, FIRST_WRITER])?;
    }
    db.set_format(MIGRATIONS.len())
}

pub(crate) fn random_token() -> Result<i64> {
    Ok(getrandom::u64()?.cast_signed())
}

/// Without the password.
impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Postgres(url) => match Address::parse(url) {
                Ok(address) => address.fmt(f),
                Err(_) => f.write_str("in PostgreSQL"),
            },
        }
    }
}
