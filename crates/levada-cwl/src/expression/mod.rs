//! Text with `$(…)` and `${…}` in it. Parameter references need no JavaScript engine.

mod javascript;
mod reference;
mod text;

pub use text::{as_indented_json, as_text};

use anyhow::{Context as _, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What the expressions of one process may use.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Dialect {
    /// `expressionLib`, if JavaScript is allowed at all.
    pub library: Option<String>,
    /// Before v1.2, a backslash escapes whatever follows it.
    pub escapes_all: bool,
    /// The longest that one expression may take.
    #[serde(skip)]
    pub seconds: f64,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub dialect: &'a Dialect,
    pub inputs: &'a Value,
    pub runtime: &'a Value,
}

enum Piece<'t> {
    Text(&'t str),
    /// With its brackets, and without the `$`.
    Code(&'t str),
}

pub fn is_expression(text: &str) -> bool {
    text.contains("$(") || text.contains("${")
}

impl Dialect {
    /// Only that each expression ends. One that is never reached needs no JavaScript.
    pub fn check(&self, text: &str) -> Result<()> {
        if is_expression(text) { self.split(text).map(drop) } else { Ok(()) }
    }

    fn split<'t>(&self, mut text: &'t str) -> Result<Vec<Piece<'t>>> {
        let mut pieces = Vec::new();
        while let Some(at) = text.find(['\\', '$']) {
            pieces.extend((at > 0).then(|| Piece::Text(&text[..at])));
            let (mark, rest) = text[at..].split_at(1);
            let next = rest.chars().next().map_or(0, char::len_utf8);
            let opens = |text: &str| text.starts_with("$(") || text.starts_with("${");
            let (piece, taken) = if opens(&text[at..]) {
                let length = code_length(rest).context("an expression is not closed")?;
                (Piece::Code(&rest[..length]), length)
            } else if mark == "\\" && (self.escapes_all || opens(rest) || rest.starts_with('\\')) {
                (Piece::Text(&rest[..next]), next)
            } else {
                (Piece::Text(mark), 0)
            };
            pieces.push(piece);
            text = &rest[taken..];
        }
        pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
        Ok(pieces)
    }
}

/// Up to the bracket that closes the first one. Quotes within a comment or a regular expression
/// need not be paired, so a string that its line does not close is none.
fn code_length(code: &str) -> Option<usize> {
    let bytes = code.as_bytes();
    let (open, close) = if bytes[0] == b'(' { (b'(', b')') } else { (b'{', b'}') };
    let (mut depth, mut at, mut previous) = (0, 0, b' ');
    while let Some(&byte) = bytes.get(at) {
        match (byte, bytes.get(at + 1)) {
            (b'/', Some(b'/')) => at += code[at..].find('\n').unwrap_or(1),
            (b'/', Some(b'*')) => at += code[at..].find("*/").map_or(0, |end| end + 1),
            (b'/', _) if !b"(,=:[!&|?;".contains(&previous) => {}
            (b'/' | b'"' | b'\'' | b'`', _) => at += quoted_length(&bytes[at..]).unwrap_or(0),
            (b'\\', _) => at += 1,
            _ if byte == open => depth += 1,
            _ if byte == close && depth == 1 => return Some(at + 1),
            _ if byte == close => depth -= 1,
            _ => {}
        }
        previous = if byte.is_ascii_whitespace() { previous } else { byte };
        at += 1;
    }
    None
}

fn quoted_length(bytes: &[u8]) -> Option<usize> {
    let mut at = 1;
    loop {
        match *bytes.get(at)? {
            b'\\' => at += 2,
            b'\n' if bytes[0] != b'`' => return None,
            byte if byte == bytes[0] => return Some(at),
            _ => at += 1,
        }
    }
}

impl Context<'_> {
    /// `own` is `self`.
    pub fn evaluate(&self, text: &str, own: &Value) -> Result<Value> {
        self.evaluate_exactly(if is_expression(text) { text.trim() } else { text }, own)
    }

    /// White space around an expression counts as text.
    pub fn evaluate_exactly(&self, text: &str, own: &Value) -> Result<Value> {
        if !is_expression(text) {
            return Ok(text.into());
        }
        let pieces = self.dialect.split(text)?;
        if let [Piece::Code(code)] = pieces[..] {
            return self.run(code, own);
        }
        let mut joined = String::new();
        for piece in pieces {
            match piece {
                Piece::Text(text) => joined += text,
                Piece::Code(code) => joined += &as_text(&self.run(code, own)?),
            }
        }
        Ok(joined.into())
    }

    /// For a field that is either an expression or its value.
    pub fn resolve(&self, field: &Value, own: &Value) -> Result<Value> {
        field.as_str().map_or_else(|| Ok(field.clone()), |text| self.evaluate(text, own))
    }

    pub fn text(&self, text: &str, own: &Value) -> Result<String> {
        match self.evaluate(text, own)? {
            Value::String(text) => Ok(text),
            other => bail!("`{}` must give text, but gave {other}", excerpt(text)),
        }
    }

    fn run(&self, code: &str, own: &Value) -> Result<Value> {
        let result = match (reference::look_up(code, self, own), &self.dialect.library) {
            (Err(_), Some(library)) => javascript::run(code, library, self, own),
            (result, _) => result,
        };
        result.with_context(|| format!("in `${}`", excerpt(code)))
    }
}

fn excerpt(code: &str) -> String {
    const SHOWN: usize = 70;
    let line = Vec::from_iter(code.split_whitespace()).join(" ");
    if line.len() > SHOWN {
        format!("{}…", &line[..line.floor_char_boundary(SHOWN)])
    } else {
        line
    }
}

#[cfg(test)]
mod tests;
