//! Tables of Galaxy's job metrics, as its benchmarking tool writes them.

use super::trace::{Task, Trace, bytes, nanos, quoted};
use crate::cause::UNEXPLAINED;
use anyhow::{Context, Result};
use csv::StringRecord;
use serde_json::Value;
use std::collections::HashSet;

/// Each column has gone by several names.
type Column = &'static [&'static str];
const ID: Column = &["id"];
const TOOL: Column = &["tool_id", "tool"];
const VERSION: Column = &["tool version"];
const STATE: Column = &["state"];
const INPUTS: Column = &["inputs"];
const MACHINE: Column = &["cloud"];
const CORES: Column = &["galaxy_slots", "slots"];
const MEGABYTES: Column = &["galaxy_memory_mb", "memory"];
const SECONDS: Column = &["runtime_seconds", "runtime (sec)"];
const PEAK: Column = &["memory.max_usage_in_bytes", "memory.peak", "memory max usage (bytes)"];

struct Row<'a> {
    header: &'a StringRecord,
    cells: StringRecord,
}

/// A table that covers several kinds of machine may have more than one of a column's names.
fn positions(header: &StringRecord, column: Column) -> impl Iterator<Item = usize> {
    (0..header.len())
        .filter(move |&at| column.iter().any(|known| header[at].eq_ignore_ascii_case(known)))
}

fn open(text: &str) -> Option<(StringRecord, csv::Reader<&[u8]>)> {
    b",\t;".iter().find_map(|&separator| {
        let mut builder = csv::ReaderBuilder::new();
        let mut reader =
            builder.delimiter(separator).trim(csv::Trim::All).from_reader(text.as_bytes());
        let header = reader.headers().ok()?.clone();
        let has = |column| positions(&header, column).next().is_some();
        (has(TOOL) && has(STATE)).then_some((header, reader))
    })
}

/// `None` if the text is no such table.
pub fn parse(text: &str) -> Option<Result<Trace>> {
    open(text).map(|(header, reader)| read(&header, reader))
}

fn read(header: &StringRecord, reader: csv::Reader<&[u8]>) -> Result<Trace> {
    let (mut tasks, mut seen, mut repeated, mut unfinished) = (Vec::new(), HashSet::new(), 0, 0);
    for cells in reader.into_records() {
        let row = Row { header, cells: cells? };
        let line = row.cells.position().map_or(0, |position| position.line());
        // Each Galaxy server numbers its own jobs.
        let id = match (row.text(ID), row.text(MACHINE)) {
            (Some(id), Some(cloud)) => format!("{id}@{cloud}"),
            (Some(id), None) => id.to_owned(),
            (None, _) => format!("line-{line}"),
        };
        match row.task(id).with_context(|| format!("line {line}"))? {
            Some(task) if seen.insert(task.id.clone()) => tasks.push(task),
            Some(_) => repeated += 1,
            None => unfinished += 1,
        }
    }
    let notes = [
        ("left out as neither `ok` nor `error`", unfinished),
        ("left out as listed before", repeated),
    ];
    let notes = notes.iter().filter(|it| it.1 > 0).map(|(what, count)| format!("{what}: {count}"));
    let (format, name) = ("Galaxy job metrics".into(), "galaxy".into());
    Ok(Trace { format, name, tasks, notes: notes.collect(), ..Trace::default() })
}

impl Row<'_> {
    fn text(&self, column: Column) -> Option<&str> {
        positions(self.header, column)
            .filter_map(|at| self.cells.get(at))
            .find(|cell| !cell.is_empty())
    }

    fn number(&self, column: Column) -> Result<Option<f64>> {
        let parse = |cell: &str| {
            let number = cell.parse().ok().filter(|it: &f64| it.is_finite() && *it >= 0.0);
            number.with_context(|| format!("{} is not a number of 0 or more", quoted(cell)))
        };
        self.text(column).map(parse).transpose()
    }

    fn task(&self, id: String) -> Result<Option<Task>> {
        let error = match self.text(STATE).unwrap_or_default().to_ascii_lowercase().as_str() {
            "ok" => None,
            "error" | "failed" => Some(UNEXPLAINED.to_owned()),
            _ => return Ok(None),
        };
        // A tool's id ends with its name and version, after its tool shed if it has one.
        let tool = self.text(TOOL).context("the job has no tool")?;
        let (tool, version) = match tool.rsplit_once('/') {
            Some((path, version)) => (path.rsplit('/').next().unwrap_or(path), Some(version)),
            None => (tool, self.text(VERSION)),
        };
        let whole =
            |column| Ok::<_, anyhow::Error>(self.number(column)?.map(|it| Value::from(it as u64)));
        let meta = [
            ("coreCount", whole(CORES)?),
            ("grantedMegabytes", whole(MEGABYTES)?),
            ("version", version.map(Value::from)),
            ("inputs", self.text(INPUTS).map(Value::from)),
        ];
        Ok(Some(Task {
            id,
            step: tool.into(),
            nanos: self.number(SECONDS)?.map(|it| nanos("its run time", it)).transpose()?,
            peak_memory: bytes(|| "its memory".into(), self.number(PEAK)?.unwrap_or(0.0))?,
            machine: self.text(MACHINE).map(str::to_owned),
            measures: meta
                .into_iter()
                .filter_map(|(name, it)| Some((name.to_owned(), it?)))
                .collect(),
            error,
            ..Task::default()
        }))
    }
}
