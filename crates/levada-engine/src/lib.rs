//! Drives the core with a real journal, store and worker.

mod api;
mod driver;
mod home;
mod preparation;
mod recall;
mod results;
mod scribe;
mod session;
mod sources;
mod upkeep;

pub use api::{Checked, Error, Observer, Options, Outcome, ResultChanges};
pub use home::Home;
pub use preparation::{check, stage_by_hand};
pub use session::run;
pub use upkeep::{Collected, Damage, GcOptions, Verified, gc, verify};
