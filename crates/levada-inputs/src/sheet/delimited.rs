//! CSV, TSV and their relatives: finds the separator and splits lines into cells.
//!
//! The `csv` crate takes any input as valid, so one unclosed quote would swallow the rows below it.

use super::header::{self, HEAD_RECORDS};
use super::table::{MAX_COLUMNS, Record, Table};
use super::text::{Line, Lines, MAX_ROW_BYTES, check_row_size};
use anyhow::{Result, bail, ensure};
use std::cmp::Reverse;
use std::path::Path;

const SEPARATORS: [char; 4] = [',', '\t', ';', '|'];

pub fn open(path: &Path, named_csv: bool, wanted: &[String]) -> Result<Table> {
    let mut lines = Lines::open(path)?;
    let (mut head, mut filled, mut bytes) = (Vec::new(), 0, 0);
    while filled < HEAD_RECORDS && bytes < MAX_ROW_BYTES {
        let Some(line) = lines.next().transpose()? else { break };
        filled += usize::from(!line.1.trim().is_empty() && !line.1.starts_with('#'));
        bytes += line.1.len() + size_of::<Line>();
        head.push(line);
    }
    let declared = head.first().and_then(|(_, text)| declared_separator(text));
    head.drain(..usize::from(declared.is_some()));
    let separator = declared.unwrap_or_else(|| likeliest_separator(&head, wanted));
    let is_sure = declared.is_some() || separator == '\t' || (named_csv && separator == ',');
    Table::new(Records { lines: head.into_iter().map(Ok).chain(lines), separator }, wanted, is_sure)
}

/// Excel's `sep=;`.
fn declared_separator(line: &str) -> Option<char> {
    let line = line.trim_start_matches('"').to_ascii_lowercase();
    line.strip_prefix("sep=")?.chars().next().filter(|c| !c.is_alphanumeric() && *c != '"')
}

fn likeliest_separator(head: &[Line], wanted: &[String]) -> char {
    // A table that is too wide cannot be scored, and must not pass for a single column.
    let is_too_wide = |separator: &char| {
        let rows = head.iter().filter(|(_, text)| !text.is_empty() && !text.starts_with('#'));
        rows.map(|(_, text)| text.matches(*separator).count()).min() >= Some(MAX_COLUMNS)
    };
    if let Some(separator) = SEPARATORS.into_iter().find(is_too_wide) {
        return separator;
    }
    let score = |separator| {
        let records = Records { lines: head.iter().cloned().map(Ok), separator };
        let records: Vec<_> = records.map_while(Result::ok).collect();
        let (names, rows) = records[header::position(&records, wanted)?..].split_first()?;
        let fits = rows.iter().filter(|row| row.width == names.width).count();
        let found = header::count_wanted(names, wanted);
        // Cells hold tabs far less often than they hold any other separator.
        Some((found, names.width > 1, fits, Reverse(names.line), separator == '\t', names.width))
    };
    SEPARATORS.into_iter().min_by_key(|&separator| Reverse(score(separator))).unwrap_or(',')
}

/// The records that are not blank.
struct Records<L> {
    lines: L,
    separator: char,
}

impl<L: Iterator<Item = Result<Line>>> Iterator for Records<L> {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        loop {
            let record = self.lines.next()?.and_then(|line| self.split(line));
            if !record.as_ref().is_ok_and(|record| record.cells.is_empty()) {
                return Some(record);
            }
        }
    }
}

impl<L: Iterator<Item = Result<Line>>> Records<L> {
    fn split(&mut self, (line, mut text): Line) -> Result<Record> {
        let hashed = text.trim_start_matches(' ').starts_with('#');
        let (mut cells, mut at) = (Vec::new(), 0);
        loop {
            let start = text.len() - text[at..].trim_start_matches(' ').len();
            // A comment's quotes need not pair up.
            let is_quoted = !hashed && text[start..].starts_with('"');
            let close = if is_quoted { self.closing_quote(line, &mut text, start)? } else { start };
            let end = text[close..].find(self.separator).map_or(text.len(), |end| close + end);
            cells.push(match is_quoted {
                true if cells.is_empty() && text[close + 1..end].starts_with(" \"") => bail!(
                    "line {line} has its cells separated by spaces; separate them by commas or \
                     tabs, as R's `write.csv` does"
                ),
                true if !text[close + 1..end].trim().is_empty() => bail!(
                    "line {line}: text follows the closing quote of cell {}; look for a quote \
                     that is not closed, and within quotes write a quote twice",
                    cells.len() + 1
                ),
                true => text[start + 1..close].trim().replace("\"\"", "\""),
                false => text[start..end].trim().to_owned(),
            });
            ensure!(
                cells.len() <= MAX_COLUMNS,
                "line {line} is past the limit of {MAX_COLUMNS} columns"
            );
            if end == text.len() {
                break;
            }
            at = end + self.separator.len_utf8();
        }
        let width = cells.len();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        Ok(Record { line, cells, width, hashed })
    }

    /// Adds further lines to `text` until the quote at `open` is closed.
    fn closing_quote(&mut self, line: u64, text: &mut String, open: usize) -> Result<usize> {
        let mut at = open + 1;
        loop {
            match text[at..].find('"').map(|quote| at + quote) {
                Some(quote) if text[quote + 1..].starts_with('"') => at = quote + 2,
                Some(quote) => return Ok(quote),
                None => {
                    let Some((_, more)) = self.lines.next().transpose()? else {
                        bail!("line {line}: a quote is never closed; close it or remove it");
                    };
                    at = text.len();
                    text.extend(["\n", &more]);
                    check_row_size(line, text.len())?;
                }
            }
        }
    }
}
