//! The files that a command names by absolute paths and patterns, which it is taken to read.

use super::implied_paths::implied;
use super::named_paths::NamedPaths;
use crate::environment::Environment;
use crate::file_digests::{FileDigests, by_stamp};
use crate::scripts::Source;
use glob::Pattern;
use levada_model::{Digest, Fact, Stamp};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

const FILE: &str = "named file ";
const PATTERN: &str = "named pattern ";
const ABSENT: &str = "absent";
/// With more matches, each is known by its size and times, so that a run starts at once.
const MOST_HASHED: usize = 1000;
/// A look at a pattern's matches stands for so many times as long as it took, since every task asks.
const LOOKS_APART: u32 = 20;
const LONGEST_LOOK: Duration = Duration::from_millis(500);
/// The library knows only ranges.
const CLASSES: [(&str, &str); 6] = [
    ("[:alnum:]", "0-9a-zA-Z"),
    ("[:alpha:]", "a-zA-Z"),
    ("[:digit:]", "0-9"),
    ("[:lower:]", "a-z"),
    ("[:upper:]", "A-Z"),
    ("[:xdigit:]", "0-9a-fA-F"),
];

#[derive(Default)]
pub struct NamedFiles {
    /// Each with whether it has changed while the step ran, as a log or a counter does.
    paths: Vec<(String, AtomicBool)>,
    patterns: BTreeMap<String, Matches>,
    written: BTreeSet<String>,
    project: PathBuf,
}

#[derive(Default)]
struct Matches {
    /// The state that they were last found in, and until when that stands.
    look: Mutex<Option<(Option<String>, Instant)>>,
    /// The text does not spell the pattern out, so it may as well stand for what the step writes.
    is_implied: bool,
    has_been_compared: AtomicBool,
    is_written: AtomicBool,
}

/// The files as they were before a task.
pub struct Before<'a> {
    files: &'a NamedFiles,
    stamps: Vec<Option<Stamp>>,
    /// One match that changes says nothing of the others, so a spelt pattern counts as it was.
    states: Vec<Option<String>>,
}

impl NamedFiles {
    /// `sources` are its scripts, to which those that it names outside the project are added.
    pub fn new(
        text: &str,
        sources: &mut Vec<Source>,
        environment: &Environment,
        project: &Path,
    ) -> Self {
        let named = NamedPaths::new(text, environment);
        let all = &named.read | &implied(&named, sources, environment);
        let patterns = all.iter().filter(|path| has_wildcards(path) && looks_like_a_path(path));
        let matches = |it| Matches { is_implied: !named.read.contains(it), ..Matches::default() };
        let patterns = patterns.map(|pattern| (pattern.clone(), matches(pattern))).collect();
        let paths = all.into_iter().map(|path| (path, AtomicBool::new(false))).collect();
        Self { paths, patterns, written: named.written, project: project.to_owned() }
    }

    pub fn before(&self, digests: &FileDigests) -> Before<'_> {
        Before {
            files: self,
            stamps: self.paths.iter().map(|(path, _)| stamp(path)).collect(),
            states: self.patterns.keys().map(|it| self.state_of(it, digests)).collect(),
        }
    }

    /// Whether the fact is about files that were there, and this machine has none of them.
    pub fn is_absent(fact: &Fact) -> bool {
        let Fact { name, value } = fact;
        value != ABSENT
            && (name.strip_prefix(FILE).is_some_and(|path| regular(path).is_none())
                || name.strip_prefix(PATTERN).is_some_and(|it| matches(it).next().is_none()))
    }

    /// None unless the fact is about a named file, a prefix, or one of these patterns.
    pub fn holds(&self, fact: &Fact, digests: &FileDigests) -> Option<bool> {
        let now = if let Some(pattern) = fact.name.strip_prefix(PATTERN) {
            // A prefix is one only while it names nothing itself, which the run may have changed.
            (self.patterns.contains_key(pattern) || pattern.ends_with(".*")).then_some(())?;
            self.state_of(pattern, digests)
        } else {
            let path = fact.name.strip_prefix(FILE)?;
            let digest = |file| digests.of(Path::new(path), &file, &self.project);
            regular(path).map(|file| digest(file).map(|it| it.to_string()).unwrap_or_default())
        };
        // Without the files, the step could not make anything better than what it has made.
        Some(now.is_none_or(|now| now == fact.value))
    }

    fn state_of(&self, pattern: &str, digests: &FileDigests) -> Option<String> {
        let Some(matches) = self.patterns.get(pattern) else {
            return self.look_at(pattern, digests);
        };
        let mut known = matches.look.lock();
        known.take_if(|(_, until)| Instant::now() >= *until);
        let look = || {
            let (began, state) = (Instant::now(), self.look_at(pattern, digests));
            (state, began + began.elapsed().min(LONGEST_LOOK) * LOOKS_APART)
        };
        known.get_or_insert_with(look).0.clone()
    }

    /// Stands for the names of the matches, and the bytes of those that are files. None if there are none.
    fn look_at(&self, pattern: &str, digests: &FileDigests) -> Option<String> {
        let is_read = |path: &PathBuf| !path.to_str().is_some_and(|it| self.written.contains(it));
        let found = Vec::from_iter(matches(pattern).filter(is_read));
        let parts = |path: &PathBuf| {
            let content = regular(path).and_then(|file| match found.len() {
                ..=MOST_HASHED => digests.of(path, &file, &self.project),
                _ => Some(by_stamp(&file)),
            });
            let content = content.map_or(Vec::new(), |digest| digest.0.into());
            [path.as_os_str().as_encoded_bytes().to_vec(), content]
        };
        (!found.is_empty()).then(|| Digest::of_parts(found.iter().flat_map(parts)).to_string())
    }
}

impl Before<'_> {
    /// One for each spelt pattern, and for all else that has stayed as it was, or stayed missing.
    pub fn facts(&self, digests: &FileDigests) -> Vec<Fact> {
        let Self { files, stamps, states } = self;
        let fact = |((path, is_written), before): (&(String, AtomicBool), Option<Stamp>)| {
            let file = regular(path);
            if file.as_ref().map(Stamp::from) != before {
                is_written.store(true, Relaxed);
            }
            let value = match file {
                _ if is_written.load(Relaxed) => return None,
                Some(file) => digests.of(Path::new(path), &file, &files.project)?.to_string(),
                None if may_appear(path) => ABSENT.into(),
                None => return None,
            };
            (stamp(path) == before).then(|| Fact { name: format!("{FILE}{path}"), value })
        };
        let of_paths = files.paths.iter().zip(stamps.iter().copied()).filter_map(fact);
        let pattern_fact =
            |((pattern, matches), before): ((&String, &Matches), &Option<String>)| {
                if matches.is_implied && !matches.is_written.load(Relaxed) {
                    if !matches.has_been_compared.swap(true, Relaxed) {
                        *matches.look.lock() = None;
                    }
                    matches
                        .is_written
                        .fetch_or(files.state_of(pattern, digests) != *before, Relaxed);
                }
                let (name, value) =
                    (format!("{PATTERN}{pattern}"), before.as_deref().unwrap_or(ABSENT));
                (!matches.is_written.load(Relaxed)).then(|| Fact { name, value: value.into() })
            };
        of_paths.chain(files.patterns.iter().zip(states).filter_map(pattern_fact)).collect()
    }
}

fn regular(path: impl AsRef<Path>) -> Option<Metadata> {
    std::fs::metadata(path).ok().filter(Metadata::is_file)
}

fn stamp(path: &str) -> Option<Stamp> {
    regular(path).as_ref().map(Stamp::from)
}

fn has_wildcards(path: &str) -> bool {
    path.contains(['*', '?', '['])
}

/// Unlike a URL, a `/* comment */`, most regular expressions, and a path with a variable left in it.
fn looks_like_a_path(text: &str) -> bool {
    text[1..].starts_with(|c: char| c.is_alphanumeric() || c == '_') && !text.contains(['$', '\n'])
}

pub(super) fn may_appear(path: &str) -> bool {
    looks_like_a_path(path) && !has_wildcards(path) && !Path::new(path).exists()
}

/// In the order of their names. As in bash, a folder that cannot be read has none.
fn matches(pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    // The brackets in a folder that exists were most likely quoted.
    let is_folder = |at: &usize| Path::new(&pattern[..=*at]).is_dir();
    let split = pattern.rmatch_indices('/').map(|(at, _)| at).find(is_folder).unwrap_or(0);
    let rest =
        CLASSES.iter().fold(pattern[split..].replace("[^", "[!"), |rest, (class, ranges)| {
            rest.replace(class, ranges)
        });
    let mut pattern = Pattern::escape(&pattern[..split]) + &rest;
    // `**` means any depth only between slashes.
    while pattern.contains("**") && Pattern::new(&pattern).is_err() {
        pattern = pattern.replace("**", "*");
    }
    // The library's own option for this panics at a name that is not UTF-8.
    let takes_hidden = pattern.contains("/.");
    let is_taken = move |path: &PathBuf| takes_hidden || !path.to_string_lossy().contains("/.");
    glob::glob(&pattern).into_iter().flatten().flatten().filter(is_taken)
}
