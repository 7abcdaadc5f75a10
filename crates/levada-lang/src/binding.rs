//! How a step takes its streams: `each`, `first`, `cross`, `group`, `all`, `with` and `lookup`.

use crate::diagnostics::{Diagnostics, Result};
use crate::node::{Entry, Kind, Node, Word};
use crate::params::ParamTable;
use crate::{errors, keys};
use levada_model::GroupBy;
use levada_model::plan::{Binding, Mode};
use std::collections::HashSet;

/// A binding whose streams are still names.
pub struct BindingDraft {
    pub name: Word,
    pub mode: Mode,
    pub streams: Vec<Word>,
    pub feedback: Option<Word>,
    placed_as: Option<String>,
    optional: bool,
}

impl BindingDraft {
    pub fn unresolved(&self) -> Binding {
        Binding {
            name: self.name.text.clone(),
            mode: self.mode.clone(),
            streams: Vec::new(),
            feedback: None,
            placed_as: self.placed_as.clone(),
            optional: self.optional,
        }
    }
}

/// The input or step that a stream belongs to.
pub fn owner_of(stream: &str) -> &str {
    stream.split_once('.').map_or(stream, |(owner, _)| owner)
}

/// A meta field, with or without `meta.` before it.
pub fn meta_field(node: &Node) -> Result<String> {
    let text = node.word("a meta field's name")?.text;
    Ok(text.strip_prefix("meta.").unwrap_or(&text).into())
}

/// A meta field, or a list of them.
pub fn group_by(node: &Node) -> Result<GroupBy> {
    match &node.kind {
        Kind::List(fields) if !fields.is_empty() => {
            fields.iter().map(meta_field).collect::<Result<_>>().map(GroupBy::Several)
        }
        _ => meta_field(node).map(GroupBy::One),
    }
}

pub fn read_all(step: &Node, params: &ParamTable, report: &mut Diagnostics) -> Vec<BindingDraft> {
    let mut bindings = Vec::new();
    let mut names = HashSet::new();
    for Entry { key: keyword, value } in step.fields() {
        let mode = match keyword.text.as_str() {
            "each" => Mode::Each,
            "first" => Mode::First,
            "cross" => Mode::Cross,
            "group" => Mode::Group,
            "all" => Mode::All,
            "with" => Mode::With,
            "lookup" => Mode::Lookup { field: String::new(), keys: Default::default() },
            _ => continue,
        };
        if mode.fires() && mode != Mode::Cross && step.get("cross").is_some() {
            report.add(errors::cross_mixed(keyword));
        }
        let entries = value.fields();
        if entries.is_empty() {
            report.add(errors::binding_without_name(keyword, value));
        }
        for Entry { key: name, value } in entries {
            report.ok(name.check_name());
            if keys::RESERVED.contains(&name.text.as_str()) {
                report.add(errors::reserved_name(name));
            } else if params.get(&name.text).is_some() {
                report.add(errors::name_taken(name, "a param"));
            } else if !names.insert(&name.text) {
                report.add(errors::name_taken(name, "another input of this step"));
            }
            bindings.push(read(name, mode.clone(), value, report));
        }
    }
    bindings
}

fn read(name: &Word, mut mode: Mode, node: &Node, report: &mut Diagnostics) -> BindingDraft {
    let is_lookup = matches!(mode, Mode::Lookup { .. });
    let known = if is_lookup { keys::LOOKUP } else { keys::BINDING };
    let all_known = node.check_keys("a stream's long form", known, report);
    if let Mode::Lookup { field, .. } = &mut mode {
        *field = node.read("key", report, meta_field).unwrap_or_default();
        if all_known && node.get("key").is_none() {
            report.add(errors::lookup_without_key(name));
        }
    }
    let streams = match node.get("in") {
        None if !all_known => None,
        None if node.is_mapping() => report.ok(Err(errors::binding_without_stream(name))),
        long_form => report.ok(stream_names(name, long_form.unwrap_or(node))),
    };
    BindingDraft {
        name: name.clone(),
        mode,
        streams: streams.unwrap_or_default(),
        feedback: None,
        placed_as: node.read("as", report, placement),
        optional: node.read("optional", report, Node::boolean).unwrap_or(false),
    }
}

fn stream_names(binding: &Word, node: &Node) -> Result<Vec<Word>> {
    let streams = node.words("a stream's name")?;
    let mut seen = HashSet::new();
    match streams.iter().find(|stream| !seen.insert(&stream.text)) {
        Some(repeated) => Err(errors::listed_twice(repeated)),
        None if streams.is_empty() => Err(errors::binding_without_stream(binding)),
        None => Ok(streams),
    }
}

fn placement(node: &Node) -> Result<String> {
    node.word("a path, like `\"{key}.fits\"`")?.template_inside("the command's directory")
}
