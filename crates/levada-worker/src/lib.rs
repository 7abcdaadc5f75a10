//! Runs and measures commands and filters.

mod advice;
mod attempts;
mod building;
mod by_hand;
pub mod checkpoint;
mod command;
mod conda;
pub mod container;
mod context;
mod cwl;
pub mod environment;
mod file_digests;
mod filter;
pub mod log;
mod modules;
pub mod project;
pub mod provisions;
mod sampling;
mod scripts;
mod secrets;
mod shortage;
pub mod slot;
mod spellings;
mod staging;
mod stop;
mod unshipped;
mod worker;

pub use command::KEPT_COLLECTIONS;
#[doc(hidden)]
pub use command::plain;
pub use context::Context;
pub use filter::attempt_since;
pub use log::live_log_path;
pub use worker::Worker;
