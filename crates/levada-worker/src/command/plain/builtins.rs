//! The few builtins of bash that plain commands may use. A use in doubt is left to bash.

use super::arithmetic::decimal;
use super::expand::MAX_VALUE_BYTES;
use std::ffi::OsStr;
use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const FILE_TESTS: [(&str, FileTest); 4] = [
    ("-e", |_| true),
    ("-f", Metadata::is_file),
    ("-d", Metadata::is_dir),
    ("-s", |file| file.len() > 0),
];
const COMPARISONS: [(&str, Comparison); 6] = [
    ("-eq", i64::eq),
    ("-ne", i64::ne),
    ("-lt", i64::lt),
    ("-le", i64::le),
    ("-gt", i64::gt),
    ("-ge", i64::ge),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Builtin {
    Echo,
    Printf,
    Exit,
    Constant(bool),
    Test { is_bracketed: bool },
}

pub struct Outcome {
    pub status: i32,
    pub output: Vec<u8>,
}

impl Builtin {
    /// `words` has the text of those that are free of expansions. `None` if bash would always be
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
            [Some("printf"), ..] => Self::Printf,
            // An empty value would make it use `$?`, which a hand-over does not keep.
            [Some("exit"), Some(_)] => Self::Exit,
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
            Self::Printf => (true, printf(args)?),
            Self::Exit => {
                let [status] = args else { return None };
                let status = u8::try_from(decimal(status)?).ok()?.into();
                return Some(Outcome { status, output: Vec::new() });
            }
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
type Comparison = fn(&i64, &i64) -> bool;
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
    let is_option = |word: &&[u8]| match word {
        [b'-', letters @ ..] => letters.iter().all(|letter| b"neE".contains(letter)),
        _ => false,
    };
    // Whether a backslash counts depends on how bash was built.
    (!words.first().is_some_and(is_option) && !output.contains(&b'\\')).then_some(output)
}

/// With `%s`, `%d`, such as `%03d`, `%%`, `\n`, `\t` and `\\`. The format repeats while it takes values.
fn printf(args: &[&[u8]]) -> Option<Vec<u8>> {
    let (format, values) = args.split_first().filter(|(format, _)| !format.starts_with(b"-"))?;
    let (mut output, mut values) = (Vec::new(), values.iter().copied());
    loop {
        let (mut rest, values_before) = (*format, values.len());
        let padded = |value: Option<&[u8]>, width: u8| {
            // Unlike a test, `printf` refuses a space after the digits.
            let number = value.map_or(Some(0), |it| decimal(it).filter(|_| !it.ends_with(b" ")))?;
            let width = usize::from(width - b'0');
            Some(format!("{number:0width$}").into_bytes())
        };
        while !rest.is_empty() {
            let piece;
            (piece, rest) = match rest {
                [b'%', b's', rest @ ..] => (values.next().unwrap_or_default().to_vec(), rest),
                [b'%', b'd', rest @ ..] => (padded(values.next(), b'1')?, rest),
                [b'%', b'0', width @ b'1'..=b'9', b'd', rest @ ..] => {
                    (padded(values.next(), *width)?, rest)
                }
                [b'%', byte @ b'%', rest @ ..] | [b'\\', byte @ b'\\', rest @ ..] => {
                    (vec![*byte], rest)
                }
                [b'\\', b'n', rest @ ..] => (vec![b'\n'], rest),
                [b'\\', b't', rest @ ..] => (vec![b'\t'], rest),
                [b'%' | b'\\', ..] | [] => return None,
                [byte, rest @ ..] => (vec![*byte], rest),
            };
            output.extend(piece);
        }
        (output.len() <= MAX_VALUE_BYTES).then_some(())?;
        if values.len() == 0 || values.len() == values_before {
            return Some(output);
        }
    }
}

/// The number of arguments decides their meaning, as in POSIX.
fn test(args: &[&[u8]], look_at: LookAt) -> Option<bool> {
    match *args {
        [] => Some(false),
        [text] | [b"-n", text] => Some(!text.is_empty()),
        [b"-z" | b"!", text] => Some(text.is_empty()),
        [option, path] => {
            let (_, holds) = FILE_TESTS.iter().find(|(name, _)| name.as_bytes() == option)?;
            Some(look_at(path)?.as_ref().is_some_and(holds))
        }
        [left, b"=" | b"==", right] => Some(left == right),
        [left, b"!=", right] => Some(left != right),
        [b"!", _, _] | [b"!", _, _, _] => Some(!test(&args[1..], look_at)?),
        [left, operator, right] => {
            let (_, holds) = COMPARISONS.iter().find(|(name, _)| name.as_bytes() == operator)?;
            Some(holds(&decimal(left)?, &decimal(right)?))
        }
        _ => None,
    }
}
