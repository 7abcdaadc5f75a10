//! Mistakes with their places, and how they are shown.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use serde_json::{Value, json};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// More than these at once help nobody.
const MAX_REPORTED: usize = 30;

#[derive(Debug)]
pub(crate) struct SourceText {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub source: Arc<SourceText>,
    /// In bytes.
    pub range: Range<usize>,
}

impl Span {
    pub fn whole(name: impl Into<String>, text: impl Into<String>) -> Self {
        let source = Arc::new(SourceText { name: name.into(), text: text.into() });
        Self { range: 0..source.text.len(), source }
    }

    pub fn at(&self, range: Range<usize>) -> Self {
        Self { source: self.source.clone(), range }
    }

    pub fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    /// The line on which it starts, split at that place.
    pub fn line(&self) -> (&str, &str) {
        let (before, after) = self.source.text.split_at(self.range.start);
        (before.rsplit('\n').next().unwrap_or(""), after.split('\n').next().unwrap_or(""))
    }

    pub fn line_number(&self) -> usize {
        1 + self.source.text[..self.range.start].matches('\n').count()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    message: String,
    span: Option<Span>,
    help: Option<String>,
}

pub(crate) type Result<T, E = Diagnostic> = std::result::Result<T, E>;

impl Diagnostic {
    pub fn new<'a>(at: impl Into<Option<&'a Span>>, message: impl Into<String>) -> Self {
        Self { message: message.into(), span: at.into().cloned(), help: None }
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    fn place(&self) -> Option<(&str, usize)> {
        self.span.as_ref().map(|span| (span.source.name.as_str(), span.range.start))
    }

    fn group(&self) -> Group<'_> {
        let snippet = self.span.iter().map(|span| {
            let start = span.range.start;
            let first_line = start..span.range.end.min(start + span.line().1.len());
            Snippet::source(&span.source.text)
                .path(&span.source.name)
                .annotation(AnnotationKind::Primary.span(first_line))
        });
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        Level::ERROR.primary_title(&self.message).elements(snippet).elements(help)
    }
}

/// All that is wrong with a workflow, in the order of its lines.
#[derive(Clone, Debug, Default)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn add(&mut self, new: Diagnostic) {
        // An anchor or an inner workflow that is used twice is read twice.
        let same = |old: &Diagnostic| old.place() == new.place() && old.message == new.message;
        if !self.is_full() && !self.0.iter().any(same) {
            self.0.insert(self.0.partition_point(|old| old.place() <= new.place()), new);
        }
    }

    /// Notes a mistake, so that reading can go on and find the others.
    pub(crate) fn ok<T>(&mut self, result: Result<T>) -> Option<T> {
        result.map_err(|mistake| self.add(mistake)).ok()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.0.len() >= MAX_REPORTED
    }

    /// Each mistake with its line and a fix. There is no newline at the end.
    pub fn render(&self, colour: bool) -> String {
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        let mut parts: Vec<_> = self.0.iter().map(|one| renderer.render(&[one.group()])).collect();
        if self.is_full() {
            parts.push(format!("stopped after {MAX_REPORTED} mistakes"));
        }
        parts.join("\n\n")
    }

    /// A list of `{message, help, file, line, column}`. Lines and columns count from 1.
    pub fn to_json(&self) -> Value {
        let describe = |one: &Diagnostic| {
            let span = one.span.as_ref();
            json!({
                "message": one.message,
                "help": one.help,
                "file": span.map(|span| &span.source.name),
                "line": span.map(Span::line_number),
                "column": span.map(|span| 1 + span.line().0.chars().count()),
            })
        };
        self.0.iter().map(describe).collect()
    }
}

impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.render(false))
    }
}

impl std::error::Error for Diagnostics {}
