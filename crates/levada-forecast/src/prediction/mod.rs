//! How long a run will take.
//!
//! `experience` finds each step's records, and `models` fits a `trend` to them. `expansion` works
//! out the `graph` of what would be executed, which with the models' times is a `workload`. Each
//! `replay` runs that through the real core on a virtual clock, and several make a `forecast`.

pub mod baseline;
mod expansion;
mod experience;
mod forecast;
mod graph;
mod machines;
mod models;
mod overhead;
mod phasing;
mod ranges;
mod references;
mod replay;
mod sampling;
mod speed;
mod trend;
mod workload;

pub use expansion::{MOST_DOCUMENTS, Watcher, expand};
pub use experience::{Basis, Subject};
pub use forecast::{Bottleneck, Forecast, Limit, Stretch};
pub use graph::Graph;
pub use models::{Models, StepModel, TIME_GROWTH};
pub use overhead::Overhead;
pub use ranges::{Caution, Doubt, Estimate, Trial};
pub use replay::{Cluster, Spent};
pub use sampling::samples;
pub use speed::{Slowness, median};
pub use trend::{Series, Trend};
pub use workload::{NO_HISTORY, Outlook, StepLoad, Workload};
