//! The absolute paths in a command's text. Nothing here parses bash: a path in doubt counts.

use super::brace_lists;
use super::mentions::leading_name;
use crate::environment::Environment;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// What lies in these differs from process to process.
const NOT_FILES: [&str; 4] = ["/proc/", "/sys/", "/dev/fd/", "/dev/std"];
const QUOTES: [char; 2] = ['"', '\''];
const PATH_BYTES: usize = 4096;
/// These bound the guesses at what a text's own variables hold.
const VALUE_BYTES: usize = 256;
const GUESSED_BYTES: usize = 256 << 10;
/// A `cd` in a subshell or a branch does not end the one before it.
const FOLDERS_IN_MIND: usize = 4;

/// Each may be a pattern.
#[derive(Default)]
pub struct NamedPaths {
    pub read: BTreeSet<String>,
    pub written: BTreeSet<String>,
    /// What words may stand for in a folder that was entered with `cd`.
    pub relative: BTreeSet<String>,
}

impl NamedPaths {
    pub fn new(text: &str, environment: &Environment) -> Self {
        let mut text = expand(text, |name| environment.value(name));
        let guesses = with_own_variables(&text);
        for value in environment.named_values() {
            text += &format!("\n'{value}'");
        }
        let mut paths = Self::in_text(&text, environment);
        // A guess that a file is written must not hide that it is read.
        let guessed = Self::in_text(&guesses, environment);
        paths.read.extend(guessed.read.into_iter().filter(|path| !paths.written.contains(path)));
        paths.relative.extend(guessed.relative);
        paths
    }

    fn in_text(text: &str, environment: &Environment) -> Self {
        let Self { mut read, mut written, .. } = Self::default();
        let mut entries = Vec::new();
        for (before, path) in absolute_paths(text) {
            let path = with_home(&path, environment);
            if is_entered(before) {
                let at = before.as_ptr().addr() + before.len() - text.as_ptr().addr();
                entries.push((at, path.trim_end_matches('/').to_owned()));
            }
            let paths = if is_output(before) { &mut written } else { &mut read };
            paths.extend(brace_lists::expand(&path));
            paths.insert(path);
        }
        read.retain(|path| {
            path.starts_with('/')
                && !path.ends_with('/')
                && !written.contains(path)
                && !NOT_FILES.iter().any(|prefix| path.starts_with(prefix))
        });
        entries.dedup();
        Self { read, written, relative: relative_paths(text, &entries) }
    }
}

/// The absolute folders that the text itself puts into a search path, such as `PATH`.
pub fn added_folders(variable: &str, text: &str, environment: &Environment) -> Vec<PathBuf> {
    let text = text.replace(&format!("{variable}+="), &format!("{variable}="));
    if !text.contains(&format!("{variable}=")) {
        return Vec::new();
    }
    // Its earlier value, in any form such as `${PATH:+:$PATH}`, only parts the added folders.
    let (before, earlier) = (format!("${{{variable}"), format!("${{{variable}}}"));
    let text = text.replace(&earlier, ":");
    let mut pieces = text.split(&before);
    let first = pieces.next().unwrap_or_default();
    let rest = pieces.map(|piece| piece.split_once('}').map_or(piece, |(_, rest)| rest));
    let text = Vec::from_iter([first].into_iter().chain(rest)).join(":");
    let text = expand(&text, |name| environment.value(name).filter(|_| name != variable));
    let text = with_own_variables(&text) + &text;
    let set = text.split([';', '\n', '(']).flat_map(assignments).filter(|it| it.0 == variable);
    let values = Vec::from_iter(set.flat_map(|(_, values)| values));
    let folders = values.iter().flat_map(|value| value.split(':'));
    let folders = folders.map(|folder| PathBuf::from(with_home(folder, environment)));
    folders.filter(|folder| folder.is_absolute()).collect()
}

fn with_home(path: &str, environment: &Environment) -> String {
    match (path.strip_prefix('~'), environment.value("HOME")) {
        (Some(rest), Some(home)) => format!("{home}{rest}"),
        _ => path.to_owned(),
    }
}

/// Each of the `entries` is a folder, with the place in the text at which it is entered.
fn relative_paths(text: &str, entries: &[(usize, String)]) -> BTreeSet<String> {
    let mut paths = BTreeSet::new();
    for (number, (start, folder)) in entries.iter().enumerate() {
        let end = entries.get(number + FOLDERS_IN_MIND).map_or(text.len(), |entry| entry.0);
        let words = text[*start..end].split(|c| ends_word(c) || c == '=');
        let words =
            words.filter(|it| !it.starts_with(['/', '~']) && it.contains(char::is_alphabetic));
        for word in words.flat_map(brace_lists::expand) {
            let path = format!("{folder}/{word}");
            if !word.contains("..") && (word.contains(['.', '*']) || Path::new(&path).is_file()) {
                paths.insert(path);
            }
        }
    }
    paths
}

/// The text with the first value of each variable that it sets itself, then with the second, and so on.
fn with_own_variables(text: &str) -> String {
    let mut values = BTreeMap::<&str, Vec<String>>::new();
    for (name, words) in text.split([';', '\n']).flat_map(assignments) {
        for word in words {
            let value = expand(&word, |name| values.get(name)?.last().map(String::as_str));
            if !value.contains('$') && value.len() <= VALUE_BYTES {
                values.entry(name).or_default().push(value);
            }
        }
    }
    let mut guesses = String::new();
    for at in 0..values.values().map(Vec::len).max().unwrap_or(0) {
        if guesses.len() < GUESSED_BYTES {
            let nth = |name: &str| values.get(name).map(|it| it[at.min(it.len() - 1)].as_str());
            guesses += &(expand(text, nth) + "\n");
        }
    }
    guesses
}

/// Each `name=word` and `for name in words` in a line.
fn assignments(line: &str) -> impl Iterator<Item = (&str, Vec<String>)> {
    let starts = line.match_indices([' ', '\t']).map(|(at, _)| &line[at + 1..]);
    std::iter::once(line).chain(starts).filter_map(|rest| {
        let rest = &rest[..rest.floor_char_boundary(PATH_BYTES)];
        if let Some((name, words)) = rest.strip_prefix("for ").and_then(|it| it.split_once(" in "))
        {
            return Some((name, words.split_whitespace().map(|it| shell_word(it, None)).collect()));
        }
        let name = leading_name(rest)?;
        Some((name, vec![shell_word(rest[name.len()..].strip_prefix('=')?, None)]))
    })
}

/// With each `$name` and `${name}` replaced whose value is known.
fn expand<'v>(text: &str, value_of: impl Fn(&str) -> Option<&'v str>) -> String {
    let mut pieces = text.split('$');
    let mut expanded = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let split = match piece.strip_prefix('{') {
            Some(braced) => braced.split_once('}'),
            None => leading_name(piece).map(|name| piece.split_at(name.len())),
        };
        match split.and_then(|(name, rest)| Some((value_of(name)?, rest))) {
            Some((value, rest)) => expanded.extend([value, rest]),
            None => expanded.extend(["$", piece]),
        }
    }
    expanded
}

/// Each with the text just before it. After a quote, a path may end at a space or at the next quote.
fn absolute_paths(text: &str) -> impl Iterator<Item = (&str, String)> {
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
        let quote = before.chars().next_back().filter(|c| QUOTES.contains(c));
        let quoted = quote.and_then(|quote| rest.split(quote).next());
        let paths = [rest.split(is_boundary).next(), rest.split(ends_word).next(), quoted];
        let paths = paths.into_iter().flatten().map(String::from);
        paths.chain([shell_word(rest, quote)]).map(move |path| (before, path))
    })
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || "\"'`<>|&;()".contains(c)
}

/// The word that `text` starts with, less its quoting, as in `"/my data"/*.fa`. `quote` is open.
fn shell_word(text: &str, mut quote: Option<char>) -> String {
    let (mut word, mut chars) = (String::new(), text.chars());
    while let Some(c) = chars.next() {
        match quote {
            Some(open) if c == open => quote = None,
            None if QUOTES.contains(&c) => quote = Some(c),
            None if c == '\\' => word.extend(chars.next()),
            None if ends_word(c) => break,
            _ => word.push(c),
        }
    }
    word
}

fn is_entered(before: &str) -> bool {
    let last_word = before.trim_end_matches(QUOTES).trim_end().rsplit(ends_word).next();
    matches!(last_word, Some("cd" | "pushd"))
}

/// Whether a path that follows this text is redirected to, or given to `tee`.
fn is_output(before: &str) -> bool {
    let before = before.trim_end_matches(QUOTES).trim_end_matches([' ', '\t']);
    let call = before.rsplit(['|', ';', '&', '(', '\n']).next().unwrap_or_default();
    (before.ends_with('>') && !before.ends_with("\\>"))
        || before.ends_with(">|")
        || (call.split_whitespace().next() == Some("tee") && !before.ends_with('<'))
}
