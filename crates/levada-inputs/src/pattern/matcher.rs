//! Matches one file name against one segment of a pattern.

use super::syntax::Token;
use anyhow::{Result, ensure};
use levada_model::CompactString;
use std::ops::ControlFlow::{self, Break, Continue};

/// For one name. With a repeated capture no split can be ruled out, so they may be countless.
const MAX_SPLITS: usize = 100_000;

/// The text of each of a pattern's captures; empty until it is matched.
pub type Captured = Vec<CompactString>;

/// Holds working memory, so that a name costs no allocation.
#[derive(Default)]
pub struct Matcher {
    /// For each token, a position from which on it has been tried at every end. This keeps
    /// `*a*a*a*b` from taking exponential time.
    exhausted: Vec<usize>,
}

impl Matcher {
    /// Calls `found` with `captured` as `name` extends it, taking the longest text for the first
    /// wildcard. With `repeats`, a later segment may need another split, so all are given.
    pub fn run(
        &mut self,
        tokens: &[Token],
        repeats: bool,
        name: &str,
        captured: &mut Captured,
        found: &mut dyn FnMut(&Captured),
    ) -> Result<()> {
        let asks_for_hidden = matches!(tokens, [Token::Text(text), ..] if text.starts_with('.'));
        if name.starts_with('.') && !asks_for_hidden {
            return Ok(());
        }
        self.exhausted.clear();
        self.exhausted.resize(tokens.len(), name.len() + 1);
        let exhausted = &mut self.exhausted;
        let mut search = Search { name, repeats, captured, exhausted, found, splits: 0 };
        let _ = search.resume(tokens, 0);
        ensure!(
            search.splits <= MAX_SPLITS,
            "the pattern splits the name `{name}` in more ways than the limit of {MAX_SPLITS}; \
             use fewer wildcards beside a capture that appears twice"
        );
        Ok(())
    }
}

struct Search<'a> {
    name: &'a str,
    repeats: bool,
    captured: &'a mut Captured,
    exhausted: &'a mut [usize],
    found: &'a mut dyn FnMut(&Captured),
    splits: usize,
}

impl Search<'_> {
    fn resume(&mut self, tokens: &[Token], at: usize) -> ControlFlow<()> {
        let rest = &self.name[at..];
        let Some((token, tokens)) = tokens.split_first() else {
            if rest.is_empty() {
                (self.found)(self.captured);
            }
            return if rest.is_empty() && !self.repeats { Break(()) } else { Continue(()) };
        };
        let exactly = |text: &str| rest.starts_with(text).then_some(text.len());
        let length = match token {
            Token::Text(text) => exactly(text),
            Token::OneOf { ranges, negated } => (rest.chars().next())
                .filter(|c| ranges.iter().any(|range| range.contains(c)) != *negated)
                .map(char::len_utf8),
            Token::Star => return self.stretch(tokens, at, None),
            &Token::Capture(capture) => match self.captured[capture].as_str() {
                "" => return self.stretch(tokens, at, Some(capture)),
                text => exactly(text),
            },
        };
        length.map_or(Continue(()), |length| self.resume(tokens, at + length))
    }

    /// Tries each end for a wildcard that starts `at`, with `tokens` to follow.
    fn stretch(&mut self, tokens: &[Token], at: usize, capture: Option<usize>) -> ControlFlow<()> {
        let name = self.name;
        let (first, past) = (at + usize::from(capture.is_some()), self.exhausted[tokens.len()]);
        let mut ends = (first..past).rev().filter(|&end| name.is_char_boundary(end));
        let flow = ends.try_for_each(|end| {
            self.splits += usize::from(self.repeats);
            if self.splits > MAX_SPLITS {
                return Break(());
            }
            if let Some(capture) = capture {
                self.captured[capture] = name[at..end].into();
            }
            self.resume(tokens, end)
        });
        if let Some(capture) = capture {
            self.captured[capture].clear();
        }
        if !self.repeats {
            self.exhausted[tokens.len()] = first.min(past);
        }
        flow
    }
}
