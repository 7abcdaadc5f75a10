//! The few builtins of bash that plain commands may use. A use in doubt is left to bash.

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// Any pipe takes so much at once.
const MAX_OUTPUT_BYTES: usize = 4096;
const FILE_TESTS: [(&str, FileTest); 4] = [
    ("-e", |_| true),
    ("-f", Metadata::is_file),
    ("-d", Metadata::is_dir),
    ("-s", |file| file.len() > 0),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Builtin {
    Echo,
    Constant(bool),
    Test { is_bracketed: bool },
}

pub struct Outcome {
    pub status: i32,
    pub output: Vec<u8>,
}

impl Builtin {
    /// `words` has the text of those that are free of variables. `None` if bash would always be
    /// needed, and a whole script is then better off there.
    pub fn of(words: &[Option<&str>]) -> Option<Self> {
        let builtin = match words {
            [Some(":" | "true")] => Self::Constant(true),
            [Some("false")] => Self::Constant(false),
            // These options are on already.
            [Some("set"), Some("-e" | "-u" | "-eu" | "-ue")]
            | [Some("set"), Some("-o" | "-eo" | "-euo" | "-ueo"), Some("pipefail")] => {
                Self::Constant(true)
            }
            [Some("echo"), ..] => Self::Echo,
            [Some("test"), ..] => Self::Test { is_bracketed: false },
            [Some("["), ..] => Self::Test { is_bracketed: true },
            _ => return None,
        };
        let example = Vec::from_iter(words[1..].iter().map(|it| it.unwrap_or("1").as_bytes()));
        builtin.run_with(&example, &|_| Some(None)).map(|_| builtin)
    }

    /// `args` are without its name.
    pub fn run(self, args: &[&[u8]], folder: &Path) -> Option<Outcome> {
        self.run_with(args, &|path| {
            let path = Path::new(OsStr::from_bytes(path));
            match std::fs::metadata(folder.join(path)) {
                _ if path.as_os_str().is_empty() => Some(None),
                _ if may_be_per_process(path) => None,
                Ok(file) => Some(Some(file)),
                Err(error) => (error.kind() == ErrorKind::NotFound).then_some(None),
            }
        })
    }

    fn run_with(self, args: &[&[u8]], look_at: LookAt) -> Option<Outcome> {
        let (holds, output) = match self {
            Self::Echo => (true, echo(args)?),
            Self::Constant(holds) => (holds, Vec::new()),
            Self::Test { is_bracketed } => {
                let args = if is_bracketed { args.strip_suffix(&[&b"]"[..]])? } else { args };
                (test(args, look_at)?, Vec::new())
            }
        };
        Some(Outcome { status: i32::from(!holds), output })
    }
}

/// Gives what is at a path, if that can be told.
type LookAt<'a> = &'a dyn Fn(&[u8]) -> Option<Option<Metadata>>;
type FileTest = fn(&Metadata) -> bool;

/// Such as `/dev/stdout`, which would be our own.
pub fn may_be_per_process(path: &Path) -> bool {
    path.iter().any(|part| part == "dev" || part == "proc")
}

fn echo(args: &[&[u8]]) -> Option<Vec<u8>> {
    let (words, end) = match args {
        [b"-n", words @ ..] => (words, ""),
        words => (words, "\n"),
    };
    let mut output = words.join(&b' ');
    output.extend(end.as_bytes());
    // Whether a backslash counts depends on how bash was built.
    let is_literal = !output.starts_with(b"-") && !output.contains(&b'\\');
    (is_literal && output.len() <= MAX_OUTPUT_BYTES).then_some(output)
}

/// The number of arguments decides their meaning, as in POSIX.
fn test(args: &[&[u8]], look_at: LookAt) -> Option<bool> {
    match *args {
        [b"-n", text] => Some(!text.is_empty()),
        [b"-z", text] => Some(text.is_empty()),
        [option, path] => {
            let (_, holds) = FILE_TESTS.iter().find(|(name, _)| name.as_bytes() == option)?;
            Some(look_at(path)?.as_ref().is_some_and(holds))
        }
        [left, b"=", right] => Some(left == right),
        [left, b"!=", right] => Some(left != right),
        [b"!", _, _] => Some(!test(&args[1..], look_at)?),
        _ => None,
    }
}
