//! The paths that a command's text leads to: through its scripts, or as the start of names.

use super::named_files::may_appear;
use super::named_paths::NamedPaths;
use crate::environment::Environment;
use crate::scripts;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// So many scripts outside the project are read for the paths in them.
const MOST_SCRIPTS: usize = 32;
/// In one folder.
const MOST_UNDER_PREFIXES: usize = 1000;

/// What the text and its scripts read and write, with the scripts that they name in turn.
pub fn named_by(
    text: &str,
    mut scripts: Vec<String>,
    environment: &Environment,
) -> (BTreeSet<String>, BTreeSet<String>) {
    let NamedPaths { read: mut found, mut written, .. } = NamedPaths::new(text, environment);
    let (mut read, mut followed) = (BTreeSet::new(), 0);
    loop {
        for path in found {
            if followed < MOST_SCRIPTS && !read.contains(&path) && !is_the_systems(&path) {
                scripts.extend(scripts::text_of(Path::new(&path)).inspect(|_| followed += 1));
            }
            read.insert(path);
        }
        let Some(script) = scripts.pop() else { return (read, written) };
        let code = script.lines().filter(|line| !line.trim_start().starts_with('#'));
        let named = NamedPaths::new(&Vec::from_iter(code).join("\n"), environment);
        written.extend(named.written);
        found = named.read;
    }
}

fn is_the_systems(path: &str) -> bool {
    ["/bin/", "/etc/", "/lib/", "/usr/bin/", "/usr/share/"].iter().any(|it| path.starts_with(it))
}

/// An index is named by the start of its files' names: `/data/hg38` for `/data/hg38.1.bt2`.
pub fn under_prefixes(paths: &BTreeSet<String>) -> Vec<String> {
    let mut prefixes = BTreeMap::<&str, BTreeSet<&str>>::new();
    let missing = paths.iter().filter(|path| may_appear(path));
    for (folder, name) in missing.filter_map(|path| path.rsplit_once('/')) {
        prefixes.entry(folder).or_default().insert(name);
    }
    let in_folder = |(folder, prefixes): (&str, BTreeSet<&str>)| {
        let entries = std::fs::read_dir(format!("{folder}/")).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let has_prefix =
            |name: &String| name.match_indices('.').any(|(at, _)| prefixes.contains(&name[..at]));
        let found =
            BTreeSet::from_iter(names.filter(has_prefix)).into_iter().take(MOST_UNDER_PREFIXES);
        Vec::from_iter(found.map(|name| format!("{folder}/{name}")))
    };
    prefixes.into_iter().flat_map(in_folder).collect()
}
