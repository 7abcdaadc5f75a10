//! What must hold of each parser and decoder, whatever its input.
//!
//! A module's `check` panics on a breach, and says whether the input was accepted. Its `seeds` are
//! accepted inputs. `cargo test` runs seeded mutations of them; `fuzz/` runs libFuzzer.

pub mod command;
pub mod condition;
pub mod cwl;
pub mod dax;
pub mod frames;
pub mod journal;
pub mod lines;
pub mod pack;
pub mod pattern;
pub mod sheet;
pub mod units;
pub mod wfformat;
pub mod workbook;
pub mod workflow;

use std::path::PathBuf;

pub struct Target {
    pub name: &'static str,
    pub check: fn(&[u8]) -> bool,
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        &[$(Target { name: stringify!($name), check: $name::check, seeds: $name::seeds }),*]
    };
}

pub const TARGETS: &[Target] = targets![
    command, condition, cwl, dax, frames, journal, lines, pack, pattern, sheet, units, wfformat,
    workbook, workflow
];

fn texts(texts: &[&str]) -> Vec<Vec<u8>> {
    texts.iter().map(|&text| text.into()).collect()
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.with_file_name("")).expect("a writable folder");
        std::fs::write(&path, content).expect("a writable folder");
        path
    }
}

/// Whether the text might name a path outside the folder that it is read in.
fn may_leave_folder(text: &[u8]) -> bool {
    let leaves = |pair: &[u8; 2]| match *pair {
        [b'.', b'.'] | [b'\\', _] => true,
        [before, b'/'] => !before.is_ascii_alphanumeric() && !b"*}".contains(&before),
        _ => false,
    };
    matches!(text, [b'/' | b'~', ..]) || text.array_windows().any(leaves)
}
