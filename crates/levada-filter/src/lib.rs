//! Write Levada filters in Rust.
