//! Looking at runs, for the command and the web page alike.

pub mod fate;
pub mod graph;
pub mod history;
pub mod index;
pub mod keyword;
pub mod lanes;
pub mod lineage;
pub mod task;
pub mod text;
