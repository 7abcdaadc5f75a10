//! Every mistake that a workflow can have, each as a function that words it and its fix.

mod file;
mod graph;
mod steps;
mod values;

pub use {file::*, graph::*, steps::*, values::*};

use crate::diagnostics::{Diagnostic, Span};

/// The one of `known` that `name` is most likely a slip for.
fn closest<'a>(name: &str, known: &[&'a str]) -> Option<&'a str> {
    let name = name.to_lowercase();
    let allowed = (name.len() / 3).clamp(1, 3);
    let near = known.iter().filter(|known| known.len().abs_diff(name.len()) <= allowed);
    let near = near.filter(|_| name.len() <= 2 * crate::limits::NAME_BYTES);
    let scored = near.map(|&known| (strsim::osa_distance(&name, known), known));
    let best = scored.min_by_key(|(distance, _)| *distance);
    best.filter(|(distance, _)| *distance <= allowed.min(name.len().saturating_sub(1)))
        .map(|(_, known)| known)
}

/// "`a`, `b` and `c`", cut short if there are many.
fn listed(names: &[&str]) -> String {
    const MAX_LISTED: usize = 40;
    let mut seen = std::collections::HashSet::new();
    let mut names: Vec<_> =
        names.iter().filter(|name| seen.insert(*name)).map(|name| format!("`{name}`")).collect();
    if names.len() > MAX_LISTED {
        names[MAX_LISTED - 1] = format!("{} more", names.len() - MAX_LISTED + 1);
        names.truncate(MAX_LISTED);
    }
    match names.split_last() {
        None => "none".into(),
        Some((only, [])) => only.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
    }
}

/// Adds to `message` the likely intention, or else lists what is `known` after `intro`.
fn not_among(
    at: Option<&Span>,
    message: String,
    name: &str,
    intro: &str,
    known: &[&str],
) -> Diagnostic {
    match closest(name, known) {
        Some(meant) => Diagnostic::new(at, format!("{message}; did you mean `{meant}`?")),
        None => Diagnostic::new(at, message).help(format!("{intro} {}", listed(known))),
    }
}
