//! Python and program filters, through the worker's public interface.
#![allow(clippy::unwrap_used)]

mod faults;
mod files;
mod harness;
mod programs;
mod reuse;
mod values;
