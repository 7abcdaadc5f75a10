//! The two output streams, colour and tables.

use crate::text;
use anyhow::Result;
use std::io::{BufWriter, IsTerminal, StdoutLock, Write};
use unicode_width::UnicodeWidthStr;

pub type Stdout = BufWriter<StdoutLock<'static>>;

/// Gives `write` a buffered standard output, and flushes it.
pub fn with_stdout(write: impl FnOnce(&mut Stdout) -> Result<()>) -> Result<()> {
    let mut stdout = BufWriter::with_capacity(64 << 10, std::io::stdout().lock());
    write(&mut stdout)?;
    Ok(stdout.flush()?)
}

pub fn print(data: &str) -> Result<()> {
    with_stdout(|stdout| Ok(stdout.write_all(data.as_bytes())?))
}

pub fn print_json(value: &serde_json::Value) -> Result<()> {
    print(&format!("{value:#}\n"))
}

/// Writes to standard error. A run must go on when nobody reads that any more.
pub fn tell(message: &str) {
    let _ = std::io::stderr().write_all(message.as_bytes());
}

pub fn warn(warning: &str) {
    let label = Paint::stderr().apply(Tone::Warning, "warning:");
    tell(&format!("{label} {}\n", text::lines(warning)));
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<std::io::Error>()
        .is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe)
}

/// Whether the stream goes to something that understands escape sequences.
pub fn is_screen(stream: &impl IsTerminal) -> bool {
    stream.is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

#[derive(Clone, Copy)]
pub enum Tone {
    Plain = 0,
    Bold = 1,
    Dim = 2,
    Bad = 31,
    Good = 32,
    Warning = 33,
    Busy = 36,
}

/// Colours text for one stream, if that is a terminal and `NO_COLOR` is not set.
#[derive(Clone, Copy)]
pub struct Paint {
    pub enabled: bool,
}

impl Paint {
    pub fn of(stream: &impl IsTerminal) -> Self {
        let refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { enabled: is_screen(stream) && !refused }
    }

    pub fn stdout() -> Self {
        Self::of(&std::io::stdout())
    }

    pub fn stderr() -> Self {
        Self::of(&std::io::stderr())
    }

    pub fn apply(self, tone: Tone, text: &str) -> String {
        if self.enabled { format!("\x1b[{}m{text}\x1b[0m", tone as u8) } else { text.to_owned() }
    }
}

/// Aligns rows under a heading. A heading that starts with `>` sets its column to the right.
pub fn table(headings: &[&str], rows: Vec<Vec<String>>, paint: Paint) -> String {
    let names: Vec<_> = headings.iter().map(|name| name.trim_start_matches('>').into()).collect();
    let width = |column: usize| rows.iter().chain([&names]).map(|row| row[column].width()).max();
    let widths: Vec<_> = (0..names.len()).filter_map(width).collect();
    let align = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).zip(headings).map(|((cell, &width), heading)| {
            if heading.starts_with('>') {
                format!("{cell:>width$}")
            } else {
                text::pad(cell, width)
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let mut table = paint.apply(Tone::Dim, &align(&names)) + "\n";
    table.extend(rows.iter().map(|row| align(row) + "\n"));
    table
}

/// Writes a JSON list one item at a time, each on a line.
#[derive(Default)]
pub struct JsonList {
    begun: bool,
}

impl JsonList {
    pub fn push(&mut self, stdout: &mut Stdout, item: &impl serde::Serialize) -> Result<()> {
        stdout.write_all(if std::mem::replace(&mut self.begun, true) { b",\n" } else { b"[\n" })?;
        Ok(serde_json::to_writer(stdout, item).map_err(std::io::Error::from)?)
    }

    pub fn end(self, stdout: &mut Stdout) -> Result<()> {
        Ok(stdout.write_all(if self.begun { b"\n]\n" } else { b"[]\n" })?)
    }
}
