//! Copying a whole journal between a file and PostgreSQL. The file's schema says what the tables
//! are, so a migration needs nothing here.

use super::Address;
use anyhow::{Result, bail};
use postgres::fallible_iterator::FallibleIterator;
use postgres::types::{ToSql, Type};
use postgres::{IsolationLevel, Row};
use rusqlite::types::Value;
use rusqlite::{Connection, OpenFlags};
use std::path::Path;

struct Table {
    name: String,
    /// With commas between them.
    columns: String,
    width: usize,
}

impl Table {
    fn select(&self) -> String {
        format!("SELECT {} FROM {}", self.columns, self.name)
    }

    fn insert(&self, overriding: &str, mark: char) -> String {
        let places = Vec::from_iter((1..=self.width).map(|at| format!("{mark}{at}"))).join(", ");
        format!("INSERT INTO {} ({}) {overriding} VALUES ({places})", self.name, self.columns)
    }
}

/// In the order in which they were made, so that each follows those that it refers to.
fn tables(file: &Connection) -> Result<Vec<Table>> {
    let sql = "SELECT tables.name, group_concat('\"' || columns.name || '\"', ', '), count(*)
        FROM sqlite_schema AS tables, pragma_table_info(tables.name) AS columns
        WHERE tables.type = 'table' AND tables.name NOT LIKE 'sqlite%'
        GROUP BY tables.rowid ORDER BY tables.rowid";
    let table = |row: &rusqlite::Row| {
        Ok(Table { name: row.get(0)?, columns: row.get(1)?, width: row.get(2)? })
    };
    Ok(file.prepare(sql)?.query_map([], table)?.collect::<Result<_, _>>()?)
}

/// Replaces the rows of `file` with those that the database had at one moment.
pub fn download(database: &Address, file: &Path) -> Result<()> {
    let (mut client, mut file) = (database.connect()?, Connection::open(file)?);
    let snapshot = client.build_transaction().isolation_level(IsolationLevel::RepeatableRead);
    let (mut snapshot, target) = (snapshot.read_only(true).start()?, file.transaction()?);
    for table in tables(&target)? {
        target.execute(&format!("DELETE FROM {}", table.name), [])?;
        let mut insert = target.prepare(&table.insert("", '?'))?;
        let mut rows = snapshot.query_raw(&table.select(), [0_i64; 0])?;
        while let Some(row) = rows.next()? {
            let values: Result<Vec<_>> = (0..table.width).map(|at| value_of(&row, at)).collect();
            insert.execute(rusqlite::params_from_iter(values?))?;
        }
    }
    Ok(target.commit()?)
}

fn value_of(row: &Row, column: usize) -> Result<Value> {
    Ok(match *row.columns()[column].type_() {
        Type::INT8 => row.try_get::<_, Option<i64>>(column)?.into(),
        Type::TEXT => row.try_get::<_, Option<String>>(column)?.into(),
        Type::BYTEA => row.try_get::<_, Option<Vec<u8>>>(column)?.into(),
        ref other => bail!("the journal has a column of the type {other}"),
    })
}

/// Replaces the rows of the database with those of `file`, in one transaction.
pub fn upload(file: &Path, database: &Address) -> Result<()> {
    let file = Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    let mut client = database.connect()?;
    let mut target = client.transaction()?;
    for table in tables(&file)? {
        target.execute(&format!("DELETE FROM {}", table.name), &[])?;
        let insert = target.prepare(&table.insert("OVERRIDING SYSTEM VALUE", '$'))?;
        let mut select = file.prepare(&table.select())?;
        let mut rows = select.query([])?;
        while let Some(row) = rows.next()? {
            let value = |(at, kind): (usize, &Type)| -> Result<Box<dyn ToSql + Sync>> {
                Ok(match *kind {
                    Type::INT8 => Box::new(row.get::<_, Option<i64>>(at)?),
                    Type::TEXT => Box::new(row.get::<_, Option<String>>(at)?),
                    _ => Box::new(row.get::<_, Option<Vec<u8>>>(at)?),
                })
            };
            let values: Result<Vec<_>> = insert.params().iter().enumerate().map(value).collect();
            target.execute(&insert, &Vec::from_iter(values?.iter().map(|value| &**value)))?;
        }
    }
    let counters = "SELECT format('SELECT setval(pg_get_serial_sequence(%L, %L), max(%I)) FROM %I',
            table_name, column_name, column_name, table_name)
        FROM information_schema.columns WHERE is_identity = 'YES' AND table_schema = current_schema";
    for counter in target.query(counters, &[])? {
        target.batch_execute(counter.try_get(0)?)?;
    }
    Ok(target.commit()?)
}
