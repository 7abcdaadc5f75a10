//! Runs and measures commands and filters.

mod by_hand;
mod command;
mod context;
pub mod environment;
mod filter;
pub mod log;
pub mod project;
mod shortage;
pub mod slot;
mod staging;
mod worker;

#[doc(hidden)]
pub use command::plain;
pub use context::Context;
pub use log::live_log_path;
pub use worker::Worker;
