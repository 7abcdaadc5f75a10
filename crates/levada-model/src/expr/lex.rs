//! Splits a condition into tokens.

use super::SyntaxError;
use serde_json::{Number, Value};
use std::ops::Range;

#[derive(Debug)]
pub enum Token {
    /// A name or a keyword.
    Word,
    Symbol,
    Literal(Value),
    End,
}

const SYMBOLS: [&str; 18] =
    ["==", "!=", "<=", ">=", "//", "<", ">", "+", "-", "*", "/", "%", "(", ")", "[", "]", ",", "."];

/// The last is `End`.
pub fn tokens(text: &str) -> Result<Vec<(Token, Range<usize>)>, SyntaxError> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let (token, length) = token(rest, first);
        let range = start..start + length;
        tokens
            .push((token.map_err(|message| SyntaxError { message, range: range.clone() })?, range));
        rest = rest[length..].trim_start();
    }
    let end = text.trim_end().len();
    tokens.push((Token::End, end..end));
    Ok(tokens)
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The token at the start of `text`, and its length.
fn token(text: &str, first: char) -> (Result<Token, String>, usize) {
    if text.strip_prefix('.').unwrap_or(text).starts_with(|c: char| c.is_ascii_digit()) {
        number(text)
    } else if is_word(first) {
        (Ok(Token::Word), text.find(|c| !is_word(c)).unwrap_or(text.len()))
    } else if matches!(first, '"' | '\'') {
        quoted(text, first)
    } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| text.starts_with(**symbol)) {
        (Ok(Token::Symbol), symbol.len())
    } else {
        let message = match first {
            '=' => "write `==` to compare".into(),
            '&' => "write `and`".into(),
            '|' => "write `or`".into(),
            '!' => "write `not`".into(),
            '$' | '{' => format!("names need no `{first}` here; write them like `meta.depth`"),
            _ => format!("`{first}` has no meaning here"),
        };
        (Err(message), first.len_utf8())
    }
}

fn number(text: &str) -> (Result<Token, String>, usize) {
    let continues = |&(at, c): &(usize, char)| {
        is_word(c) || c == '.' || (matches!(c, '+' | '-') && text[..at].ends_with(['e', 'E']))
    };
    let length = text.char_indices().find(|next| !continues(next)).map_or(text.len(), |(at, _)| at);
    let written = &text[..length];
    let digits = written.replace('_', "");
    let number = match digits.as_bytes() {
        [b'0', b'0'..=b'9', ..] => None,
        bytes if bytes.iter().all(u8::is_ascii_digit) => {
            digits.parse().ok().and_then(Number::from_i128)
        }
        _ => digits.parse().ok().and_then(Number::from_f64),
    };
    let token = number.map(|number| Token::Literal(number.into()));
    (
        token.ok_or_else(|| format!("`{written}` is not a number; for text, write '{written}'")),
        length,
    )
}

fn quoted(text: &str, quote: char) -> (Result<Token, String>, usize) {
    let mut content = String::new();
    let mut chars = text.char_indices().skip(1);
    while let Some((at, c)) = chars.next() {
        match c {
            _ if c == quote => return (Ok(Token::Literal(content.into())), at + 1),
            '\\' => match chars.next() {
                Some((_, 'n')) => content.push('\n'),
                Some((_, 't')) => content.push('\t'),
                Some((_, escaped @ ('\\' | '"' | '\''))) => content.push(escaped),
                Some((_, other)) => content.extend(['\\', other]),
                None => break,
            },
            _ => content.push(c),
        }
    }
    (Err("this quote is not closed".into()), text.len())
}
