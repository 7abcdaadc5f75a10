//! From the values on a step's links to its input object.

use crate::expression::Context;
use crate::process::{Listing, Literal};
use crate::value::{Files, object};
use anyhow::{Context as _, Result, bail};
use levada_model::Arg;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// An input of a step, or an output of a workflow.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Sink {
    pub name: String,
    pub feeds: Vec<Feed>,
    pub merge: Option<Merge>,
    pub pick: Option<Pick>,
    pub default: Option<Literal>,
    pub value_from: Option<String>,
    pub load_contents: bool,
    pub load_listing: Listing,
}

/// Positions among the step's bindings. A collection is the array of its members.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Feed {
    pub binding: usize,
    /// The lengths into which a nested cross product is folded.
    pub shape: Option<usize>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Merge {
    Nested,
    Flattened,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Pick {
    First,
    TheOnly,
    All,
}

/// `word` is what a message calls a sink.
pub fn gather(
    sinks: &[Sink],
    word: &str,
    args: &[Arg],
    held: &Value,
    files: &mut Files,
) -> Result<Value> {
    let mut object = Map::new();
    for sink in sinks {
        let value = sink.value(args, held, files);
        object.insert(sink.name.clone(), value.with_context(|| format!("{word} `{}`", sink.name))?);
    }
    Ok(object.into())
}

/// Each `valueFrom` sees the inputs as they were before any.
pub fn transform(
    sinks: &[Sink],
    context: &Context,
    files: &mut Files,
) -> Result<Vec<(String, Value)>> {
    let mut changed = Vec::new();
    for Sink { name, value_from, .. } in sinks {
        let Some(text) = value_from else { continue };
        let value = context.evaluate(text, &context.inputs[name]);
        let value = value.and_then(|mut value| files.seal(&mut value).map(|()| value));
        changed.push((name.clone(), value.with_context(|| format!("`valueFrom` of `{name}`"))?));
    }
    Ok(changed)
}

pub fn read(arg: &Arg, files: &mut Files) -> Result<Value> {
    match arg {
        Arg::Missing => Ok(Value::Null),
        Arg::Document(document) => files.unpack(&document.content),
        Arg::Collection(all) => all.members.iter().map(|it| files.unpack(&it.content)).collect(),
    }
}

impl Sink {
    fn value(&self, args: &[Arg], held: &Value, files: &mut Files) -> Result<Value> {
        let values = self.feeds.iter().map(|feed| feed.value(args, files));
        let mut values = values.collect::<Result<Vec<_>>>()?;
        let mut value = match self.merge {
            None => values.pop().unwrap_or_default(),
            Some(Merge::Nested) => values.into(),
            Some(Merge::Flattened) => values.into_iter().flat_map(into_items).collect(),
        };
        if let Some(pick) = self.pick {
            value = pick.among(into_items(value))?;
        }
        if let (Value::Null, Some(default)) = (&value, &self.default) {
            value = default.value(held)?;
        }
        object::each_outermost(&mut value, &mut |file| {
            files.load_listing(file, self.load_listing)?;
            if self.load_contents { files.load_contents(file, false) } else { Ok(()) }
        })?;
        Ok(value)
    }
}

impl Feed {
    fn value(&self, args: &[Arg], files: &mut Files) -> Result<Value> {
        let value = read(&args[self.binding], files)?;
        let Some(shape) = self.shape else { return Ok(value) };
        let lengths: Vec<usize> = serde_json::from_value(read(&args[shape], files)?)?;
        Ok(fold(&mut into_items(value).into_iter(), &lengths))
    }
}

fn fold(items: &mut impl Iterator<Item = Value>, lengths: &[usize]) -> Value {
    match lengths {
        [] => items.next().unwrap_or_default(),
        [length, inner @ ..] => (0..*length).map(|_| fold(items, inner)).collect(),
    }
}

fn into_items(value: Value) -> Vec<Value> {
    if let Value::Array(items) = value { items } else { vec![value] }
}

impl Pick {
    fn among(self, mut values: Vec<Value>) -> Result<Value> {
        values.retain(|value| !value.is_null());
        match (self, values.len()) {
            (Pick::All, _) => Ok(values.into()),
            (_, 0) => bail!("`pickValue` needs a source that is not null, but all are"),
            (Pick::TheOnly, count @ 2..) => {
                bail!("`the_only_non_null` found {count} sources that are not null")
            }
            _ => Ok(values.swap_remove(0)),
        }
    }
}
