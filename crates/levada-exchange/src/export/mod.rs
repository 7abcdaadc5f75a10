//! Writing a run in a standard format. Memory does not grow with the run: what must be joined or
//! sorted goes through a temporary database.

mod graph;
mod json;
mod loading;
pub mod ro_crate;
pub mod timeline;
pub mod wfformat;

use levada_journal::{Journal, Run, RunSummary, Timing};

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub journal: &'a Journal,
    pub run: &'a Run,
    pub summary: &'a RunSummary,
}

impl Subject<'_> {
    fn has_true_starts(self) -> bool {
        self.summary.import.as_ref().is_none_or(|import| import.timing == Timing::Whole)
    }

    /// A batch names no machine if it ran where its run did, or if a trace did not say.
    fn machine(self, recorded: &str) -> Option<&str> {
        match recorded {
            "" => self.summary.import.is_none().then_some("localhost"),
            name => Some(name),
        }
    }
}

/// The run cannot be put in the format.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unfit(String);
