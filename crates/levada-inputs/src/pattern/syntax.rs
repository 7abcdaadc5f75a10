//! Reads a pattern's text.

use std::ops::RangeInclusive;

const MAX_PATTERN_BYTES: usize = 4096;
const MAX_CHOICES: usize = 1024;

pub struct Pattern {
    /// Up to the last `/` before any wildcard.
    pub base: String,
    /// What follows the base, once for each way to choose among the `{a,b}`. None is empty.
    pub choices: Vec<Vec<Segment>>,
    /// In the order in which they first appear.
    pub captures: Vec<String>,
    pub directories: bool,
}

/// What lies between two slashes.
pub enum Segment {
    Literal(String),
    Wild {
        tokens: Vec<Token>,
        /// One of its captures appears twice in the pattern.
        repeats: bool,
    },
    /// `**`, which is never last.
    AnyDepth,
}

pub enum Token {
    Text(String),
    /// `[..]`, or `?`, which excludes nothing.
    OneOf {
        ranges: Vec<RangeInclusive<char>>,
        negated: bool,
    },
    Star,
    /// A position in [`Pattern::captures`].
    Capture(usize),
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.is_empty() {
            return Err("the pattern is empty; name a file, or several as in `data/*.csv`".into());
        }
        if text.len() > MAX_PATTERN_BYTES {
            return Err(format!(
                "the pattern is longer than the limit of {MAX_PATTERN_BYTES} bytes"
            ));
        }
        let literal = &text[..first_wildcard(text).unwrap_or(text.len())];
        let (base, rest) = text.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
        let mut captures = Vec::new();
        let mut choices = Vec::new();
        for choice in expand_braces(rest)? {
            choices.push(segments(&choice, &mut captures)?);
        }
        choices.retain(|segments| !segments.is_empty());
        Ok(Self { base: base.into(), choices, captures, directories: text.ends_with('/') })
    }
}

pub fn first_wildcard(text: &str) -> Option<usize> {
    text.match_indices(['*', '?', '[', '{']).map(|(at, _)| at).find(|&at| {
        // Braces that hold neither a name nor a list are plain text.
        braces(&text[at..]).is_none_or(|(items, _)| items.len() > 1 || is_name(items[0]))
    })
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// The inside of the `[..]` that `text` starts with, and what follows it.
fn brackets(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('[')?;
    let first = usize::from(inside.starts_with(['!', '^']));
    let (end, _) = inside.match_indices([']', '/']).find(|&(at, c)| at > first || c == "/")?;
    Some((&inside[..end], inside[end..].strip_prefix(']')?))
}

/// The trimmed items of the `{..}` that `text` starts with, and what follows it.
fn braces(text: &str) -> Option<(Vec<&str>, &str)> {
    let mut item = text.strip_prefix('{')?;
    let (mut items, mut depth, mut rest) = (Vec::new(), 0, item);
    loop {
        let (c, after) = next_piece(rest)?;
        match c {
            '{' => depth += 1,
            '}' if depth > 0 => depth -= 1,
            ',' | '}' if depth == 0 => {
                items.push(item[..item.len() - rest.len()].trim());
                if c == '}' {
                    return Some((items, after));
                }
                item = after;
            }
            _ => {}
        }
        rest = after;
    }
}

/// The first character, and what follows it or the whole `[..]` that it opens.
fn next_piece(text: &str) -> Option<(char, &str)> {
    let c = text.chars().next()?;
    Some((c, brackets(text).map_or(&text[c.len_utf8()..], |(_, after)| after)))
}

/// `text` once for each way to choose among its `{a,b}`.
pub fn expand_braces(text: &str) -> Result<Vec<String>, String> {
    let (mut done, mut pending) = (Vec::new(), vec![text.to_owned()]);
    while let Some(text) = pending.pop() {
        let list = std::iter::successors(Some(&*text), |rest| Some(next_piece(rest)?.1)).find_map(
            |rest| Some((rest.len(), braces(rest).filter(|(items, _)| items.len() > 1)?)),
        );
        match list {
            Some((remaining, (items, after))) => {
                let before = &text[..text.len() - remaining];
                pending.extend(items.iter().rev().map(|item| format!("{before}{item}{after}")));
            }
            None => done.push(text),
        }
        if done.len() + pending.len() > MAX_CHOICES {
            return Err(format!(
                "its `{{a,b}}` lists make more than {MAX_CHOICES} choices; use `*` or a sample sheet"
            ));
        }
    }
    Ok(done)
}

fn segments(text: &str, captures: &mut Vec<String>) -> Result<Vec<Segment>, String> {
    let mut uses = Vec::new();
    let mut segments = Vec::new();
    for part in text.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == "**" {
            segments.push(Segment::AnyDepth);
            continue;
        }
        let tokens = tokens(part, captures)?;
        uses.extend(tokens.iter().filter_map(Token::capture));
        segments.push(match &tokens[..] {
            [Token::Text(name)] => Segment::Literal(name.clone()),
            _ => Segment::Wild { tokens, repeats: false },
        });
    }
    if matches!(segments.last(), Some(Segment::AnyDepth)) {
        segments.push(Segment::Wild { tokens: vec![Token::Star], repeats: false });
    }
    for segment in &mut segments {
        if let Segment::Wild { tokens, repeats } = segment {
            let is_repeated = |capture| uses.iter().filter(|&&used| used == capture).count() > 1;
            *repeats = tokens.iter().filter_map(Token::capture).any(is_repeated);
        }
    }
    Ok(segments)
}

fn tokens(mut rest: &str, captures: &mut Vec<String>) -> Result<Vec<Token>, String> {
    let mut tokens = Vec::new();
    while let Some((c, mut after)) = next_piece(rest) {
        let token = match (c, braces(rest)) {
            ('*', _) if after.starts_with('*') => {
                return Err("`**` must stand alone between slashes, as in `data/**/*.csv`".into());
            }
            ('*', _) => Token::Star,
            ('?', _) => Token::OneOf { ranges: Vec::new(), negated: true },
            ('[', _) => one_of(brackets(rest).ok_or_else(|| unclosed('[', ']'))?.0)?,
            ('{', None) => return Err(unclosed('{', '}')),
            ('{', Some((items, after_braces))) if is_name(items[0]) => {
                after = after_braces;
                let name = items[0].to_ascii_lowercase();
                let known = captures.iter().position(|known| *known == name);
                Token::Capture(known.unwrap_or_else(|| {
                    captures.push(name);
                    captures.len() - 1
                }))
            }
            _ => Token::Text(c.into()),
        };
        match (tokens.last_mut(), token) {
            (Some(Token::Text(text)), Token::Text(more)) => *text += &more,
            (_, token) => tokens.push(token),
        }
        rest = after;
    }
    Ok(tokens)
}

fn unclosed(open: char, close: char) -> String {
    format!("`{open}` has no `{close}` to close it; for the character itself, write `[{open}]`")
}

fn one_of(inside: &str) -> Result<Token, String> {
    let listed = inside.strip_prefix(['!', '^']);
    let chars: Vec<char> = listed.unwrap_or(inside).chars().collect();
    let (mut ranges, mut rest) = (Vec::new(), &chars[..]);
    while let [low, '-', high, after @ ..] | [low @ high, after @ ..] = rest {
        if low > high {
            return Err(format!("the range `{low}-{high}` runs backwards; write `{high}-{low}`"));
        }
        ranges.push(*low..=*high);
        rest = after;
    }
    Ok(Token::OneOf { ranges, negated: listed.is_some() })
}

impl Token {
    fn capture(&self) -> Option<usize> {
        if let Token::Capture(capture) = self { Some(*capture) } else { None }
    }
}
