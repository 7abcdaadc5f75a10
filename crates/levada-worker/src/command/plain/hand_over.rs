//! Lets bash take over a script, from the command in doubt to the end.
//!
//! Bash gets the whole text, with a guard around each command on the way there that gives its
//! outcome in place of running it. So bash finds the same way, and has every line number, every
//! condition and every loop as it would have had them. At the command in doubt the guards open,
//! for the later rounds of loops.

use super::flow::{Assigned, Shell, Variable};
use crate::command::execute::{Execution, Streams};
use crate::command::spool::Spool;
use crate::stop::Stop;
use std::fmt::Write;
use std::ops::Range;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;

/// Values come through a descriptor, since they may be long, or hold secrets that `ps` would show.
const READ_STATE: &str = ". /proc/self/fd/3; exec 3<&-; ";
/// 1 on the way to the command in doubt. No plain script has a name that starts with `BASH`.
const BEFORE: &str = "BASH_LEVADA_BEFORE";
/// 1 during the first run of that command.
const DURING: &str = "BASH_LEVADA_DURING";

/// Each has its place in the text.
pub(super) enum Mark {
    Done {
        span: Range<usize>,
        has_failed: bool,
    },
    /// One that is under way, with the items after the present one.
    Loop {
        span: Range<usize>,
        words: Range<usize>,
        name: String,
        later: Vec<Vec<u8>>,
    },
    /// A `$(...)` that the command in doubt has run already.
    Output {
        start: usize,
        output: Spool,
        status: i32,
    },
    InDoubt(Range<usize>),
}

/// Replaces a part of the text.
type Patch = (Range<usize>, String);

impl Shell<'_, '_, '_, '_, '_> {
    pub fn hand_over(self) -> Result<i32, Stop> {
        let Shell { execution, monitor, assigned, trail, .. } = self;
        let (command, first) = (execution.command, execution.family.release_ended());
        let streams = [execution.stdin.as_fd(), monitor.stdout(), monitor.stderr()];
        if let [Mark::InDoubt(_)] = trail[..] {
            execution.start_bash(&command.text, &streams)?;
        } else {
            let mut state = format!("{}{BEFORE}=1\n", state_of(&assigned));
            let marks = trail.iter().enumerate();
            let patches = marks.flat_map(|(number, mark)| mark.patches(number, &mut state));
            let text = patched(&command.text, patches.collect());
            start_bash_with(execution, &state, &text, streams)?;
        }
        monitor.wait(&execution.family.children[first..], execution.slot)
    }
}

pub(super) fn start_bash_with(
    execution: &mut Execution,
    state: &str,
    text: &str,
    [stdin, stdout, stderr]: Streams,
) -> Result<(), Stop> {
    let file = levada_sys::memory_file()?;
    file.write_all_at(state.as_bytes(), 0)?;
    execution.start_bash(&format!("{READ_STATE}{text}"), &[stdin, stdout, stderr, file.as_fd()])
}

/// The commands that give bash these variables.
pub(super) fn state_of(assigned: &Assigned) -> String {
    let line = |(name, Variable { value, is_exported }): (_, &Variable)| {
        format!("{}{name}=$'{}'\n", if *is_exported { "export " } else { "" }, escaped(value))
    };
    assigned.iter().map(line).collect()
}

impl Mark {
    /// None adds a line. The values that they need are added to `state`.
    fn patches(&self, number: usize, state: &mut String) -> Vec<Patch> {
        let saved = format!("BASH_LEVADA_{number}");
        let insert = |at: usize, text: String| (at..at, text);
        let close = |span: &Range<usize>| insert(span.end, "; } ".into());
        match self {
            // A failure before `&&` does not set off `-e`, and did not when the command ran.
            Mark::Done { span, has_failed } => {
                let guard = match has_failed {
                    true => format!("{{ (({BEFORE} == 0)) && "),
                    false => format!("{{ (({BEFORE})) || "),
                };
                vec![insert(span.start, guard), close(span)]
            }
            // The first item is the variable as it is now, since the body may have changed it.
            Mark::Loop { span, words, name, later } => {
                let later =
                    String::from_iter(later.iter().map(|it| format!(" $'{}'", escaped(it))));
                *state += &format!("{saved}=(\"${name}\"{later})\n");
                let items = format!("{{ (({BEFORE})) && set -- \"${{{saved}[@]}}\" || set -- ");
                let head = format!("; for {name} in \"$@\" ");
                vec![(span.start..words.start, items), insert(words.end, head), close(span)]
            }
            Mark::Output { start, output, status } => {
                let (print, value) = match output.in_memory() {
                    Some(bytes) => ("printf", format!("'{}'", escaped(bytes))),
                    None => {
                        let path = escaped(output.path().as_os_str().as_bytes());
                        ("command -p cat", format!("$'{path}'"))
                    }
                };
                *state += &format!("{saved}={value}\n");
                let guard = format!(
                    " (({DURING})) && {{ {print} \"${saved}\" || kill $$; exit {status}; }}; "
                );
                vec![insert(*start, guard)]
            }
            Mark::InDoubt(span) => {
                vec![insert(span.start, format!("{{ {DURING}=${BEFORE} {BEFORE}=0; ")), close(span)]
            }
        }
    }
}

fn patched(text: &str, mut patches: Vec<Patch>) -> String {
    patches.sort_by_key(|(span, _)| span.start);
    let (mut result, mut from) = (String::new(), 0);
    for (span, patch) in patches {
        result.extend([&text[from..span.start], &patch]);
        from = span.end;
    }
    result + &text[from..]
}

/// As both `$'...'` and the format of `printf` read it, in any locale.
fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    for &byte in bytes {
        match byte.is_ascii_alphanumeric() {
            true => text.push(byte.into()),
            false => _ = write!(text, "\\x{byte:02x}"),
        }
    }
    text
}
