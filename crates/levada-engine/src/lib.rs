//! Drives the core with a real journal, store and worker.

mod api;
mod driver;
mod home;
mod recall;
mod results;
mod scribe;
mod session;
mod sources;
mod upkeep;

pub use api::{Error, Observer, Options, Outcome, ResultChanges};
pub use home::Home;
pub use session::{check, run, stage_by_hand};
pub use upkeep::{Collected, Damage, GcOptions, Verified, gc, verify};
