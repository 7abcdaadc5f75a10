//! The steps of a workflow, and the links between them.

use super::parameters::listing;
use super::{Reader, Scope, Version};
use crate::document::{Node, short_name};
use crate::links::{Merge, Pick, Sink};
use crate::mistake::{Result, suggestion};
use crate::process::{Interface, Listing};
use std::collections::HashSet;

const STEP_FIELDS: &str = "id label doc in out run when scatter scatterMethod requirements hints";
const INPUT_FIELDS: &str =
    "id label doc source linkMerge pickValue default valueFrom loadContents loadListing";

pub struct StepDraft {
    pub name: String,
    pub node: Node,
    pub inputs: Vec<Node>,
    pub outputs: Vec<Node>,
    pub scattered: Vec<String>,
    pub scatter: Scatter,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scatter {
    Together,
    Nested,
    Flat,
}

/// A sink before its sources are resolved.
pub struct SinkDraft {
    pub sink: Sink,
    pub sources: Vec<Node>,
}

impl StepDraft {
    pub fn all(workflow: &Node) -> Result<Vec<Self>> {
        workflow.need("steps")?;
        let (mut steps, mut names) = (Vec::new(), HashSet::new());
        for node in workflow.records("steps", "id", "run")? {
            let step = Self::read(node)?;
            if step.name.is_empty() || !names.insert(step.name.clone()) {
                return Err(step.node.mistake(format!("`{}` cannot name another step", step.name)));
            }
            steps.push(step);
        }
        Ok(steps)
    }

    fn read(node: Node) -> Result<Self> {
        node.check_fields("a step", STEP_FIELDS)?;
        let inputs = node.records("in", "id", "source")?;
        let mut names = Vec::new();
        for input in &inputs {
            input.check_fields("a step's input", INPUT_FIELDS)?;
            names.push(short_name(input.need("id")?.text()?));
        }
        let mut scattered = Vec::new();
        for written in node.each("scatter") {
            let name = short_name(written.text()?).to_owned();
            if !names.contains(&&*name) {
                let hint = suggestion(&name, names);
                return Err(written.mistake(format!("this step has no input `{name}`{hint}")));
            } else if scattered.contains(&name) {
                return Err(written.mistake("an input can be scattered only once").unsupported());
            }
            scattered.push(name);
        }
        let methods = [
            ("dotproduct", Scatter::Together),
            ("nested_crossproduct", Scatter::Nested),
            ("flat_crossproduct", Scatter::Flat),
        ];
        let scatter = match (node.choice("scatterMethod", &methods)?, scattered.len()) {
            (_, ..2) => Scatter::Together,
            (Some(method), _) => method,
            (None, _) => return Err(node.need("scatter")?.mistake("this needs a `scatterMethod`")),
        };
        let outputs =
            node.each("out").iter().map(|it| it.get("id").unwrap_or(it).clone()).collect();
        let name = short_name(node.need("id")?.text()?).into();
        Ok(Self { name, inputs, outputs, scattered, scatter, node })
    }

    pub fn sources(&self) -> impl Iterator<Item = &Node> {
        self.inputs.iter().flat_map(|input| input.each("source"))
    }
}

impl SinkDraft {
    /// `field` lists its sources.
    pub fn read(node: &Node, field: &str, scope: &Scope) -> Result<Self> {
        let merges = [("merge_nested", Merge::Nested), ("merge_flattened", Merge::Flattened)];
        let picks = [
            ("first_non_null", Pick::First),
            ("the_only_non_null", Pick::TheOnly),
            ("all_non_null", Pick::All),
        ];
        if let Some(pick) = node.get("pickValue") {
            scope.needs(Version::V1_2, pick, "`pickValue`")?;
        }
        let sources = node.each(field).to_vec();
        let merge = node.choice("linkMerge", &merges)?.filter(|_| !sources.is_empty());
        let sink = Sink {
            name: short_name(node.need("id")?.text()?).into(),
            merge: merge.or((sources.len() > 1).then_some(Merge::Nested)),
            pick: node.choice("pickValue", &picks)?,
            ..Sink::default()
        };
        Ok(Self { sink, sources })
    }
}

impl Reader {
    /// `process` is what the step runs.
    pub fn step_input(
        &mut self,
        node: &Node,
        process: &Interface,
        scope: &Scope,
    ) -> Result<SinkDraft> {
        let mut draft = SinkDraft::read(node, "source", scope)?;
        let sink = &mut draft.sink;
        let taker = process.inputs.iter().find(|input| input.name == sink.name);
        sink.default = node.get("default").map(|it| self.literal(it, taker, scope)).transpose()?;
        sink.value_from = scope.expression_of(node, "valueFrom")?;
        sink.load_contents = node.flag("loadContents")? == Some(true);
        sink.load_listing = listing(node)?.unwrap_or(Listing::None);
        Ok(draft)
    }
}
