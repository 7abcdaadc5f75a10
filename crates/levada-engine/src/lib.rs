//! Drives the core with a real journal, store and worker.

mod api;
mod checkpoints;
mod desk;
mod discretion;
mod driver;
pub mod fleet;
mod foresight;
mod hands;
pub mod history;
mod home;
mod inbox;
mod preparation;
mod prospect;
mod recall;
mod redelivery;
mod results;
mod scribe;
mod session;
mod sources;
mod spill;
pub mod supervisor;
mod upkeep;
mod wariness;

pub use api::{Checked, Error, Observer, Options, Outcome, ResultChanges, Tenure};
pub use checkpoints::Checkpoints;
pub use home::{Home, Lock};
pub use preparation::{check, check_inputs, identify, stage_by_hand};
pub use prospect::{foresee, read_inputs};
pub use redelivery::write_results_again;
pub use results::write_table;
pub use session::run;
pub use sources::{Arrived, Lookout, Survey};
pub use upkeep::{Collected, Copied, Damage, GcOptions, Verified, backup, gc, restore, verify};
pub use wariness::{Hazards, LeftOut, assess};
