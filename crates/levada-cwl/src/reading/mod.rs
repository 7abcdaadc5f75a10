//! From nodes to processes.

mod ontology;
mod parameters;
mod scope;
mod steps;
mod tools;

pub use scope::{Scope, Version};
pub use steps::{Scatter, SinkDraft, StepDraft};

use crate::document::{self, Loader, Node};
use crate::mistake::Result;
use crate::process::{Interface, Listing, Literal, Parameter};
use crate::secondary;
use crate::value::{Files, InMemory, object};
use serde_json::Value;
use std::collections::HashMap;
use std::path::PathBuf;

const PROCESS_FIELDS: &str =
    "id label doc class cwlVersion intent inputs outputs requirements hints";

#[derive(Default)]
pub struct Reader {
    pub loader: Loader,
    /// The literals with files that were read since this was last taken.
    pub held: Vec<Value>,
    ontologies: HashMap<PathBuf, Vec<(String, String)>>,
    /// Named types are expanded wherever they are used, so this is limited.
    types_read: usize,
}

impl Reader {
    /// The process that a document stands for, and the scope around it.
    pub fn select(&self, root: &Node, id: Option<&str>, outer: &Scope) -> Result<(Node, Scope)> {
        let scope = outer.with_document(root)?;
        let graph = root.get("$graph").unwrap_or(root).items();
        let is_called = |process: &&Node| {
            let own = process.get("id").and_then(Node::as_str).unwrap_or_default();
            own.rsplit('#').next() == Some(id.unwrap_or("main"))
        };
        let only = graph.first().filter(|_| graph.len() == 1 && id.is_none());
        let Some(process) = only.or_else(|| graph.iter().find(is_called)) else {
            let ids = Vec::from_iter(graph.iter().filter_map(|it| it.get("id")?.as_str()));
            let (id, ids) = (id.unwrap_or("main"), ids.join(", "));
            return Err(root.mistake(format!("there is no process `#{id}`; name one of: {ids}")));
        };
        Ok((process.clone(), scope))
    }

    /// What a step's `run` names.
    pub fn follow(&mut self, run: &Node, outer: &Scope) -> Result<(Node, Scope)> {
        if run.is_map() {
            return self.select(run, None, outer);
        }
        let (path, id) = document::reference(run)?;
        let root = self.loader.load(&path, Some(run))?;
        self.select(&root, id, outer)
    }

    pub fn interface(&mut self, process: &Node, scope: &Scope) -> Result<Interface> {
        let dialect = scope.dialect()?;
        let listing = scope.requirement("LoadListingRequirement");
        let listing = listing.map(parameters::listing).transpose()?.flatten();
        let is_first_version = scope.version == Some(Version::V1_0);
        let mut interface = Interface {
            inputs: self.parameters(process, "inputs", scope)?,
            outputs: self.parameters(process, "outputs", scope)?,
            listing: listing.unwrap_or(if is_first_version {
                Listing::Deep
            } else {
                Listing::None
            }),
            truncates: scope.version < Some(Version::V1_2),
            dialect,
            formats: Default::default(),
        };
        interface.formats = self.formats(&interface, scope)?;
        Ok(interface)
    }

    pub fn workflow(&mut self, process: &Node, scope: &Scope) -> Result<Interface> {
        process.check_fields("a Workflow", &format!("{PROCESS_FIELDS} steps"))?;
        self.interface(process, scope)
    }

    /// `taker` is the parameter that will get it, which may ask for secondary files.
    pub fn literal(
        &mut self,
        node: &Node,
        taker: Option<&Parameter>,
        scope: &Scope,
    ) -> Result<Literal> {
        let mut value = node.to_value();
        if object::all(&value).is_empty() {
            return Ok(Literal::Plain(value));
        }
        let (shelf, dialect) = (&mut InMemory, &scope.dialect()?);
        let mut files = Files::new(shelf);
        files.sees_disk = true;
        let found =
            object::anchor(&mut value, node.dir()).and_then(|()| files.describe(&mut value));
        if let Err(why) = found.and_then(|()| scope.expand_formats(&mut value)) {
            return Ok(Literal::Broken(format!("{}: {why:#}", node.at)));
        }
        if let Some(taker) = taker {
            let none = &Value::Null;
            let context = crate::expression::Context { dialect, inputs: none, runtime: none };
            // What is not found here is missed by the step, if it uses this value.
            let _ = taker.each_file(&mut value, &mut |parameter, file| {
                secondary::attach(file, &parameter.secondary, false, &context, &files)
            });
        }
        self.held.push(value);
        Ok(Literal::Held(self.held.len() - 1))
    }
}
