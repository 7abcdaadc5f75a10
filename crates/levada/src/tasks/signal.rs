//! `levada signal`.

use super::{office, print_json};
use crate::args::{HomeArg, SignalArgs};
use crate::exit::invalid;
use crate::{output, text};
use anyhow::{Result, ensure};
use levada_model::Key;
use levada_model::question::{Fields, MOST_ANSWER_BYTES};
use serde_json::Value;
use std::io::Read;
use std::path::Path;

pub fn signal(args: &SignalArgs, home: &HomeArg) -> Result<()> {
    let mut fields = args.payload.as_deref().map(payload).transpose()?.unwrap_or_default();
    for (name, text) in &args.fields {
        let before = fields.insert(name.clone(), typed(text));
        ensure!(before.is_none(), invalid(format!("`{name}` is given twice")));
    }
    let outcome = office(home)?.signal(args, &fields)?;
    output::tell(&match outcome.delivered {
        _ if outcome.is_repeated => {
            "This event has come before, and the first stands. Give a new event an --id of its own.\n"
                .into()
        }
        _ if outcome.is_late => "This event is too late, and is ignored: the wait has ended.\n".into(),
        0 => format!(
            "Nothing waits for {} yet, so it is kept. `levada tasks --waits` lists what does wait.\n",
            text::keyed(&args.name, &Key::new(args.key.as_deref().unwrap_or_default())),
        ),
        count => format!("It answered {}.\n", text::count(count, "waiting activation")),
    });
    if args.format.json { print_json(&outcome) } else { Ok(()) }
}

/// What JSON would not keep, such as `007` or thirty digits, is text.
fn typed(text: &str) -> Value {
    let is_whole = text.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    match serde_json::from_str(text) {
        Ok(Value::Number(number)) if is_whole && number.is_f64() => text.into(),
        Ok(value) => value,
        Err(_) if text.eq_ignore_ascii_case("true") => true.into(),
        Err(_) if text.eq_ignore_ascii_case("false") => false.into(),
        Err(_) => text.into(),
    }
}

fn payload(path: &Path) -> Result<Fields> {
    let read = || {
        let source: Box<dyn Read> = match path == "-" {
            true => Box::new(std::io::stdin()),
            false => Box::new(std::fs::File::open(path)?),
        };
        // Spaces may make it longer than the limit on its fields.
        let most = 4 * MOST_ANSWER_BYTES;
        let text = std::io::read_to_string(source.take(most as u64))?;
        ensure!(text.len() < most, "it is larger than {} MiB", MOST_ANSWER_BYTES >> 20);
        Ok(serde_json::from_str(text.trim_start_matches('\u{feff}'))?)
    };
    read().map_err(|error: anyhow::Error| {
        invalid(format!("cannot read a JSON object from {}: {error}", text::path(path)))
    })
}
