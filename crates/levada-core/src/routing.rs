//! Carrying signals from producers to nodes, within and between inner workflows.

use crate::loops::LoopState;
use crate::matching::Node;
use crate::token::{Gap, Signal, Token, add_culprits};
use crate::{Core, Effect, Past};
use levada_model::plan::Producer;
use levada_model::{Activation, Arg, Document, Key, LoopId, Meta, StepId, StreamId};
use rustc_hash::FxHashMap;

/// Names a node. Later steps sort last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address {
    pub step: StepId,
    /// 0 outside loops.
    pub round: u32,
    pub frame: FrameId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FrameId(u64);

impl FrameId {
    pub const ROOT: Self = Self(0);
}

/// The workflow itself, or one firing of a `workflow:` step.
pub struct Frame {
    pub caller: Option<Address>,
    /// Every key in the frame starts with this one.
    pub key: Key,
    pub meta: Meta,
    pub loops: FxHashMap<LoopId, LoopState>,
    /// Nodes outside loops, and loops, that are not over.
    open_parts: usize,
    /// Something in it was not reused.
    pub executed: bool,
}

impl Core {
    pub(crate) fn open_frame(&mut self, caller: Option<Address>, key: Key, meta: Meta) -> FrameId {
        let id = self.next_frame;
        self.next_frame.0 += 1;
        let wiring = self.wiring.clone();
        let mut frame = Frame {
            caller,
            key,
            meta,
            loops: FxHashMap::default(),
            open_parts: 0,
            executed: false,
        };
        for &step in wiring.members(caller.map(|caller| caller.step)) {
            match self.plan[step].in_loop {
                Some(cycle) => frame.loops.entry(cycle).or_default().steps.push(step),
                None => {
                    frame.open_parts += 1;
                    self.open_node(Address { step, round: 0, frame: id }, &frame.key, &frame.meta);
                }
            }
        }
        let loops: Vec<_> = frame.loops.keys().copied().collect();
        frame.open_parts += loops.len() + 1;
        self.frames.insert(id, frame);
        loops.into_iter().for_each(|cycle| self.open_round(id, cycle));
        self.close_part(id);
        id
    }

    pub(crate) fn open_node(&mut self, at: Address, key: &Key, meta: &Meta) {
        let identity = &self.wiring.steps[at.step.index()].identity;
        let node = Node::new(&self.plan[at.step], identity, at.round, (key, meta), &self.room);
        self.nodes.insert(at, Box::new(node));
        self.awake.insert(at);
    }

    /// Starts the inner workflow of a `workflow:` step on one firing.
    pub(crate) fn call(&mut self, at: Address, firing: Activation) {
        let frame = self.open_frame(Some(at), firing.key.clone(), firing.meta);
        let plan = self.plan.clone();
        for stream in plan.stream_ids() {
            let arg = match plan[stream].producer {
                Producer::Caller { step, binding } if step == at.step => &firing.args[binding],
                _ => continue,
            };
            for outer in arg.documents() {
                let key = match arg {
                    Arg::Document(_) if !firing.key.is_empty() => firing.key.clone(),
                    _ => {
                        firing.key.join(&outer.key.after(&firing.key).unwrap_or(outer.key.clone()))
                    }
                };
                let token = self
                    .arrive(Document { key, stream, round: 0, ..(*outer).clone() }, Some(&outer));
                self.publish(frame, stream, Signal::Token(token));
            }
            self.publish(frame, stream, Signal::Close);
        }
    }

    /// Sends on what a node yields. `goes_on` is for the step that closes a loop: its `until` does
    /// not hold of this token.
    pub(crate) fn emit(&mut self, at: Address, stream: StreamId, signal: Signal, goes_on: bool) {
        match self.wiring.streams[stream.index()].in_loop {
            Some(cycle) => self.emit_in_loop(at, cycle, stream, signal, goes_on),
            None => self.publish(at.frame, stream, signal),
        }
    }

    /// Sends a signal to all that take the stream, other than the steps of its own loop.
    pub(crate) fn publish(&mut self, frame: FrameId, stream: StreamId, signal: Signal) {
        let wiring = &self.wiring.streams[stream.index()];
        for &consumer in &wiring.consumers {
            match self.plan[consumer.step].in_loop {
                None => {
                    let to = Address { step: consumer.step, round: 0, frame };
                    self.mail.push_back((to, consumer, signal.clone()));
                }
                cycle if cycle == wiring.in_loop => {}
                Some(cycle) => {
                    if let Some(state) =
                        self.frames.get_mut(&frame).and_then(|f| f.loops.get_mut(&cycle))
                    {
                        state.enter(frame, consumer, signal.clone(), &mut self.mail);
                    }
                }
            }
        }
        let Signal::Token(token) = signal else { return };
        match &token {
            Token::Document(document) => {
                self.ledger.has_carried[stream.index()] = true;
                let deliver = |&position| Effect::Deliver(position, document.clone());
                self.ledger.effects.extend(wiring.deliverables.iter().map(deliver));
            }
            Token::Hole(hole) => {
                if let Gap::Failed(culprits) = &hole.gap {
                    add_culprits(&mut self.ledger.holes[stream.index()], culprits);
                }
            }
        }
        if !wiring.exports.is_empty() {
            self.export(frame, stream, &token);
        }
    }

    fn export(&mut self, frame: FrameId, inner: StreamId, token: &Token) {
        let Some(caller) = self.frames.get(&frame).and_then(|frame| frame.caller) else { return };
        for &stream in &self.wiring.clone().streams[inner.index()].exports {
            let token = match token {
                Token::Document(inner) => self.arrive(
                    Document { stream, round: caller.round, ..(**inner).clone() },
                    Some(inner),
                ),
                hole => hole.clone(),
            };
            self.emit(caller, stream, Signal::Token(token), false);
        }
    }

    pub(crate) fn deliver_mail(&mut self, past: &mut impl Past) {
        let mut last_woken = None;
        while let Some((to, consumer, signal)) = self.mail.pop_front() {
            if self.plan[to.step].bindings[consumer.binding].mode == levada_model::plan::Mode::First
            {
                self.race(to, consumer, signal, past);
            } else if let Some(node) = self.nodes.get_mut(&to) {
                node.receive(consumer.binding, signal, &self.ledger);
            }
            if last_woken.replace(to) != Some(to) {
                self.awake.insert(to);
            }
        }
    }

    /// One of the node's activations or inner workflows is over.
    pub(crate) fn release(&mut self, at: Address) {
        if let Some(node) = self.nodes.get_mut(&at) {
            node.unfinished -= 1;
            if node.unfinished == 0 {
                self.awake.insert(at);
            }
        }
    }

    pub(crate) fn close_node(&mut self, at: Address) {
        self.nodes.remove(&at);
        let plan = self.plan.clone();
        for &stream in &plan[at.step].streams {
            self.emit(at, stream, Signal::Close, false);
        }
        match plan[at.step].in_loop {
            Some(cycle) => self.close_in_loop(at, cycle),
            None => {
                self.mark_complete(at.frame, at.step);
                self.close_part(at.frame);
            }
        }
    }

    pub(crate) fn mark_complete(&mut self, frame: FrameId, step: StepId) {
        if frame == FrameId::ROOT {
            for step in self.wiring.with_inner_steps(step) {
                self.ledger.tallies[step.index()].complete = true;
            }
        }
    }

    pub(crate) fn close_part(&mut self, id: FrameId) {
        let Some(frame) = self.frames.get_mut(&id) else { return };
        frame.open_parts -= 1;
        if frame.open_parts > 0 {
            return;
        }
        if let Some(Frame { caller: Some(caller), executed, .. }) = self.frames.remove(&id) {
            let tally = &mut self.ledger.tallies[caller.step.index()];
            *(if executed { &mut tally.executed } else { &mut tally.reused }) += 1;
            if let Some(outer) = self.frames.get_mut(&caller.frame) {
                outer.executed |= executed;
            }
            self.release(caller);
        }
    }
}
