//! Gives words their values. Where bash would fail or look for files, they are in doubt.

use super::flow::{Flow, Leave, Shell};
use super::hand_over::Mark;
use super::{Edit, Expansion, List, Part, Word};

/// Of a value, and of all the words of a call or loop. More belongs in bash's memory, not in ours.
pub(super) const MAX_VALUE_BYTES: usize = 100 << 10;
/// Trimming takes quadratic time.
const MAX_TRIMMED_BYTES: usize = 4096;

impl Shell<'_, '_, '_, '_, '_> {
    /// As in an assignment, where nothing is split.
    pub fn value(&mut self, word: &Word) -> Flow<Vec<u8>> {
        let mut value = Vec::new();
        for part in &word.0 {
            match part {
                Part::Text(text) => value.extend(text.as_bytes()),
                Part::Expansion { of, .. } => value.extend(self.expand(of)?),
            }
            doubt_if(value.len() > MAX_VALUE_BYTES)?;
        }
        Ok(value)
    }

    /// As arguments, where what is not quoted is split at blanks.
    pub fn fields(&mut self, words: &[Word]) -> Flow<Vec<Vec<u8>>> {
        let (mut fields, mut size) = (Vec::new(), 0);
        for word in words {
            let mut field: Option<Vec<u8>> = None;
            for part in &word.0 {
                let (bytes, is_whole) = match part {
                    Part::Text(text) => (text.clone().into_bytes(), true),
                    Part::Expansion { of, quoted } => (self.expand(of)?, *quoted),
                };
                size += bytes.len();
                doubt_if(size > MAX_VALUE_BYTES)?;
                if is_whole {
                    field.get_or_insert_default().extend(bytes);
                    continue;
                }
                for byte in bytes {
                    match byte {
                        b' ' | b'\t' | b'\n' => fields.extend(field.take()),
                        b'*' | b'?' | b'[' | b'\\' | b'(' => return Err(Leave::Doubt),
                        _ => field.get_or_insert_default().push(byte),
                    }
                }
            }
            fields.extend(field);
        }
        Ok(fields)
    }

    pub fn expand(&mut self, expansion: &Expansion) -> Flow<Vec<u8>> {
        let (value, edit) = match expansion {
            Expansion::Variable(name, edit) => (self.variable(name), edit),
            Expansion::Output(list, start) => return self.output(list, *start),
            Expansion::Arithmetic(terms) => return Ok(self.calculate(terms)?.to_string().into()),
        };
        let edited = match edit {
            None => value,
            Some(Edit::Default(text)) => {
                value.filter(|value| !value.is_empty()).or(Some(text.as_bytes()))
            }
            Some(Edit::Trim { pattern, is_suffix, is_longest }) => {
                value.and_then(|value| trim(value, pattern, *is_suffix, *is_longest))
            }
        };
        edited.map(Vec::from).ok_or(Leave::Doubt)
    }

    fn output(&mut self, list: &List, start: usize) -> Flow<Vec<u8>> {
        let trail = self.trail.len();
        self.monitor.begin_capture(&self.execution.slot.folder)?;
        let ended = match self.list(list, false) {
            Ok(status) | Err(Leave::Exit(status)) => Ok(status),
            // Its own words may be, but then it has not started.
            Err(Leave::Doubt) => Err(Leave::Doubt),
            Err(other) => return Err(other),
        };
        let output = self.monitor.end_capture(self.execution.slot)?;
        let status = ended?;
        self.pass_on_interrupt(list, status)?;
        // Of a NUL, bash warns.
        let bytes = output.in_memory().filter(|it| it.len() <= MAX_VALUE_BYTES && !it.contains(&0));
        let value = bytes.map(|bytes| {
            bytes[..bytes.iter().rposition(|&byte| byte != b'\n').map_or(0, |at| at + 1)].to_vec()
        });
        self.trail.truncate(trail);
        self.trail.push(Mark::Output { start, output, status });
        self.output_status = status;
        value.ok_or(Leave::Doubt)
    }
}

pub(super) fn doubt_if(is_in_doubt: bool) -> Flow<()> {
    if is_in_doubt { Err(Leave::Doubt) } else { Ok(()) }
}

/// Only printable ASCII, where the locale has no say in what a character is.
fn trim<'v>(value: &'v [u8], pattern: &str, is_suffix: bool, is_longest: bool) -> Option<&'v [u8]> {
    let is_simple = value.iter().all(|byte| (b' '..=b'~').contains(byte));
    let text = str::from_utf8(value).ok().filter(|_| is_simple)?;
    (text.len() <= MAX_TRIMMED_BYTES).then_some(())?;
    let mut rests = (0..=text.len()).filter_map(|length| {
        let (head, tail) = text.split_at(if is_suffix { text.len() - length } else { length });
        let (cut, rest) = if is_suffix { (tail, head) } else { (head, tail) };
        matches(pattern, cut).then_some(rest)
    });
    Some(if is_longest { rests.next_back() } else { rests.next() }.unwrap_or(text).as_bytes())
}

/// The only wildcard is `*`.
fn matches(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let (Some(first), Some(last)) = (pieces.next(), pieces.next_back()) else {
        return pattern == text;
    };
    let middle = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    middle
        .and_then(|it| pieces.try_fold(it, |rest, piece| Some(rest.split_once(piece)?.1)))
        .is_some()
}
