//! Turns what users have into keyed documents: file patterns, sample sheets and lines of text.

mod json;
mod lines;
mod pattern;
mod sheet;

pub use json::{exact_json, repeated_key};
pub use lines::{Line, MAX_LINE_BYTES, line_filter, with_lines};
pub use pattern::{
    Match, Matches, check_pattern, expand_braces, find, find_all, find_among, has_wildcards, list,
    reach, with_distinct_keys,
};
pub use sheet::{Row, Rows, column_name, read_rows, read_rows_as};
