//! How far a pattern has been matched, one folder after another.

use super::Match;
use super::matcher::{Captured, Matcher};
use super::syntax::{Pattern, Segment};
use anyhow::Result;
use std::ffi::OsStr;
use std::path::Path;

/// One way in which the path so far fits the pattern.
pub struct State<'a> {
    pub rest: &'a [Segment],
    captured: Captured,
}

/// One of the things in a folder.
pub struct Entry<'n> {
    pub name: &'n OsStr,
    pub may_be_folder: bool,
    pub open_to_wildcards: bool,
}

/// What an entry makes of its folder's states.
#[derive(Default)]
pub struct Fit<'a> {
    /// The pattern can end with it.
    pub complete: Option<Captured>,
    /// The states within it, if it is a folder that a segment names.
    pub inside: Vec<State<'a>>,
    /// Those within it as part of a `**`.
    pub deeper: Vec<State<'a>>,
}

impl State<'_> {
    pub fn is_any_depth(&self) -> bool {
        matches!(self.rest, [Segment::AnyDepth, ..])
    }
}

impl Pattern {
    /// Those in the base folder.
    pub fn first_states(&self) -> Vec<State<'_>> {
        let captured = vec![Default::default(); self.captures.len()];
        self.choices.iter().map(|rest| State { rest, captured: captured.clone() }).collect()
    }

    /// `name` is the part of `path` after the base.
    pub fn found(&self, path: &Path, name: &[u8], captured: &Captured) -> Result<Match> {
        let captures: Vec<_> = (self.captures.iter().zip(captured))
            .map(|(name, text)| (name.as_str(), text.as_str()))
            .filter(|(_, text)| !text.is_empty())
            .collect();
        Match::new(path, name, self.directories, &captures)
    }
}

impl Entry<'_> {
    pub fn fit<'a>(&self, matcher: &mut Matcher, states: &mut [State<'a>]) -> Result<Fit<'a>> {
        let Self { name, may_be_folder, open_to_wildcards } = *self;
        let (text, mut fit) = (name.to_string_lossy(), Fit::default());
        for State { rest: segments, captured } in states {
            let Some((segment, rest)) = segments.split_first() else { continue };
            let mut found = |captured: &Captured| match rest {
                [] => _ = fit.complete.get_or_insert_with(|| captured.clone()),
                _ if may_be_folder => fit.inside.push(State { rest, captured: captured.clone() }),
                _ => {}
            };
            match segment {
                Segment::Literal(literal) if name == OsStr::new(literal) => found(captured),
                Segment::Wild { tokens, repeats } if open_to_wildcards => {
                    matcher.run(tokens, *repeats, &text, captured, &mut found)?;
                }
                Segment::AnyDepth
                    if may_be_folder && open_to_wildcards && !text.starts_with('.') =>
                {
                    fit.deeper.push(State { rest: segments, captured: captured.clone() });
                }
                _ => {}
            }
        }
        Ok(fit)
    }
}

/// Adds the states in which a `**` stands for no folder at all, and drops repeated ones.
pub fn with_empty_depths(states: Vec<State>) -> Vec<State> {
    let mut all: Vec<State> = Vec::with_capacity(states.len());
    for state in states {
        let skipped = std::iter::successors(Some(state), |state| {
            (state.is_any_depth())
                .then(|| State { rest: &state.rest[1..], captured: state.captured.clone() })
        });
        for state in skipped {
            if !all.iter().any(|s| std::ptr::eq(s.rest, state.rest) && s.captured == state.captured)
            {
                all.push(state);
            }
        }
    }
    all
}
