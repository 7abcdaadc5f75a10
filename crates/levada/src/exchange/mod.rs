//! `levada import` and `levada export`.

mod destination;
mod export;
mod import;

pub use export::export;
pub use import::read_trace;
pub use import::{import, journal_to_write};
