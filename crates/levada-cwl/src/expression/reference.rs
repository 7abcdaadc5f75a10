//! Parameter references, such as `$(inputs.reads[0]['basename'])`.

use super::Context;
use crate::value::object::sketch;
use anyhow::{Context as _, Result, bail};
use serde_json::Value;

enum Segment {
    Field(String),
    Index(usize),
}

pub fn look_up(code: &str, context: &Context, own: &Value) -> Result<Value> {
    let (root, segments) = parse(code).context(
        "this is more than a parameter reference; add InlineJavascriptRequirement, \
         or write `\\$` for a plain dollar sign",
    )?;
    let mut value = match root {
        "inputs" => context.inputs,
        "self" => own,
        "runtime" => context.runtime,
        "null" => &Value::Null,
        "true" | "false" if segments.is_empty() => return Ok((root == "true").into()),
        _ => bail!("`{root}` is unknown; a reference starts with `inputs`, `self` or `runtime`"),
    };
    for (at, segment) in segments.iter().enumerate() {
        let is_last = at + 1 == segments.len();
        value = match (segment, value) {
            (Segment::Field(name), Value::Array(items)) if name == "length" && is_last => {
                return Ok(items.len().into());
            }
            (Segment::Index(index), Value::String(text)) if is_last => {
                let found = text.chars().nth(*index).context("the text is too short")?;
                return Ok(found.to_string().into());
            }
            (Segment::Field(name), _) => {
                value.get(name).with_context(|| format!("{} has no `{name}`", sketch(value)))?
            }
            (Segment::Index(index), _) => value
                .get(index)
                .with_context(|| format!("{} has no item {index}", sketch(value)))?,
        };
    }
    Ok(value.clone())
}

fn parse(code: &str) -> Option<(&str, Vec<Segment>)> {
    let (root, mut rest) = symbol(code.strip_prefix('(')?.strip_suffix(')')?)?;
    let mut segments = Vec::new();
    while !rest.is_empty() {
        let segment;
        (segment, rest) = match rest.strip_prefix('.') {
            Some(rest) => symbol(rest).map(|(name, rest)| (Segment::Field(name.into()), rest))?,
            None => subscript(rest.strip_prefix('[')?)?,
        };
        segments.push(segment);
    }
    Some((root, segments))
}

fn symbol(text: &str) -> Option<(&str, &str)> {
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len());
    (end > 0).then(|| text.split_at(end))
}

fn subscript(text: &str) -> Option<(Segment, &str)> {
    let mut chars = text.chars();
    let Some(quote) = chars.next().filter(|c| matches!(c, '\'' | '"')) else {
        let (digits, rest) = text.split_once(']')?;
        return Some((Segment::Index(digits.parse().ok()?), rest));
    };
    let mut name = String::new();
    loop {
        match chars.next()? {
            '\\' => name.push(chars.next().filter(|c| matches!(c, '\'' | '"' | '\\'))?),
            c if c == quote => {
                return Some((Segment::Field(name), chars.as_str().strip_prefix(']')?));
            }
            c => name.push(c),
        }
    }
}
