//! Turns what users have into keyed documents: file patterns, sample sheets and lines of text.

mod lines;
mod pattern;

pub use lines::{MAX_LINE_BYTES, for_each_line};
pub use pattern::{Match, check_pattern, find, has_wildcards};
