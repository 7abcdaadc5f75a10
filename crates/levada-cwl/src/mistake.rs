//! What is wrong with a document or a job, and where.

use crate::document::SourceText;
use std::sync::Arc;

pub type Result<T> = std::result::Result<T, Mistake>;

#[derive(Debug)]
pub struct Mistake {
    pub message: String,
    pub position: Option<Position>,
    /// The document is valid, but asks for something that cannot be given.
    pub is_unsupported: bool,
}

#[derive(Clone, Debug)]
pub struct Position {
    pub(crate) source: Arc<SourceText>,
    /// In characters.
    pub(crate) index: usize,
    pub(crate) line: usize,
}

impl Position {
    pub fn file(&self) -> &str {
        &self.source.name
    }

    pub fn text(&self) -> &str {
        &self.source.text
    }

    /// In bytes.
    pub fn offset(&self) -> usize {
        self.text().char_indices().nth(self.index).map_or(self.text().len(), |(at, _)| at)
    }

    pub(crate) fn mistake(&self, message: impl std::fmt::Display) -> Mistake {
        Mistake { position: Some(self.clone()), ..Mistake::new(message) }
    }
}

impl std::fmt::Display for Position {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}", self.file(), self.line)
    }
}

impl Mistake {
    pub(crate) fn new(message: impl std::fmt::Display) -> Self {
        Self { message: format!("{message:#}"), position: None, is_unsupported: false }
    }

    pub(crate) fn unsupported(self) -> Self {
        Self { is_unsupported: true, ..self }
    }
}

/// The end of a message about a name that is not among the `known`.
pub fn suggestion<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let scored = known.into_iter().map(|other| (strsim::damerau_levenshtein(name, other), other));
    match scored.min().filter(|(distance, _)| *distance <= 1 + name.len() / 4) {
        Some((_, meant)) => format!("; did you mean `{meant}`?"),
        None => String::new(),
    }
}
