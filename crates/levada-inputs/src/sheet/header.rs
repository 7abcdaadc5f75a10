//! Tells a table's header from the titles and comments above it.

use super::table::Record;
use super::{column_name, unknown_column};
use anyhow::{Result, bail, ensure};
use std::cmp::Reverse;
use std::collections::HashMap;

/// The header is looked for among so many records.
pub const HEAD_RECORDS: usize = 200;

/// For a first column that has values and no name, as pandas and R write row labels.
const UNNAMED_FIRST_COLUMN: &str = "index";

/// The record that has most of the columns that the workflow names, or else the likeliest by shape.
pub fn position(head: &[Record], wanted: &[String]) -> Option<usize> {
    let scored = head.iter().map(|record| (count_wanted(record, wanted), record.filled().count()));
    match scored.enumerate().min_by_key(|&(_, score)| Reverse(score))? {
        (_, (0, _)) => position_by_shape(head),
        (at, _) => Some(at),
    }
}

fn position_by_shape(head: &[Record]) -> Option<usize> {
    let first = head.iter().position(|record| !record.hashed)?;
    if let Some(above) = first.checked_sub(1)
        && may_be_header(&head[above], &head[first])
        && !head[above].is_comment()
    {
        return Some(above);
    }
    // Titles fill one cell each. Where most rows do, the table has one column.
    let is_wide = |record: &Record| !record.hashed && record.filled().count() > 1;
    let wide = head.iter().filter(|record| is_wide(record)).count();
    let narrow = head.iter().filter(|record| !record.hashed).count() - wide;
    let has_row_labels = head[first].cells.len() == 2 && head[first].cells[0].is_empty();
    match head.iter().position(is_wide) {
        Some(at) if wide > narrow && !has_row_labels => Some(at),
        Some(at) if at > first && follows_gap(&head[at - 1], &head[at]) => Some(at),
        _ => Some(first),
    }
}

/// Whether a line that starts with `#` has the shape of the row below it.
fn may_be_header(above: &Record, row: &Record) -> bool {
    above.hashed && above.width > 1 && above.width == row.width && above.filled().count() > 1
}

fn follows_gap(above: &Record, record: &Record) -> bool {
    record.line > above.line + 1
}

fn names(record: &Record) -> impl Iterator<Item = String> {
    record.cells.iter().enumerate().map(|(at, cell)| match cell.trim_start_matches('#') {
        name if at == 0 && !name.is_empty() => column_name(name),
        _ => column_name(cell),
    })
}

pub fn count_wanted(record: &Record, wanted: &[String]) -> usize {
    let names: Vec<_> = names(record).collect();
    wanted.iter().filter(|name| names.contains(name)).count()
}

/// The name of each column under the header `head[at]`; empty where it has none.
pub fn columns(head: &[Record], at: usize, wanted: &[String]) -> Result<Vec<String>> {
    let line = head[at].line;
    let mut columns: Vec<_> = names(&head[at]).collect();
    if columns[0].is_empty()
        && head[at + 1..].iter().any(|row| !row.hashed && !row.cells[0].is_empty())
    {
        columns[0] = UNNAMED_FIRST_COLUMN.into();
    }
    let named = || columns.iter().enumerate().filter(|(_, name)| !name.is_empty());
    if let Some(missing) = wanted.iter().find(|name| !named().any(|(_, known)| known == *name)) {
        let known: Vec<_> = named().map(|(_, name)| name.as_str()).collect();
        bail!("line {line}: {}", unknown_column(missing, &known));
    }
    let mut seen = HashMap::new();
    for (at, name) in named() {
        if let Some(first) = seen.insert(name, at + 1) {
            bail!(
                "line {line}: columns {first} and {} are both called `{name}`; rename one",
                at + 1
            );
        }
    }
    Ok(columns)
}

/// Where the workflow names no column, refuses a header that the line above could be as well.
pub fn check_unambiguous(head: &[Record], at: usize, separator_is_sure: bool) -> Result<()> {
    let [.., above, header] = &head[..=at] else { return Ok(()) };
    let may_be_one_column = !separator_is_sure && !above.hashed && above.width == 1;
    ensure!(
        header.hashed
            || follows_gap(above, header)
            || !(may_be_one_column || may_be_header(above, header)),
        "line {} or line {} could be the header; name a column under `key:` or `types:`, \
         or put a blank line above the header",
        above.line,
        header.line
    );
    Ok(())
}
