//! What is likely to fail.
//!
//! `history` reads each step's past activations into a `model`, which joins an activation's own
//! record with the `odds` of those that share its `traits`. An `assessment` applies the models to
//! the graph of a run to come, and gives `cautions` for the scheduler. `replay` scores the odds.

mod assessment;
mod cautions;
mod evidence;
mod history;
mod model;
mod odds;
mod patience;
mod replay;
mod retries;
mod rounds;
mod traits;

pub use assessment::{Assessment, Culprit, Upcoming};
pub use evidence::{Cure, Evidence};
pub use history::{History, StepRisk, has_failed_lately};
pub use patience::Patience;
pub use replay::{Bin, Job, Score, Scores, Toll, replay};
pub use retries::Retries;
