//! Writes the JSON of values that the Python runtime has only pickled, which takes it a fraction
//! of the time. The text and the errors are those of Python's `json`.
//!
//! The pickles are of protocol 3, with no memo, and hold only built-in types. Nothing in one is run.

use std::fmt::Write as _;
use std::ops::Range;

const FIRST_BYTE: u8 = 0x80;
/// As in Python, which would refuse to read more.
const MOST_DIGITS: usize = 4300;
/// Python may be able to unpickle a deeper value and yet not to read its JSON.
const MOST_ALIKE_DEPTH: usize = 64;

/// The outputs of one frame.
#[derive(Default)]
pub struct Transcript {
    pub payload: Vec<u8>,
    pub ranges: Vec<Range<usize>>,
    /// Those whose documents would be read as another value than what the filter holds of them.
    pub unlike: Vec<usize>,
    /// It has pickles, and none of them has a group within a group.
    pub is_flat: bool,
    /// Those that JSON cannot hold, each with the exception.
    pub refusals: Vec<(usize, String)>,
}

/// Replaces the pickles among some outputs. `detailed` has, in order, those that cannot be one.
/// `None` means that one is malformed.
pub fn transcribe(sent: &Transcript, detailed: impl Iterator<Item = usize>) -> Option<Transcript> {
    let (mut detailed, mut transcriber) = (detailed.peekable(), Transcriber::default());
    let mut made = Transcript { is_flat: true, ..Transcript::default() };
    made.payload.reserve(sent.payload.len());
    for (at, range) in sent.ranges.iter().enumerate() {
        let (bytes, start) = (&sent.payload[range.clone()], made.payload.len());
        let is_alike = if detailed.next_if_eq(&at).is_none() && bytes.starts_with(&[FIRST_BYTE]) {
            transcriber.read(bytes)?;
            made.is_flat &= !transcriber.nodes[1..].iter().any(|it| matches!(it, Node::Group(..)));
            transcriber.write(&mut made.payload).unwrap_or_else(|why| {
                made.payload.truncate(start);
                made.refusals.push((at, why));
                false
            })
        } else {
            made.payload.extend_from_slice(bytes);
            false
        };
        made.unlike.extend((!is_alike).then_some(at));
        made.ranges.push(start..made.payload.len());
    }
    Some(made)
}

#[derive(Clone, Copy)]
enum Node<'a> {
    Word(&'static str),
    Int(i64),
    /// In two's complement, the lowest byte first.
    Long(&'a [u8]),
    Float(f64),
    Text(&'a [u8]),
    Bytes,
    /// With the number of following nodes that lie within it.
    Group(Kind, usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    List,
    Tuple,
    Dict,
}

/// A group that is being written.
struct Open {
    is_dict: bool,
    end: usize,
    written: usize,
    /// Where its text starts.
    start: usize,
    /// It has a key that is not text, and so may be spelt like another.
    may_repeat: bool,
}

/// Holds one value at a time.
#[derive(Default)]
struct Transcriber<'a> {
    /// In the order of the text.
    nodes: Vec<Node<'a>>,
    /// The unpickler's stack, as positions in `nodes`, and its marks, as positions in the stack.
    stack: Vec<usize>,
    marks: Vec<usize>,
    open: Vec<Open>,
}

impl<'a> Transcriber<'a> {
    fn read(&mut self, pickle: &'a [u8]) -> Option<()> {
        self.nodes.clear();
        self.stack.clear();
        self.marks.clear();
        let rest = &mut pickle.strip_prefix(&[FIRST_BYTE, 3])?;
        loop {
            let node = match take::<1>(rest)?[0] {
                b'X' => Node::Text(take_long_run(rest)?),
                b'K' => Node::Int(take::<1>(rest)?[0].into()),
                b'M' => Node::Int(u16::from_le_bytes(take(rest)?).into()),
                b'J' => Node::Int(i32::from_le_bytes(take(rest)?).into()),
                0x8A => integer(take_short_run(rest)?),
                0x8B => integer(take_long_run(rest)?),
                b'G' => Node::Float(f64::from_be_bytes(take(rest)?)),
                b'N' => Node::Word("null"),
                0x88 => Node::Word("true"),
                0x89 => Node::Word("false"),
                b'C' => take_short_run(rest).map(|_| Node::Bytes)?,
                b'B' => take_long_run(rest).map(|_| Node::Bytes)?,
                b'}' => Node::Group(Kind::Dict, 0),
                b']' => Node::Group(Kind::List, 0),
                b')' => Node::Group(Kind::Tuple, 0),
                b'.' => return (rest.is_empty() && self.stack.len() == 1).then_some(()),
                other => {
                    self.combine(other)?;
                    continue;
                }
            };
            self.stack.push(self.nodes.len());
            self.nodes.push(node);
        }
    }

    /// Carries out an instruction that puts values of the stack into a group.
    fn combine(&mut self, instruction: u8) -> Option<()> {
        let height = self.stack.len();
        let (kind, first) = match instruction {
            b'(' => {
                self.marks.push(height);
                return Some(());
            }
            b'a' => (Kind::List, height.checked_sub(1)?),
            b'e' => (Kind::List, self.marks.pop()?),
            b's' => (Kind::Dict, height.checked_sub(2)?),
            b'u' => {
                (Kind::Dict, self.marks.pop().filter(|first| (height ^ first).is_multiple_of(2))?)
            }
            0x85..=0x87 => (Kind::Tuple, height.checked_sub(usize::from(instruction - 0x84))?),
            b't' => (Kind::Tuple, self.marks.pop()?),
            _ => return None,
        };
        if kind == Kind::Tuple {
            let at = *self.stack.get(first)?;
            self.nodes.insert(at, Node::Group(kind, self.nodes.len() - at));
            self.stack.truncate(first + 1);
            return Some(());
        }
        let (at, end) = (*self.stack.get(first.checked_sub(1)?)?, self.nodes.len());
        self.stack.truncate(first);
        match &mut self.nodes[at] {
            Node::Group(own, within) if *own == kind => *within = end - at - 1,
            _ => return None,
        }
        Some(())
    }

    /// Appends the JSON, and says whether reading that gives just what unpickling gives.
    fn write(&mut self, json: &mut Vec<u8>) -> Result<bool, String> {
        self.open.clear();
        let mut is_alike = true;
        for (at, &node) in self.nodes.iter().enumerate() {
            let mut is_key = false;
            if let Some(Open { is_dict, written, may_repeat, .. }) = self.open.last_mut() {
                is_key = *is_dict && *written % 2 == 0;
                *may_repeat |= is_key && !matches!(node, Node::Text(_));
                if *written > 0 {
                    json.push(if *is_dict && !is_key { b':' } else { b',' });
                }
                *written += 1;
            }
            match node {
                Node::Text(text) => write_text(text, json)?,
                Node::Bytes if is_key => return Err(bad_key("bytes")),
                Node::Group(..) if is_key => return Err(bad_key("tuple")),
                Node::Group(kind, within) => {
                    is_alike &= kind != Kind::Tuple && self.open.len() < MOST_ALIKE_DEPTH;
                    let (is_dict, start, end) = (kind == Kind::Dict, json.len(), at + within);
                    json.push(if is_dict { b'{' } else { b'[' });
                    self.open.push(Open { is_dict, end, written: 0, start, may_repeat: false });
                }
                _ if is_key => {
                    is_alike = false;
                    json.push(b'"');
                    write_bare(node, json)?;
                    json.push(b'"');
                }
                _ => write_bare(node, json)?,
            }
            while let Some(closed) = self.open.pop_if(|open| open.end == at) {
                json.push(if closed.is_dict { b'}' } else { b']' });
                if closed.may_repeat {
                    refuse_repeats(&json[closed.start..])?;
                }
            }
        }
        Ok(is_alike)
    }
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

fn take_short_run<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let [length] = take(rest)?;
    rest.split_off(..usize::from(length))
}

fn take_long_run<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(take(rest)?);
    rest.split_off(..length as usize)
}

fn is_negative(bytes: &[u8]) -> bool {
    bytes.last().is_some_and(|&highest| highest >= 0x80)
}

fn integer(bytes: &[u8]) -> Node<'_> {
    let mut wide = [if is_negative(bytes) { 0xFF } else { 0 }; 8];
    let Some(low) = wide.get_mut(..bytes.len()) else { return Node::Long(bytes) };
    low.copy_from_slice(bytes);
    Node::Int(i64::from_le_bytes(wide))
}

fn bad_key(kind: &str) -> String {
    format!("TypeError: keys must be str, int, float, bool or None, not {kind}")
}

fn refuse_repeats(object: &[u8]) -> Result<(), String> {
    let Some(key) = levada_inputs::repeated_key(object) else { return Ok(()) };
    Err(format!("ValueError: two keys of a dict are both \"{key}\" in JSON; give them one type"))
}

/// For what needs no quotes or brackets.
fn write_bare(node: Node, json: &mut Vec<u8>) -> Result<(), String> {
    match node {
        Node::Word(word) => json.extend_from_slice(word.as_bytes()),
        Node::Int(number) => json.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
        Node::Long(bytes) => json.extend_from_slice(decimal(bytes)?.as_bytes()),
        Node::Float(number) => write_float(number, json)?,
        _ => return Err("TypeError: a bytes cannot be written as JSON".into()),
    }
    Ok(())
}

fn write_text(text: &[u8], json: &mut Vec<u8>) -> Result<(), String> {
    // One pass with no early exit, so that it is vectorised. `"` becomes 32, and `\` 0.
    let (least, nearest, any) = text.iter().fold((u8::MAX, u8::MAX, 0), |(a, b, c), &byte| {
        (a.min(byte ^ 2), b.min(byte ^ b'\\'), c | byte)
    });
    if !any.is_ascii() && str::from_utf8(text).is_err() {
        return Err("UnicodeEncodeError: 'utf-8' codec can't encode a character: \
                    surrogates not allowed"
            .into());
    }
    if least <= b' ' || nearest == 0 {
        let text = str::from_utf8(text).unwrap_or_default();
        return serde_json::to_writer(json, text).map_err(|error| error.to_string());
    }
    json.push(b'"');
    json.extend_from_slice(text);
    json.push(b'"');
    Ok(())
}

/// As `repr` does: the shortest digits, with an exponent of at least two where it is below -4 or above 15.
fn write_float(number: f64, json: &mut Vec<u8>) -> Result<(), String> {
    if !number.is_finite() {
        return Err("ValueError: Out of range float values are not JSON compliant\n\
                    JSON has no NaN or infinity; put None in its place, or return a NumPy array"
            .into());
    }
    if number.is_sign_negative() {
        json.push(b'-');
    }
    let mut buffer = zmij::Buffer::new();
    let text = buffer.format_finite(number.abs());
    let respelt = match (text.split_once('e'), text.strip_prefix("0.0000")) {
        (Some((digits, exponent)), _) => {
            format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or_default())
        }
        (None, Some(digits)) if digits.len() > 1 => {
            format!("{}.{}e-05", &digits[..1], &digits[1..])
        }
        (None, Some(digit)) => format!("{digit}e-05"),
        (None, None) => {
            json.extend_from_slice(text.as_bytes());
            return Ok(());
        }
    };
    json.extend_from_slice(respelt.as_bytes());
    Ok(())
}

fn decimal(bytes: &[u8]) -> Result<String, String> {
    const BASE: u64 = 10_u64.pow(16);
    let too_long = || {
        format!(
            "ValueError: Exceeds the limit ({MOST_DIGITS} digits) for integer string conversion"
        )
    };
    if bytes.len() > MOST_DIGITS {
        return Err(too_long());
    }
    let (flip, mut places) = (if is_negative(bytes) { 0xFF } else { 0 }, Vec::new());
    let mut multiply_and_add = |factor: u64, mut carry: u64| {
        for place in &mut places {
            let sum = *place * factor + carry;
            (*place, carry) = (sum % BASE, sum / BASE);
        }
        places.extend((carry > 0).then_some(carry));
    };
    bytes.iter().rev().for_each(|byte| multiply_and_add(256, u64::from(byte ^ flip)));
    multiply_and_add(1, u64::from(is_negative(bytes)));
    let mut digits = places.pop().unwrap_or(0).to_string();
    places.iter().rev().for_each(|place| _ = write!(digits, "{place:016}"));
    match digits.len() {
        ..=MOST_DIGITS if is_negative(bytes) => Ok(format!("-{digits}")),
        ..=MOST_DIGITS => Ok(digits),
        _ => Err(too_long()),
    }
}
