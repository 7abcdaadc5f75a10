//! Runs and measures commands and filters.

mod command;
mod context;
pub mod environment;
mod filter;
pub mod log;
pub mod project;
pub mod slot;
mod worker;

pub use context::Context;
pub use log::live_log_path;
pub use worker::Worker;

/// Does nothing: the reaper is a shell, so Levada starts no copy of itself.
pub fn run_if_internal() {}
