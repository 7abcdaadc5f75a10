//! Finds the values that a step's scripts read and are not given.

use super::programs::is_shell;
use super::{Command, mentions};
use std::collections::BTreeSet;

/// What comes before a variable's name, and any quote, where other languages read it.
const READERS: [&str; 6] = ["environ[", "environ.get(", "getenv(", "ENV{", "ENV[", "ENVIRON["];

impl Command {
    /// Pairs of a script's path and a param or `meta_` variable.
    pub fn withheld_from_scripts(&self) -> BTreeSet<(String, String)> {
        let files = self.files.texts().map(|script| ("", script));
        let mut withheld = BTreeSet::new();
        for (folder, (path, bytes)) in files.chain(self.bin.texts().map(|script| ("bin/", script)))
        {
            let text = String::from_utf8_lossy(bytes);
            let is_withheld = |name: &&str| {
                (self.step.params.contains_key(*name) || name.starts_with("meta_"))
                    && !self.environment.gives(name)
            };
            let mut names = Vec::from_iter(read_by_call(&text).filter(is_withheld));
            if is_shell(path, &text) {
                let expanded = mentions::uses(&text).into_iter().filter(|(_, is_sure)| *is_sure);
                let expanded = expanded.map(|(name, _)| name).filter(is_withheld);
                names.extend(expanded.filter(|name| !is_set_by(&text, name)));
            }
            withheld.extend(names.into_iter().map(|name| (format!("{folder}{path}"), name.into())));
        }
        withheld
    }
}

fn read_by_call(text: &str) -> impl Iterator<Item = &str> {
    let arguments = READERS.iter().flat_map(|reader| text.split(reader).skip(1));
    arguments.filter_map(|rest| mentions::leading_name(rest.trim_start_matches(['"', '\''])))
}

/// Whether a shell script has a variable of its own by that name. `n=${n:-1}` is not one.
fn is_set_by(script: &str, name: &str) -> bool {
    script.split(['\n', ';']).any(|line| {
        let mut words = line.split_whitespace();
        let value = words.clone().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        value.is_some_and(|value| mentions::names(value).all(|used| used != name))
            || (words.any(|word| matches!(word, "for" | "read")) && words.any(|word| word == name))
    })
}
