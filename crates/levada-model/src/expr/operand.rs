//! The values that a condition works with, and the operations on them.

use super::parse::{Arithmetic, Function};
use crate::plan::Params;
use crate::{Collection, Document, Key, Meta, value_text};
use serde_json::{Number, Value};
use std::borrow::Cow;
use std::cmp::Ordering;

pub enum Operand<'a> {
    Json(Cow<'a, Value>),
    Meta(&'a Meta),
    Params(&'a Params),
    Document(&'a Document),
    Collection(&'a Collection),
}

pub fn owned<'a>(value: impl Into<Value>) -> Operand<'a> {
    Operand::Json(Cow::Owned(value.into()))
}

const CONVERT: &str = "convert one with `int(…)`, `float(…)` or `str(…)`, or give a sheet's column \
                       its type with `types:`";

fn describe(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(truth) => format!("the Boolean {truth}"),
        Value::Number(number) => format!("the number {number}"),
        Value::String(text) if text.len() > 60 => {
            format!("the text {:?}…", &text[..text.floor_char_boundary(60)])
        }
        Value::String(text) => format!("the text {text:?}"),
        Value::Array(_) => "a list".into(),
        Value::Object(_) => "a mapping".into(),
    }
}

impl<'a> Operand<'a> {
    pub fn describe(&self) -> String {
        match self {
            Self::Json(value) => describe(value),
            Self::Meta(_) | Self::Params(_) => "a mapping".into(),
            Self::Document(_) => "a document".into(),
            Self::Collection(_) => "a collection".into(),
        }
    }

    pub fn json(&self) -> Result<Cow<'_, Value>, String> {
        match self {
            Self::Json(value) => Ok(Cow::Borrowed(value)),
            Self::Meta(meta) => Ok(Cow::Owned(meta.to_value())),
            Self::Params(params) => {
                Ok(Cow::Owned(params.iter().map(|(k, v)| (k, v.clone())).collect()))
            }
            Self::Document(_) => {
                Err("a document is not a value; use its `key`, `meta` or `size`".into())
            }
            Self::Collection(_) => {
                Err("a collection is not a value; use `len(…)` or its `size`".into())
            }
        }
    }

    /// A field by its name, or a list's item by its position.
    pub fn part(&self, index: &Value) -> Option<Operand<'a>> {
        let borrowed = |value| Self::Json(Cow::Borrowed(value));
        match (self, index.as_str()) {
            (Self::Json(Cow::Borrowed(value)), _) => part_of(value, index).map(borrowed),
            (Self::Json(Cow::Owned(value)), _) => part_of(value, index).cloned().map(owned),
            (Self::Meta(meta), name) => meta.get(name?).map(borrowed),
            (Self::Params(params), name) => params.get(name?).map(borrowed),
            (Self::Document(document), Some("key")) => Some(owned(document.key.as_str())),
            (Self::Document(document), Some("meta")) => Some(Self::Meta(&document.meta)),
            (Self::Document(document), Some("size")) => Some(owned(document.content.size)),
            (Self::Collection(collection), Some("size")) => Some(owned(collection.size)),
            _ => None,
        }
    }

    /// Ends a sentence about a part that it lacks.
    pub fn parts(&self) -> String {
        let value = match self {
            Self::Document(_) => return "it has `key`, `meta` and `size`".into(),
            Self::Collection(_) => return "it is a collection, with `size` and `len(…)`".into(),
            _ => self.json().unwrap_or_default(),
        };
        match &*value {
            Value::Object(fields) if fields.is_empty() => "it has no fields at all".into(),
            Value::Object(fields) => {
                let names: Vec<_> = fields.keys().map(|name| format!("`{name}`")).collect();
                format!("it has {}", names.join(", "))
            }
            Value::Array(items) => format!("it is a list of {}", items.len()),
            other => format!("it is {}", describe(other)),
        }
    }

    pub fn equals(&self, other: &Self) -> Result<bool, String> {
        match (self, other) {
            (Self::Json(null), other) | (other, Operand::Json(null)) if null.is_null() => {
                Ok(matches!(other, Operand::Json(value) if value.is_null()))
            }
            _ => equal(&*self.json()?, &*other.json()?),
        }
    }

    pub fn contains(&self, item: &Value) -> Result<bool, String> {
        let name =
            || item.as_str().ok_or_else(|| mismatch("look for", item, "in", &self.describe()));
        match self {
            Self::Json(value) => match &**value {
                Value::String(text) => Ok(text.contains(name()?)),
                Value::Object(fields) => Ok(fields.contains_key(name()?)),
                // A list of mixed types is a mistake only where that could hide a match.
                Value::Array(items) if items.iter().any(|other| equal(item, other) == Ok(true)) => {
                    Ok(true)
                }
                Value::Array(items) => items.iter().try_fold(false, |_, other| equal(item, other)),
                other => Err(format!("nothing can be in {}", describe(other))),
            },
            Self::Meta(meta) => Ok(meta.get(name()?).is_some()),
            Self::Params(params) => Ok(params.contains_key(name()?)),
            Self::Collection(collection) => Ok(collection.members.has_key(&Key::new(name()?))),
            Self::Document(_) => {
                Err("a condition cannot look into a document; use its `meta`".into())
            }
        }
    }

    pub fn call(&self, function: Function) -> Result<Value, String> {
        if let (Function::Len, Self::Collection(collection)) = (function, self) {
            return Ok(collection.members.len().into());
        }
        let value = self.json()?;
        let truncated =
            |number: &Number| number.as_i128().or_else(|| Some(number.as_f64()? as i128));
        let result = match (function, &*value) {
            (Function::Len, Value::String(text)) => Some(text.chars().count().into()),
            (Function::Len, Value::Array(items)) => Some(items.len().into()),
            (Function::Len, Value::Object(fields)) => Some(fields.len().into()),
            (Function::Int, Value::String(text)) => text.trim().parse().ok().and_then(whole),
            (Function::Int, Value::Number(number)) => truncated(number).and_then(whole),
            (Function::Int, &Value::Bool(truth)) => whole(truth.into()),
            (Function::Float, Value::String(text)) => text.trim().parse().ok().and_then(real),
            (Function::Float, Value::Number(number)) => number.as_f64().and_then(real),
            (Function::Str, value) => Some(value_text(value).into()),
            (Function::Abs, Value::Number(number)) => match number.as_i128() {
                Some(number) => whole(number.abs()),
                None => number.as_f64().map(f64::abs).and_then(real),
            },
            _ => None,
        };
        result.ok_or_else(|| match function {
            Function::Len => format!("{} has no length", describe(&value)),
            Function::Int => format!("{} is not a whole number", describe(&value)),
            _ => format!("{} is not a number", describe(&value)),
        })
    }
}

fn part_of<'a>(value: &'a Value, index: &Value) -> Option<&'a Value> {
    match (value, index) {
        (Value::Array(items), Value::Number(position)) => {
            let position = position.as_i64()?;
            let from = if position < 0 { items.len() as i64 } else { 0 };
            items.get(usize::try_from(from + position).ok()?)
        }
        _ => value.get(index.as_str()?),
    }
}

fn whole(number: i128) -> Option<Value> {
    Number::from_i128(number).map(Value::Number)
}

fn real(number: f64) -> Option<Value> {
    Number::from_f64(number).map(Value::Number)
}

fn mismatch(verb: &str, left: &Value, preposition: &str, right: &str) -> String {
    format!("cannot {verb} {} {preposition} {right}; {CONVERT}", describe(left))
}

fn equal(left: &Value, right: &Value) -> Result<bool, String> {
    match (left, right) {
        (Value::Null, _) | (_, Value::Null) | (Value::Bool(_), Value::Bool(_)) => Ok(left == right),
        (Value::Array(a), Value::Array(b)) => {
            a.iter().zip(b).try_fold(a.len() == b.len(), |same, (a, b)| Ok(same && equal(a, b)?))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.iter().try_fold(a.len() == b.len(), |same, (name, a)| {
                Ok(same && b.get(name).map_or(Ok(false), |b| equal(a, b))?)
            })
        }
        _ => order(left, right).map(Ordering::is_eq),
    }
}

pub fn order(left: &Value, right: &Value) -> Result<Ordering, String> {
    let order = match (left, right) {
        (Value::String(a), Value::String(b)) => Some(a.cmp(b)),
        (Value::Number(a), Value::Number(b)) => match (a.as_i128(), b.as_i128()) {
            (Some(a), Some(b)) => Some(a.cmp(&b)),
            _ => a.as_f64().partial_cmp(&b.as_f64()),
        },
        (Value::Null, _) | (_, Value::Null) => {
            return Err("null has no order; test for it first, like `x != null and x > 0`".into());
        }
        _ => None,
    };
    order.ok_or_else(|| mismatch("compare", left, "with", &describe(right)))
}

pub fn calculate(left: &Value, operator: Arithmetic, right: &Value) -> Result<Value, String> {
    use Arithmetic::*;
    if let (Value::String(a), Add, Value::String(b)) = (left, operator, right) {
        return Ok(format!("{a}{b}").into());
    }
    let (Some(x), Some(y)) = (left.as_f64(), right.as_f64()) else {
        return Err(mismatch("calculate with", left, "and", &describe(right)));
    };
    if y == 0.0 && matches!(operator, Divide | FloorDivide | Remainder) {
        return Err("division by zero".into());
    }
    let integer = |value: &Value| value.as_number()?.as_i128();
    // As in Python, a remainder has the sign of the divisor.
    let floor = |a: i128, b: i128| (a * b.signum()).div_euclid(b.abs());
    let remainder = || if x % y != 0.0 && (x < 0.0) != (y < 0.0) { x % y + y } else { x % y };
    let result = match (integer(left).zip(integer(right)), operator) {
        (_, Divide) => real(x / y),
        (Some((a, b)), Add) => whole(a + b),
        (Some((a, b)), Subtract) => whole(a - b),
        (Some((a, b)), Multiply) => a.checked_mul(b).and_then(whole),
        (Some((a, b)), FloorDivide) => whole(floor(a, b)),
        (Some((a, b)), Remainder) => whole(a - b * floor(a, b)),
        (None, Add) => real(x + y),
        (None, Subtract) => real(x - y),
        (None, Multiply) => real(x * y),
        (None, FloorDivide) => real(((x - remainder()) / y).round()),
        (None, Remainder) => real(remainder()),
    };
    result.ok_or_else(|| "the result is too large".into())
}
