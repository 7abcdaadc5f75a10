//! A table with a row for each fault, as people and their tools save one.

use super::faults::{LATEST_DATE, MOST_FAULTS, NamedLog, Row};
use anyhow::{Context, Result, bail, ensure};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// So many lines of titles and comments may come before the headings.
const MOST_TITLES: usize = 20;
/// Headings are compared in lower case, by their letters and digits.
const MACHINE: [&str; 7] =
    ["machine", "machineid", "node", "nodeid", "nodename", "host", "hostname"];
const START: [&str; 6] = ["start", "starttime", "timestart", "startdate", "started", "startedat"];
const END: [&str; 6] = ["end", "endtime", "timeend", "enddate", "ended", "endedat"];
/// A heading with a word that starts so probably says when the machine came back.
const LIKE_AN_END: [&str; 9] =
    ["end", "stop", "finish", "until", "repair", "recover", "resolved", "duration", "downtime"];
const NOT_REPAIRED: [&str; 8] = ["", "-", "na", "n/a", "nan", "null", "none", "unknown"];
/// The numbers that spreadsheets have for the days of 1982 to 2064.
const SPREADSHEET_DAYS: std::ops::Range<f64> = 30_000.0..60_000.0;

/// `None` if it has no headings for a machine and a start.
pub fn parse(bytes: &[u8]) -> Option<Result<NamedLog>> {
    let text = encoding_rs::UTF_8.decode(bytes).0.replace("\r\n", "\n").replace('\r', "\n");
    let mut rest = text.as_str();
    for lines_before in 0..=MOST_TITLES {
        let (line, after) = rest.split_once('\n').unwrap_or((rest, ""));
        for separator in SEPARATORS {
            let Some(Ok(headings)) = records(line, separator).next() else { continue };
            let has = |names: &[&str]| !columns(&headings, names).is_empty();
            if has(&MACHINE) && has(&START) {
                return Some(read(&headings, (after, lines_before as u64 + 1), separator));
            }
        }
        rest = after;
    }
    None
}

fn records(text: &str, separator: u8) -> csv::StringRecordsIntoIter<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
    builder.from_reader(text.as_bytes()).into_records()
}

fn columns(headings: &csv::StringRecord, names: &[&str]) -> Vec<usize> {
    let plain = |at: usize| headings[at].to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    (0..headings.len()).filter(|&at| names.contains(&plain(at).as_str())).collect()
}

fn only_column(headings: &csv::StringRecord, names: &[&str]) -> Result<Option<usize>> {
    match columns(headings, names)[..] {
        [a, b, ..] => {
            bail!("both `{}` and `{}` could be a fault's {}", &headings[a], &headings[b], names[0])
        }
        ref found => Ok(found.first().copied()),
    }
}

fn is_like_an_end(heading: &str) -> bool {
    let heading = heading.to_lowercase();
    let mut words = heading.split(|c: char| !c.is_alphanumeric());
    words.any(|word| LIKE_AN_END.iter().any(|stem| word.starts_with(stem)))
}

/// A fault as it is written. It has no end if it was never repaired.
struct Written {
    line: u64,
    machine: String,
    start: String,
    end: Option<String>,
}

/// The `body` comes after so many lines.
fn read(
    headings: &csv::StringRecord,
    (body, lines_before): (&str, u64),
    separator: u8,
) -> Result<NamedLog> {
    let machine = *columns(headings, &MACHINE).first().context("it has no column `machine`")?;
    let start = only_column(headings, &START)?.context("it has no column `start`")?;
    let (end, mut warnings) = (only_column(headings, &END)?, Vec::new());
    if end.is_none() {
        if let Some(heading) = headings.iter().find(|it| is_like_an_end(it)) {
            bail!(
                "it has no column `end`, and `{heading}` would be ignored; \
                 give the times of repair as `end`, or remove that column"
            );
        }
        warnings.push("it has no column `end`, so each fault is taken to be repaired at once");
    }
    let mut written = Vec::new();
    for record in records(body, separator) {
        let record = record?;
        // The position is that of the empty lines before it, if there are any.
        let (line, byte) = record.position().map_or((0, 0), |it| (it.line(), it.byte() as usize));
        let empty = body.as_bytes().iter().skip(byte).take_while(|&&it| it == b'\n').count();
        let line = lines_before + line + empty as u64;
        let (cells, expected, first) = (record.len(), headings.len(), record.get(0).unwrap_or(""));
        let is_comment = first.starts_with("# ") || (first.starts_with('#') && cells != expected);
        if is_comment || record.iter().all(str::is_empty) {
            continue;
        }
        ensure!(cells == expected, "line {line} has {cells} cells for {expected} headings");
        ensure!(!record[machine].is_empty(), "line {line} names no machine");
        // Two names could differ in just what was lost.
        ensure!(
            !record[machine].contains(char::REPLACEMENT_CHARACTER),
            "line {line} is not in the UTF-8 encoding; save the file as CSV UTF-8"
        );
        ensure!(written.len() < MOST_FAULTS, "it has over a million faults");
        let end = Some(&record[end.unwrap_or(start)]);
        let end = end.filter(|cell| !NOT_REPAIRED.iter().any(|it| it.eq_ignore_ascii_case(cell)));
        let (machine, start) = (record[machine].to_owned(), record[start].to_owned());
        written.push(Written { line, machine, start, end: end.map(str::to_owned) });
    }
    let is_dated = is_dated(&written);
    let rows = written.into_iter().map(|it| it.row(is_dated)).collect::<Result<Vec<_>>>()?;
    if rows.iter().all(|(_, start, _)| SPREADSHEET_DAYS.contains(start)) {
        warnings.push("its times are read as seconds; if a spreadsheet's days, save them as dates");
    }
    Ok(NamedLog { warnings, ..NamedLog::new(rows, is_dated)? })
}

/// `20260101` may be a date or seconds, so the whole table decides: few counts look like dates.
fn is_dated(written: &[Written]) -> bool {
    let cells = || written.iter().flat_map(|it| std::iter::once(&it.start).chain(&it.end));
    cells().any(|cell| cell.parse::<f64>().is_err() && date(cell).is_some())
        || 2 * cells().filter(|cell| compact_date(cell).is_some()).count() > cells().count()
}

impl Written {
    fn row(self, is_dated: bool) -> Result<Row> {
        let Self { line, machine, start, end } = self;
        let time = |cell: &str| seconds(cell, is_dated).with_context(|| format!("line {line}"));
        let (start, end) = (time(&start)?, end.map_or(Ok(f64::INFINITY), |end| time(&end))?);
        ensure!(start <= end, "line {line}: the fault of `{machine}` ends before it starts");
        Ok((machine, start, end))
    }
}

fn seconds(cell: &str, is_dated: bool) -> Result<f64> {
    if is_dated && let Some(seconds) = date(cell) {
        return Ok(seconds);
    }
    let Ok(number) = cell.parse::<f64>() else {
        bail!("`{cell}` is neither a date, such as 2026-01-31 14:00, nor seconds");
    };
    ensure!(!is_dated, "`{cell}` is not a date, as other times are; write all in one way");
    ensure!(
        number < LATEST_DATE || !number.is_finite(),
        "`{cell}` is too large for seconds; if it is milliseconds since 1970, divide by 1000"
    );
    ensure!((0.0..LATEST_DATE).contains(&number), "`{cell}` is negative or too large");
    Ok(number)
}

/// The time of day, or its seconds, may be left out.
fn date(cell: &str) -> Option<f64> {
    if cell.parse::<f64>().is_ok() {
        return compact_date(cell);
    }
    let text = cell.trim_end_matches(" UTC").replacen(' ', "T", 1).replace('/', "-");
    let padded = |rest| crate::time::parse(&format!("{}{rest}", text.trim_end_matches('Z')));
    let micros = crate::time::parse(&text).or_else(|| padded(":00"));
    Some(micros.or_else(|| padded("T00:00:00"))? as f64 / 1e6)
}

/// `20260131`, perhaps with hours, minutes and seconds.
fn compact_date(cell: &str) -> Option<f64> {
    let has_shape = matches!(cell.len(), 8 | 10 | 12 | 14)
        && cell.bytes().all(|it| it.is_ascii_digit())
        && ("1970".."2100").contains(&cell);
    let digits = has_shape.then(|| format!("{cell:0<14}"))?;
    Some(crate::time::parse(&format!("{}T{}+0000", &digits[..8], &digits[8..]))? as f64 / 1e6)
}
