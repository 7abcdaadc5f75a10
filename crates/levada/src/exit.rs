//! Exit statuses, and the errors that lead to them.

use crate::args::Command;
use crate::output::{self, Paint, Tone};
use crate::text;
use crate::workflow::Mistakes;
use levada_cluster::Refused;
use levada_journal::tasks::Refusal;
use levada_model::record::RunStatus;
use serde_json::json;
use std::sync::atomic::{AtomicBool, Ordering};

pub const DONE: u8 = 0;
pub const FAILED: u8 = 1;
pub const INVALID: u8 = 2;
pub const WAITING: u8 = 3;
/// As CWL runners have it.
pub const UNSUPPORTED: u8 = 33;
pub const INTERRUPTED: u8 = 130;

pub fn of_run(status: RunStatus) -> u8 {
    match status {
        RunStatus::Done => DONE,
        RunStatus::Failed => FAILED,
        RunStatus::Waiting | RunStatus::Continued => WAITING,
        RunStatus::Running | RunStatus::Interrupted => INTERRUPTED,
    }
}

/// A mistake in the workflow, an input or the command line. Any other error is the machine's.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Invalid(String);

pub fn invalid(message: impl Into<String>) -> anyhow::Error {
    Invalid(message.into()).into()
}

/// A CWL process requires what cannot be given.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsupported(pub String);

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

/// An error after an interruption, such as work that could not be saved to S3.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Interrupted(String);

pub fn from_run(error: levada_engine::Error, interrupted: &AtomicBool) -> anyhow::Error {
    match from_engine(error) {
        error if interrupted.load(Ordering::Relaxed) => Interrupted(error.to_string()).into(),
        error => error,
    }
}

/// Tells the user, and returns the exit status.
pub fn report(error: &anyhow::Error, command: &Command) -> u8 {
    if output::is_closed_pipe(error) {
        return DONE;
    }
    let mistakes = error.downcast_ref::<Mistakes>();
    let is_unsupported = error.is::<Unsupported>() || mistakes.is_some_and(|it| it.is_unsupported);
    let status = match error.downcast_ref() {
        _ if is_unsupported && matches!(command, Command::Cwl(_)) => UNSUPPORTED,
        _ if error.is::<Interrupted>() => INTERRUPTED,
        _ if mistakes.is_some() || error.is::<Invalid>() || error.is::<Refused>() => INVALID,
        Some(Refusal::Unknown(_) | Refusal::Invalid(_)) => INVALID,
        _ => FAILED,
    };
    let message = text::lines(&format!("{error:#}"));
    if command.wants_json() {
        let mut report = json!({"error": message});
        match command {
            Command::Run(_) if status == INVALID => report["status"] = "invalid".into(),
            Command::Run(_) if status == INTERRUPTED => report["status"] = "interrupted".into(),
            Command::Run(_) => report["status"] = "failed".into(),
            Command::Check(_) => {
                report["valid"] = false.into();
                report["errors"] =
                    mistakes.map_or_else(|| json!([{"message": message}]), |all| all.json.clone());
            }
            _ => {}
        }
        // The error decides the exit status, even if nobody reads of it.
        let _ = output::print_json(&report);
    }
    output::tell(&match mistakes {
        Some(mistakes) => format!("{mistakes}\n"),
        None => format!("{} {message}\n", Paint::stderr().apply(Tone::Bad, "error:")),
    });
    status
}
