//! A stream of JSON documents as one table.

use super::Delivered;
use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use levada_model::packing::Sorter;
use levada_model::plan::TableFormat;
use levada_model::{Document, Place};
use levada_store::Store;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use std::borrow::{Borrow, Cow};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

/// Values stay as they were written, so that numbers keep their digits.
type Row<'a> = IndexMap<Name<'a>, &'a RawValue, rustc_hash::FxBuildHasher>;

/// Borrowed, unless it has escapes.
#[derive(PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl Borrow<str> for Name<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

type Visit<'a> = &'a mut dyn FnMut(&Document) -> Result<()>;

/// Up to this size, a document's bytes cost less to sort than to seek.
const SORTED_WITH_THE_KEY: u64 = 4096;

/// The store has the bytes in the order in which they were made, so that is when they are read.
pub fn in_key_order(documents: Delivered, store: &Store) -> Delivered {
    let (mut sorter, mut reader) = (Sorter::new(documents.room().clone()), store.reader());
    for mut document in documents {
        // What cannot be read is reported when it is read again.
        if document.content.size <= SORTED_WITH_THE_KEY
            && let Ok(bytes) = reader.read(&document.content)
        {
            let place = Place::Inline(bytes.into());
            Arc::make_mut(&mut document).content.place = place;
        }
        sorter.push(document);
    }
    sorter.into_pile()
}

/// `documents` goes through them in key order, and is called twice.
pub fn write(
    format: TableFormat,
    documents: impl Fn(Visit) -> Result<()>,
    store: &Store,
    path: &Path,
) -> Result<()> {
    let (mut columns, mut has_own_key) =
        (IndexSet::<String, rustc_hash::FxBuildHasher>::default(), false);
    let (mut is_empty, mut has_keys) = (true, false);
    let noting_keys = |visit: Visit| {
        documents(&mut |document| {
            (is_empty, has_keys) = (false, has_keys || !document.key.is_empty());
            visit(document)
        })
    };
    each_row(noting_keys, store, |document, row| {
        has_own_key |= row.get("key").is_some_and(|own| text(own) != document.key.as_str());
        for Name(name) in row.into_keys() {
            if !columns.contains(&*name) {
                columns.insert(name.into_owned());
            }
        }
        Ok(())
    })?;
    let has_keys = is_empty || has_keys;
    let mut key_name = String::from("key");
    while has_own_key && columns.contains(&key_name) {
        key_name.insert_str(0, "document_");
    }
    let key_column = has_keys.then_some(key_name.as_str());
    columns.retain(|column| Some(column.as_str()) != key_column);

    let mut file = BufWriter::with_capacity(1 << 16, fs_err::File::create(path)?);
    let delimiter = match format {
        TableFormat::Csv => b',',
        TableFormat::Tsv => b'\t',
        TableFormat::JsonLines => {
            each_row(documents, store, |document, row| {
                write_json_line(&mut file, key_column, document, row)
            })?;
            return Ok(file.flush()?);
        }
    };
    let mut table = csv::WriterBuilder::new().delimiter(delimiter).from_writer(file);
    let headings = key_column.into_iter().chain(columns.iter().map(String::as_str));
    table.write_record(headings.map(|heading| inert(heading.into()).into_owned()))?;
    each_row(documents, store, |document, row| {
        let key = key_column.map(|_| document.key.as_str().into());
        let cells =
            columns.iter().map(|column| row.get(column.as_str()).map_or("".into(), |it| text(it)));
        key.into_iter().chain(cells).try_for_each(|cell| table.write_field(&*inert(cell)))?;
        Ok(table.write_record(None::<&[u8]>)?)
    })?;
    Ok(table.flush()?)
}

fn write_json_line(
    file: &mut impl Write,
    key_column: Option<&str>,
    document: &Document,
    row: Row,
) -> Result<()> {
    let key = to_raw_value(&document.key)?;
    let mut row: Row = row;
    if let Some(column) = key_column {
        row.shift_insert(0, Name(column.into()), &key);
    }
    Ok(writeln!(file, "{}", on_one_line(&serde_json::to_string(&row)?))?)
}

fn each_row(
    documents: impl FnOnce(Visit) -> Result<()>,
    store: &Store,
    mut each: impl FnMut(&Document, Row) -> Result<()>,
) -> Result<()> {
    let mut reader = store.reader();
    documents(&mut |document| {
        let fault = || match document.key.as_str() {
            "" => "its document cannot be a row".to_owned(),
            key => format!("the document `{key}` cannot be a row"),
        };
        let bytes = reader.read(&document.content).with_context(fault)?;
        let written = std::str::from_utf8(bytes).context("it is not text").with_context(fault)?;
        if let Some(rows) = objects(written) {
            return rows.into_iter().try_for_each(|row| each(document, row));
        }
        let value = lone_value(written, &document.extension).with_context(fault)?;
        each(document, Row::from_iter([(Name("value".into()), &*value)]))
    })
}

fn lone_value<'a>(written: &'a str, extension: &str) -> Result<Cow<'a, RawValue>> {
    let line = written.trim_end_matches(['\n', '\r']);
    // Text is a number only if it reads back the same, which `08` and `1e5` do not.
    let is_number = || line.parse::<serde_json::Number>().is_ok_and(|it| it.to_string() == line);
    Ok(match extension == ".json" || is_number() {
        true => Cow::Borrowed(serde_json::from_str(written).context("it is not valid JSON")?),
        false => Cow::Owned(to_raw_value(line)?),
    })
}

/// A list of objects, or one or more in a row.
fn objects(written: &str) -> Option<Vec<Row<'_>>> {
    match written.trim_start().as_bytes().first()? {
        b'[' => serde_json::from_str(written).ok(),
        b'{' => serde_json::Deserializer::from_str(written).into_iter().map(Result::ok).collect(),
        _ => None,
    }
}

fn text(value: &RawValue) -> Cow<'_, str> {
    match value.get() {
        "null" => "".into(),
        json if json.starts_with('"') && !json.contains('\\') => json[1..json.len() - 1].into(),
        json if json.starts_with('"') => serde_json::from_str(json).unwrap_or(json.into()),
        json => on_one_line(json),
    }
}

/// In JSON a line can break only between tokens.
fn on_one_line(json: &str) -> Cow<'_, str> {
    match json.contains(['\n', '\r']) {
        true => json.split(['\n', '\r']).map(str::trim_start).collect::<String>().into(),
        false => json.into(),
    }
}

/// A cell that a spreadsheet will not take for a formula.
fn inert(cell: Cow<'_, str>) -> Cow<'_, str> {
    let is_formula = cell.trim_start().starts_with(['=', '+', '-', '@'])
        && cell.len() > 1
        && !cell.parse::<f64>().is_ok_and(f64::is_finite);
    if is_formula { format!("'{cell}").into() } else { cell }
}
