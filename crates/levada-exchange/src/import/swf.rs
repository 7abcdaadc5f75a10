//! Batch systems' job logs in the Standard Workload Format.

use super::trace::{Task, Trace, bytes, nanos, quoted};
use crate::cause::UNEXPLAINED;
use anyhow::{Context, Result, ensure};
use serde_json::Value;

const FIELDS: usize = 18;
const FAILED: f64 = 0.0;
const COMPLETED: f64 = 1.0;

/// By its first line, which is a comment or a job.
pub fn is_swf(text: &str) -> bool {
    let first = text.trim_start().lines().next().unwrap_or_default();
    first.starts_with(';') || numbers(first).is_ok()
}

pub fn parse(text: &str) -> Result<Trace> {
    let header = |name: &str| {
        let comments = text.lines().filter_map(|line| line.trim_start().strip_prefix(';'));
        let mut fields = comments.filter_map(|comment| comment.split_once(':'));
        fields.find(|(field, _)| field.trim().eq_ignore_ascii_case(name)).map(|it| it.1.trim())
    };
    let epoch = header("UnixStartTime").and_then(|it| it.parse().ok()).unwrap_or(0.0);
    let name = header("Computer").unwrap_or("jobs").to_owned();
    let format = format!("SWF {}", header("Version").unwrap_or_default()).trim_end().to_owned();
    let (mut tasks, mut unfinished) = (Vec::new(), 0);
    for (line, number) in text.lines().map(str::trim).zip(1..) {
        if !line.is_empty() && !line.starts_with(';') {
            match job(line, epoch).with_context(|| format!("line {number}"))? {
                Some(task) => tasks.push(task),
                None => unfinished += 1,
            }
        }
    }
    let note = || format!("left out as neither completed nor failed: {unfinished}");
    let notes = Vec::from_iter((unfinished > 0).then(note));
    Ok(Trace { format, name, tasks, notes, ..Trace::default() })
}

/// A negative one is not on record.
fn numbers(line: &str) -> Result<[Option<f64>; FIELDS]> {
    let number = |word: &str| {
        let number = word.parse().ok().filter(|it: &f64| it.is_finite());
        let number = number.with_context(|| format!("{} is not a number", quoted(word)))?;
        Ok((number >= 0.0).then_some(number))
    };
    let numbers: Vec<_> =
        line.split_whitespace().take(FIELDS + 1).map(number).collect::<Result<_>>()?;
    numbers.try_into().ok().context("a job must have 18 fields")
}

fn job(line: &str, epoch: f64) -> Result<Option<Task>> {
    let [
        id,
        submitted,
        waited,
        ran,
        cores,
        _,
        used,
        asked @ ..,
        status,
        user,
        group,
        program,
        queue,
        partition,
        _,
        _,
    ] = numbers(line)?;
    let [asked_cores, asked_seconds, asked_memory] = asked;
    if status != Some(FAILED) && status != Some(COMPLETED) {
        return Ok(None);
    }
    let micros = |seconds: f64| Ok::<_, anyhow::Error>(nanos("a time", seconds)? / 1000);
    let submitted = submitted.map(|it| it + epoch);
    let started = submitted.map(|it| it + waited.unwrap_or(0.0));
    ensure!(id.is_some(), "the job has no number");
    // Only what was known on submission goes into the meta, since risks are learned from that.
    let amounts = [
        ("coreCount", asked_cores.or(cores)),
        ("requestedSeconds", asked_seconds),
        ("requestedKilobytes", asked_memory),
    ];
    let names = [
        ("user", user),
        ("group", group),
        ("program", program),
        ("queue", queue),
        ("partition", partition),
    ];
    let amounts = amounts.map(|(name, it)| (name, it.map(|it| Value::from(it as u64))));
    let names = names.map(|(name, it)| (name, it.map(|it| Value::from(it.to_string()))));
    let known = |(name, value): (&str, Option<Value>)| Some((name.to_owned(), value?));
    let peak = used.unwrap_or(0.0) * 1024.0 * cores.unwrap_or(1.0);
    Ok(Some(Task {
        id: id.unwrap_or_default().to_string(),
        step: "job".into(),
        submitted: submitted.map(micros).transpose()?,
        started: started.map(micros).transpose()?,
        nanos: ran.map(|it| nanos("its run time", it)).transpose()?,
        peak_memory: bytes(|| "its memory".into(), peak)?,
        measures: amounts.into_iter().chain(names).filter_map(known).collect(),
        error: (status == Some(FAILED)).then(|| UNEXPLAINED.into()),
        ..Task::default()
    }))
}
