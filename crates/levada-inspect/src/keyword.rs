//! A binding's mode as the workflow file spells it.

use levada_model::plan::Mode;

pub fn keyword(mode: &Mode) -> &'static str {
    match mode {
        Mode::Each => "each",
        Mode::First => "first",
        Mode::Cross => "cross",
        Mode::Group => "group",
        Mode::All => "all",
        Mode::With => "with",
        Mode::Lookup { .. } => "lookup",
    }
}
