//! Tables that follow from the plan: who reads what, and which steps this run wants.

use crate::Setup;
use levada_model::plan::{Action, Mode, Producer};
use levada_model::record::RunId;
use levada_model::{Digest, Identity, InputId, LoopId, Plan, StepId, StreamId};

/// One stream under one binding of one step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Consumer {
    pub step: StepId,
    pub binding: usize,
    /// Its position among the binding's streams.
    pub branch: usize,
    pub rounds: Rounds,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rounds {
    Every,
    First,
    /// Feedback: the round after the one that made the token.
    Next,
}

#[derive(Default)]
pub struct StreamWiring {
    pub consumers: Vec<Consumer>,
    /// The streams of the calling step that it becomes.
    pub exports: Vec<StreamId>,
    /// Positions in the plan's outputs.
    pub deliverables: Vec<usize>,
    pub in_loop: Option<LoopId>,
    /// Something outside its loop takes it.
    pub leaves_loop: bool,
}

pub struct StepWiring {
    pub identity: Identity,
    pub signature: Digest,
    pub reusable: bool,
    /// If it is not, the first run whose records stand all the same.
    pub stands_from: RunId,
    /// Its outputs become results, or cannot be made again, so they are stored whatever its `keep`.
    pub needs_bytes: bool,
    /// An answer must never outlast what it was about.
    is_asked_about: bool,
    /// The branch of a `first` that is all this step is needed for.
    pub serves: Option<Consumer>,
    inner_steps: u32,
}

impl StepWiring {
    pub fn must_be_kept(&self) -> bool {
        self.needs_bytes || self.is_asked_about
    }
}

pub struct Wiring {
    pub streams: Vec<StreamWiring>,
    pub steps: Vec<StepWiring>,
    /// The wanted steps of the top level, then those of each step's inner workflow.
    members: Vec<Vec<StepId>>,
    pub input_streams: Vec<Vec<StreamId>>,
    /// For each input, all the steps that its documents lead to.
    pub fed_steps: Vec<Vec<StepId>>,
}

impl Wiring {
    pub fn new(setup: &Setup) -> Self {
        let plan = &*setup.plan;
        let wanted = wanted_steps(plan, &setup.until);
        let mut members = vec![Vec::new(); plan.steps.len() + 1];
        let mut streams: Vec<_> = plan.streams.iter().map(|_| StreamWiring::default()).collect();
        for step in plan.step_ids().filter(|step| wanted[step.index()]) {
            members[plan[step].caller.map_or(0, |caller| caller.index() + 1)].push(step);
            connect(plan, step, &mut streams);
        }
        for (position, output) in plan.outputs.iter().enumerate() {
            if plan.producer_of(output.stream).is_none_or(|step| wanted[step.index()]) {
                streams[output.stream.index()].deliverables.push(position);
            }
        }
        for stream in &mut streams {
            stream.leaves_loop = !(stream.exports.is_empty() && stream.deliverables.is_empty())
                || stream.consumers.iter().any(|c| plan[c.step].in_loop != stream.in_loop);
        }
        let step = |(id, identity): (StepId, &Identity)| StepWiring {
            identity: identity.clone(),
            signature: identity.signature(),
            // Which answers still stand is for the past to say.
            reusable: plan[id].question().is_some()
                || plan
                    .with_callers(id)
                    .all(|s| plan[s].settings.cache && !setup.force.contains(&s)),
            needs_bytes: !plan[id].settings.cache
                || plan[id].question().is_some()
                || plan[id].streams.iter().any(|&s| is_delivered(&streams, s)),
            is_asked_about: plan[id].streams.iter().any(|&stream| plan.is_asked_about(stream)),
            stands_from: (setup.resumes)
                .filter(|_| plan.with_callers(id).all(|step| !setup.force.contains(&step)))
                .unwrap_or(setup.run),
            serves: None,
            inner_steps: 0,
        };
        let steps = plan.step_ids().zip(&setup.identities).map(step).collect();
        let mut input_streams = vec![Vec::new(); plan.inputs.len()];
        for stream in plan.stream_ids() {
            if let Producer::Input(input) = plan[stream].producer {
                input_streams[input.index()].push(stream);
            }
        }
        let mut wiring = Self { streams, steps, members, input_streams, fed_steps: Vec::new() };
        for step in plan.step_ids().rev() {
            plan.with_callers(step)
                .skip(1)
                .for_each(|outer| wiring.steps[outer.index()].inner_steps += 1);
            wiring.steps[step.index()].serves = wiring.branch_served(plan, step);
        }
        wiring.fed_steps =
            wiring.input_streams.iter().map(|from| wiring.reach(plan, from)).collect();
        wiring
    }

    pub fn members(&self, caller: Option<StepId>) -> &[StepId] {
        &self.members[caller.map_or(0, |caller| caller.index() + 1)]
    }

    pub fn with_inner_steps(&self, step: StepId) -> impl Iterator<Item = StepId> + use<> {
        (step.0..=step.0 + self.steps[step.index()].inner_steps).map(StepId)
    }

    pub fn is_used(&self, stream: StreamId) -> bool {
        let stream = &self.streams[stream.index()];
        !(stream.consumers.is_empty() && stream.deliverables.is_empty())
    }

    pub fn reads(&self, input: InputId) -> bool {
        self.input_streams[input.index()].iter().any(|&stream| self.is_used(stream))
    }

    fn reach(&self, plan: &Plan, from: &[StreamId]) -> Vec<StepId> {
        let mut reached = vec![false; plan.steps.len()];
        let mut streams = from.to_vec();
        while let Some(stream) = streams.pop() {
            for consumer in &self.streams[stream.index()].consumers {
                if !reached[consumer.step.index()] {
                    self.with_inner_steps(consumer.step)
                        .for_each(|step| reached[step.index()] = true);
                    streams.extend(&plan[consumer.step].streams);
                }
            }
        }
        plan.step_ids().filter(|step| reached[step.index()]).collect()
    }

    /// Needs the answer for all later steps.
    fn branch_served(&self, plan: &Plan, step: StepId) -> Option<Consumer> {
        let is_plain = |step: StepId| {
            plan[step].in_loop.is_none() && !self.steps[step.index()].identity.stateful
        };
        let streams = || plan[step].streams.iter().map(|stream| &self.streams[stream.index()]);
        if !is_plain(step) || streams().any(|s| !s.deliverables.is_empty() || !s.exports.is_empty())
        {
            return None;
        }
        let mut served =
            streams().flat_map(|stream| &stream.consumers).map(|consumer| {
                match plan[consumer.step].bindings[consumer.binding].mode {
                    Mode::First if plan[consumer.step].in_loop.is_none() => Some(*consumer),
                    Mode::Each => self.steps[consumer.step.index()].serves,
                    _ => None,
                }
            });
        let first = served.next()??;
        served.all(|other| other == Some(first)).then_some(first)
    }
}

fn is_delivered(streams: &[StreamWiring], stream: StreamId) -> bool {
    let wiring = &streams[stream.index()];
    !wiring.deliverables.is_empty()
        || wiring.exports.iter().any(|&outer| is_delivered(streams, outer))
}

fn connect(plan: &Plan, step: StepId, streams: &mut [StreamWiring]) {
    for (binding, spec) in plan[step].bindings.iter().enumerate() {
        let rounds = if spec.feedback.is_some() { Rounds::First } else { Rounds::Every };
        for (branch, stream) in spec.streams.iter().enumerate() {
            streams[stream.index()].consumers.push(Consumer { step, binding, branch, rounds });
        }
        if let Some(stream) = spec.feedback {
            let consumer = Consumer { step, binding, branch: 0, rounds: Rounds::Next };
            streams[stream.index()].consumers.push(consumer);
        }
    }
    for stream in &plan[step].streams {
        streams[stream.index()].in_loop = plan[step].in_loop;
    }
    if let Action::Workflow { exports } = &plan[step].action {
        for (inner, outer) in exports {
            streams[inner.index()].exports.push(*outer);
        }
    }
}

fn wanted_steps(plan: &Plan, until: &[StepId]) -> Vec<bool> {
    let mut wanted = vec![until.is_empty(); plan.steps.len()];
    let mut asked = until.to_vec();
    while let Some(step) = asked.pop() {
        if !std::mem::replace(&mut wanted[step.index()], true) {
            let read = plan[step].bindings.iter().flat_map(|b| b.streams.iter().chain(&b.feedback));
            asked.extend(read.filter_map(|&stream| plan.producer_of(stream)));
            asked.extend(plan[step].caller);
            asked.extend(plan.step_ids().filter(|&inner| plan[inner].caller == Some(step)));
        }
    }
    wanted
}
