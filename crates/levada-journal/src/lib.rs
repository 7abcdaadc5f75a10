//! What was done, by which run and from what, in SQLite or PostgreSQL. The schema is in
//! `migrations/`, and all that differs between the two is in `db/`.

mod access;
mod backup;
mod connection;
mod db;
mod elements;
#[doc(hidden)]
pub mod encoding;
mod failures;
mod files;
mod finder;
mod forecasts;
mod group;
mod history;
mod imports;
mod index;
mod notices;
pub mod outlines;
pub mod paging;
pub mod parents;
mod registry;
mod servers;
mod sieve;
mod steering;
mod submissions;
mod summaries;
pub mod tasks;
mod upkeep;
mod witnesses;
mod writing;

pub use access::{Right, Token, TokenKind, User, UserChange};
pub use connection::{Journal, Location};
pub use db::{is_out_of_room, stop_waiting};
pub use elements::{HistoryIsFull, MOST_ELEMENTS, StoredElement};
pub use files::{ResultFile, Sighting, StampUpdate};
pub use finder::Finder;
pub use forecasts::{Forecast, StepForecast};
pub use group::{Group, LineageWriter};
pub use history::{Bookmark, Progress, Run};
pub use imports::{Import, ImportedRun, Machine, Timing};
pub use index::Index;
pub use notices::{Notice, TaskNews};
pub use registry::Version;
pub use servers::ServerEntry;
pub use submissions::{Lease, NewSubmission, Submission, SubmissionCounts, is_fenced};
pub use summaries::{RunQuery, RunSummary};
pub use upkeep::{BatchHead, UpkeepTurn};
pub use witnesses::Witness;

/// In microseconds since 1970, as the database has them.
fn now() -> i64 {
    levada_model::clock::now().cast_signed()
}
