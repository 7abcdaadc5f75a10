//! Parameters, their types and their bindings.

use super::{Reader, Scope, Version};
use crate::document::{self, Node, short_name};
use crate::expression::is_expression;
use crate::mistake::{Result, suggestion};
use crate::process::{Binding, Collect, Listing, Parameter, Secondary};
use crate::types::Type;
use serde_json::Value;

const PARAMETER_FIELDS: &str = "id name type label doc default format secondaryFiles streamable \
    loadContents loadListing inputBinding outputBinding outputSource linkMerge pickValue";
const TYPE_FIELDS: &str = "type name label doc items fields symbols inputBinding outputBinding";
const TYPE_DEPTH: usize = 24;
const MOST_TYPES: usize = 2_000_000;
const SIMPLE_TYPES: [(&str, Type); 13] = [
    ("null", Type::Null),
    ("boolean", Type::Boolean),
    ("int", Type::Int),
    ("long", Type::Long),
    ("float", Type::Float),
    ("double", Type::Float),
    ("string", Type::String),
    ("File", Type::File),
    ("Directory", Type::Directory),
    ("Any", Type::Any),
    ("stdin", Type::File),
    ("stdout", Type::File),
    ("stderr", Type::File),
];

impl Reader {
    pub(super) fn parameters(
        &mut self,
        process: &Node,
        field: &str,
        scope: &Scope,
    ) -> Result<Vec<Parameter>> {
        process.need(field)?;
        self.all(&process.records(field, "id", "type")?, "id", scope, 0)
    }

    fn all(
        &mut self,
        nodes: &[Node],
        id: &str,
        scope: &Scope,
        depth: usize,
    ) -> Result<Vec<Parameter>> {
        let mut all: Vec<Parameter> = Vec::new();
        for node in nodes {
            node.check_fields("a parameter", PARAMETER_FIELDS)?;
            let name = short_name(node.need(id)?.text()?);
            if name.is_empty() || all.iter().any(|other| other.name == name) {
                return Err(node.mistake(format!("`{name}` cannot name another parameter")));
            }
            all.push(self.parameter(name, node, scope, depth)?);
        }
        Ok(all)
    }

    fn parameter(
        &mut self,
        name: &str,
        node: &Node,
        scope: &Scope,
        depth: usize,
    ) -> Result<Parameter> {
        let format = |it: &Node| scope.expression(it).map(|text| scope.formats.expand(&text));
        let bound = node.get("inputBinding");
        let loads = bound.map(|it| it.flag("loadContents")).transpose()?.flatten();
        let secondary = node.each("secondaryFiles").iter().map(|it| secondary(it, scope));
        let mut parameter = Parameter {
            name: name.into(),
            kind: self.kind(node.need("type")?, scope, depth)?,
            default: None,
            binding: bound.map(|it| binding(it, scope)).transpose()?,
            collect: node.get("outputBinding").map(|it| collect(it, scope)).transpose()?,
            secondary: secondary.collect::<Result<_>>()?,
            format: node.each("format").iter().map(format).collect::<Result<_>>()?,
            load_contents: node.flag("loadContents")?.or(loads).unwrap_or(false),
            load_listing: listing(node)?,
        };
        let of_items = |kind: &Node| kind.get("inputBinding")?.flag("loadContents").ok()?;
        parameter.load_contents |= node.each("type").iter().any(|it| of_items(it) == Some(true));
        let default = node.get("default").map(|it| self.literal(it, Some(&parameter), scope));
        parameter.default = default.transpose()?;
        Ok(parameter)
    }

    fn kind(&mut self, node: &Node, scope: &Scope, depth: usize) -> Result<Type> {
        if node.is_null() {
            return Ok(Type::Null);
        } else if let Some(name) = node.as_str() {
            return self.named(name, node, scope, depth);
        } else if node.is_list() {
            let kinds = node.items().iter().map(|it| self.kind(it, scope, depth + 1));
            let kinds = kinds.collect::<Result<Vec<_>>>()?;
            return Ok(Type::Union(kinds.iter().flat_map(Type::alternatives).cloned().collect()));
        }
        node.check_fields("a type", TYPE_FIELDS)?;
        let bound =
            node.get("inputBinding").map(|it| binding(it, scope).map(Box::new)).transpose()?;
        let class = node.need("type")?;
        Ok(match class.as_str() {
            Some("array") => {
                Type::Array(self.kind(node.need("items")?, scope, depth + 1)?.into(), bound)
            }
            Some("enum") => {
                let short = |it: String| if it.contains('#') { short_name(&it).into() } else { it };
                Type::Enum(node.texts_of("symbols")?.into_iter().map(short).collect(), bound)
            }
            Some("record") => {
                let fields = node.records("fields", "name", "type")?;
                Type::Record(self.all(&fields, "name", scope, depth + 1)?, bound)
            }
            _ => return Err(class.mistake("expected `array`, `enum` or `record`")),
        })
    }

    fn named(&mut self, name: &str, at: &Node, scope: &Scope, depth: usize) -> Result<Type> {
        self.types_read += 1;
        if depth > TYPE_DEPTH || self.types_read > MOST_TYPES {
            return Err(at.mistake("this type holds itself, or is too large"));
        } else if let Some(name) = name.strip_suffix('?') {
            return Ok(Type::Union(vec![Type::Null, self.named(name, at, scope, depth + 1)?]));
        } else if let Some(name) = name.strip_suffix("[]") {
            return Ok(Type::Array(self.named(name, at, scope, depth + 1)?.into(), None));
        } else if let Some((_, kind)) = SIMPLE_TYPES.into_iter().find(|it| it.0 == name) {
            return Ok(kind);
        }
        fn name_of(node: &Node) -> &str {
            short_name(node.get("name").map_or("", Node::key))
        }
        let short = short_name(name).rsplit(':').next().unwrap_or_default();
        let is_called = |it: &&Node| name_of(it).rsplit(':').next() == Some(short);
        let file = document::reference(at).ok().filter(|_| name.contains('#')).map(|it| it.0);
        let file = file.as_ref().unwrap_or(&at.at.source.path);
        let mut candidates = scope.types.iter().rev().filter(is_called);
        let found = candidates.clone().find(|it| it.at.source.path == *file);
        let Some(definition) = found.or_else(|| candidates.next()) else {
            let known =
                SIMPLE_TYPES.map(|it| it.0).into_iter().chain(scope.types.iter().map(name_of));
            return Err(
                at.mistake(format!("there is no type `{name}`{}", suggestion(short, known)))
            );
        };
        self.kind(definition, scope, depth + 1)
    }
}

pub fn binding(node: &Node, scope: &Scope) -> Result<Binding> {
    let fields = "position prefix separate itemSeparator valueFrom shellQuote loadContents";
    node.check_fields("a binding", fields)?;
    let is_position =
        |it: &&Node| it.as_scalar().is_some_and(Value::is_i64) || is_expression(it.key());
    if let Some(position) = node.get("position").filter(|it| !is_position(it)) {
        return Err(position.mistake("expected a whole number or an expression"));
    }
    Ok(Binding {
        position: scope.setting(node.get("position"))?,
        prefix: node.text_of("prefix")?,
        is_joined: node.flag("separate")? == Some(false),
        item_separator: node.text_of("itemSeparator")?,
        value_from: scope.expression_of(node, "valueFrom")?,
        is_raw: node.flag("shellQuote")? == Some(false),
    })
}

fn collect(node: &Node, scope: &Scope) -> Result<Collect> {
    node.check_fields("an output binding", "glob loadContents loadListing outputEval")?;
    Ok(Collect {
        glob: node.each("glob").iter().map(|it| scope.expression(it)).collect::<Result<_>>()?,
        load_contents: node.flag("loadContents")? == Some(true),
        load_listing: listing(node)?,
        evaluate: scope.expression_of(node, "outputEval")?,
    })
}

fn secondary(node: &Node, scope: &Scope) -> Result<Secondary> {
    if node.is_map() {
        scope.needs(Version::V1_1, node, "a secondary file with `pattern`")?;
        node.check_fields("a secondary file", "pattern required")?;
        let pattern = scope.expression(node.need("pattern")?)?;
        return Ok(Secondary { pattern, required: scope.setting(node.get("required"))? });
    }
    let pattern = scope.expression(node)?;
    Ok(match pattern.strip_suffix('?') {
        Some(pattern) => Secondary { pattern: pattern.into(), required: false.into() },
        None => Secondary { pattern, required: Value::Null },
    })
}

pub fn listing(node: &Node) -> Result<Option<Listing>> {
    let choices = [
        ("no_listing", Listing::None),
        ("shallow_listing", Listing::Shallow),
        ("deep_listing", Listing::Deep),
    ];
    node.choice("loadListing", &choices)
}
