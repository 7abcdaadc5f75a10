//! The Common Workflow Language.
//!
//! `document` loads files, `reading` turns them into the types of `process`, and `compile` wires
//! those into a plan whose steps each carry an [`Operation`]. A worker carries that out on the
//! values in its documents (`value`), and for a command line asks `tool` what to start and collect.

mod admission;
mod compile;
mod document;
mod exchange;
mod expression;
mod links;
mod mistake;
mod operation;
mod process;
mod reading;
mod secondary;
pub mod tool;
mod types;
pub mod value;

pub use compile::{Compiled, Embedding, Job, Options, compile, embed};
pub use expression::as_indented_json;
pub use mistake::{Mistake, Position};
pub use operation::{Operation, Progress};
pub use process::{Container, Tool};

/// Whether a path, perhaps with a `#process` at its end, names a CWL document.
pub fn is_cwl(file: &std::path::Path) -> bool {
    let name = file.to_string_lossy();
    name.ends_with(".cwl") || name.contains(".cwl#")
}
