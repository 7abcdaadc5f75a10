//! The steps of a CWL workflow as steps of the plan.
//!
//! A scattered step fires for each item of a stream, and yields a stream of items. So a scatter over
//! its output takes them as they come, and any other step takes them all as a collection.

use super::sources::Sources;
use super::wiring::{Draft, Link};
use super::{Compiler, Process};
use crate::document::{Node, short_name};
use crate::links::{Feed, Sink};
use crate::mistake::{Result, suggestion};
use crate::operation::{Exit, INPUT, SHAPE, SKIPPED, UPDATED, Work};
use crate::process::{Interface, Listing, Literal, Parameter};
use crate::reading::{Scatter, Scope, SinkDraft, StepDraft, Version};
use levada_model::plan::{Action, Mode};
use levada_model::{StepId, StreamId};
use serde_json::{Value, json};
use std::collections::HashMap;

const WORKFLOW_DEPTH: usize = 16;

type Fed = (Sink, Vec<Link>);

impl Compiler<'_> {
    /// Adds the steps within `caller`, and returns the one that gives the outputs.
    pub(super) fn add_workflow(
        &mut self,
        process: &Process,
        inputs: Vec<Link>,
        caller: Option<StepId>,
        exit: Exit,
    ) -> Result<StepId> {
        let Process { node, scope, interface, .. } = process;
        if self.depth >= WORKFLOW_DEPTH {
            let message =
                format!("this workflow runs itself, or lies within {WORKFLOW_DEPTH} others");
            return Err(node.mistake(message));
        }
        let steps = StepDraft::all(node)?;
        let mut sources = Sources::new(interface, &steps)?;
        let (mut outputs, patterns) = (Vec::new(), patterns_of(&interface.outputs));
        for (input, link) in interface.inputs.iter().zip(inputs) {
            if patterns.contains("inputs") {
                let name = format!("{INPUT}{}", input.name);
                outputs.push((Sink { name, ..Sink::default() }, vec![link.clone()]));
            }
            sources.define(input.name.clone(), None, link);
        }
        self.depth += 1;
        for position in sources.order(&steps)? {
            self.add_step(&steps[position], position, process, &mut sources, caller)?;
        }
        self.depth -= 1;
        for output in node.records("outputs", "id", "type")? {
            let SinkDraft { sink, sources: written } =
                SinkDraft::read(&output, "outputSource", scope)?;
            outputs.push((sink, sources.links(&written, None)?));
        }
        self.add_exit(process, outputs, caller, exit)
    }

    pub(super) fn add_exit(
        &mut self,
        process: &Process,
        outputs: Vec<Fed>,
        caller: Option<StepId>,
        exit: Exit,
    ) -> Result<StepId> {
        let mut draft = self.draft(":outputs", caller, process.node.need("outputs")?);
        outputs.into_iter().for_each(|(sink, links)| self.feed(&mut draft, sink, &links));
        let mut interface = Interface { inputs: Vec::new(), ..process.interface.clone() };
        // A tool has seen to these itself, with its inputs at hand.
        for output in interface.outputs.iter_mut().filter(|_| process.tool.is_some()) {
            let Parameter { name, kind, .. } = std::mem::take(output);
            output.name = name;
            // Only its type tells an empty array of values from one of files.
            if exit == Exit::Documents && kind.is_plain_array() {
                output.kind = kind;
            }
        }
        draft.operation.work = Work::Leave(interface, exit);
        self.add(draft, &[])
    }

    fn add_step(
        &mut self,
        step: &StepDraft,
        position: usize,
        workflow: &Process,
        sources: &mut Sources,
        caller: Option<StepId>,
    ) -> Result<()> {
        let scope = workflow.scope.enter(&step.node)?;
        let (node, around) = self.reader.follow(step.node.need("run")?, &scope)?;
        let process = self.process(node, &around, None)?;
        let (mut inputs, mut origins) = (Vec::new(), HashMap::new());
        for input in &step.inputs {
            let SinkDraft { sink, sources: written } =
                self.reader.step_input(input, &process.interface, &scope)?;
            if let ([only], true) = (&written[..], is_plain(&sink) && sink.value_from.is_none()) {
                origins.insert(sink.name.clone(), sources.name_of(only)?.to_owned());
            }
            inputs.push((sink, sources.links(&written, Some(position))?));
        }
        check_connections(step, &process.interface, &inputs)?;
        let held = std::mem::take(&mut self.reader.held);

        let name = if process.tool.is_some() {
            step.name.clone()
        } else {
            format!("{}:inputs", step.name)
        };
        let mut draft = self.draft(&name, caller, &step.node);
        set_expressions(&mut draft, step, &mut inputs, workflow, &scope)?;
        let shape = self.scatter(step, &mut inputs, &mut draft, &held)?;
        inputs.into_iter().for_each(|(sink, links)| self.feed(&mut draft, sink, &links));
        let link = |streams| match step.scattered.is_empty() {
            true => Link::Whole(streams),
            false => Link::Items { streams, shape },
        };
        let (id, skipped) = match &process.tool {
            Some(_) => (self.add_tool(&process, draft, &held)?, None),
            None => self.add_call(&process, &step.name, draft, &held)?,
        };
        for output in step.outputs.iter().map(|it| short_name(it.key())) {
            let streams = [self.port(id, output)].into_iter().chain(skipped).collect();
            sources.define(format!("{}/{output}", step.name), None, link(streams));
        }
        // A new version stands for the source only if it has the source's form.
        let keeps_form = |input: &&String| {
            step.scattered.is_empty()
                || (step.scatter == Scatter::Together && step.scattered.contains(input))
        };
        for input in process.tool.iter().flat_map(|tool| &tool.updates).filter(keeps_form) {
            if let Some(source) = origins.remove(input) {
                let stream = self.port(id, &format!("{input}{UPDATED}"));
                sources.define(source, Some(position), link(vec![stream]));
            }
        }
        Ok(())
    }

    /// Moves the scattered inputs to the draft, and returns the stream of a nested product's shape.
    fn scatter(
        &mut self,
        step: &StepDraft,
        inputs: &mut Vec<Fed>,
        draft: &mut Draft,
        held: &[Value],
    ) -> Result<Option<StreamId>> {
        let mut scattered =
            Vec::from_iter(inputs.extract_if(.., |it| step.scattered.contains(&it.0.name)));
        scattered
            .sort_by_key(|(sink, _)| step.scattered.iter().position(|name| *name == sink.name));
        // Unless that would hold up a stream, one step sees all the arrays and compares their lengths.
        let is_stream = |(_, links): &Fed| matches!(links[..], [Link::Items { shape: None, .. }]);
        let may_stream = step.scatter == Scatter::Together
            && (scattered.len() == 1 || scattered.iter().any(is_stream));
        let mut split = self.draft(&format!("{}:scatter", step.name), draft.caller, &step.node);
        let mut columns = Vec::new();
        for (sink, links) in scattered {
            let direct = links.first().filter(|_| may_stream && is_plain(&sink));
            let direct = direct.and_then(|link| self.items_of(link));
            let Sink { name, merge, pick, default, .. } = sink.clone();
            if direct.is_none() {
                self.feed(
                    &mut split,
                    Sink { name, merge, pick, default, ..Sink::default() },
                    &links,
                );
            }
            columns.push((Sink { merge: None, pick: None, default: None, ..sink }, direct));
        }
        if step.scatter != Scatter::Together {
            split.operation.work = Work::SplitCrossed;
        }
        let sinks = &split.operation.sinks;
        let needs_held = sinks.iter().any(|it| matches!(it.default, Some(Literal::Held(_))));
        let held = if needs_held { held } else { &[] };
        let split = (!sinks.is_empty()).then(|| self.add(split, held)).transpose()?;
        for (mut sink, direct) in columns {
            let streams =
                direct.unwrap_or_else(|| Vec::from_iter(split.map(|it| self.port(it, &sink.name))));
            sink.feeds
                .push(Feed { binding: draft.bind(&sink.name, Mode::Each, streams), shape: None });
            draft.operation.sinks.push(sink);
        }
        Ok(split.filter(|_| step.scatter == Scatter::Nested).map(|it| self.port(it, SHAPE)))
    }

    /// Returns the calling step, and the stream that has a null wherever `when` was false.
    fn add_call(
        &mut self,
        process: &Process,
        name: &str,
        mut entry: Draft,
        held: &[Value],
    ) -> Result<(StepId, Option<StreamId>)> {
        let (outer, is_conditional) = (entry.caller, entry.operation.when.is_some());
        entry.operation.work =
            Work::Enter(Interface { outputs: Vec::new(), ..process.interface.clone() });
        let entry = self.add(entry, held)?;
        let mut call = self.draft(name, outer, &process.node);
        for port in process.interface.inputs.iter().map(|input| &*input.name).chain([""]) {
            let stream = self.port(entry, port);
            call.bind(if port.is_empty() { "#start" } else { port }, Mode::Each, vec![stream]);
        }
        let caller = self.push(call, Action::Workflow { exports: Vec::new() });
        let inputs = 0..process.interface.inputs.len();
        let inputs =
            inputs.map(|binding| Link::Whole(vec![self.handed_in(caller, binding)])).collect();
        let exit = self.add_workflow(process, inputs, Some(caller), Exit::Values)?;
        let names = process.interface.outputs.iter().map(|output| &output.name);
        let exports = names.map(|name| (self.port(exit, name), self.port(caller, name))).collect();
        self.plan.steps[caller.index()].action = Action::Workflow { exports };
        Ok((caller, is_conditional.then(|| self.port(entry, SKIPPED))))
    }
}

/// Their formats and secondary files, which may be expressions.
fn patterns_of(outputs: &[Parameter]) -> String {
    let all = outputs.iter().chain(outputs.iter().flat_map(|it| it.kind.fields()));
    all.map(|it| json!([it.format, it.secondary]).to_string()).collect()
}

fn is_plain(sink: &Sink) -> bool {
    sink.merge.is_none() && sink.pick.is_none()
}

fn set_expressions(
    draft: &mut Draft,
    step: &StepDraft,
    inputs: &mut [Fed],
    workflow: &Process,
    scope: &Scope,
) -> Result<()> {
    if let Some(when) = step.node.get("when") {
        scope.needs(Version::V1_2, when, "`when`")?;
        draft.operation.when = Some(scope.expression(when)?);
    }
    if draft.operation.when.is_some() || inputs.iter().any(|(sink, _)| sink.value_from.is_some()) {
        draft.operation.dialect = scope.dialect()?;
        for (sink, _) in inputs.iter_mut().filter(|(sink, _)| sink.load_listing == Listing::None) {
            sink.load_listing = workflow.interface.listing;
        }
    }
    Ok(())
}

fn check_connections(step: &StepDraft, process: &Interface, inputs: &[Fed]) -> Result<()> {
    let run = |at: &Node, lack: String| at.mistake(format!("what `{}` runs {lack}", step.name));
    for output in &step.outputs {
        let (name, known) = (short_name(output.key()), process.outputs.iter().map(|it| &*it.name));
        if !known.clone().any(|other| other == name) {
            return Err(run(output, format!("has no output `{name}`{}", suggestion(name, known))));
        }
    }
    let given = inputs.iter().map(|(sink, _)| &*sink.name);
    for input in
        process.inputs.iter().filter(|it| it.default.is_none() && !it.kind.fits(&Value::Null))
    {
        if !given.clone().any(|name| name == input.name) {
            let at = step.node.get("in").unwrap_or(&step.node);
            return Err(run(at, format!("needs the input `{}`; add it to `in`", input.name)));
        }
    }
    Ok(())
}
