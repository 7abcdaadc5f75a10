//! `levada history`, and all else that the supervisor shows or is told.

pub mod choices;
pub mod faults;
mod render;
pub mod set;

use crate::args::{HistoryArgs, HomeArg};
use crate::exit::invalid;
use crate::output::{self, Paint};
use crate::{names, text};
use anyhow::{Result, ensure};
use levada_engine::Home;
use levada_engine::history::{self, Element, Feed, Watcher};
use levada_journal::{HistoryIsFull, Journal};
use levada_model::clock;
use levada_model::history::{Observation, Unit};
use serde_json::json;
use std::os::unix::process::parent_id;
use std::time::Duration;

const WATCH_PERIOD: Duration = Duration::from_millis(200);
const LONGEST_PATH: usize = 400;
/// Squares of values, and their sums, must stay finite.
const LARGEST_VALUE: f64 = 1e100;

pub fn history(args: &HistoryArgs, home: &HomeArg) -> Result<()> {
    let (home, path) = (home.locate()?, args.element.as_deref().unwrap_or("").trim_matches('/'));
    if args.watch {
        return watch(&home, path, args.format.json);
    }
    if !args.add.is_empty() {
        return add(&home, path, args);
    }
    let journal = crate::inspect::journal_of(&home)?;
    let read = |under| journal.as_ref().map_or(Ok(Vec::new()), |it| history::read(it, under));
    let elements = read(path)?;
    if elements.is_empty() && !path.is_empty() {
        return Err(names::unknown("element", path, read("")?.iter().map(|it| it.path.as_str())));
    }
    match &journal {
        Some(journal) if args.forget => forget(journal, path, args.format.json),
        _ if args.format.json => output::print_json(&elements.iter().map(Element::json).collect()),
        _ if elements.is_empty() => {
            output::tell("the history is empty; runs that last a second or more feed it\n");
            Ok(())
        }
        _ if elements.len() == 1 && elements[0].path == path => {
            output::print(&render::one(&elements[0]))
        }
        _ => output::print(&render::tree(&elements, Paint::stdout())),
    }
}

fn forget(journal: &Journal, path: &str, json: bool) -> Result<()> {
    ensure!(!path.is_empty(), invalid("name the element or branch to forget"));
    let count = journal.forget_elements(path)?;
    output::tell(&format!("forgot {}\n", text::count(count as u64, "element")));
    if json { output::print_json(&json!({"forgotten": count})) } else { Ok(()) }
}

fn add(home: &Home, path: &str, args: &HistoryArgs) -> Result<()> {
    let is_sound = path.len() <= LONGEST_PATH && path.split('/').all(|it| history::part(it) == it);
    let rule =
        "an element is a path such as lab/freezer, of at most 400 bytes and 100 characters a part";
    ensure!(is_sound, invalid(rule));
    let unit = history::unit_of(path);
    let not_uptime = "only an element whose last part is `uptime` takes --censored";
    ensure!(!args.censored || unit == Unit::Uptime, invalid(not_uptime));
    let mut feed = Feed::default();
    args.size.into_iter().for_each(|size| feed.size(path, size.into()));
    for word in &args.add {
        let value = value_of(word, unit).map_err(invalid)?;
        feed.push(path, Observation { time: clock::now(), value, censored: args.censored });
    }
    let added =
        feed.append_to(&crate::exchange::journal_to_write(home)?).map_err(refusal_if_full)?;
    for Element { ring, .. } in &added {
        if args.size.is_some_and(|size| usize::from(size) != ring.size()) {
            output::warn(&format!("`{path}` is not new, and goes on keeping {}", ring.size()));
        }
    }
    if args.format.json {
        output::print_json(&added.iter().map(Element::json).collect())
    } else {
        Ok(())
    }
}

fn refusal_if_full(error: anyhow::Error) -> anyhow::Error {
    if error.is::<HistoryIsFull>() {
        return invalid(format!("{error}; `levada history ELEMENT --forget` makes room"));
    }
    error
}

fn value_of(word: &str, unit: Unit) -> Result<f64, String> {
    let value = match (word.parse::<f64>(), unit) {
        (Ok(number), _) => number,
        (_, Unit::Seconds | Unit::Uptime) => levada_lang::parse_duration(word)?.as_secs_f64(),
        (_, Unit::Bytes) => levada_lang::parse_size(word)? as f64,
        _ => return Err(format!("`{word}` is not a number")),
    };
    let range = match unit {
        Unit::Number => -LARGEST_VALUE..=LARGEST_VALUE,
        Unit::Share => 0.0..=1.0,
        _ => 0.0..=LARGEST_VALUE,
    };
    let outside = || format!("`{word}` is not between {:e} and {:e}", range.start(), range.end());
    range.contains(&value).then_some(value).ok_or_else(outside)
}

/// Prints what there is, and then each change. It may start before the home or the element exists.
fn watch(home: &Home, path: &str, json: bool) -> Result<()> {
    let (mut watcher, mut journal, server) = (Watcher::new(path), None, parent_id());
    while !HomeArg::is_served() || parent_id() == server {
        match &journal {
            None => journal = crate::inspect::journal_of(home)?,
            Some(journal) => {
                let line =
                    |it: &Element| if json { format!("{}\n", it.json()) } else { render::line(it) };
                output::print(&watcher.changes(journal)?.iter().map(line).collect::<String>())?;
            }
        }
        std::thread::sleep(WATCH_PERIOD);
    }
    Ok(())
}
