//! What a trace says, whatever its format.

use anyhow::{Result, ensure};
use levada_journal::Machine;
use levada_model::{Digest, Meta};

#[derive(Default)]
pub struct Trace {
    /// Of its text.
    pub digest: Digest,
    pub format: String,
    pub name: String,
    /// The name and version of what ran it.
    pub system: Option<(String, String)>,
    /// Microseconds since 1970.
    pub started: Option<u64>,
    pub makespan_nanos: Option<u64>,
    pub machines: Vec<Machine>,
    pub tasks: Vec<Task>,
    /// What the user should know of how it was read.
    pub notes: Vec<String>,
}

#[derive(Default)]
pub struct Task {
    pub id: String,
    pub step: String,
    /// The ids of the tasks that it is said to follow.
    pub parents: Vec<String>,
    pub inputs: Vec<File>,
    pub outputs: Vec<File>,
    /// When it joined a batch system's queue.
    pub submitted: Option<u64>,
    pub started: Option<u64>,
    pub nanos: Option<u64>,
    pub peak_memory: u64,
    pub machine: Option<String>,
    pub measures: Meta,
    /// Why it failed, if it did.
    pub error: Option<String>,
}

#[derive(Clone)]
pub struct File {
    pub name: String,
    pub size: u64,
}

const MOST_SECONDS: f64 = 100.0 * 365.25 * 86_400.0;
const MOST_SIZE: f64 = (1_u64 << 53) as f64;

pub fn nanos(what: &str, seconds: f64) -> Result<u64> {
    ensure!(seconds >= 0.0, "{what} is negative ({seconds} s)");
    ensure!(seconds <= MOST_SECONDS, "{what} is over 100 years");
    Ok((seconds * 1e9).round() as u64)
}

pub fn bytes(what: impl Fn() -> String, size: f64) -> Result<u64> {
    ensure!(size >= 0.0, "{} is negative ({size} bytes)", what());
    ensure!(size <= MOST_SIZE, "{} is over 8 PiB", what());
    Ok(size as u64)
}

/// For a task's id or a file's name, which are copied for each link.
pub fn check_length(name: &str) -> Result<()> {
    ensure!(name.len() <= 8 << 10, "the name {} is longer than 8 KiB", quoted(name));
    Ok(())
}

/// A piece of a trace, as a message shows it.
pub fn quoted(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(120)];
    format!("`{}{}`", start.escape_debug(), if start == text { "" } else { "…" })
}

/// A name that can be shown and typed as it is.
pub fn plain_name(name: &str) -> Result<String> {
    ensure!(name.len() <= 1024, "the name {} is longer than 1,024 bytes", quoted(name));
    let plain = |c: char| if c.is_alphanumeric() || "-./:+".contains(c) { c } else { '_' };
    Ok(if name.is_empty() { "_".into() } else { name.chars().map(plain).collect() })
}
