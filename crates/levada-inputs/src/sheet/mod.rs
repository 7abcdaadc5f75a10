//! Sample sheets: one keyed JSON object for each row of a table.

mod convert;
mod delimited;
mod header;
mod json_lines;
mod seen_keys;
mod table;
mod text;
mod workbook;

pub use levada_model::column_name;

use anyhow::{Result, anyhow, bail, ensure};
use convert::Marks;
use levada_model::plan::{ColumnType, Sheet};
use levada_model::{Key, Meta, value_text};
use seen_keys::SeenKeys;
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

/// A digest of each key is held in memory, to find repeats.
const MAX_KEYED_ROWS: u64 = 10_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub key: Key,
    /// An empty cell is empty text, or null in a column that `types:` converts.
    pub meta: Meta,
    /// The row as a JSON object, with its columns in the sheet's order.
    pub json: Vec<u8>,
    /// Where it starts in the file or worksheet, from 1.
    pub line: u64,
}

/// A row's line, and its values under the names that columns go by.
type Fields = (u64, Map<String, Value>);
type Source = Box<dyn Iterator<Item = Result<Fields>> + Send>;

/// A sheet's rows, in its own order. Nothing follows an error.
pub struct Rows {
    path: PathBuf,
    source: Source,
    key_columns: Vec<String>,
    types: Vec<(String, ColumnType, Marks)>,
    count: u64,
    seen: Option<SeenKeys>,
}

/// Opens a CSV, TSV, xlsx or JSON Lines file. It must have the columns that `sheet` names, and
/// `needed_columns`. Errors name the file.
pub fn read_rows(path: &Path, sheet: &Sheet, needed_columns: &[String]) -> Result<Rows> {
    read_rows_as(path, path, sheet, needed_columns)
}

/// Like [`read_rows`], for a `copy` of the sheet that errors call `path`.
pub fn read_rows_as(
    copy: &Path,
    path: &Path,
    sheet: &Sheet,
    needed_columns: &[String],
) -> Result<Rows> {
    let named = sheet.key.iter().chain(needed_columns).chain(sheet.types.keys());
    let wanted: Vec<_> = named.map(|name| column_name(name)).collect();
    let source = open(copy, sheet, &wanted).map_err(|error| in_file(path, error))?;
    Ok(Rows {
        path: path.into(),
        source,
        key_columns: wanted[..sheet.key.len()].into(),
        types: sheet
            .types
            .iter()
            .map(|(name, &to)| (column_name(name), to, Marks::default()))
            .collect(),
        count: 0,
        seen: Some(SeenKeys::new()),
    })
}

fn open(path: &Path, sheet: &Sheet, wanted: &[String]) -> Result<Source> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    Ok(match (&*extension, &sheet.worksheet) {
        ("xlsx" | "xlsm", worksheet) => {
            Box::new(workbook::open(path, worksheet.as_deref(), wanted)?)
        }
        ("xls" | "xlsb" | "ods" | "numbers", _) => {
            bail!("`.{extension}` workbooks cannot be read; save it as .xlsx or CSV")
        }
        ("gz" | "bz2" | "xz" | "zst" | "zip", _) => {
            bail!("the sheet is compressed; unpack it first")
        }
        (_, Some(name)) => bail!("worksheet `{name}` is asked for, but only .xlsx files have any"),
        ("jsonl" | "ndjson" | "json", _) => {
            Box::new(json_lines::open(path, wanted, &wanted[..sheet.key.len()])?)
        }
        _ => Box::new(delimited::open(path, extension == "csv", wanted)?),
    })
}

fn in_file(path: &Path, error: anyhow::Error) -> anyhow::Error {
    anyhow!("{}: {error:#}", path.display())
}

fn unknown_column(name: &str, known: &[&str]) -> anyhow::Error {
    let scored = known.iter().map(|known| (strsim::jaro_winkler(name, known), known));
    let hint = match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((score, nearest)) if score > 0.75 => format!("; did you mean {}?", quoted(nearest)),
        _ => ".".into(),
    };
    anyhow!("no column `{name}`{hint} The columns are {}", quoted_list(known))
}

/// The user's text for a message: short, and on one line.
fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(60)];
    let cut = if shown.len() < text.len() { "…" } else { "" };
    format!("`{}{cut}`", shown.replace(char::is_control, "\u{FFFD}"))
}

fn quoted_list(names: &[&str]) -> String {
    let shown: Vec<_> = names.iter().take(20).map(|name| quoted(name)).collect();
    shown.join(", ") + if shown.len() < names.len() { ", …" } else { "" }
}

impl Iterator for Rows {
    type Item = Result<Row>;

    fn next(&mut self) -> Option<Result<Row>> {
        let row = self.source.next()?.and_then(|fields| self.row(fields));
        if row.is_err() {
            self.source = Box::new(std::iter::empty());
        }
        Some(row.map_err(|error| in_file(&self.path, error)))
    }
}

impl Rows {
    /// For a sheet that was read before: saves the memory that finding repeated keys takes.
    pub fn with_unique_keys(self) -> Self {
        Self { seen: None, ..self }
    }

    /// Finds the errors that reading all rows would, and says how many rows there are.
    pub fn check(mut self) -> Result<u64> {
        while let Some(fields) = self.source.next() {
            let key = fields.and_then(|(line, mut fields)| self.admit(line, &mut fields));
            key.map_err(|error| in_file(&self.path, error))?;
        }
        Ok(self.count)
    }

    fn row(&mut self, (line, mut fields): Fields) -> Result<Row> {
        let key = self.admit(line, &mut fields)?;
        let json = serde_json::to_vec(&fields)?;
        Ok(Row { key, json, meta: fields.into_iter().collect(), line })
    }

    /// Converts a row's fields, and returns its key.
    fn admit(&mut self, line: u64, fields: &mut Map<String, Value>) -> Result<Key> {
        self.count += 1;
        let key = match self.key_columns.is_empty() {
            true => Key::number(self.count),
            false => self.key(line, fields)?,
        };
        for (column, to, marks) in &mut self.types {
            let value = fields.entry(&*column).or_insert(Value::Null);
            let converted = convert::convert(value, *to).and_then(|new| {
                if *to == ColumnType::Float { marks.note(value).map(|()| new) } else { Ok(new) }
            });
            *value = converted.map_err(|problem| {
                anyhow!("line {line}, column `{column}`: {} {problem}", quoted(&value_text(value)))
            })?;
        }
        Ok(key)
    }

    /// Made of the cells as they are written, whatever their types.
    fn key(&mut self, line: u64, fields: &Map<String, Value>) -> Result<Key> {
        let mut key = Key::default();
        for column in &self.key_columns {
            let text = fields.get(column).map(value_text).unwrap_or_default();
            ensure!(
                !text.trim().is_empty(),
                "line {line}: the key column `{column}` is empty; fill it in, or remove the row"
            );
            key = key.join(&Key::new(text.trim()));
        }
        ensure!(
            key.as_str().len() <= Key::MAX_BYTES,
            "line {line}: the key {} is longer than the limit of {} bytes; choose another `key:`",
            quoted(key.as_str()),
            Key::MAX_BYTES
        );
        ensure!(
            self.count <= MAX_KEYED_ROWS,
            "line {line}: the limit for a sheet with `key:` is {MAX_KEYED_ROWS} rows; split it"
        );
        if let Some(first) = self.seen.as_mut().and_then(|seen| seen.insert(&key, line)) {
            bail!(
                "lines {first} and {line} both have the key {}; \
                 correct one, or add to `key:` a column in which they differ",
                quoted(key.as_str())
            );
        }
        Ok(key)
    }
}
