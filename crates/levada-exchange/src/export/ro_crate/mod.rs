//! A run as a Workflow Run RO-Crate 0.5: its workflow and code, its data, and what was done.

mod agents;
mod code;
mod data;
mod metadata;
mod package;
mod parameters;
mod secrets;

pub use package::Package;

use super::graph::Graph;
use super::{Subject, Unfit};
use anyhow::{Result, ensure};
use levada_store::Store;
use std::path::Path;

pub struct Sources<'a> {
    /// Where the workflow file is now; the project may have been moved.
    pub workflow: &'a Path,
    /// `None` to describe the inputs and outputs without their bytes.
    pub store: Option<&'a Store>,
}

/// Returns what the user should know of it.
pub fn write(subject: Subject, sources: &Sources, mut package: Package) -> Result<Vec<String>> {
    let id = subject.run.id.0;
    let no_workflow = format!("run {id} was imported, so it has no workflow or data for a crate");
    ensure!(subject.summary.import.is_none(), Unfit(no_workflow));
    let mut notes = Vec::new();
    let code = code::add(subject, sources.workflow, &mut package, &mut notes)?;
    let graph = Graph::whole(subject)?;
    agents::add(subject, &graph)?;
    data::add(subject, &graph, sources, &mut package, &mut notes)?;
    package.add(metadata::FILE, false, |out| metadata::write(subject, &graph, &code, out))?;
    package.finish()?;
    Ok(notes)
}
