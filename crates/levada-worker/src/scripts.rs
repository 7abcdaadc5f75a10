//! The files that a script's text names, and those that they name in turn.

use levada_model::paths::plain;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// A larger file is not taken for a script.
const SCRIPT_BYTES: u64 = 1 << 20;
const EXTENSIONS: [&str; 10] = ["py", "sh", "R", "r", "pl", "pm", "rb", "js", "jl", "lua"];
/// On a line with one of these, a name may leave out its extension.
const IMPORTS: [&str; 4] = ["import", "require", "use", "include"];

/// A script that a command may run.
pub struct Source {
    pub name: String,
    pub code: String,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.into(), code: without_comments(text) }
    }

    /// Without its `#!` line.
    pub fn body(&self) -> &str {
        self.code
            .strip_prefix("#!")
            .map_or(&self.code, |it| it.split_once('\n').unwrap_or_default().1)
    }

    /// Those of these files that are scripts.
    pub fn among<'a>(files: impl Iterator<Item = (&'a str, &'a [u8])>) -> Vec<Self> {
        let scripts = files.filter(|(name, bytes)| is_script(Path::new(name), bytes));
        scripts.map(|(name, bytes)| Self::new(name, &String::from_utf8_lossy(bytes))).collect()
    }
}

/// Keeps a `#!` line.
pub fn without_comments(text: &str) -> String {
    let is_code = |line: &&str| line.starts_with("#!") || !line.trim_start().starts_with('#');
    text.split_inclusive('\n').filter(is_code).collect()
}

/// Names are looked up beside the script and in `dir`. The result has the script too.
pub fn reached_from(script: &Path, dir: &Path) -> BTreeSet<PathBuf> {
    let mut reached = BTreeSet::new();
    let mut pending = vec![plain(script)];
    while let Some(file) = pending.pop() {
        if !reached.insert(file.clone()) {
            continue;
        }
        let Some(text) = text_of(&file) else { continue };
        let names = BTreeSet::from_iter(text.lines().flat_map(names_in));
        for folder in BTreeSet::from([file.parent().unwrap_or(dir), dir]) {
            let paths = names.iter().map(|name| plain(&folder.join(name)));
            pending.extend(paths.filter(|path| path.is_file()));
        }
    }
    reached
}

/// None if the file is not a script.
pub fn text_of(file: &Path) -> Option<String> {
    std::fs::metadata(file).ok().filter(|file| file.is_file() && file.len() <= SCRIPT_BYTES)?;
    let (mut opened, mut bytes) = (File::open(file).ok()?, Vec::new());
    opened.by_ref().take(2).read_to_end(&mut bytes).ok()?;
    is_script(file, &bytes).then(|| opened.read_to_end(&mut bytes))?.ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn is_script(name: &Path, bytes: &[u8]) -> bool {
    name.extension().is_some_and(|own| EXTENSIONS.iter().any(|known| own == *known))
        || bytes.starts_with(b"#!")
}

/// The relative paths that a line may stand for.
fn names_in(line: &str) -> Vec<String> {
    if line.trim_start().starts_with('#') {
        return Vec::new();
    }
    let words = line.split(|c: char| !c.is_alphanumeric() && !"_-+./@".contains(c));
    // What is left of `$(dirname "$0")/lib.sh` starts with a slash.
    let words = words.map(|word| word.trim_start_matches('/')).filter(|word| !word.is_empty());
    let words = Vec::from_iter(words);
    let mut names = Vec::from_iter(words.iter().map(|&word| word.to_owned()));
    if words.iter().any(|word| IMPORTS.contains(word)) {
        let package = words.get(1).filter(|_| words[0] == "from").map(|word| module_path(word));
        for word in &words {
            let inner = package.iter().map(|package| package.join(word));
            for module in inner.chain([module_path(word)]) {
                for part in module.ancestors().filter_map(Path::to_str) {
                    names.extend(EXTENSIONS.map(|extension| format!("{part}.{extension}")));
                    names.push(format!("./{part}/__init__.py"));
                }
            }
        }
    }
    names
}

/// `..a.b` is `../a/b`.
fn module_path(name: &str) -> PathBuf {
    if name.contains('/') {
        return name.into();
    }
    let bare = name.trim_start_matches('.');
    let ups = std::iter::repeat_n("..", (name.len() - bare.len()).saturating_sub(1));
    ups.chain(bare.split('.')).collect()
}
