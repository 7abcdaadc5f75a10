//! Turns the cells of a text table or a worksheet into named fields.

use super::header::{self, HEAD_RECORDS};
use super::{Fields, quoted};
use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Map, Value};

/// As in Excel.
pub const MAX_COLUMNS: usize = 16_384;
/// How the names of the sections of an Illumina sample sheet end.
const SECTIONS: [&str; 5] = ["header", "reads", "manifests", "settings", "data"];

/// A row that is not blank.
pub struct Record {
    pub line: u64,
    /// Trimmed, and up to the last that is filled.
    pub cells: Vec<String>,
    /// How many cells were written, empty ones included.
    pub width: usize,
    /// It is a line of text that starts with `#`.
    pub hashed: bool,
}

impl Record {
    pub fn filled(&self) -> impl Iterator<Item = &String> {
        self.cells.iter().filter(|cell| !cell.is_empty())
    }

    /// `# text` or `## text`, unlike `#name`.
    pub fn is_comment(&self) -> bool {
        let after_mark = self.cells[0].strip_prefix('#').filter(|_| self.hashed);
        after_mark.is_some_and(|text| text.starts_with([' ', '#']))
    }

    /// `[Data]` alone, as an Illumina sample sheet starts each of its sections.
    pub fn is_section_heading(&self) -> bool {
        matches!(&self.cells[..], [only] if only.starts_with('[') && only.ends_with(']'))
    }

    /// Whether it ends the rows of a section. A spreadsheet pads a heading with separators, which
    /// makes it look like a row with one cell filled, so then only its name can tell.
    fn ends_section(&self) -> Result<bool> {
        if !self.is_section_heading() {
            return Ok(false);
        }
        let name = self.cells[0].trim_matches(['[', ']']).to_lowercase();
        let is_known = SECTIONS.iter().any(|known| name.rsplit('_').next() == Some(known));
        ensure!(
            is_known || self.width == 1,
            "line {} has only {}, which could be a row or the heading of another section; \
             fill in another cell of a row, or end a heading's name with `_Data`",
            self.line,
            quoted(&self.cells[0])
        );
        Ok(true)
    }

    fn looks_like_totals(&self) -> bool {
        let mut cells = self.filled().peekable();
        let is_label = |cell: &String| {
            ["total", "totals", "grand total", "sum"]
                .iter()
                .any(|label| cell.trim_end_matches(':').eq_ignore_ascii_case(label))
        };
        cells.next().is_some_and(is_label)
            && cells.peek().is_some()
            && cells.all(|cell| is_number(cell))
    }
}

pub fn is_number(cell: &str) -> bool {
    cell.replace(',', ".").parse().is_ok_and(f64::is_finite)
}

pub struct Table {
    records: Records,
    columns: Vec<String>,
    header_line: u64,
    /// The line of the latest row, if that looked like totals.
    totals_line: Option<u64>,
}

type Records = Box<dyn Iterator<Item = Result<Record>> + Send>;

impl Table {
    pub fn new(
        mut records: impl Iterator<Item = Result<Record>> + Send + 'static,
        wanted: &[String],
        separator_is_sure: bool,
    ) -> Result<Self> {
        let mut head = Vec::new();
        let mut comments_only = true;
        while head.len() < HEAD_RECORDS {
            let Some(record) = records.next().transpose()? else { break };
            // However many comments come first, only the last few could be the header.
            comments_only &= record.hashed;
            if comments_only && head.len() == HEAD_RECORDS / 2 {
                head.remove(0);
            }
            head.push(record);
        }
        let (mut columns, mut header_line, mut is_section) = (Vec::new(), 0, false);
        if let Some(at) = header::position(&head, wanted) {
            if wanted.is_empty() {
                header::check_unambiguous(&head, at, separator_is_sure)?;
            }
            is_section = header::starts_section(&head, at);
            if is_section {
                header::check_only_section(&head, at, wanted)?;
            }
            (columns, header_line) = (header::columns(&head, at, wanted)?, head[at].line);
            head.drain(..=at);
            header::check_no_units(&head)?;
        } else {
            head.clear();
        }
        let mut records: Records = Box::new(head.into_iter().map(Ok).chain(records));
        if is_section {
            let within = |record: Record| Ok((!record.ends_section()?).then_some(record));
            records = Box::new(records.map_while(move |it| it.and_then(within).transpose()).fuse());
        }
        Ok(Self { records, columns, header_line, totals_line: None })
    }

    fn read(&mut self) -> Result<Option<Fields>> {
        while let Some(record) = self.records.next().transpose()? {
            let is_remark = record.hashed && record.width == 1 && self.columns.len() > 1;
            if record.is_comment() || is_remark {
                continue;
            }
            self.check(&record)?;
            self.totals_line = record.looks_like_totals().then_some(record.line);
            let cells = record.cells.into_iter().chain(std::iter::repeat(String::new()));
            let named = self.columns.iter().zip(cells).filter(|(name, _)| !name.is_empty());
            let mut fields = Map::with_capacity(self.columns.len());
            fields.extend(named.map(|(name, cell)| (name.clone(), Value::String(cell))));
            return Ok(Some((record.line, fields)));
        }
        self.totals_line.take().map_or(Ok(None), |line| {
            Err(anyhow!(
                "line {line} looks like a row of totals; remove it, or move it up if it is data"
            ))
        })
    }

    fn check(&self, record: &Record) -> Result<()> {
        let (line, header_line) = (record.line, self.header_line);
        ensure!(
            !record.hashed,
            "line {line} starts with {}, which could be a comment or data; \
             put a space after the `#` of a comment, or put data in double quotes",
            quoted(&record.cells[0])
        );
        ensure!(
            record.width > 1 || self.columns.len() == 1,
            "line {line} has one cell, {}, and the header on line {header_line} has {}; \
             separate its cells as the header does, or start a comment with `# `",
            quoted(&record.cells[0]),
            self.columns.len()
        );
        let has_name = |at: usize| self.columns.get(at).is_some_and(|name| !name.is_empty());
        let mut cells = record.cells.iter().enumerate();
        if let Some((at, cell)) = cells.find(|(at, cell)| !cell.is_empty() && !has_name(*at)) {
            bail!(
                "line {line} has {} in column {}, which has no name on line {header_line}; name \
                 every column, also one of R's row names, or quote a cell that holds the \
                 separator. If line {header_line} is \
                 not the header, name one of the header's columns under `key:` or `types:`",
                quoted(cell),
                at + 1
            );
        }
        let is_name = |(cell, name): (&String, &String)| cell.eq_ignore_ascii_case(name);
        ensure!(
            record.cells.len() == 1
                || record.cells.len() != self.columns.len()
                || !record.cells.iter().zip(&self.columns).all(is_name),
            "line {line} repeats the header of line {header_line}; remove it"
        );
        Ok(())
    }
}

impl Iterator for Table {
    type Item = Result<Fields>;

    fn next(&mut self) -> Option<Result<Fields>> {
        self.read().transpose()
    }
}
