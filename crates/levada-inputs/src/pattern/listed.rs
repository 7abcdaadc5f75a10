//! Matches a pattern against a list of paths, as a bucket gives, where folders are only implied.

use super::Match;
use super::matcher::Matcher;
use super::states::{Entry, Fit, State, with_empty_depths};
use super::syntax::{Pattern, first_wildcard};
use anyhow::{Result, anyhow};
use std::path::Path;

/// How all that `pattern` can match starts, and whether another `/` may follow that.
pub fn reach(pattern: &str) -> (&str, bool) {
    let (start, rest) = pattern.split_at(first_wildcard(pattern).unwrap_or(pattern.len()));
    (start, rest.contains('/') || rest.contains("**"))
}

/// Like [`super::find_all`], among the files at these sorted `paths`.
pub fn find_among(pattern: &str, paths: &[&str]) -> Result<Vec<Match>> {
    if !pattern.contains(['*', '?']) {
        let literal = pattern.trim_end_matches('/');
        let is_file = literal == pattern && paths.binary_search(&literal).is_ok();
        if is_file || !under(paths, &format!("{literal}/")).is_empty() {
            let name = literal.rsplit('/').next().unwrap_or(literal);
            return Ok(vec![Match::new(Path::new(literal), name.as_bytes(), !is_file, &[])?]);
        }
        if first_wildcard(pattern).is_none() {
            return Ok(Vec::new());
        }
    }
    let parsed = Pattern::parse(pattern).map_err(|why| anyhow!("in `{pattern}`: {why}"))?;
    let mut search = Search { pattern: &parsed, matcher: Matcher::default(), matches: Vec::new() };
    search.folder(under(paths, &parsed.base), parsed.base.len(), parsed.first_states())?;
    Ok(super::in_key_order(search.matches))
}

fn under<'l, 'p>(paths: &'l [&'p str], folder: &str) -> &'l [&'p str] {
    let rest = &paths[paths.partition_point(|path| *path < folder)..];
    &rest[..rest.partition_point(|path| path.starts_with(folder))]
}

struct Search<'a> {
    pattern: &'a Pattern,
    matcher: Matcher,
    matches: Vec<Match>,
}

impl<'a> Search<'a> {
    /// All `paths` are in one folder, whose own path with its slash is `depth` bytes long.
    fn folder(&mut self, mut paths: &[&str], depth: usize, states: Vec<State<'a>>) -> Result<()> {
        let mut states = with_empty_depths(states);
        while let Some(&first) = paths.first() {
            let slash = first[depth..].find('/').map(|slash| depth + slash);
            let path = &first[..slash.unwrap_or(first.len())];
            let within = slash.map_or(&paths[..1], |slash| under(paths, &first[..=slash]));
            paths = &paths[within.len()..];

            let (name, may_be_folder) = (path[depth..].as_ref(), slash.is_some());
            let entry = Entry { name, may_be_folder, open_to_wildcards: true };
            let Fit { complete, mut inside, deeper } = entry.fit(&mut self.matcher, &mut states)?;
            if let Some(captured) = complete.filter(|_| may_be_folder == self.pattern.directories) {
                let name = &path.as_bytes()[self.pattern.base.len()..];
                self.matches.push(self.pattern.found(Path::new(path), name, &captured)?);
            }
            inside.extend(deeper);
            if !inside.is_empty() {
                self.folder(within, path.len() + 1, inside)?;
            }
        }
        Ok(())
    }
}
