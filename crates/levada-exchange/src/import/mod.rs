//! Reading a trace, and making a past run of it.

mod dax;
mod fault_table;
pub mod faults;
mod galaxy;
mod links;
mod outline;
mod past_run;
mod swf;
mod trace;
mod unpack;
mod wfformat;

pub use links::{Links, link};
pub use past_run::{PastRun, TaskOutline};
pub use trace::{File, Task, Trace};
pub use unpack::MOST_BYTES;

use anyhow::{Context, Result, bail};
use levada_model::Digest;
use std::io::Read;

const UNKNOWN: &str = "it is neither WfFormat (JSON) nor DAX (XML), nor a table of faults, nor a job log of SWF or Galaxy";
const MOST_DEPTH: usize = 64;
const MOST_TASKS: usize = 2_000_000;

pub enum Found {
    Trace(Box<Trace>),
    Faults(faults::NamedLog),
}

/// Reads WfFormat, DAX, SWF or Galaxy's job metrics, plain or gzipped, whichever the bytes are.
pub fn read(source: impl Read) -> Result<Trace> {
    match read_any(source)? {
        Found::Trace(trace) => Ok(*trace),
        Found::Faults(_) => bail!("it is a log of faults, and has no workflow"),
    }
}

/// The same, or a fault log.
pub fn read_any(source: impl Read) -> Result<Found> {
    let bytes = unpack::unpack(source)?;
    let table =
        |otherwise: &'static str| fault_table::parse(&bytes).context(otherwise)?.map(Found::Faults);
    let Ok(text) = std::str::from_utf8(&bytes) else { return table("it is not UTF-8 text") };
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let mut trace = match text.trim_start().bytes().next() {
        Some(b'[') => return faults::parse_events(text).map(Found::Faults),
        Some(b'{') => wfformat::parse(text)?,
        Some(b'<') => dax::parse(text)?,
        Some(_) if swf::is_swf(text) => swf::parse(text)?,
        Some(_) => match galaxy::parse(text) {
            Some(trace) => trace?,
            None => return table(UNKNOWN),
        },
        None => bail!("it is empty"),
    };
    trace.digest = Digest::of(&bytes);
    Ok(Found::Trace(Box::new(trace)))
}
