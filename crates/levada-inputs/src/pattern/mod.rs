//! The files or directories that a pattern names, each with its key.

mod listed;
mod matcher;
mod matches;
mod states;
mod syntax;
mod walk;

pub use listed::{find_among, reach};
pub use matches::Matches;
pub use syntax::expand_braces;

use anyhow::{Context, Result, anyhow, bail, ensure};
use levada_model::{CompactString, Key, Meta, split_extension};
use std::path::{Path, PathBuf};
use syntax::Pattern;
use walk::Kind;

#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    pub key: Key,
    /// The captures, as text.
    pub meta: Meta,
    /// With its dot; empty for a directory.
    pub extension: CompactString,
    pub path: PathBuf,
    pub is_directory: bool,
}

/// Whether `pattern` holds any of `*`, `?`, `[..]`, `**`, `{capture}` and `{a,b}`.
pub fn has_wildcards(pattern: &str) -> bool {
    syntax::first_wildcard(pattern).is_some()
}

/// Says what is wrong with the way that `pattern` is written, without looking at any file.
pub fn check_pattern(pattern: &str) -> Result<(), String> {
    Pattern::parse(pattern).map(drop)
}

/// All that `pattern` matches, in key order; possibly nothing.
///
/// `dir` is literal, and is where a relative pattern starts. No wildcard enters or matches one of
/// the folders in `exclude`.
pub fn list(dir: &Path, pattern: &str, exclude: &[PathBuf]) -> Result<Matches> {
    let mut matches = Matches::default();
    each_match(dir, pattern, exclude, &mut |found| matches.push(found))?;
    with_distinct_keys(pattern, in_key_order(matches.sort()?))?;
    Ok(matches)
}

/// Like [`list`], for a few.
pub fn find(dir: &Path, pattern: &str, exclude: &[PathBuf]) -> Result<Vec<Match>> {
    list(dir, pattern, exclude)?.iter().collect()
}

/// Like [`find`], but several matches may have one key.
pub fn find_all(dir: &Path, pattern: &str, exclude: &[PathBuf]) -> Result<Vec<Match>> {
    let mut matches = Vec::new();
    each_match(dir, pattern, exclude, &mut |found| {
        matches.push(found);
        Ok(())
    })?;
    Ok(in_key_order(matches))
}

fn each_match(dir: &Path, pattern: &str, exclude: &[PathBuf], each: &mut walk::Each) -> Result<()> {
    // A name such as `scan[1].png` means the file, where there is one.
    if !pattern.is_empty() && !pattern.contains(['*', '?']) {
        let path = resolve(dir, pattern)?;
        if !has_wildcards(pattern) || path.symlink_metadata().is_ok() {
            return find_literal(path, pattern.ends_with('/'))?.into_iter().try_for_each(each);
        }
    }
    let parsed = Pattern::parse(pattern).map_err(|why| anyhow!("in `{pattern}`: {why}"))?;
    walk::walk(&resolve(dir, &parsed.base)?, &parsed, exclude, each)
}

fn in_key_order(mut matches: Vec<Match>) -> Vec<Match> {
    matches.sort_unstable_by(|a, b| a.key.cmp(&b.key).then_with(|| a.path.cmp(&b.path)));
    matches
}

/// Refuses matches of `pattern`, in key order, of which two have the same key.
pub fn with_distinct_keys(pattern: &str, matches: Vec<Match>) -> Result<Vec<Match>> {
    if let Some([a, b]) = matches.array_windows().find(|[a, b]| a.key == b.key) {
        let fix = match a.meta.is_empty() {
            true => "narrow the pattern, or keep the extension in the key with `{name}`",
            false => "narrow the pattern, or capture the part in which they differ",
        };
        bail!(
            "`{pattern}` gives two files the key `{}`: {} and {}; {fix}",
            a.key,
            a.path.display(),
            b.path.display()
        );
    }
    Ok(matches)
}

fn resolve(dir: &Path, path: &str) -> Result<PathBuf> {
    let joined = match Path::new(path).strip_prefix("~") {
        Ok(rest) => std::env::home_dir().context("`~` has no meaning: set HOME")?.join(rest),
        Err(_) => dir.join(path),
    };
    Ok(if joined.as_os_str().is_empty() { ".".into() } else { joined.components().collect() })
}

fn find_literal(path: PathBuf, directories_only: bool) -> Result<Option<Match>> {
    let Some(file_type) = walk::file_type(&path)? else { return Ok(None) };
    let is_directory = match Kind::of(&path, file_type) {
        Kind::Directory => true,
        Kind::Broken(cause) => return Err(walk::broken_link(&path, &cause)),
        _ if directories_only => return Ok(None),
        Kind::File => false,
        Kind::Special => {
            bail!("{} is a pipe, socket or device; save its contents to a file", path.display())
        }
    };
    // `.` and `..` go by the name of the folder that they mean.
    let named =
        if path.file_name().is_some() { path.clone() } else { fs_err::canonicalize(&path)? };
    let name = named.file_name().unwrap_or_default().as_encoded_bytes();
    Match::new(&path, name, is_directory, &[]).map(Some)
}

impl Match {
    /// `name` is the part of `path` that makes the key, unless there are `captures`.
    fn new(
        path: &Path,
        name: &[u8],
        is_directory: bool,
        captures: &[(&str, &str)],
    ) -> Result<Self> {
        let Ok(name) = str::from_utf8(name) else {
            bail!("the name of {path:?} is not UTF-8 text, so it cannot be a key; rename it");
        };
        let (stem, extension) = if is_directory { (name, "") } else { split_extension(name) };
        let key = match captures {
            [] => Key::new(stem),
            _ => captures.iter().fold(Key::default(), |key, &(_, text)| key.join(&Key::new(text))),
        };
        ensure!(
            key.as_str().len() <= Key::MAX_BYTES,
            "the key of {} is longer than the limit of {} bytes; capture a shorter part of its path",
            path.display(),
            Key::MAX_BYTES
        );
        let meta = captures.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        Ok(Self { key, meta, extension: extension.into(), path: path.into(), is_directory })
    }
}
