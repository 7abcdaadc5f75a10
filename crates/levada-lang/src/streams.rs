//! The streams that one workflow file can name.

use crate::binding::owner_of;
use crate::diagnostics::Diagnostics;
use crate::errors;
use crate::node::Word;
use levada_model::plan::{Producer, Stream};
use levada_model::{Plan, StepId, StreamId};
use std::collections::{BTreeMap, HashMap, HashSet};

pub fn add_stream(plan: &mut Plan, name: String, producer: Producer) -> StreamId {
    plan.streams.push(Stream { name, producer });
    StreamId(plan.streams.len() as u32 - 1)
}

/// `owner`, or `owner.port`.
pub fn stream_name(owner: &str, port: &str) -> String {
    if port.is_empty() { owner.into() } else { format!("{owner}.{port}") }
}

#[derive(Default)]
pub struct StreamTable {
    streams: BTreeMap<String, StreamId>,
    /// Filters that get a named stream when something reads it.
    open: HashMap<String, StepId>,
    /// Inputs and steps whose streams a mistake left unknown. Reading them is no further mistake.
    broken: HashSet<String>,
}

impl StreamTable {
    pub fn insert(&mut self, name: String, stream: StreamId) {
        self.streams.insert(name, stream);
    }

    pub fn leave_open(&mut self, filter: &str, step: StepId) {
        self.open.insert(filter.into(), step);
    }

    pub fn mark_broken(&mut self, owner: &str) {
        self.broken.insert(owner.into());
    }

    /// Gives a stream to the step that this file calls `owner`.
    pub fn add_port(&mut self, plan: &mut Plan, owner: &str, step: StepId, port: &str) -> StreamId {
        let name = stream_name(&plan[step].name, port);
        let stream = add_stream(plan, name, Producer::Step { step, port: port.into() });
        plan.steps[step.index()].streams.push(stream);
        self.insert(stream_name(owner, port), stream);
        stream
    }

    pub fn resolve(
        &mut self,
        name: &Word,
        plan: &mut Plan,
        report: &mut Diagnostics,
    ) -> Option<StreamId> {
        if let Some(&stream) = self.streams.get(&name.text) {
            return Some(stream);
        }
        let owner = owner_of(&name.text);
        if let Some(&step) = self.open.get(owner) {
            let port = Word { text: name.text[owner.len() + 1..].into(), span: name.span.clone() };
            report.ok(port.check_name())?;
            return Some(self.add_port(plan, owner, step, &port.text));
        }
        if !self.broken.contains(owner) && !report.is_full() {
            let all: Vec<_> = self.streams.keys().chain(&self.broken).map(String::as_str).collect();
            let own: Vec<_> =
                all.iter().copied().filter(|other| owner_of(other) == owner).collect();
            report.add(match own[..] {
                [] => errors::unknown_stream(name, &all),
                _ if name.text == owner => errors::only_named_streams(name, &own),
                _ => errors::unknown_stream(name, &own),
            });
        }
        None
    }
}
