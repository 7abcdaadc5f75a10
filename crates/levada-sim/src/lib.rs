//! Drives the real core through random workflows, schedules and faults, all made from one seed.
//!
//! `generating` makes a workflow, `scenario` runs it again and again on one `home`, each run by the
//! `driver` of one machine or on a `fleet`, and compares the results with those of the `reference`.

mod advice;
mod agenda;
mod behaviour;
mod bookings;
mod conditions;
mod driver;
mod fleet;
mod generating;
mod home;
mod log;
mod random;
mod reference;
pub mod scale;
mod scenario;
mod trace;
mod worker;
mod workflow;

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use trace::Trace;

/// A mistake for the simulated driver to make, which the checks must catch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bug {
    /// Commits records without syncing the store first.
    RecordBeforeSync,
    /// Ends the run although a rebuilt document came out different.
    NoStartingOver,
    /// Leaves the bytes of each step's second input out of its fingerprints.
    BlindFingerprint,
    /// Recalls collected bytes as if they were there.
    TrustDropped,
    /// Recalls no choice of a `first`.
    ForgetChoices,
    /// Takes the commits of a server that has lost its lease.
    NoFencing,
    /// Commits records without waiting for the workers' uploads.
    RecordBeforeUpload,
    /// Does not say which files were lost with a worker.
    SilentLoss,
    /// Does not say what a worker has done for the last coordinator.
    IgnoreClaims,
}

impl Bug {
    pub const ALL: [Bug; 9] = [
        Bug::RecordBeforeSync,
        Bug::NoStartingOver,
        Bug::BlindFingerprint,
        Bug::TrustDropped,
        Bug::ForgetChoices,
        Bug::NoFencing,
        Bug::RecordBeforeUpload,
        Bug::SilentLoss,
        Bug::IgnoreClaims,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Bug::RecordBeforeSync => "record-before-sync",
            Bug::NoStartingOver => "no-starting-over",
            Bug::BlindFingerprint => "blind-fingerprint",
            Bug::TrustDropped => "trust-dropped",
            Bug::ForgetChoices => "forget-choices",
            Bug::NoFencing => "no-fencing",
            Bug::RecordBeforeUpload => "record-before-upload",
            Bug::SilentLoss => "silent-loss",
            Bug::IgnoreClaims => "ignore-claims",
        }
    }
}

/// A check that did not hold. It displays with the command that replays it.
#[derive(Debug)]
pub struct Violation {
    pub seed: u64,
    pub bug: Option<Bug>,
    pub message: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { seed, bug, message } = self;
        write!(
            f,
            "seed {seed}: {message}\n  replay: cargo run -p levada-sim -- --seed {seed} --verbose"
        )?;
        bug.map_or(Ok(()), |bug| write!(f, " --plant {}", bug.name()))
    }
}

/// With `verbose`, prints the workflow and every event.
pub fn simulate(seed: u64, bug: Option<Bug>, verbose: bool) -> Result<Trace, Violation> {
    let mut trace = Trace::new(verbose);
    catch_unwind(AssertUnwindSafe(|| scenario::play(seed, bug, &mut trace)))
        .unwrap_or_else(|_| Err("a panic, shown above".into()))
        .map_err(|message| Violation { seed, bug, message })?;
    Ok(trace)
}
