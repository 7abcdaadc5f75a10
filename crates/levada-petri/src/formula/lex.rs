//! The words of a query.

use crate::Mistake;
use std::ops::Range;

/// Each before those that it starts with.
const SIGNS: [&str; 19] = [
    "->", "<=", ">=", "!=", "<", ">", "=", "!", "&", "|", "(", ")", "[", "]", "{", "}", ",", ":",
    "*",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Token<'a> {
    Word(&'a str),
    /// A name in quotes, which is never a keyword.
    Quoted(&'a str),
    Number(&'a str),
    Sign(&'static str),
    End,
}

/// The last is `End`.
pub fn tokens(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, Mistake> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let at = text.len() - rest.len();
        let (token, length) = if let Some(sign) = SIGNS.iter().find(|&sign| rest.starts_with(sign))
        {
            (Token::Sign(sign), sign.len())
        } else if first == '"' {
            let unclosed = || Mistake::at(text, at..text.len(), "this quote is never closed");
            let (name, _) = rest[1..].split_once('"').ok_or_else(unclosed)?;
            (Token::Quoted(name), name.len() + 2)
        } else if first.is_ascii_digit() || first == '.' {
            let length = number_length(rest);
            (Token::Number(&rest[..length]), length)
        } else if first.is_alphabetic() || first == '_' {
            let length =
                rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len());
            (Token::Word(&rest[..length]), length)
        } else {
            let message = format!("unexpected {first:?}; a name that has it goes in double quotes");
            return Err(Mistake::at(text, at..at + 1, message));
        };
        tokens.push((token, at..at + length));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

fn number_length(text: &str) -> usize {
    let after = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let exponent = (after.strip_prefix(['e', 'E']))
        .map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest))
        .filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let rest = exponent.map_or(after, |rest| rest.trim_start_matches(|c: char| c.is_ascii_digit()));
    text.len() - rest.len()
}
