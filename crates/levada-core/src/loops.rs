//! Loops, unrolled as they go: each round has its own nodes, made when the first key reaches it.

use crate::Core;
use crate::routing::{Address, FrameId};
use crate::token::{Gap, Signal, Token};
use crate::wiring::{Consumer, Rounds};
use levada_model::{Key, LoopId, StepId, StreamId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};

type Mail = VecDeque<(Address, Consumer, Signal)>;

#[derive(Default)]
pub struct LoopState {
    pub steps: Vec<StepId>,
    /// The latest round that has nodes.
    round: u32,
    open_nodes: usize,
    /// What came from outside, to be given to each new round.
    outside: Vec<(Consumer, Signal)>,
    /// Feedback for the round after the latest, in case it comes about.
    next: Vec<(Consumer, Signal)>,
    /// For each round whose closing step is not done, the feedback of the other steps: which of
    /// their keys go on is not yet known.
    undecided: BTreeMap<u32, Vec<(Consumer, Signal)>>,
    /// The round in which each key left.
    left: FxHashMap<Key, u32>,
    /// The newest token of each key, for streams other than the closing step's that leave the loop.
    latest: BTreeMap<(StreamId, Key), (u32, Token)>,
}

impl LoopState {
    /// Takes a signal from outside the loop.
    pub fn enter(&mut self, frame: FrameId, consumer: Consumer, signal: Signal, mail: &mut Mail) {
        let every_round = consumer.rounds == Rounds::Every;
        for round in 1..=if every_round { self.round } else { 1 } {
            mail.push_back((
                Address { step: consumer.step, round, frame },
                consumer,
                signal.clone(),
            ));
        }
        if every_round {
            self.outside.push((consumer, signal));
        }
    }

    /// Passes a signal of `from`'s round to the next.
    fn feed_back(&mut self, from: Address, consumer: Consumer, signal: Signal, mail: &mut Mail) {
        let signal = match signal {
            Signal::Token(token)
                if self.left_in(token.key()).is_some_and(|left| left <= from.round) =>
            {
                Signal::Token(token.as_left())
            }
            other => other,
        };
        if from.round < self.round {
            mail.push_back((
                Address { step: consumer.step, round: from.round + 1, ..from },
                consumer,
                signal,
            ));
        } else {
            self.next.push((consumer, signal));
        }
    }

    fn left_in(&self, key: &Key) -> Option<u32> {
        key.prefixes().find_map(|prefix| self.left.get(&prefix).copied())
    }
}

impl Core {
    pub(crate) fn open_round(&mut self, id: FrameId, cycle: LoopId) {
        let Some(frame) = self.frames.get_mut(&id) else { return };
        let Some(state) = frame.loops.get_mut(&cycle) else { return };
        state.round += 1;
        state.open_nodes += state.steps.len();
        state.undecided.insert(state.round, Vec::new());
        let (round, steps) = (state.round, state.steps.clone());
        let at = |step| Address { step, round, frame: id };
        let signals = state.outside.iter().cloned().chain(state.next.drain(..));
        self.mail.extend(signals.map(|(consumer, signal)| (at(consumer.step), consumer, signal)));
        let (key, meta) = (frame.key.clone(), frame.meta.clone());
        steps.into_iter().for_each(|step| self.open_node(at(step), &key, &meta));
    }

    pub(crate) fn has_left_before(&self, at: Address, key: &Key) -> bool {
        let cycle = self.plan[at.step].in_loop;
        let state = cycle.and_then(|cycle| self.frames.get(&at.frame)?.loops.get(&cycle));
        state.and_then(|state| state.left_in(key)).is_some_and(|left| left < at.round)
    }

    pub(crate) fn emit_in_loop(
        &mut self,
        at: Address,
        cycle: LoopId,
        stream: StreamId,
        signal: Signal,
        goes_on: bool,
    ) {
        let Some(state) = self.frames.get_mut(&at.frame).and_then(|f| f.loops.get_mut(&cycle))
        else {
            return;
        };
        let wiring = &self.wiring.streams[stream.index()];
        let closes = self.plan[cycle].closer == at.step;
        let fresh = match &signal {
            Signal::Token(token) if token.gap() != Some(&Gap::Left) => Some(token),
            _ => None,
        };
        let leaves = closes && !goes_on && fresh.is_some();
        if let Some(token) = fresh {
            self.ledger.has_carried[stream.index()] |= token.gap().is_none();
            if leaves {
                state.left.insert(token.key().clone(), at.round);
            } else if !closes && wiring.leaves_loop {
                let latest =
                    state.latest.entry((stream, token.key().clone())).or_insert((0, token.clone()));
                if latest.0 <= at.round {
                    *latest = (at.round, token.clone());
                }
            }
        }
        for &consumer in
            wiring.consumers.iter().filter(|c| self.plan[c.step].in_loop == Some(cycle))
        {
            match (consumer.rounds, state.undecided.get_mut(&at.round)) {
                (Rounds::First, _) if at.round > 1 => {}
                (Rounds::Next, Some(undecided)) if !closes => {
                    undecided.push((consumer, signal.clone()))
                }
                (Rounds::Next, _) => state.feed_back(at, consumer, signal.clone(), &mut self.mail),
                _ => self.mail.push_back((
                    Address { step: consumer.step, ..at },
                    consumer,
                    signal.clone(),
                )),
            }
        }
        if goes_on && at.round == state.round {
            self.open_round(at.frame, cycle);
        } else if leaves {
            self.publish(at.frame, stream, signal);
        }
    }

    pub(crate) fn close_in_loop(&mut self, at: Address, cycle: LoopId) {
        let Some(frame) = self.frames.get_mut(&at.frame) else { return };
        let Some(state) = frame.loops.get_mut(&cycle) else { return };
        if self.plan[cycle].closer == at.step {
            for (consumer, signal) in state.undecided.remove(&at.round).unwrap_or_default() {
                state.feed_back(at, consumer, signal, &mut self.mail);
            }
        }
        state.open_nodes -= 1;
        if state.open_nodes == 0
            && let Some(state) = frame.loops.remove(&cycle)
        {
            self.end_loop(at.frame, state);
        }
    }

    fn end_loop(&mut self, frame: FrameId, mut state: LoopState) {
        for ((stream, key), (round, token)) in std::mem::take(&mut state.latest) {
            // A step that fans out may have yielded this key in an early round only.
            if state.left_in(&key).is_none_or(|last| round >= last) {
                self.publish(frame, stream, Signal::Token(token));
            }
        }
        let plan = self.plan.clone();
        for step in state.steps {
            plan[step]
                .streams
                .iter()
                .for_each(|&stream| self.publish(frame, stream, Signal::Close));
            self.mark_complete(frame, step);
        }
        self.close_part(frame);
    }
}
