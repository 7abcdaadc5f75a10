//! `levada logs`.

use super::View;
use super::activations::{fate_name, record_of, title};
use super::in_key_order::InKeyOrder;
use crate::args::{HomeArg, ReportArgs};
use crate::output::{self, JsonList, Paint, Stdout, Tone};
use crate::text;
use anyhow::Result;
use levada_model::record::{Entry, Fate};
use levada_model::{Content, Key, StepId};
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::io::{ErrorKind, Write};

#[derive(Serialize, Deserialize)]
struct Log {
    state: String,
    printed: Option<Content>,
    failure: Option<String>,
}

pub fn logs(args: &ReportArgs, home: &HomeArg) -> Result<()> {
    let target = &args.target;
    let view = View::open(home, &target.run)?;
    let step = view.step(&target.step)?;
    let logs = match target.key.as_deref().map(Key::new) {
        Some(key) => one_log(&view, step, key, target.round)?,
        None => all_logs(&view, step, target.round)?,
    };
    let name = &view.plan()[step].name;
    let headed = target.key.is_none() && !logs.keys().all(Key::is_empty);
    let (paint, mut list, mut silent) = (Paint::stdout(), JsonList::default(), true);
    output::with_stdout(|stdout| {
        logs.for_each(|key, round, Log { state, printed, failure }| {
            let log = view.read_log(printed.as_ref())?;
            silent &= log.is_empty() && failure.is_none();
            if args.format.json {
                let item = json!({
                    "step": name, "key": key, "round": round,
                    "state": state, "log": log, "failure": failure,
                });
                return list.push(stdout, &item);
            }
            if headed {
                let heading = format!("==> {}: {state}", title(name, &key, round));
                writeln!(stdout, "{}", paint.apply(Tone::Bold, &heading))?;
            }
            write_block(stdout, &log)?;
            if let Some(message) = failure {
                write!(stdout, "{} ", paint.apply(Tone::Bad, "failed:"))?;
                write_block(stdout, &message)?;
            }
            Ok(())
        })?;
        if args.format.json { list.end(stdout) } else { Ok(()) }
    })?;
    if silent && !args.format.json {
        let title = text::keyed(name, &Key::new(target.key.as_deref().unwrap_or_default()));
        output::tell(&format!("{title} has logged nothing in run {}\n", view.run.id.0));
    }
    Ok(())
}

fn write_block(stdout: &mut Stdout, block: &str) -> std::io::Result<()> {
    text::lines(block).lines().try_for_each(|line| writeln!(stdout, "{line}"))
}

fn one_log(view: &View, step: StepId, key: Key, round: Option<u32>) -> Result<InKeyOrder<Log>> {
    let mut logs = InKeyOrder::new();
    let running = view.is_running(step, &key) && round.is_none();
    match view.activation(step, &key, round)? {
        Some(entry) if !(running && entry.round > 0) => {
            logs.push(entry.key.clone(), entry.round, &ended_log(view, &entry)?)?;
        }
        _ => match live_log(view, step, &key)? {
            Some(log) => logs.push(key, 0, &log)?,
            None => return Err(view.no_activation(step, &key, round)),
        },
    }
    Ok(logs)
}

/// Leaves out what ended well and printed nothing.
fn all_logs(view: &View, step: StepId, round: Option<u32>) -> Result<InKeyOrder<Log>> {
    let mut logs = InKeyOrder::new();
    view.journal.entries(view.run.id, step, |entry| {
        let log = ended_log(view, &entry)?;
        let running = entry.round > 0 && round.is_none() && view.is_running(step, &entry.key);
        let wanted = round.is_none_or(|round| round == entry.round) && !running;
        if wanted && (log.printed.is_some() || log.failure.is_some()) {
            logs.push(entry.key, entry.round, &log)?;
        }
        Ok(())
    })?;
    for problem in &view.progress().problems {
        if problem.step == step && problem.key.is_none() {
            let failure = Some(problem.failure.message.clone());
            logs.push(Key::default(), 0, &Log { state: "failed".into(), printed: None, failure })?;
        }
    }
    for (_, key) in view.progress().running.iter().filter(|(own, _)| *own == step) {
        if let Some(log) = live_log(view, step, key)? {
            logs.push(key.clone(), 0, &log)?;
        }
    }
    Ok(logs)
}

fn ended_log(view: &View, entry: &Entry) -> Result<Log> {
    let record = record_of(&entry.fate).map(|id| view.journal.record(id)).transpose()?;
    let failure = match &entry.fate {
        Fate::Failed { failure, .. } => Some(failure.message.clone()),
        _ => None,
    };
    let printed = record.and_then(|record| record.attempt.log).map(|log| *log);
    Ok(Log { state: fate_name(&entry.fate).into(), printed, failure })
}

/// Of an activation that runs now, or did when the latest run was killed.
fn live_log(view: &View, step: StepId, key: &Key) -> Result<Option<Log>> {
    if !view.is_latest {
        return Ok(None);
    }
    let printed = match fs_err::read(levada_worker::live_log_path(
        &view.home.live_logs(view.run.id),
        step,
        key,
    )) {
        Ok(bytes) => Some(Content::inline(&bytes)),
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        Err(_) if view.is_running(step, key) => None,
        Err(_) => return Ok(None),
    };
    let state = if view.is_live() { "running" } else { "interrupted" };
    Ok(Some(Log { state: state.into(), printed, failure: None }))
}

impl View {
    pub(super) fn read_log(&self, log: Option<&Content>) -> Result<String> {
        let Some(log) = log else { return Ok(String::new()) };
        Ok(String::from_utf8_lossy(self.home.store().reader().read(log)?).into_owned())
    }
}
