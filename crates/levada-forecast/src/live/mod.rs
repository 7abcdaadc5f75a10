//! The models at work in a live run. They are running sums, so that a run reads them as one row
//! and keeps them up to date at no cost to speak of.

mod lessons;
mod priorities;
mod remaining;
mod sums;
mod time_left;

pub use lessons::{Lesson, Lessons};
pub use priorities::longest_path_first;
pub use remaining::{Remaining, Shape};
pub use time_left::{Load, time_left};

#[cfg(test)]
mod tests;
