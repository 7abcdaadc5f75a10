//! Params: their defaults, and the values that replace them.

use crate::diagnostics::{Diagnostics, Result, Span};
use crate::node::{self, Entry, Kind, Node};
use crate::{Overrides, errors, keys, yaml};
use levada_model::plan::Params;
use levada_model::value_text;
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Clone)]
struct Param {
    /// As it was written, which a sweep over it uses for keys.
    node: Node,
    value: Value,
    default: Value,
}

#[derive(Default)]
pub struct ParamTable(BTreeMap<String, Param>);

impl ParamTable {
    pub fn declare(root: &Node, report: &mut Diagnostics) -> Self {
        let mut params = BTreeMap::new();
        for Entry { key, value: node } in root.section("params", "names with defaults", report) {
            report.ok(key.check_name());
            if keys::RESERVED.contains(&key.text.as_str()) {
                report.add(errors::reserved_name(key));
            }
            let value = node.to_value();
            let param = Param { node: node.clone(), default: value.clone(), value };
            params.insert(key.text.clone(), param);
        }
        Self(params)
    }

    pub fn apply(&mut self, overrides: &Overrides, report: &mut Diagnostics) {
        if let Some(path) = &overrides.params_file {
            let file = yaml::load(path, None, report);
            if let Some(file) = report.ok(file) {
                if path.metadata().is_ok_and(|about| about.is_file() && about.len() == 0) {
                    report.add(errors::empty_params_file(path));
                }
                self.set_all(&file, report);
            }
        }
        for (name, text) in &overrides.params {
            let result = self.set_from_text(name, text, report);
            report.ok(result);
        }
    }

    /// Takes the values of the outer workflow's params of the same names.
    pub fn inherit(&mut self, outer: &ParamTable) {
        for (name, param) in &mut self.0 {
            if let Some(outer) = outer.0.get(name).filter(|outer| !outer.value.is_null()) {
                (param.node, param.value) = (outer.node.clone(), outer.value.clone());
            }
        }
    }

    pub fn set_all(&mut self, mapping: &Node, report: &mut Diagnostics) {
        let entries = report.ok(mapping.entries("params with their values"));
        for Entry { key, value } in entries.unwrap_or_default() {
            if !report.is_full() {
                report.ok(self.set(&key.text, Some(&key.span), value.clone()));
            }
        }
    }

    fn set_from_text(&mut self, name: &str, text: &str, report: &mut Diagnostics) -> Result<()> {
        let source = |text: &str| Span::whole(format!("-p {name}"), text);
        let node = match self.0.get(name).map(|param| &param.default) {
            Some(Value::Array(_)) if !text.trim_start().starts_with('[') => {
                yaml::parse(&source(&format!("[{text}]")), report)?
            }
            Some(Value::Array(_) | Value::Object(_)) => yaml::parse(&source(text), report)?,
            Some(Value::Null) if text.starts_with('[') => yaml::parse(&source(text), report)?,
            Some(Value::String(_)) => Node::scalar(source(text), text, false),
            _ => Node::scalar(source(text), text, !text.is_empty()),
        };
        self.set(name, None, node)
    }

    fn set(&mut self, name: &str, at: Option<&Span>, node: Node) -> Result<()> {
        let Some(param) = self.0.get_mut(name) else {
            return Err(errors::unknown_param(at, name, &self.names()));
        };
        param.value = typed_like(&param.default, &node)
            .ok_or_else(|| errors::param_type(&node, name, &param.default))?;
        param.node = node;
        Ok(())
    }

    pub fn require_values(&self, is_inner: bool, report: &mut Diagnostics) {
        for (name, param) in self.0.iter().filter(|(_, param)| param.value.is_null()) {
            report.add(errors::param_not_given(&param.node.span, name, is_inner));
        }
    }

    pub fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    pub fn get(&self, name: &str) -> Option<(&Node, &Value)> {
        self.0.get(name).map(|param| (&param.node, &param.value))
    }

    pub fn weight(&self) -> usize {
        self.0.values().map(|param| param.node.weight).sum()
    }

    /// The text for commands, of each param that has a number which would print otherwise.
    pub fn spellings(&self) -> BTreeMap<String, String> {
        let spelling = |(name, Param { node, value, .. }): (&String, &Param)| {
            let text = match value {
                Value::Number(_) if value.is_f64() => node.written()?.to_owned(),
                Value::Number(_) => node.written()?.split('.').next()?.to_owned(),
                Value::Array(_) | Value::Object(_) => json_as_written(node, value),
                _ => return None,
            };
            (text != value_text(value)).then(|| (name.clone(), text))
        };
        self.0.iter().filter_map(spelling).collect()
    }

    pub fn values(&self) -> Params {
        self.0.iter().map(|(name, param)| (name.clone(), param.value.clone())).collect()
    }
}

/// `value` as JSON, with each number as `node` spells it, where JSON allows that.
fn json_as_written(node: &Node, value: &Value) -> String {
    match (&node.kind, value) {
        (Kind::List(items), Value::Array(values)) => {
            let items = items.iter().zip(values).map(|(item, value)| json_as_written(item, value));
            format!("[{}]", Vec::from_iter(items).join(","))
        }
        (Kind::Mapping(entries), Value::Object(fields)) => {
            let fields = entries.iter().zip(fields).map(|(entry, (name, value))| {
                format!("{}:{}", Value::from(&**name), json_as_written(&entry.value, value))
            });
            format!("{{{}}}", Vec::from_iter(fields).join(","))
        }
        (Kind::Scalar { text, .. }, Value::Number(_)) if text.parse::<Value>().is_ok() => {
            text.to_string()
        }
        _ => value.to_string(),
    }
}

fn typed_like(default: &Value, node: &Node) -> Option<Value> {
    match (default, &node.kind) {
        (Value::Null, _) | (Value::Object(_), Kind::Mapping(_)) => Some(node.to_value()),
        (Value::Array(defaults), Kind::List(items)) => {
            let texts = !defaults.is_empty() && defaults.iter().all(Value::is_string);
            let item = |item: &Node| match item.written() {
                Some(text) if texts => text.into(),
                _ => item.to_value(),
            };
            Some(items.iter().map(item).collect())
        }
        (Value::String(_), _) => node.written().map(Value::from),
        (Value::Bool(_), _) => node::boolean(node.written()?).map(Value::from),
        (Value::Number(number), _) if number.is_f64() => {
            node::float(node.written()?).map(Value::from)
        }
        (Value::Number(_), _) => {
            // Many programs write every number with a point.
            let (whole, fraction) =
                node.written()?.split_once('.').unwrap_or((node.written()?, ""));
            let whole =
                whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))?;
            serde_json::Number::from_i128(whole).map(Value::from)
        }
        _ => None,
    }
}
