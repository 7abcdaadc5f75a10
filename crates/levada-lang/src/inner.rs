//! `workflow:` steps: what goes into an inner workflow, and what comes out.

use crate::compiler::{Compiler, Scope};
use crate::diagnostics::Result;
use crate::node::{Node, Word};
use crate::outputs::OutputDraft;
use crate::step::StepDraft;
use crate::streams::{add_stream, stream_name};
use crate::{errors, limits, yaml};
use levada_model::plan::{Action, Binding, Mode, Producer};
use levada_model::{StepId, StreamId};
use std::collections::HashSet;

impl Compiler<'_> {
    /// Adds the steps that `caller` stands for. There is no action after a mistake.
    pub fn add_call(
        &mut self,
        outer: &mut Scope,
        caller: StepId,
        draft: &StepDraft,
        file: &Word,
        params: Option<&Node>,
    ) -> Result<Option<Action>> {
        let shown = outer.shown.with_file_name(&file.text);
        if !shown.is_file() {
            self.report.add(errors::missing_file(&file.span, &outer.dir, &file.text));
            return Ok(None);
        }
        // After so many mistakes, further files would only cost time.
        if self.report.is_full() {
            return Ok(None);
        }
        let root = yaml::load(&shown, Some(&file.span), &mut self.report)?;
        let mut inner = self.open(&shown, root)?;
        if outer.files.contains(&inner.files[0]) {
            self.report.add(errors::workflow_calls_itself(file));
            return Ok(None);
        } else if outer.callers.len() >= limits::INNER_DEPTH {
            return Err(errors::workflows_too_deep(&file.span));
        }
        inner.files.splice(..0, outer.files.iter().cloned());
        inner.callers = [&outer.callers[..], &[caller]].concat();
        inner.defaults = draft.options.for_inner_steps(&outer.dir, &inner.dir);
        inner.params.inherit(&outer.params);
        if let Some(params) = params {
            inner.params.set_all(params, &mut self.report);
        }

        let mut given = Vec::new();
        for (binding, name) in draft.bindings.iter().map(|binding| &binding.name).enumerate() {
            let full_name = self.qualified(&inner, &name.text);
            let stream =
                add_stream(&mut self.plan, full_name, Producer::Caller { step: caller, binding });
            inner.streams.insert(name.text.clone(), stream);
            inner.bound.insert(name.text.clone());
            given.push((name, stream));
        }
        self.plan.inner_files.extend(inner.shown.file_name().map(|name| inner.dir.join(name)));
        let outputs = self.add_file(&mut inner)?;
        self.check_given(&inner, &given, &outputs, file);

        let exported = self.exported(&inner, caller, outputs);
        let (name, is_single) = (&draft.name.text, exported.len() == 1);
        let mut exports = Vec::new();
        for (port, stream) in exported {
            let own_port = if is_single { "" } else { &port };
            let own = outer.streams.add_port(&mut self.plan, name, caller, own_port);
            outer.streams.insert(stream_name(name, &port), own);
            exports.push((stream, own));
        }
        Ok((!exports.is_empty()).then_some(Action::Workflow { exports }))
    }

    /// Passes a stream of the top level through an `all` binding of each caller in turn, and returns
    /// what it is in the innermost workflow.
    pub fn hand_down(&mut self, stream: StreamId, callers: &[StepId]) -> StreamId {
        let name = self.plan[stream].name.clone();
        callers.iter().fold(stream, |outside, &step| {
            let bindings = &mut self.plan.steps[step.index()].bindings;
            let producer = Producer::Caller { step, binding: bindings.len() };
            bindings.push(Binding {
                name: name.clone(),
                mode: Mode::All,
                streams: vec![outside],
                feedback: None,
                placed_as: None,
                optional: false,
            });
            let name = format!("{name}@{}", self.plan[step].name);
            add_stream(&mut self.plan, name, producer)
        })
    }

    /// Each of the caller's bindings must be an input that the inner file declares or reads.
    fn check_given(
        &mut self,
        inner: &Scope,
        given: &[(&Word, StreamId)],
        outputs: &[(OutputDraft, StreamId)],
        file: &Word,
    ) {
        let steps =
            self.plan.steps.iter().filter(|step| step.caller.as_ref() == inner.callers.last());
        let read = steps.flat_map(|step| &step.bindings).flat_map(|binding| &binding.streams);
        let read: HashSet<_> = read.chain(outputs.iter().map(|(_, stream)| stream)).collect();
        let names = |section| -> Vec<_> {
            let entries = inner.root.get(section).map(Node::fields);
            entries.into_iter().flatten().map(|entry| entry.key.text.as_str()).collect()
        };
        let (inputs, steps) = (names("inputs"), names("steps"));
        for (name, stream) in given {
            let is_input = inputs.contains(&name.text.as_str()) || read.contains(stream);
            if !is_input || steps.contains(&name.text.as_str()) {
                self.report.add(errors::not_an_inner_input(name, &file.text, &inputs));
            }
        }
    }

    /// The inner streams that leave, each with the name of its port on the caller.
    fn exported(
        &mut self,
        inner: &Scope,
        caller: StepId,
        outputs: Vec<(OutputDraft, StreamId)>,
    ) -> Vec<(String, StreamId)> {
        if inner.root.get("outputs").is_none_or(|node| node.fields().is_empty()) {
            let last = self.plan.steps.iter().rfind(|step| step.caller == Some(caller));
            let with_port = |&stream: &StreamId| match &self.plan[stream].producer {
                Producer::Step { port, .. } => Some((port.clone(), stream)),
                _ => None,
            };
            return last.iter().flat_map(|step| &step.streams).filter_map(with_port).collect();
        }
        let mut exported: Vec<(String, StreamId)> = Vec::new();
        for (output, stream) in outputs {
            match exported.iter().find(|(port, _)| *port == output.port()) {
                None => exported.push((output.port(), stream)),
                Some((_, same)) if *same == stream => {}
                Some((port, _)) => self.report.add(errors::outputs_share_port(&output.name, port)),
            }
        }
        exported
    }
}
