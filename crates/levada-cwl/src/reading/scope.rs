//! What a process inherits from the documents and workflows around it.

use crate::document::Node;
use crate::expression::Dialect;
use crate::mistake::{Result, suggestion};
use crate::process::Formats;
use crate::value::object;
use serde_json::Value;
use std::collections::BTreeMap;

/// Each with the version that brought it, and its fields.
const REQUIREMENTS: [(&str, Version, &str); 17] = [
    ("InlineJavascriptRequirement", Version::V1_0, "expressionLib"),
    ("SchemaDefRequirement", Version::V1_0, "types"),
    (
        "DockerRequirement",
        Version::V1_0,
        "dockerPull dockerLoad dockerFile dockerImport dockerImageId dockerOutputDirectory",
    ),
    ("SoftwareRequirement", Version::V1_0, "packages"),
    ("InitialWorkDirRequirement", Version::V1_0, "listing"),
    ("EnvVarRequirement", Version::V1_0, "envDef"),
    ("ShellCommandRequirement", Version::V1_0, ""),
    (
        "ResourceRequirement",
        Version::V1_0,
        "coresMin coresMax ramMin ramMax tmpdirMin tmpdirMax outdirMin outdirMax",
    ),
    ("SubworkflowFeatureRequirement", Version::V1_0, ""),
    ("ScatterFeatureRequirement", Version::V1_0, ""),
    ("MultipleInputFeatureRequirement", Version::V1_0, ""),
    ("StepInputExpressionRequirement", Version::V1_0, ""),
    ("LoadListingRequirement", Version::V1_1, "loadListing"),
    ("WorkReuse", Version::V1_1, "enableReuse"),
    ("NetworkAccess", Version::V1_1, "networkAccess"),
    ("InplaceUpdateRequirement", Version::V1_1, "inplaceUpdate"),
    ("ToolTimeLimit", Version::V1_1, "timelimit"),
];
/// Where v1.0 documents found what later became part of the standard.
const FORERUNNERS: &str = "http://commonwl.org/cwltool#";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Version {
    V1_0,
    V1_1,
    V1_2,
}

#[derive(Clone, Default)]
pub struct Scope {
    pub version: Option<Version>,
    pub script_seconds: f64,
    /// Only the namespaces are set.
    pub formats: Formats,
    pub schemas: Vec<Node>,
    /// The innermost come last.
    pub types: Vec<Node>,
    requirements: BTreeMap<&'static str, Node>,
    hints: BTreeMap<&'static str, Node>,
}

impl Scope {
    pub fn new(script_seconds: f64) -> Self {
        Self { script_seconds, ..Self::default() }
    }

    pub fn with_document(&self, root: &Node) -> Result<Self> {
        let mut scope = self.clone();
        if let Some(version) = root.get("cwlVersion") {
            scope.version = Some(match version.text()?.split("-dev").next().unwrap_or_default() {
                "v1.0" => Version::V1_0,
                "v1.1" | "v1.1.0" => Version::V1_1,
                "v1.2" | "v1.2.0" | "v1.2.1" => Version::V1_2,
                _ => return Err(version.mistake("expected v1.0, v1.1 or v1.2").unsupported()),
            });
        }
        for (prefix, iri) in root.get("$namespaces").map_or(&[][..], Node::entries) {
            scope.formats.namespaces.insert(prefix.key().into(), iri.text()?.into());
        }
        scope.schemas.extend_from_slice(root.each("$schemas"));
        Ok(scope)
    }

    /// With what a process or a step adds.
    pub fn enter(&self, node: &Node) -> Result<Self> {
        let mut scope = self.with_document(node)?;
        if scope.version.is_none() {
            return Err(node.mistake("a CWL document needs `cwlVersion`"));
        }
        scope.add(node, "hints")?;
        scope.add(node, "requirements")?;
        Ok(scope)
    }

    pub fn add(&mut self, node: &Node, field: &str) -> Result<()> {
        let is_hint = field == "hints";
        for record in node.records(field, "class", "")? {
            if is_hint && record.get("class").is_none() {
                continue;
            }
            let class = record.need("class")?;
            let full = self.formats.expand(class.text()?);
            let early = full.strip_prefix(FORERUNNERS);
            let name =
                early.map_or(&*full, |it| if it == "TimeLimit" { "ToolTimeLimit" } else { it });
            let Some(&(name, since, fields)) = REQUIREMENTS.iter().find(|it| it.0 == name) else {
                if is_hint {
                    continue;
                }
                let hint = suggestion(name, REQUIREMENTS.iter().map(|it| it.0));
                let message = format!("the requirement `{}` is not supported{hint}", class.key());
                return Err(class.mistake(message).unsupported());
            };
            if !is_hint {
                record.check_fields(name, &format!("class {fields}"))?;
                if early.is_none() {
                    self.needs(since, class, name)?;
                }
            }
            let is_fraction = |it: &&Node| it.as_scalar().is_some_and(Value::is_f64);
            if let Some(fraction) = record.entries().iter().map(|it| &it.1).find(is_fraction)
                && !is_hint
            {
                self.needs(Version::V1_2, fraction, "a fraction")?;
            }
            self.types.extend_from_slice(record.each("types"));
            let known = if is_hint { &mut self.hints } else { &mut self.requirements };
            known.insert(name, record);
        }
        Ok(())
    }

    pub fn needs(&self, version: Version, at: &Node, what: &str) -> Result<()> {
        let name = if version == Version::V1_1 { "v1.1" } else { "v1.2" };
        match self.version < Some(version) {
            true => Err(at.mistake(format!("{what} needs `cwlVersion: {name}` or later"))),
            false => Ok(()),
        }
    }

    /// A requirement from anywhere comes before a hint.
    pub fn requirement(&self, class: &str) -> Option<&Node> {
        self.requirements.get(class).or_else(|| self.hints.get(class))
    }

    pub fn field(&self, class: &str, field: &str) -> Option<&Node> {
        self.requirement(class)?.get(field)
    }

    pub fn is_required(&self, class: &str) -> bool {
        self.requirements.contains_key(class)
    }

    pub fn dialect(&self) -> Result<Dialect> {
        let script = self.requirement("InlineJavascriptRequirement");
        let library = script.map(|it| it.texts_of("expressionLib")).transpose()?;
        Ok(Dialect {
            library: library.map(|parts| parts.join("\n")),
            escapes_all: self.version < Some(Version::V1_2),
            seconds: self.script_seconds,
        })
    }

    /// Text that may hold expressions.
    pub fn expression(&self, node: &Node) -> Result<String> {
        let escapes_all = self.version < Some(Version::V1_2);
        let dialect = Dialect { escapes_all, ..Dialect::default() };
        dialect.check(node.text()?).map_err(|why| node.mistake(why))?;
        Ok(node.key().into())
    }

    pub fn expression_of(&self, node: &Node, field: &str) -> Result<Option<String>> {
        node.get(field).map(|it| self.expression(it)).transpose()
    }

    /// A number, a flag, or an expression for one.
    pub fn setting(&self, node: Option<&Node>) -> Result<Value> {
        match node {
            Some(text) if text.as_str().is_some() => self.expression(text).map(Value::from),
            _ => Ok(node.map(Node::to_value).unwrap_or_default()),
        }
    }

    pub fn expand_formats(&self, value: &mut Value) -> anyhow::Result<()> {
        object::each(value, &mut |file| {
            if let Some(format) = file["format"].as_str() {
                file["format"] = self.formats.expand(format).into();
            }
            Ok(())
        })
    }
}
