//! Joins that can never fire and loops that cannot end, found in one pass over the steps. It reports
//! only what is certain, and the workflow's net is built on what it finds.

use levada_model::expr::{About, Claim};
use levada_model::plan::{Action, Binding, Collected, Mode, Producer, Source, Step};
use levada_model::{Key, LoopId, Plan, StepId, StreamId};
use std::collections::BTreeSet;
use std::rc::Rc;

/// A key carries only the latest guards, which keeps the pass linear.
const MOST_GUARDS: usize = 32;

/// What the subject of a claim is read from. Claims bear on each other only if this is the same.
#[derive(Clone, PartialEq)]
enum Scope {
    Params(Option<StepId>),
    Meta(Option<LoopId>, Vec<Binding>),
    /// Each `first` has winners of its own.
    Race(StepId),
}

/// Something that a step's `when` says of each key that passes it.
#[derive(PartialEq)]
struct Guard {
    step: StepId,
    scope: Scope,
    claim: Claim,
}

type Guards = Vec<Rc<Guard>>;

#[derive(Clone, Default)]
enum Keys {
    #[default]
    Unknown,
    /// That of a step that fires once.
    Empty,
    NotEmpty,
    Among(Rc<BTreeSet<Key>>),
}

pub struct Analysis<'a> {
    plan: &'a Plan,
    /// For each step, what is known of the keys for which it fires.
    firings: Vec<(Guards, Keys)>,
    /// For each step, whether it may yield keys that do not start with those that it got.
    renames: Vec<bool>,
    pub never_fires: Vec<bool>,
    /// For each loop.
    pub never_ends: Vec<bool>,
    pub findings: Vec<String>,
}

impl<'a> Analysis<'a> {
    pub fn of(plan: &'a Plan, may_be_stateful: &dyn Fn(StepId) -> bool) -> Self {
        let renames = |id: StepId| match plan[id].action {
            Action::Command { .. } => false,
            Action::Python { .. } | Action::Filter { .. } => may_be_stateful(id),
            _ => true,
        };
        let (firings, never_fires, never_ends, findings) = Default::default();
        let renames = plan.step_ids().map(renames).collect();
        let mut analysis = Self { plan, firings, renames, never_fires, never_ends, findings };
        plan.step_ids().for_each(|id| analysis.add_step(id));
        for cycle in &plan.loops {
            let (Step { name, params, .. }, until) = (&plan[cycle.closer], &cycle.until);
            let claims = until.claims(params, true);
            let is_absurd =
                claims.iter().any(|one| claims.iter().any(|other| one.contradicts(other)));
            let never_ends = is_absurd || until.constant(params) == Some(false);
            analysis.never_ends.push(never_ends);
            analysis.findings.extend(never_ends.then(|| {
                format!(
                    "the loop of `{name}` cannot end: `until: {}` is never true, so each key fails at \
                     `max_rounds` ({})",
                    until.text(),
                    cycle.max_rounds
                )
            }));
        }
        analysis
    }

    fn add_step(&mut self, id: StepId) {
        let step = &self.plan[id];
        let is_joined = |binding: &&Binding| {
            matches!(binding.mode, Mode::Each | Mode::First)
                && !binding.optional
                && binding.feedback.is_none()
        };
        let joined: Vec<_> = step.bindings.iter().filter(is_joined).collect();
        let sides: Vec<_> = joined.iter().map(|binding| self.of_binding(binding)).collect();
        let (mut guards, mut reason) = (Guards::new(), None);
        for guard in
            sides.iter().flat_map(|(guards, _)| guards.clone()).chain(self.guards_of(id, true))
        {
            reason = reason.or_else(|| {
                Some(self.clash(id, guards.iter().find(|it| it.excludes(&guard))?, &guard))
            });
            if !guards.iter().any(|known| Rc::ptr_eq(known, &guard)) {
                guards.drain(..guards.len().saturating_sub(MOST_GUARDS));
                guards.push(guard);
            }
        }
        let mut known =
            joined.iter().zip(&sides).filter(|(_, (_, keys))| !matches!(keys, Keys::Unknown));
        let first = known.next();
        if let Some((one, (_, keys))) = first
            && let Some((other, _)) = known.find(|(_, (_, theirs))| keys.misses(theirs))
        {
            reason = Some(format!(
                "`{}` and `{}` have no key in common; `with` takes a single document, and `cross` every combination",
                one.name, other.name
            ));
        }
        let fires_once = step.caller.is_none() && !step.bindings.iter().any(|it| it.mode.fires());
        let keys = if fires_once {
            Keys::Empty
        } else {
            first.map(|(_, (_, keys))| keys.clone()).unwrap_or_default()
        };
        self.never_fires.push(reason.is_some());
        // What lies behind it is not reported again.
        self.firings.push(if reason.is_some() { Default::default() } else { (guards, keys) });
        let what = if joined.len() > 1 { "join" } else { "step" };
        self.findings
            .extend(reason.map(|why| format!("the {what} `{}` can never fire: {why}", step.name)));
    }

    fn clash(&self, id: StepId, one: &Guard, other: &Guard) -> String {
        let [first, second] = [one, other].map(|guard| {
            let Step { name, when, .. } = &self.plan[guard.step];
            format!("`when: {}` of `{name}`", when.as_ref().map_or("", |when| when.text()))
        });
        match (one.step == other.step, other.step == id) {
            (true, _) => format!("{first} contradicts itself"),
            (_, true) => format!("{first} and {second} exclude each other"),
            _ => format!(
                "{first} and {second} exclude each other; take either with `first`, or make them `optional`"
            ),
        }
    }

    /// What holds for a key of any of its streams.
    fn of_binding(&self, binding: &Binding) -> (Guards, Keys) {
        let either = |(mut guards, _): (Guards, _), (others, _): (Guards, _)| {
            guards.retain(|guard| others.iter().any(|other| Rc::ptr_eq(guard, other)));
            (guards, Keys::Unknown)
        };
        binding
            .streams
            .iter()
            .map(|&stream| self.of_stream(stream))
            .reduce(either)
            .unwrap_or_default()
    }

    fn of_stream(&self, stream: StreamId) -> (Guards, Keys) {
        match &self.plan[stream].producer {
            Producer::Input(input) => (Guards::new(), keys_of(&self.plan[*input].source)),
            Producer::Step { step, .. } if !self.renames[step.index()] => {
                let (guards, keys) = self.firings.get(step.index()).cloned().unwrap_or_default();
                match keys {
                    _ if self.keeps_keys(stream) => (guards, keys),
                    Keys::NotEmpty | Keys::Among(_) => (guards, Keys::NotEmpty),
                    Keys::Empty | Keys::Unknown => (guards, Keys::Unknown),
                }
            }
            _ => Default::default(),
        }
    }

    /// Whether its documents have just the keys of the activations that made them.
    fn keeps_keys(&self, stream: StreamId) -> bool {
        let Producer::Step { step, .. } = self.plan[stream].producer else { return false };
        let Action::Command { out, .. } = &self.plan[step].action else { return false };
        out.iter().all(|part| matches!(part.what, Collected::Stdout | Collected::Path(_)))
    }

    /// The earliest stream that has the same keys. Its meta may differ, since any step can set some.
    fn origin(&self, stream: StreamId) -> StreamId {
        let earlier = |&stream: &StreamId| {
            let step = &self.plan[self.plan.producer_of(stream)?];
            let mut firing = step.bindings.iter().filter(|binding| binding.mode.fires());
            let only =
                firing.next().filter(|only| only.mode == Mode::Each && firing.next().is_none())?;
            let is_same =
                self.keeps_keys(stream) && step.in_loop.is_none() && only.streams.len() == 1;
            is_same.then(|| only.streams[0])
        };
        std::iter::successors(Some(stream), earlier).take(MOST_GUARDS).last().unwrap_or(stream)
    }

    fn guards_of(&self, id: StepId, holds: bool) -> Guards {
        let step = &self.plan[id];
        let races = step.bindings.iter().any(|it| it.mode == Mode::First && it.streams.len() > 1);
        let scope = |claim: &Claim| match claim.about {
            About::Nothing | About::Params => Scope::Params(step.caller),
            _ if races && claim.subject != "key" => Scope::Race(id),
            About::Inputs => Scope::Meta(step.in_loop, step.bindings.clone()),
            About::Activation => {
                let plain = |binding: &Binding| Binding {
                    // `cross` puts the names into the meta, and `group` takes its keys from `by`.
                    name: match binding.mode {
                        Mode::Cross => binding.name.clone(),
                        _ => step.by.clone().unwrap_or_default().to_string(),
                    },
                    streams: match &binding.streams[..] {
                        &[only] if binding.mode == Mode::Each && claim.subject == "key" => {
                            vec![self.origin(only)]
                        }
                        streams => streams.to_vec(),
                    },
                    placed_as: None,
                    ..binding.clone()
                };
                Scope::Meta(
                    step.in_loop,
                    step.bindings.iter().filter(|it| it.mode.fires()).map(plain).collect(),
                )
            }
        };
        let claims = step.when.iter().flat_map(|when| when.claims(&step.params, holds));
        let claims = claims.filter(|claim| claim.about > About::Nothing).take(MOST_GUARDS);
        claims.map(|claim| Rc::new(Guard { step: id, scope: scope(&claim), claim })).collect()
    }

    /// Sorts steps into sets whose conditions exclude one another, and says of each whether one of
    /// them always holds.
    pub fn choices(&self, steps: impl Iterator<Item = StepId>) -> Vec<(Vec<StepId>, bool)> {
        let clash = |a: &Guards, b: &Guards| a.iter().any(|a| b.iter().any(|b| a.excludes(b)));
        let mut sets: Vec<Vec<(StepId, Guards)>> = Vec::new();
        for id in steps {
            let guards = self.guards_of(id, true);
            match sets.iter_mut().find(|set| set.iter().all(|(_, other)| clash(&guards, other))) {
                Some(set) => set.push((id, guards)),
                None => sets.push(vec![(id, guards)]),
            }
        }
        let choice = |set: Vec<(StepId, Guards)>| {
            let steps: Vec<_> = set.into_iter().map(|(id, _)| id).collect();
            let neither: Guards = steps.iter().flat_map(|&id| self.guards_of(id, false)).collect();
            (steps, clash(&neither, &neither))
        };
        sets.into_iter().filter(|set| set.len() > 1).map(choice).collect()
    }
}

impl Guard {
    fn excludes(&self, other: &Guard) -> bool {
        self.claim.subject == other.claim.subject
            && self.scope == other.scope
            && self.claim.contradicts(&other.claim)
    }
}

impl Keys {
    fn misses(&self, other: &Keys) -> bool {
        match (self, other) {
            (Keys::Among(ours), Keys::Among(theirs)) => ours.is_disjoint(theirs),
            (Keys::Empty, Keys::NotEmpty | Keys::Among(_))
            | (Keys::NotEmpty | Keys::Among(_), Keys::Empty) => true,
            _ => false,
        }
    }
}

fn keys_of(source: &Source) -> Keys {
    match source {
        Source::Values(values)
            if !values.is_empty() && values.iter().all(|(text, _)| !text.is_empty()) =>
        {
            Keys::Among(Rc::new(values.iter().map(|(text, _)| Key::new(text)).collect()))
        }
        Source::Rows { .. } | Source::Lines { .. } => Keys::NotEmpty,
        Source::Files { pattern, .. } if pattern.contains('*') => Keys::NotEmpty,
        _ => Keys::Unknown,
    }
}
