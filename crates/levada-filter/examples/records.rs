//! Filters for JSON records with an `id` and a `text`. The argument picks one:
//! `filter: ./records shout`.

use levada_filter::{Call, Filter, Output, Result, Stateful};
use serde::{Deserialize, Serialize};
use std::process::ExitCode;

#[derive(Serialize, Deserialize)]
struct Record {
    id: i64,
    text: String,
}

fn parse(call: &Call) -> Result {
    call.emit(Output::json(&call.only()?.json::<Record>()?)?)
}

fn shout(call: &Call) -> Result {
    let Record { id, text } = call.only()?.json()?;
    call.emit(Output::json(&Record { id, text: text.to_uppercase() })?)
}

fn measure(call: &Call) -> Result {
    let Record { id, text } = call.only()?.json()?;
    call.emit(Output::json(&(id + text.bytes().filter(|&byte| byte == b'E').count() as i64))?)
}

/// Gathers a collection of numbers.
fn total(call: &Call) -> Result {
    let numbers = call.only_collection()?.map(|member| member?.json::<i64>());
    call.emit(Output::json(&numbers.sum::<Result<i64>>()?)?)
}

/// Makes many documents of one: a record's words that have at least `shortest` bytes.
fn words(call: &Call) -> Result {
    let (record, shortest): (Record, usize) = (call.only()?.json()?, call.param("shortest")?);
    let words = record.text.split_whitespace().filter(|word| word.len() >= shortest);
    for (word, number) in words.zip(1..) {
        call.emit(Output::text(word).key(number).meta("record", call.key()?))?;
    }
    Ok(())
}

/// Emits the sum so far for each number, and the whole sum to the stream `last`.
#[derive(Serialize, Deserialize)]
struct RunningTotal(i64);

impl Stateful for RunningTotal {
    fn start(_: &Call) -> Result<Self> {
        Ok(Self(0))
    }

    fn call(&mut self, call: &Call) -> Result {
        self.0 += call.only()?.json::<i64>()?;
        call.emit(Output::json(&self.0)?)
    }

    fn finish(self, call: &Call) -> Result {
        call.emit(Output::json(&self.0)?.to("last"))
    }
}

fn main() -> ExitCode {
    match std::env::args().nth(1).as_deref() {
        Some("parse") => Filter::new().serve(parse),
        Some("shout") => Filter::new().serve(shout),
        Some("measure") => Filter::new().serve(measure),
        Some("total") => Filter::new().serve(total),
        Some("words") => Filter::new().param("shortest").keys().serve(words),
        Some("running-total") => Filter::new().serve_checkpointed::<RunningTotal>(),
        _ => {
            eprintln!("usage: records parse|shout|measure|total|words|running-total");
            ExitCode::from(2)
        }
    }
}
