//! Tells a table's header from the titles and comments above it.

use super::table::{Record, is_number};
use super::{column_name, quoted, unknown_column};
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
    // Titles fill one cell each, above a table most of whose rows fill more.
    let is_wide = |record: &Record| !record.hashed && record.filled().count() > 1;
    let Some(at) = head.iter().position(is_wide) else { return Some(first) };
    let rows = || head[at..].iter().filter(|record| !record.hashed);
    let wide = rows().filter(|record| is_wide(record)).count();
    let is_table = (wide > 1 || head[first].width > 1) && wide * 2 > rows().count();
    let has_row_labels = head[first].cells.len() == 2 && head[first].cells[0].is_empty();
    // One column of numbers with decimal commas looks wide too.
    let is_data = head[at].filled().all(|cell| is_number(cell))
        || (has_row_labels && !follows_gap(&head[first], &head[at]));
    Some(if is_table && !is_data { at } else { first })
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

/// Whether `head[at]` is the header of a section, whose rows end where the next section starts.
pub fn starts_section(head: &[Record], at: usize) -> bool {
    head[at].filled().count() > 1 && head[..at].last().is_some_and(Record::is_section_heading)
}

/// Refuses a section's header if that of another section has the named columns too.
pub fn check_only_section(head: &[Record], at: usize, wanted: &[String]) -> Result<()> {
    let fits = |other: usize| count_wanted(&head[other], wanted) == count_wanted(&head[at], wanted);
    let fitting = (0..head.len()).filter(|&other| starts_section(head, other) && fits(other));
    let names = Vec::from_iter(fitting.map(|other| quoted(&head[other - 1].cells[0])));
    if names.len() > 1 {
        bail!(
            "the section {} could be the table; under `key:` or `types:`, name a column \
             that only one of them has",
            names.join(" or ")
        );
    }
    Ok(())
}

/// Where the workflow names no column, refuses a header that its neighbour could be as well.
pub fn check_unambiguous(head: &[Record], at: usize, separator_is_sure: bool) -> Result<()> {
    let header = &head[at];
    let is_one_column = header.filled().count() == 1;
    let above = head[..at].last().filter(|above| {
        let may_name_one_column = above.width == 1
            && if above.hashed { is_one_column && !above.is_comment() } else { !separator_is_sure };
        !header.hashed
            && !follows_gap(above, header)
            && (may_name_one_column || may_be_header(above, header))
    });
    // A title and a gap above one column look like a header and a gap above its rows.
    let below = head.get(at + 1).filter(|below| is_one_column && follows_gap(header, below));
    if let Some(rival) = above.or(below) {
        bail!(
            "line {} or line {} could be the header; name one of its columns under `key:` or `types:`",
            rival.line.min(header.line),
            rival.line.max(header.line)
        );
    }
    Ok(())
}

/// Refuses a first row that has no first cell, and only words where the other rows have numbers.
pub fn check_no_units(rows: &[Record]) -> Result<()> {
    let [first, others @ ..] = rows else { return Ok(()) };
    let has_number =
        |row: &Record, at: usize| row.cells.get(at).is_some_and(|cell| is_number(cell));
    let is_unit = |at| !has_number(first, at) && others.iter().all(|row| has_number(row, at));
    let start = |row: &Record| row.cells.iter().position(|cell| !cell.is_empty());
    let is_indented = !others.is_empty() && others.iter().all(|row| start(row) < start(first));
    ensure!(
        !is_indented || !(0..first.cells.len()).all(|at| first.cells[at].is_empty() || is_unit(at)),
        "line {} looks like a row of units; remove it, or move it down if it is data",
        first.line
    );
    Ok(())
}
