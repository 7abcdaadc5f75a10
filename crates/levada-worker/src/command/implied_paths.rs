//! The paths that a command's text only leads to: through its scripts, or as the start of names.

use super::named_files::may_appear;
use super::named_paths::NamedPaths;
use crate::environment::Environment;
use crate::scripts::{self, Source};
use std::collections::BTreeSet;
use std::path::Path;

/// So many scripts outside the project are read for the paths in them.
const MOST_SCRIPTS: usize = 32;
/// Each costs a listing of its folder.
const MOST_PREFIXES: usize = 32;
const SYSTEM: [&str; 5] = ["/bin/", "/etc/", "/lib/", "/usr/bin/", "/usr/share/"];

/// Adds to `sources` the scripts that `named` leads to, and those that they name in turn.
pub fn implied(
    named: &NamedPaths,
    sources: &mut Vec<Source>,
    environment: &Environment,
) -> BTreeSet<String> {
    let (mut paths, given, mut scanned) = (BTreeSet::new(), sources.len(), 0);
    let mut found = &named.read | &named.relative;
    loop {
        for path in found {
            let is_systems = SYSTEM.iter().any(|folder| path.starts_with(folder));
            if sources.len() - given < MOST_SCRIPTS && !is_systems && !paths.contains(&path) {
                let text = scripts::text_of(Path::new(&path));
                sources.extend(text.map(|text| Source::new(&path, &text)));
            }
            paths.insert(path);
        }
        let Some(source) = sources.get(scanned) else { break };
        let NamedPaths { read, relative, .. } = NamedPaths::new(source.body(), environment);
        // What only looks like a path may be a password, and facts go into the journal.
        found = read.into_iter().chain(relative).filter(|path| starts_in_a_folder(path)).collect();
        scanned += 1;
    }
    // An index is named by the start of its files' names: `/data/hg38` for `/data/hg38.1.bt2`.
    paths.retain(|path| !named.read.contains(path) && !named.written.contains(path));
    let prefixes = named.read.iter().chain(&paths);
    let prefixes = prefixes.filter(|path| may_appear(path) && starts_in_a_folder(path));
    let indexes = Vec::from_iter(prefixes.take(MOST_PREFIXES).map(|path| format!("{path}.*")));
    paths.extend(indexes);
    paths
}

fn starts_in_a_folder(path: &str) -> bool {
    path.match_indices('/').nth(1).is_some_and(|(at, _)| at > 1 && Path::new(&path[..at]).is_dir())
}
