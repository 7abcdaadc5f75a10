//! The top left corner of a table.

use super::Preview;
use levada_model::value_text;
use serde_json::Value;

pub const MOST_ROWS: usize = 200;
pub const MOST_COLUMNS: usize = 60;

fn corner(
    mut columns: Vec<String>,
    rows: impl Iterator<Item = Vec<String>>,
    is_cut: bool,
) -> Preview {
    let mut rows: Vec<_> = rows.take(MOST_ROWS + 1).collect();
    let width = rows.iter().map(Vec::len).fold(columns.len(), usize::max);
    let is_cut = is_cut || rows.len() > MOST_ROWS || width > MOST_COLUMNS;
    rows.truncate(MOST_ROWS);
    let width = width.min(MOST_COLUMNS);
    rows.iter_mut().chain([&mut columns]).for_each(|row| row.resize(width, String::new()));
    let note = is_cut.then(|| format!("The first {} rows and {width} columns.", rows.len()));
    Preview::Table { columns, rows, note }
}

/// The separator is the one that the heading has most of; `usual` wins a tie.
pub fn delimited(text: &str, usual: u8, is_cut: bool) -> Option<Preview> {
    let unquoted: String = text.lines().next()?.split('"').step_by(2).collect();
    let count = |separator: &u8| unquoted.bytes().filter(|byte| byte == separator).count();
    let separator = [b';', b'\t', b',', usual].into_iter().max_by_key(count)?;
    let mut reader = csv::ReaderBuilder::new();
    let reader = reader.delimiter(separator).flexible(true).has_headers(false);
    let records = reader.from_reader(text.as_bytes()).into_records().map_while(Result::ok);
    let mut rows = records.map(|record| record.iter().map(str::to_owned).collect());
    Some(corner(rows.next()?, rows, is_cut))
}

pub fn json_lines(text: &str, is_cut: bool) -> Option<Preview> {
    let lines = text.lines().filter(|line| !line.trim().is_empty()).take(MOST_ROWS + 1);
    let items: Result<Vec<_>, _> = lines.map(serde_json::from_str).collect();
    objects(&items.ok()?, is_cut)
}

pub fn objects(items: &[Value], is_cut: bool) -> Option<Preview> {
    let objects: Option<Vec<_>> = items.iter().take(MOST_ROWS + 1).map(Value::as_object).collect();
    let (objects, mut columns) = (objects?, Vec::new());
    for name in objects.iter().flat_map(|object| object.keys()) {
        if columns.len() <= MOST_COLUMNS && !columns.contains(name) {
            columns.push(name.clone());
        }
    }
    let cell = |value: Option<&Value>| value.map(value_text).unwrap_or_default().into_owned();
    let rows = objects.iter().map(|it| columns.iter().map(|name| cell(it.get(name))).collect());
    (!columns.is_empty()).then(|| corner(columns.clone(), rows, is_cut))
}
