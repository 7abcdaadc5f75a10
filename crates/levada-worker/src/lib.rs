//! Runs and measures commands and filters.

mod context;
pub mod environment;
pub mod log;
pub mod project;
pub mod slot;

pub use context::Context;
pub use log::live_log_path;
