//! What a command's text names. Nothing here parses bash: a name in doubt counts.

use std::collections::BTreeSet;

/// Set by bash or obeyed by it, as is any that starts with `BASH`.
const SHELL_VARIABLES: &str = "_ CDPATH DIRSTACK ENV EPOCHREALTIME EPOCHSECONDS EUID EXECIGNORE \
    FUNCNAME GLOBIGNORE GROUPS HISTCMD HOSTNAME HOSTTYPE IFS LINENO MACHTYPE OLDPWD OPTARG OPTERR \
    OPTIND OSTYPE PIPESTATUS POSIXLY_CORRECT POSIX_PEDANTIC PPID PS1 PS2 PS4 PWD RANDOM REPLY \
    SECONDS SHELLOPTS SHLVL SRANDOM UID";
/// With any of these about, a bare word can stand for a variable.
const INDIRECT_WORDS: &str = "declare env ENV ENVIRON environ envsubst eval export getenv let \
    local printenv readonly typeset";
const INDIRECT_MARKS: [&str; 5] = ["[[", "${!", "]=", "[ -v ", "test -v "];

pub fn is_shell_variable(name: &str) -> bool {
    name.starts_with("BASH") || SHELL_VARIABLES.split_whitespace().any(|own| own == name)
}

pub fn is_name_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// The variable's name that `text` starts with, if any.
pub fn leading_name(text: &str) -> Option<&str> {
    let name = &text[..text.find(|c| !is_name_character(c)).unwrap_or(text.len())];
    name.starts_with(|c: char| !c.is_ascii_digit()).then_some(name)
}

/// Every word that could be a variable's name.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c| !is_name_character(c)).filter_map(leading_name)
}

/// The variables that the text uses. One that it may use without a `$` counts if it `exists`.
pub fn variables(text: &str, exists: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let text = text.replace("\\\n", "");
    let found = uses(&text).into_iter().filter(|&(name, is_certain)| is_certain || exists(name));
    found.map(|(name, _)| name).filter(|name| !is_shell_variable(name)).map(String::from).collect()
}

/// Each place where the text may use a variable: its name, and whether it follows a `$`.
pub fn uses(text: &str) -> Vec<(&str, bool)> {
    let after = |mark: &'static str| text.match_indices(mark).map(|(at, _)| &text[at + 1..]);
    let expanded =
        after("$").filter_map(|rest| leading_name(rest.trim_start_matches(['{', '#', '!'])));
    let is_indirect = INDIRECT_MARKS.iter().any(|mark| text.contains(mark))
        || names(text).any(|name| INDIRECT_WORDS.split_whitespace().any(|word| word == name));
    let regions: Vec<&str> = match is_indirect {
        true => vec![text],
        false => (after("${").map(|rest| bracketed(rest, '{', '}')))
            .chain(after("$[").map(|rest| bracketed(rest, '[', ']')))
            .chain(text.match_indices("((").map(|(at, _)| bracketed(&text[at..], '(', ')')))
            .collect(),
    };
    let bare = regions.into_iter().flat_map(names).map(|name| (name, false));
    let mut uses: Vec<_> = expanded.map(|name| (name, true)).chain(bare).collect();
    uses.sort_by_key(|(name, _)| name.as_ptr());
    uses.dedup_by_key(|(name, _)| name.as_ptr());
    uses
}

/// From the opening bracket that `text` starts with to its partner.
fn bracketed(text: &str, open: char, close: char) -> &str {
    let mut depth = 0;
    let end = text.find(|c| {
        depth += i32::from(c == open) - i32::from(c == close);
        depth == 0
    });
    &text[..end.unwrap_or(text.len())]
}

/// Every word that could be a program's name, or one part of a path.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    paths(text).flat_map(|path| path.split('/')).filter(|word| !matches!(*word, "" | "." | ".."))
}

fn paths(text: &str) -> impl Iterator<Item = &str> {
    // The dash of `${tool:-default}` is no part of the name.
    let is_outside = |c: char| !c.is_alphanumeric() && !"_-+./@".contains(c);
    text.split(":-").flat_map(move |part| part.split(is_outside)).filter(|path| !path.is_empty())
}

pub fn relative_paths(text: &str) -> impl Iterator<Item = &str> {
    paths(text).filter(|path| !path.starts_with('/')).map(|path| path.trim_start_matches("./"))
}

/// Whether it spells out a path under the folder of inputs.
pub fn reaches_into_inputs(text: &str) -> bool {
    paths(text).any(|path| path.starts_with("in/") || path.contains("/in/"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_spelling_of_a_variable_is_found() {
        let found = |text| Vec::from_iter(super::variables(text, |name| name == "n"));
        for text in [
            "echo $n",
            "echo \"${n:-3}\" $PWD $1 $$",
            "echo ${#n}",
            "echo $(( (1) + (2) -n ))",
            "echo $[n]",
            "((n > 1))",
            "[[ n -gt 1 ]]",
            "let y=n+1",
            "echo ${1:n}",
            "echo $\\\nn",
            "awk 'BEGIN { print ENVIRON[\"n\"] }'",
        ] {
            assert_eq!(found(text), ["n"], "{text}");
        }
        assert!(found("head -n $((1 + 2)) n.txt").is_empty());
    }
}
