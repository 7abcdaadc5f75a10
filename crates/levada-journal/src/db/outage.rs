//! Waiting for a database that is away.

use anyhow::{Result, ensure};
use std::error::Error as _;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const LONGEST_OUTAGE: Duration = Duration::from_secs(600);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

static IS_STOPPED: AtomicBool = AtomicBool::new(false);

/// Ends all waits for a database in this process, now and later.
pub fn stop_waiting() {
    IS_STOPPED.store(true, Ordering::Relaxed);
}

fn pauses() -> impl Iterator<Item = Duration> {
    std::iter::successors(Some(FIRST_PAUSE), |pause| Some(LONGEST_PAUSE.min(*pause * 2)))
        .take_while(|_| !IS_STOPPED.load(Ordering::Relaxed))
}

/// Repeats `attempt` while it fails in a way that may pass.
pub fn outlast<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let (mut pauses, mut began) = (pauses(), None);
    loop {
        let error = match attempt() {
            Err(error) if error.downcast_ref().is_some_and(may_pass) => error,
            result => return result,
        };
        if began.get_or_insert_with(Instant::now).elapsed() > LONGEST_OUTAGE {
            return Err(error.context("the database has been away for 10 minutes"));
        }
        match pauses.next() {
            Some(pause) => std::thread::sleep(pause),
            None => return Err(error.context("stopped waiting for the database")),
        }
    }
}

/// Asks until the answer is yes.
pub fn poll(mut ask: impl FnMut() -> Result<bool>) -> Result<()> {
    let mut pauses = pauses();
    while !ask()? {
        ensure!(pauses.next().map(std::thread::sleep).is_some(), "stopped waiting for the journal");
    }
    Ok(())
}

/// The codes are those of appendix A of PostgreSQL's manual.
pub fn may_pass(error: &postgres::Error) -> bool {
    const PASSING: [&str; 8] = [
        "08",    // connection exceptions
        "57",    // shutting down, crashed, starting up, cancelled
        "25006", // read-only, as a standby is before it is promoted
        "25P03", // idle in a transaction for too long
        "40001", // serialization failure
        "40P01", // deadlock
        "53300", // too many connections
        "55P03", // lock time-out
    ];
    if let Some(state) = error.code() {
        return PASSING.iter().any(|start| state.code().starts_with(start));
    }
    // A certificate that is not trusted shows as invalid data.
    let is_final = |kind| matches!(kind, ErrorKind::InvalidData | ErrorKind::InvalidInput);
    let cause = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    error.is_closed() || cause.is_some_and(|cause| !is_final(cause.kind()))
}
