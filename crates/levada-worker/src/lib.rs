//! Runs and measures commands and filters.
