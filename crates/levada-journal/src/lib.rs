//! What was done, by which run and from what. The schema is in `migrations/`.

mod connection;
#[doc(hidden)]
pub mod encoding;
mod files;
mod history;
mod index;
mod upkeep;
mod writing;

pub use connection::{Journal, is_out_of_room};
pub use files::{ResultFile, Sighting, StampUpdate};
pub use history::{Bookmark, Progress, Run, RunSummary};
pub use index::Index;
pub use upkeep::BatchHead;
pub use writing::{Group, LineageWriter};
