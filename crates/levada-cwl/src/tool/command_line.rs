//! From bindings to the words of a command line.

use crate::expression::{Context, as_text};
use crate::process::{Binding, Parameter, Tool};
use crate::types::Type;
use crate::value::object;
use anyhow::{Context as _, Result};
use serde_json::Value;

/// Of a sorting key. Numbers come before names.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Rank<'t> {
    Number(i64),
    Name(&'t str),
}

struct Part<'t> {
    key: Vec<Rank<'t>>,
    words: Vec<String>,
    is_raw: bool,
}

struct Builder<'t> {
    context: &'t Context<'t>,
    parts: Vec<Part<'t>>,
}

pub fn build<'t>(tool: &'t Tool, context: &'t Context) -> Result<Vec<String>> {
    let base = Part { key: Vec::new(), words: tool.base_command.clone(), is_raw: false };
    let mut builder = Builder { context, parts: vec![base] };
    for (index, argument) in (0..).zip(&tool.arguments) {
        builder.add(argument, &Value::Null, &[], Rank::Number(index), true)?;
    }
    builder.fields(&tool.interface.inputs, context.inputs, &[])?;
    builder.parts.sort_by(|a, b| a.key.cmp(&b.key));
    if !tool.uses_shell {
        return Ok(builder.parts.into_iter().flat_map(|part| part.words).collect());
    }
    let mut line = Vec::new();
    for Part { words, is_raw, .. } in &builder.parts {
        for word in words {
            line.push(if *is_raw { word.into() } else { shlex::try_quote(word)? });
        }
    }
    Ok(vec!["/bin/sh".into(), "-c".into(), line.join(" ")])
}

impl<'t> Builder<'t> {
    fn fields(
        &mut self,
        fields: &'t [Parameter],
        record: &Value,
        above: &[Rank<'t>],
    ) -> Result<()> {
        for Parameter { name, kind, binding, .. } in fields {
            let bound = self.bind(kind, binding.as_ref(), &record[name], above, name);
            bound.with_context(|| format!("input `{name}`"))?;
        }
        Ok(())
    }

    fn bind(
        &mut self,
        kind: &'t Type,
        binding: Option<&Binding>,
        value: &Value,
        above: &[Rank<'t>],
        name: &'t str,
    ) -> Result<()> {
        if value.is_null() {
            return Ok(());
        }
        let kind = kind.narrow(value);
        let own =
            |it| self.add(it, value, above, Rank::Name(name), !matches!(kind, Type::Array(..)));
        let key = binding.map(own).transpose()?.unwrap_or_else(|| above.to_vec());
        match kind {
            _ if binding.is_some_and(|it| it.value_from.is_some()) => Ok(()),
            Type::Array(kind, each) => {
                let plain = binding.filter(|it| it.item_separator.is_none());
                let plain = plain.map(|it| Binding { is_raw: it.is_raw, ..Binding::default() });
                for (index, item) in (0..).zip(value.as_array().into_iter().flatten()) {
                    let key = [&key[..], &[Rank::Number(index)]].concat();
                    self.bind(kind, each.as_deref().or(plain.as_ref()), item, &key, name)?;
                }
                Ok(())
            }
            Type::Record(fields, own) => {
                let own = own.as_ref().map(|it| self.add(it, value, &key, Rank::Name(name), true));
                self.fields(fields, value, &own.transpose()?.unwrap_or(key))
            }
            Type::Enum(_, Some(own)) => {
                self.add(own, value, &key, Rank::Name(name), true).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Returns the part's key. Unless it `spells_items`, those of an array get parts of their own.
    fn add(
        &mut self,
        binding: &Binding,
        own: &Value,
        above: &[Rank<'t>],
        tie: Rank<'t>,
        spells_items: bool,
    ) -> Result<Vec<Rank<'t>>> {
        let position = match self.context.resolve(&binding.position, own)? {
            Value::Null => 0,
            other => other.as_i64().with_context(|| format!("`position` cannot be {other}"))?,
        };
        let key = [above, &[Rank::Number(position), tie]].concat();
        let words = match &binding.value_from {
            Some(text) => words(binding, &self.context.evaluate(text, own)?, true),
            None => words(binding, own, spells_items),
        };
        self.parts.push(Part { key: key.clone(), words, is_raw: binding.is_raw });
        Ok(key)
    }
}

fn words(binding: &Binding, value: &Value, spells_items: bool) -> Vec<String> {
    let prefix = binding.prefix.iter().cloned();
    let text = match (value, &binding.item_separator) {
        (Value::Null | Value::Bool(false), _) => return Vec::new(),
        (Value::Array(items), _) if items.is_empty() => return Vec::new(),
        (Value::Array(_), Some(separator)) => leaves(value).join(separator),
        (Value::Array(_), None) if spells_items => return prefix.chain(leaves(value)).collect(),
        (Value::Array(_) | Value::Bool(true), _) => return prefix.collect(),
        (Value::Object(_), _) if !object::is_object(value) => return prefix.collect(),
        _ => leaves(value).concat(),
    };
    let words = prefix.chain([text]);
    if binding.is_joined { vec![words.collect()] } else { words.collect() }
}

fn leaves(value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        _ if object::is_object(value) => vec![as_text(&value["path"])],
        _ => vec![as_text(value)],
    }
}
