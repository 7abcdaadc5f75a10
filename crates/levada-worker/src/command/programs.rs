//! The code that a command reaches: scripts in the project's `bin/`, and installed programs.

use super::mentions::{names, words};
use crate::environment::find_program;
use crate::project::Snapshot;
use anyhow::Result;
use levada_model::{Digest, Stamp};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// A larger program is known by its size and time stamp, so that a run starts at once.
const HASHED_BYTES: u64 = 256 << 10;

/// Remembers what one step looked up for the next.
#[derive(Default)]
pub struct Programs {
    found: FxHashMap<Vec<PathBuf>, FxHashMap<String, Option<PathBuf>>>,
    digests: FxHashMap<PathBuf, Digest>,
}

impl Programs {
    pub fn find(&mut self, name: &str, path: &[PathBuf]) -> Option<PathBuf> {
        let known = self.found.entry(path.to_owned()).or_default();
        known.entry(name.to_owned()).or_insert_with(|| find_program(name, path)).clone()
    }

    /// The programs on `path` that the words of a command and of its scripts name.
    pub fn named_by<'a>(
        &mut self,
        text: &str,
        scripts: impl Iterator<Item = (&'a str, &'a [u8])>,
        path: &[PathBuf],
    ) -> BTreeMap<String, Digest> {
        let scripts: Vec<_> = scripts.map(|(name, text)| commands_of(name, text)).collect();
        let texts = scripts.iter().copied().chain([text]);
        let candidates: BTreeSet<_> =
            texts.flat_map(words).filter(|w| !w.starts_with('-')).collect();
        let identify = |name: &str| {
            let program = self.find(name, path)?;
            let digest = self.digests.entry(program).or_insert_with_key(|path| digest_of(path));
            Some((name.to_owned(), *digest))
        };
        candidates.into_iter().filter_map(identify).collect()
    }
}

/// The part of a file in which words are programs: all of a shell script, and the `#!` line of any
/// other.
fn commands_of<'a>(name: &str, bytes: &'a [u8]) -> &'a str {
    let text = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    if is_shell(name, text) { text } else { shebang(text) }
}

fn shebang(text: &str) -> &str {
    text.lines().next().filter(|line| line.starts_with("#!")).unwrap_or_default()
}

pub fn is_shell(name: &str, text: &str) -> bool {
    name.ends_with(".sh")
        || words(shebang(text)).any(|word| matches!(word, "sh" | "bash" | "dash" | "zsh"))
}

fn digest_of(program: &Path) -> Digest {
    let Ok(file) = std::fs::metadata(program) else { return Digest::default() };
    let Stamp { size, modified_ns, .. } = Stamp::from(&file);
    match (size <= HASHED_BYTES).then(|| std::fs::read(program)) {
        Some(Ok(bytes)) => Digest::of(&bytes),
        _ => Digest::of_parts([size.to_le_bytes(), modified_ns.to_le_bytes()]),
    }
}

/// The entries of `bin` that any of the texts names, and those that they name in turn. A script may
/// leave out the extension, as an import does.
pub fn reached_in(bin: &Path, texts: &[&str], files: &Snapshot) -> Result<Snapshot> {
    let mut reached = Snapshot::default();
    if !bin.is_dir() {
        return Ok(reached);
    }
    let mut unreached = Vec::new();
    for entry in fs_err::read_dir(bin)? {
        unreached.extend(entry?.file_name().into_string());
    }
    loop {
        let scripts = files.texts().chain(reached.texts());
        let scripts: Vec<_> = scripts.map(|(_, bytes)| String::from_utf8_lossy(bytes)).collect();
        let scripts = || scripts.iter().map(|script| &**script);
        let all_texts = || texts.iter().copied().chain(scripts());
        let whole: BTreeSet<_> = all_texts().flat_map(words).collect();
        let inline_code = texts.iter().copied().filter(|text| names(text).any(|n| n == "import"));
        let imported: BTreeSet<_> = scripts().chain(inline_code).flat_map(names).collect();
        let is_named = |name: &mut String| {
            let stem = name.split('.').next().unwrap_or_default();
            let is_one_word = words(name).eq([name.as_str()]);
            whole.contains(name.as_str())
                || imported.contains(stem)
                || (!is_one_word && all_texts().any(|text| text.contains(name.as_str())))
        };
        let found: Vec<_> = unreached.extract_if(.., is_named).collect();
        if found.is_empty() {
            return Ok(reached);
        }
        for name in found {
            reached.add(bin, &bin.join(name))?;
        }
    }
}
