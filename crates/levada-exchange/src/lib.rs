//! Other systems' traces as past runs in the journal, and runs in standard formats.

mod cause;
pub mod export;
pub mod import;
mod time;

/// In an imported run, the port of the empty document by which a task follows another whose files
/// it does not read.
pub const DONE_PORT: &str = "done";

/// Measurements that a record has no place for. An imported entry has them as its meta, under their
/// names in WfFormat.
const MEASURES: [&str; 4] = ["coreCount", "avgCPU", "readBytes", "writtenBytes"];
