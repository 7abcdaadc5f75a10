//! Exit statuses, and the errors that lead to them.

use crate::output::{self, Paint, Tone};
use crate::text;

pub const DONE: u8 = 0;
pub const FAILED: u8 = 1;
pub const INVALID: u8 = 2;
pub const INTERRUPTED: u8 = 130;

/// A mistake in the workflow, an input or the command line. Any other error is the machine's.
#[derive(Debug)]
struct Invalid(String);

impl std::fmt::Display for Invalid {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Invalid {}

pub fn invalid(message: impl Into<String>) -> anyhow::Error {
    Invalid(message.into()).into()
}

pub fn from_engine(error: levada_engine::Error) -> anyhow::Error {
    match error {
        _ if let Some(error) = error.full_disk() => {
            anyhow::anyhow!(
                "{error:#}\nthe disk is full; free some space, then give the same command again"
            )
        }
        levada_engine::Error::Invalid(error) => invalid(format!("{error:#}")),
        // Flattened, so that a filter's closed pipe is not taken for that of our own output.
        levada_engine::Error::Fault(error) => anyhow::anyhow!("{error:#}"),
    }
}

/// Tells the user, and returns the exit status.
pub fn report(error: &anyhow::Error) -> u8 {
    if output::is_closed_pipe(error) {
        return DONE;
    }
    if let Some(mistakes) = error.downcast_ref::<crate::workflow::Mistakes>() {
        output::tell(&format!("{mistakes}\n"));
        return INVALID;
    }
    let label = Paint::stderr().apply(Tone::Bad, "error:");
    output::tell(&format!("{label} {}\n", text::lines(&format!("{error:#}"))));
    if error.is::<Invalid>() { INVALID } else { FAILED }
}
