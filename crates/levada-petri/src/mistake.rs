//! What is wrong with a net, a formula or a file of rates, and where.

use std::fmt;
use std::ops::Range;

/// How many characters are shown on either side of the place.
const CONTEXT: usize = 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Mistake {
    pub message: String,
    /// Line and column, from 1.
    pub position: Option<(usize, usize)>,
    /// That line, and below it a pointer.
    excerpt: String,
}

impl Mistake {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), position: None, excerpt: String::new() }
    }

    /// `range` is in bytes of `text`.
    pub(crate) fn at(text: &str, range: Range<usize>, message: impl Into<String>) -> Self {
        let (before, after) = text.split_at(text.floor_char_boundary(range.start));
        let (lead, rest) = (before.rsplit('\n').next(), after.lines().next());
        let (lead, rest) = (lead.unwrap_or_default(), rest.unwrap_or_default());
        let column = lead.chars().count();
        let shown = lead.chars().skip(column.saturating_sub(CONTEXT));
        let line: String = (shown.chain(rest.chars().take(CONTEXT)))
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        let width = rest.char_indices().take_while(|&(at, _)| at < range.len()).count();
        let (indent, pointer) = (column.min(CONTEXT), "^".repeat(width.clamp(1, CONTEXT)));
        Self {
            message: message.into(),
            position: Some((before.matches('\n').count() + 1, column + 1)),
            excerpt: format!("\n  {line}\n  {:indent$}{pointer}", ""),
        }
    }

    /// For a parser that counts lines and characters from 1.
    pub(crate) fn at_position(text: &str, line: usize, column: usize, message: String) -> Self {
        let lines = text.split_inclusive('\n').take(line.saturating_sub(1));
        let start: usize = lines.map(str::len).sum();
        let within = text[start..].chars().take(column.saturating_sub(1)).map(char::len_utf8);
        let at = start + within.sum::<usize>();
        Self::at(text, at..at, message)
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some((line, column)) = self.position {
            write!(f, "line {line}, column {column}: ")?;
        }
        write!(f, "{}{}", self.message, self.excerpt)
    }
}

impl std::error::Error for Mistake {}

/// Says that there is no such thing, and names the nearest that there is.
pub(crate) fn unknown<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let name = &name[..name.floor_char_boundary(200)];
    let likeness = |other| (strsim::normalized_damerau_levenshtein(name, other), other);
    let nearest = known.map(likeness).filter(|it| it.0 >= 0.5).min_by(|a, b| b.0.total_cmp(&a.0));
    let hint = nearest.map(|(_, other)| format!("; did you mean `{other}`?"));
    format!("the net has no {what} `{name}`{}", hint.unwrap_or_default())
}
