//! `levada import`.

use crate::args::{HomeArg, ImportArgs};
use crate::exit::{self, invalid};
use crate::history::faults;
use crate::output::{self, Paint, Tone};
use crate::text;
use anyhow::{Context, Result, bail, ensure};
use levada_engine::Home;
use levada_exchange::import::{self, Found, MOST_BYTES, PastRun};
use levada_journal::Journal;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::path::Path;

/// In a directory, so many files of up to this size are tried for one to suggest.
const FILES_TRIED: usize = 20;
const LARGEST_TRIED: u64 = 16 << 20;

pub fn import(args: &ImportArgs, home: &HomeArg) -> Result<u8> {
    let remote = "a server does not import traces; give --home a folder on this machine";
    ensure!(!home.is_remote(), invalid(remote));
    let mut importer = Importer { home: home.locate()?, journal: None, json: args.format.json };
    let (mut reports, mut logs) = (Vec::new(), BTreeMap::new());
    for file in &args.files {
        reports.push(match read(file, args) {
            Ok(Imported::Run(past)) => importer.add(file, &past)?,
            Ok(Imported::Faults(log)) if args.replay.is_empty() => {
                let first = *logs.entry(faults::branch(file)).or_insert(file);
                if first == file {
                    faults::add(&journal_to_write(&importer.home)?, file, &log, args)?
                } else {
                    let first = text::path(first);
                    refuse(file, &format!("it would replace {first}; give it another name"))
                }
            }
            Ok(Imported::Faults(named)) => faults::replay(file, &named, args)?,
            Err(error) => refuse(file, &shown(error)),
        });
    }
    let is_any_refused = reports.iter().any(|report| report["status"] == "refused");
    if args.format.json {
        output::print_json(&reports.into())?;
    }
    Ok(if is_any_refused { exit::INVALID } else { exit::DONE })
}

/// The error is ready to be shown.
pub fn read_trace(path: &Path) -> Result<PastRun, String> {
    open(path).and_then(import::read).and_then(PastRun::new).map_err(shown)
}

/// The parser's own messages quote a value whole.
fn shown(error: anyhow::Error) -> String {
    text::clip(&text::line(&format!("{error:#}")), 600).into_owned()
}

fn open(path: &Path) -> Result<std::fs::File> {
    if path.is_dir() {
        let example = importable_in(path).map(|file| format!(", such as {}", text::path(&file)));
        bail!("it is a directory; name a file in it{}", example.unwrap_or_default());
    }
    let file = std::fs::File::open(path)?;
    ensure!(file.metadata()?.len() <= MOST_BYTES as u64, "it is larger than 1 GiB");
    Ok(file)
}

fn importable_in(directory: &Path) -> Option<std::path::PathBuf> {
    let entries = walkdir::WalkDir::new(directory).max_depth(1).sort_by_file_name();
    let files = entries.into_iter().flatten().map(walkdir::DirEntry::into_path);
    let small =
        files.filter(|it| it.metadata().is_ok_and(|it| it.is_file() && it.len() <= LARGEST_TRIED));
    small.take(FILES_TRIED).find(|file| open(file).and_then(import::read_any).is_ok())
}

enum Imported {
    Run(Box<PastRun>),
    Faults(import::faults::NamedLog),
}

fn read(path: &Path, args: &ImportArgs) -> Result<Imported> {
    match import::read_any(open(path)?)? {
        Found::Faults(log) => faults::fit(log, args).map(Imported::Faults),
        Found::Trace(_) if !args.replay.is_empty() => bail!("only a fault log can be replayed"),
        Found::Trace(trace) => Ok(Imported::Run(Box::new(PastRun::new(*trace)?))),
    }
}

fn refuse(file: &Path, message: &str) -> Value {
    let label = Paint::stderr().apply(Tone::Bad, "error:");
    output::tell(&format!("{label} cannot import {}: {message}\n", text::path(file)));
    json!({"file": file.to_string_lossy(), "status": "refused", "error": message})
}

struct Importer {
    home: Home,
    /// Opened for the first file that is sound, so that bad ones make no home.
    journal: Option<Journal>,
    json: bool,
}

impl Importer {
    fn add(&mut self, file: &Path, past: &PastRun) -> Result<Value> {
        let journal = match &mut self.journal {
            Some(journal) => journal,
            None => self.journal.insert(journal_to_write(&self.home)?),
        };
        let _turn = self.home.upkeep_turn()?;
        let name = self.home.name_of(&std::path::absolute(file)?);
        let (run, is_new) = past.add_to(journal, &name).context("cannot write the journal")?;
        let (plan, shown) = (&past.run.plan, text::path(file));
        let tasks = crate::standing::ended(&crate::standing::total(&past.run.progress.tallies));
        if !self.json {
            let (tasks, steps) =
                (text::count(tasks, "task"), text::count(plan.steps.len() as u64, "step"));
            // Unlike standard output, this cannot end the import when nobody reads it.
            output::tell(&match is_new {
                true => format!("{shown}: run {} of {}, {tasks} in {steps}\n", run.0, plan.name),
                false => format!("{shown}: already imported as run {}\n", run.0),
            });
            let notes = past.notes.iter().filter(|_| is_new);
            notes.for_each(|note| output::warn(&format!("{shown}: {note}")));
        }
        Ok(json!({
            "file": file.to_string_lossy(), "status": if is_new { "imported" } else { "unchanged" },
            "run": run, "workflow": plan.name, "format": past.run.import.format,
            "tasks": tasks, "steps": plan.steps.len(), "warnings": past.notes,
        }))
    }
}

/// Only a new home is held, and only while it is made: a live run does not stand in the way.
pub fn journal_to_write(home: &Home) -> Result<Journal> {
    let refused = |error: anyhow::Error| invalid(format!("{error:#}"));
    let is_new = home.journal().map_err(refused)?.is_none();
    let _hold = is_new.then(|| home.hold("making it")).transpose().map_err(refused)?;
    home.journal_to_write()
}
