//! The files that a command names by absolute paths, which it is taken to read.

use super::mentions::leading_name;
use crate::environment::Environment;
use crate::file_digests::FileDigests;
use levada_model::{Fact, Stamp};
use std::collections::BTreeSet;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const FACT_PREFIX: &str = "named file ";
/// What lies in these differs from process to process.
const NOT_FILES: [&str; 4] = ["/proc/", "/sys/", "/dev/fd/", "/dev/std"];
const QUOTES: [char; 2] = ['"', '\''];
const PATH_BYTES: usize = 4096;

#[derive(Default)]
pub struct NamedFiles {
    /// Each with whether it has changed while the step ran, as a log or a counter does.
    paths: Vec<(String, AtomicBool)>,
    project: PathBuf,
}

/// The files as they were before a task.
pub struct Before<'a>(&'a NamedFiles, Vec<Option<Stamp>>);

impl NamedFiles {
    pub fn new(text: &str, environment: &Environment, project: &Path) -> Self {
        let mut text = expand(text, environment);
        for value in environment.named_values() {
            text += &format!("\n'{value}'");
        }
        let (mut read, mut written) = (BTreeSet::new(), BTreeSet::new());
        for (before, path) in absolute_paths(&text) {
            let path = match (path.strip_prefix('~'), environment.value("HOME")) {
                (Some(rest), Some(home)) => format!("{home}{rest}"),
                _ => path.to_owned(),
            };
            if is_output(before) { &mut written } else { &mut read }.insert(path);
        }
        read.retain(|path| {
            path.starts_with('/')
                && !path.ends_with('/')
                && !written.contains(path)
                && !NOT_FILES.iter().any(|prefix| path.starts_with(prefix))
        });
        let paths = read.into_iter().map(|path| (path, AtomicBool::new(false))).collect();
        Self { paths, project: project.to_owned() }
    }

    pub fn before(&self) -> Before<'_> {
        Before(self, self.paths.iter().map(|(path, _)| stamp(path)).collect())
    }

    pub fn is_absent(fact: &Fact) -> bool {
        fact.name.strip_prefix(FACT_PREFIX).is_some_and(|path| regular(path).is_none())
    }

    /// None unless the fact is about one of these files.
    pub fn holds(&self, fact: &Fact, digests: &FileDigests) -> Option<bool> {
        let path = fact.name.strip_prefix(FACT_PREFIX)?;
        self.paths.iter().find(|(own, _)| own == path)?;
        // Without the file, the step could not make anything better than what it has made.
        let Some(file) = regular(path) else { return Some(true) };
        let digest = digests.of(Path::new(path), &file, &self.project);
        Some(digest.is_some_and(|digest| digest.to_string() == fact.value))
    }
}

impl Before<'_> {
    /// One for each file that has stayed as it was.
    pub fn facts(&self, digests: &FileDigests) -> Vec<Fact> {
        let Self(files, stamps) = self;
        let fact = |((path, is_written), before): (&(String, AtomicBool), Option<Stamp>)| {
            let file = regular(path);
            if file.as_ref().map(Stamp::from) != before {
                is_written.store(true, Relaxed);
            }
            let file = file.filter(|_| !is_written.load(Relaxed))?;
            let value = digests.of(Path::new(path), &file, &files.project)?.to_string();
            (stamp(path) == before).then(|| Fact { name: format!("{FACT_PREFIX}{path}"), value })
        };
        files.paths.iter().zip(stamps.iter().copied()).filter_map(fact).collect()
    }
}

fn regular(path: &str) -> Option<Metadata> {
    std::fs::metadata(path).ok().filter(Metadata::is_file)
}

fn stamp(path: &str) -> Option<Stamp> {
    regular(path).as_ref().map(Stamp::from)
}

/// With each `$name` and `${name}` replaced that is the same for all activations.
fn expand(text: &str, environment: &Environment) -> String {
    let mut pieces = text.split('$');
    let mut expanded = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let split = match piece.strip_prefix('{') {
            Some(braced) => braced.split_once('}'),
            None => leading_name(piece).map(|name| piece.split_at(name.len())),
        };
        match split.and_then(|(name, rest)| Some((environment.value(name)?, rest))) {
            // The quote of `"$folder"/file` does not end the path.
            Some((value, rest)) if rest.starts_with("\"/") => expanded.extend([value, &rest[1..]]),
            Some((value, rest)) => expanded.extend([value, rest]),
            None => expanded.extend(["$", piece]),
        }
    }
    expanded
}

/// Each with the text just before it. After a quote, a path may end at a space or at the next quote.
fn absolute_paths(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let is_boundary = |c: char| c.is_whitespace() || "\"'`<>|&;()=,:{}@".contains(c);
    let starts = text.match_indices(['/', '~']).map(|(at, _)| text.split_at(at));
    let starts = starts.filter(move |(before, rest)| {
        let option = before.strip_suffix(char::is_alphabetic).unwrap_or(before);
        (before.is_empty() || before.ends_with(is_boundary) || option.ends_with('-'))
            && (rest.starts_with('/') || rest.starts_with("~/"))
    });
    starts.flat_map(move |(before, rest)| {
        let before = &before[before.floor_char_boundary(before.len().saturating_sub(PATH_BYTES))..];
        let rest = &rest[..rest.floor_char_boundary(PATH_BYTES)];
        let ends_word = |c: char| c.is_whitespace() || "\"'`<>|&;()".contains(c);
        let quote = before.chars().next_back().filter(|c| QUOTES.contains(c));
        let quoted = quote.and_then(|quote| rest.split(quote).next());
        let paths = [rest.split(is_boundary).next(), rest.split(ends_word).next(), quoted];
        paths.into_iter().flatten().map(move |path| (before, path))
    })
}

/// Whether a path that follows this text is redirected to, or given to `tee`.
fn is_output(before: &str) -> bool {
    let before = before.trim_end_matches(QUOTES).trim_end_matches([' ', '\t']);
    let call = before.rsplit(['|', ';', '&', '(', '\n']).next().unwrap_or_default();
    before.ends_with('>')
        || before.ends_with(">|")
        || (call.split_whitespace().next() == Some("tee") && !before.ends_with('<'))
}
