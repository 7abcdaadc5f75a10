//! A journal of either kind as one SQLite file, and back.

use crate::db::{Address, Durability, Turn, copying, values};
use crate::{Journal, Location, UpkeepTurn};
use anyhow::{Context, Result};
use std::path::Path;

impl Journal {
    /// Waits for it. `gc` and a backup of a shared journal each have it for as long as they last.
    pub fn sweeping_turn(&self) -> Result<UpkeepTurn> {
        UpkeepTurn::take(&self.db, Turn::Sweeping)
    }

    /// Writes the journal as it was at one moment into a new file, while others go on writing.
    pub fn save(source: &Location, file: &Path) -> Result<()> {
        let copy = Location::File(file.to_owned());
        match source {
            Location::File(_) => {
                let journal = Self::open_to_read(source)?.context("there is no journal")?;
                let name = file.to_str().context("the backup's path is not UTF-8")?;
                journal.db.execute("VACUUM INTO ?1", &values![name])?;
            }
            Location::Postgres(url) => {
                drop(Self::open_to_write(&copy)?);
                copying::download(&Address::parse(url)?, file)?;
            }
        }
        let copy = Self::open_to_write(&copy)?;
        copy.db.lay_out()?;
        // It will have other servers, and another store.
        copy.db.transaction(Durability::Synced, |db| {
            db.execute("DELETE FROM servers", &[])?;
            db.execute("DELETE FROM secrets WHERE name = 'store'", &[]).map(drop)
        })
    }

    /// Fills an empty PostgreSQL database from a file that [`Journal::save`] wrote. The file is
    /// brought up to today's format first.
    pub fn load(file: &Path, url: &str) -> Result<()> {
        drop(Self::open_to_write(&Location::File(file.to_owned()))?);
        drop(Self::open_to_write(&Location::Postgres(url.to_owned()))?);
        copying::upload(file, &Address::parse(url)?)
    }
}
