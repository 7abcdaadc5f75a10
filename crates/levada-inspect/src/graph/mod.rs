//! Drawing a plan.

pub mod diagram;
pub mod layout;
pub mod notation;
pub mod svg;
