//! Drives the core with a real journal, store and worker.

mod api;
mod home;

pub use api::{Error, Observer, Options, Outcome, ResultChanges};
pub use home::Home;
