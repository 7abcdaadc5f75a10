//! What the journal's history says of runs to come.

pub mod allocation;
pub mod calibration;
pub mod history;
pub mod live;
pub mod period;
pub mod prediction;
pub mod risk;
