//! A YAML value that remembers where it was written.

use crate::mistake::{Mistake, Position, Result, suggestion};
use serde_json::Value;
use std::path::Path;
use std::rc::Rc;

#[derive(Clone)]
pub struct Node {
    pub at: Position,
    pub kind: Kind,
    /// How many values it holds once aliases and imports are expanded. Long text counts as several.
    pub weight: usize,
    pub height: usize,
}

#[derive(Clone)]
pub enum Kind {
    Scalar(Rc<Value>),
    List(Rc<[Node]>),
    Map(Rc<[(Node, Node)]>),
}

impl Node {
    pub fn scalar(at: Position, value: Value) -> Self {
        let weight = 1 + value.as_str().map_or(0, |text| text.len() / 64);
        Self { at, kind: Kind::Scalar(value.into()), weight, height: 0 }
    }

    pub fn list(at: Position, items: Vec<Node>) -> Self {
        let (weight, height) = measure(items.iter());
        Self { at, kind: Kind::List(items.into()), weight, height }
    }

    pub fn map(at: Position, entries: Vec<(Node, Node)>) -> Self {
        let (weight, height) = measure(entries.iter().flat_map(|(key, value)| [key, value]));
        Self { at, kind: Kind::Map(entries.into()), weight, height }
    }

    pub fn from_value(at: &Position, value: Value) -> Self {
        let convert = |value| Self::from_value(at, value);
        match value {
            Value::Array(items) => Self::list(at.clone(), items.into_iter().map(convert).collect()),
            Value::Object(fields) => {
                let entry = |(key, value): (String, _)| (convert(key.into()), convert(value));
                Self::map(at.clone(), fields.into_iter().map(entry).collect())
            }
            scalar => Self::scalar(at.clone(), scalar),
        }
    }

    pub fn to_value(&self) -> Value {
        match &self.kind {
            Kind::Scalar(value) => (**value).clone(),
            Kind::List(items) => items.iter().map(Self::to_value).collect(),
            Kind::Map(entries) => {
                entries.iter().map(|(key, value)| (key.key(), value.to_value())).collect()
            }
        }
    }

    pub fn mistake(&self, message: impl std::fmt::Display) -> Mistake {
        self.at.mistake(message)
    }

    /// Where its relative references start.
    pub fn dir(&self) -> &Path {
        self.at.source.path.parent().unwrap_or(Path::new("/"))
    }

    pub fn as_scalar(&self) -> Option<&Value> {
        if let Kind::Scalar(value) = &self.kind { Some(value) } else { None }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.as_scalar()?.as_str()
    }

    /// The keys of a mapping are always text.
    pub fn key(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    pub fn is_null(&self) -> bool {
        self.as_scalar().is_some_and(Value::is_null)
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(_))
    }

    pub fn is_list(&self) -> bool {
        matches!(self.kind, Kind::List(_))
    }

    pub fn text(&self) -> Result<&str> {
        self.as_str().ok_or_else(|| self.mistake("expected text; put it in quotes"))
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        if let Kind::Map(entries) = &self.kind { entries } else { &[] }
    }

    /// The items of a list, or else this one.
    pub fn items(&self) -> &[Node] {
        if let Kind::List(items) = &self.kind { items } else { std::slice::from_ref(self) }
    }

    /// A field that is there and not null.
    pub fn get(&self, field: &str) -> Option<&Node> {
        let found = self.entries().iter().find(|(key, _)| key.key() == field);
        found.map(|(_, value)| value).filter(|value| !value.is_null())
    }

    pub fn need(&self, field: &str) -> Result<&Node> {
        self.get(field).ok_or_else(|| self.mistake(format!("this needs `{field}`")))
    }

    pub fn each(&self, field: &str) -> &[Node] {
        self.get(field).map_or(&[], Self::items)
    }

    pub fn text_of(&self, field: &str) -> Result<Option<String>> {
        self.get(field).map(|node| node.text().map(String::from)).transpose()
    }

    pub fn texts_of(&self, field: &str) -> Result<Vec<String>> {
        self.each(field).iter().map(|node| node.text().map(String::from)).collect()
    }

    pub fn flag(&self, field: &str) -> Result<Option<bool>> {
        let read = |node: &Node| {
            let flag = node.as_scalar().and_then(Value::as_bool);
            flag.ok_or_else(|| node.mistake("expected `true` or `false`"))
        };
        self.get(field).map(read).transpose()
    }

    pub fn choice<T: Copy>(&self, field: &str, choices: &[(&str, T)]) -> Result<Option<T>> {
        let Some(node) = self.get(field) else { return Ok(None) };
        let names = || Vec::from_iter(choices.iter().map(|choice| choice.0)).join(", ");
        match choices.iter().find(|choice| choice.0 == node.key()) {
            Some(choice) => Ok(Some(choice.1)),
            None => Err(node.mistake(format!("expected one of {}", names()))),
        }
    }

    /// `known` is divided by spaces. Fields with a namespace are extensions, and always allowed.
    pub fn check_fields(&self, what: &str, known: &str) -> Result<()> {
        if !self.is_map() {
            return Err(self.mistake(format!("expected {what}, as a mapping")));
        }
        let is_known = |name: &str| {
            name.contains(':') || name.starts_with('$') || known.split(' ').any(|it| it == name)
        };
        match self.entries().iter().find(|(key, _)| !is_known(key.key())) {
            Some((key, _)) => {
                let hint = suggestion(key.key(), known.split(' '));
                Err(key.mistake(format!("{what} has no field `{}`{hint}", key.key())))
            }
            None => Ok(()),
        }
    }

    /// A field that is a list of mappings, or a mapping from each one's `subject` to the rest of
    /// it, or to just its `predicate`.
    pub fn records(&self, field: &str, subject: &str, predicate: &str) -> Result<Vec<Node>> {
        let Some(node) = self.get(field) else { return Ok(Vec::new()) };
        if node.is_list() {
            return Ok(node.items().to_vec());
        } else if !node.is_map() {
            return Err(node.mistake(format!("`{field}` must be a list or a mapping")));
        }
        let record = |(key, value): &(Node, Node)| {
            let word = |text: &str| Node::scalar(key.at.clone(), text.into());
            let mut entries = vec![(word(subject), key.clone())];
            entries.extend(value.entries().iter().cloned());
            if !value.is_map() && !value.is_null() {
                entries.push((word(predicate), value.clone()));
            }
            Node::map(key.at.clone(), entries)
        };
        Ok(node.entries().iter().map(record).collect())
    }
}

fn measure<'a>(parts: impl Iterator<Item = &'a Node>) -> (usize, usize) {
    parts.fold((1, 1), |(weight, height), it| (weight + it.weight, height.max(it.height + 1)))
}
