//! Excel workbooks: picks the worksheet, and reads each cell as text.

use super::header::{self, HEAD_RECORDS};
use super::table::{MAX_COLUMNS, Record, Table};
use super::{column_name, quoted_list};
use anyhow::{Context, Result, bail, ensure};
use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Style, Xlsx};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

const MAX_UNPACKED_BYTES: u64 = 256 << 20;
const MAX_CELLS: usize = 5_000_000;
const NOT_A_WORKBOOK: &str =
    "this is no .xlsx workbook, or it is damaged or has a password; save it again";

type Workbook = Xlsx<BufReader<File>>;

pub fn open(path: &Path, worksheet: Option<&str>, wanted: &[String]) -> Result<Table> {
    let mut file = BufReader::new(File::open(path)?);
    ensure!(
        fits_unpacked(&mut file).context(NOT_A_WORKBOOK)?,
        "unpacked, the workbook is past the limit of {} MiB; save the table as CSV",
        MAX_UNPACKED_BYTES >> 20
    );
    let mut workbook = Xlsx::new(file).context(NOT_A_WORKBOOK)?;
    let name = match worksheet {
        Some(name) => named_worksheet(&workbook, name)?,
        None => likeliest_worksheet(&mut workbook, wanted)?,
    };
    let mut read = || {
        check_formulas(&mut workbook, &name)?;
        let records = records(&mut workbook, &name, usize::MAX)?;
        Table::new(records.into_iter().map(Ok), wanted, true)
    };
    read().with_context(|| format!("worksheet `{name}`"))
}

/// Unpacks every part, as the sizes that an archive states may be missing or false.
fn fits_unpacked(file: &mut BufReader<File>) -> Result<bool> {
    let mut archive = zip::ZipArchive::new(file)?;
    let mut left = MAX_UNPACKED_BYTES;
    for position in 0..archive.len() {
        let part = archive.by_index(position)?;
        if part.size() > left {
            return Ok(false);
        }
        let size = std::io::copy(&mut part.take(left + 1), &mut std::io::sink())?;
        let Some(rest) = left.checked_sub(size) else { return Ok(false) };
        left = rest;
    }
    Ok(true)
}

fn named_worksheet(workbook: &Workbook, name: &str) -> Result<String> {
    let names: Vec<_> = workbook.sheets_metadata().iter().map(|sheet| &*sheet.name).collect();
    let found = names.iter().find(|known| column_name(known) == column_name(name));
    found
        .map(|&found| found.to_owned())
        .with_context(|| format!("no worksheet `{name}`; the workbook has {}", quoted_list(&names)))
}

/// The visible one that has the columns that the workflow names, or else the only table.
fn likeliest_worksheet(workbook: &mut Workbook, wanted: &[String]) -> Result<String> {
    let mut scored = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ == SheetType::WorkSheet && sheet.visible == SheetVisible::Visible {
            let head = records(workbook, &sheet.name, HEAD_RECORDS)?;
            let score = header::position(&head, wanted)
                .map(|at| (header::count_wanted(&head[at], wanted), head[at].filled().count() > 1));
            scored.push((score, sheet.name));
        }
    }
    let best = scored.iter().map(|(score, _)| *score).max().context("no worksheet is visible")?;
    let names: Vec<_> =
        scored.iter().filter(|(s, _)| *s == best).map(|(_, name)| &**name).collect();
    ensure!(
        names.len() == 1 || best.is_none(),
        "the table could be on any of the worksheets {}; choose one with `sheet:`",
        quoted_list(&names)
    );
    Ok(names[0].into())
}

/// Programs write formulas without their results, which would read as empty cells.
fn check_formulas(workbook: &mut Workbook, name: &str) -> Result<()> {
    let mut cells = workbook.worksheet_cells_reader(name)?;
    while let Some(cell) = cells.next_cell_with_formula()? {
        if let (Some(formula), DataRef::Empty) = (cell.formula, cell.value) {
            bail!(
                "line {}, column {}: the formula `={formula}` has no saved result; \
                 open the workbook in a spreadsheet program and save it",
                u64::from(cell.pos.0) + 1,
                u64::from(cell.pos.1) + 1
            );
        }
    }
    Ok(())
}

/// The first `limit` rows that are not blank.
fn records(workbook: &mut Workbook, name: &str, limit: usize) -> Result<Vec<Record>> {
    let merged = workbook.merge_cells_by_sheet_name(name)?;
    let mut cells = workbook.worksheet_cells_reader(name)?;
    let mut grid = Grid::default();
    while let Some((cell, style)) = cells.next_cell_with_style_id()? {
        let (row, column) = cell.get_position();
        let text = cell_text(cell.get_value(), cells.styles().get(style));
        grid.set(u64::from(row) + 1, column as usize, text.trim())?;
        if grid.records.len() > limit {
            grid.records.pop();
            break;
        }
    }
    // A cell that is merged downwards is seen to belong to each of its rows.
    for area in merged {
        let (top, column) = (u64::from(area.start.0) + 1, area.start.1 as usize);
        let first = grid.records.partition_point(|record| record.line < top);
        let past = grid.records.partition_point(|record| record.line <= u64::from(area.end.0) + 1);
        let top_record = grid.records.get(first).filter(|record| record.line == top);
        let text =
            top_record.and_then(|record| record.cells.get(column)).cloned().unwrap_or_default();
        for below in first + 1..past {
            grid.set(grid.records[below].line, column, &text)?;
        }
    }
    Ok(grid.records)
}

#[derive(Default)]
struct Grid {
    records: Vec<Record>,
    cells: usize,
    bytes: u64,
}

impl Grid {
    fn set(&mut self, line: u64, column: usize, text: &str) -> Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        let at = self.records.partition_point(|record| record.line < line);
        if self.records.get(at).is_none_or(|record| record.line != line) {
            // Every row of a worksheet has all its cells.
            let record = Record { line, cells: Vec::new(), width: MAX_COLUMNS, hashed: false };
            self.records.insert(at, record);
        }
        let cells = &mut self.records[at].cells;
        let width = cells.len().max(column + 1);
        self.cells += width - cells.len();
        self.bytes += text.len() as u64;
        ensure!(
            self.cells <= MAX_CELLS && self.bytes <= MAX_UNPACKED_BYTES,
            "the table is past the limit of {MAX_CELLS} cells or {} MiB; save it as CSV",
            MAX_UNPACKED_BYTES >> 20
        );
        cells.resize(width, String::new());
        cells[column] = text.into();
        Ok(())
    }
}

fn cell_text(value: &DataRef, style: Option<&Style>) -> String {
    let format = style.and_then(|style| style.number_format.as_ref());
    let format = format.map_or("", |format| &format.format_code);
    match value {
        DataRef::Empty => String::new(),
        DataRef::SharedString(text) => (*text).into(),
        DataRef::String(text) | DataRef::DurationIso(text) => text.clone(),
        DataRef::DateTimeIso(text) => text.trim_end_matches("T00:00:00").replace('T', " "),
        DataRef::Int(number) => number_text(*number as f64, format),
        DataRef::Float(number) => number_text(*number, format),
        DataRef::Bool(true) => "TRUE".into(),
        DataRef::Bool(false) => "FALSE".into(),
        DataRef::DateTime(moment) => moment_text(moment),
        DataRef::Error(error) => error.to_string(),
    }
}

fn number_text(number: f64, format: &str) -> String {
    if number.fract() == 0.0 {
        // The format `000` is how a spreadsheet shows 8 as `008`.
        let digits =
            if format.bytes().all(|byte| byte == b'0') { format.len().min(255) } else { 0 };
        return format!("{number:0digits$}");
    }
    // Spreadsheets show 15 significant digits, which hides the error in 0.1 + 0.2.
    format!("{number:.14e}").parse().unwrap_or(number).to_string()
}

fn moment_text(moment: &ExcelDateTime) -> String {
    if moment.is_duration() || moment.as_f64() < 1.0 {
        let sign = if moment.as_f64() < 0.0 { "-" } else { "" };
        return sign.to_owned()
            + &clock_text((moment.as_f64().abs() * 86_400_000.0).round() as u64);
    }
    let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
    let date = format!("{year:04}-{month:02}-{day:02}");
    let seconds = u64::from(hour) * 3600 + u64::from(minute) * 60 + u64::from(second);
    match seconds * 1000 + u64::from(milli) {
        0 => date,
        millis => format!("{date} {}", clock_text(millis)),
    }
}

fn clock_text(millis: u64) -> String {
    let seconds = millis / 1000;
    let clock = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    if millis.is_multiple_of(1000) { clock } else { format!("{clock}.{:03}", millis % 1000) }
}
