//! Tools and their parameters, with all that they inherit filled in.

use crate::expression::Dialect;
use crate::types::Type;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// An input, an output, or a field of a record.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub kind: Type,
    pub default: Option<Literal>,
    pub binding: Option<Binding>,
    pub collect: Option<Collect>,
    pub secondary: Vec<Secondary>,
    pub format: Vec<String>,
    pub load_contents: bool,
    pub load_listing: Option<Listing>,
}

/// A value that is written in a document.
#[derive(Clone, Serialize, Deserialize)]
pub enum Literal {
    Plain(Value),
    /// It holds files, so it reaches the step in a document, at this position.
    Held(usize),
    /// A mistake only if it is used.
    Broken(String),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Listing {
    #[default]
    None,
    Shallow,
    Deep,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Binding {
    pub position: Value,
    pub prefix: Option<String>,
    /// `separate: false`.
    pub is_joined: bool,
    pub item_separator: Option<String>,
    pub value_from: Option<String>,
    /// `shellQuote: false`.
    pub is_raw: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Collect {
    pub glob: Vec<String>,
    pub load_contents: bool,
    pub load_listing: Option<Listing>,
    pub evaluate: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Secondary {
    pub pattern: String,
    pub required: Value,
}

/// What a process takes and gives.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Interface {
    pub inputs: Vec<Parameter>,
    pub outputs: Vec<Parameter>,
    pub dialect: Dialect,
    pub formats: Formats,
    pub listing: Listing,
    /// Before v1.2, `loadContents` takes the start of a long file.
    pub truncates: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Formats {
    pub namespaces: BTreeMap<String, String>,
    /// For each format, those that may directly stand in for it.
    pub narrower: BTreeMap<String, Vec<String>>,
    /// An ontology is out of reach, so no format can be refused.
    pub is_open: bool,
}

impl Formats {
    pub fn expand(&self, name: &str) -> String {
        let known = |(prefix, rest)| Some(format!("{}{rest}", self.namespaces.get(prefix)?));
        name.split_once(':').and_then(known).unwrap_or_else(|| name.to_owned())
    }

    /// These, and all that may stand in for them.
    pub fn family<'a>(&'a self, formats: impl Iterator<Item = &'a String>) -> BTreeSet<&'a String> {
        let (mut family, mut waiting) = (BTreeSet::new(), Vec::from_iter(formats));
        while let Some(format) = waiting.pop() {
            if family.insert(format) {
                waiting.extend(self.narrower.get(format).into_iter().flatten());
            }
        }
        family
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tool {
    pub interface: Interface,
    /// An ExpressionTool has this and nothing that follows.
    pub expression: Option<String>,
    pub base_command: Vec<String>,
    pub arguments: Vec<Binding>,
    pub stdin: Option<String>,
    pub stdout: Option<String>,
    pub stderr: Option<String>,
    pub success_codes: Vec<i32>,
    pub uses_shell: bool,
    pub variables: Vec<(String, String)>,
    pub work_dir: Vec<Dirent>,
    /// The inputs that it changes in place.
    pub updates: Vec<String>,
    /// The fields of ResourceRequirement.
    pub resources: BTreeMap<String, Value>,
    pub time_limit: Value,
    pub network: Value,
    pub container: Option<Container>,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Dirent {
    Entry { name: Option<String>, entry: String },
    Expression(String),
    Files(Literal),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Container {
    pub image: String,
    pub output_directory: Option<String>,
    /// Not a mere hint.
    pub is_required: bool,
}
