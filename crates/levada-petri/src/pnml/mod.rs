//! Place/transition nets in PNML, the Petri Net Markup Language.

mod reading;
mod writing;

pub use reading::read;
pub use writing::write;

/// Marks the `<toolspecific>` elements that hold rates.
const TOOL: &str = "levada";
