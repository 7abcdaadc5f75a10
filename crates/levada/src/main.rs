//! A workflow engine for data-intensive science.
fn main() {}
