//! What the journal's history says of runs to come.

pub mod calibration;
