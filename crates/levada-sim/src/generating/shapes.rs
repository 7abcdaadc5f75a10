//! The ways in which a generated step takes its streams, and loops and inner workflows of steps.

use super::{ANY_NUMBER, Generator, SINGLE, Scope, Source, bind, expression};
use crate::behaviour::{Condition, SIDE_PORT, UNTIL, Yields};
use levada_model::GroupBy;
use levada_model::plan::{Action, Binding, Loop, Mode, Producer};
use levada_model::{LoopId, StepId, StreamId};

/// Streams are multiplied only up to this size.
const SMALL: usize = 20;

fn single(stream: StreamId) -> Source {
    Source { stream, family: SINGLE, size: 1, itemised: false }
}

fn each(source: Source) -> Binding {
    bind(Mode::Each, &[source])
}

impl Generator<'_> {
    pub(super) fn add_shape(&mut self, scope: &mut Scope) {
        let newest = scope.sources[scope.sources.len() - 1];
        let from = if self.random.one_in(2) { newest } else { self.random.pick(&scope.sources) };
        let is_small = from.size <= SMALL;
        let made = match self.random.below(17) {
            0 | 1 => self.join(scope, from),
            2 if from.itemised => self.merge(scope, from),
            3 | 4 if !scope.repeats => self.race(scope, from),
            5 if from.itemised && is_small => self.cross(scope, from),
            6 => self.group(scope, from),
            7 => self.dress(scope, vec![bind(Mode::All, &[from])], single(from.stream)),
            8 if from.itemised => self.stateful(scope, from),
            9 if from.itemised && is_small => self.loop_by_key(scope, from),
            10 if is_small => self.loop_over_all(scope, from),
            13 if from.itemised && is_small => self.loop_by_group(scope, from),
            11 | 12 if scope.depth < 2 => self.call(scope, from, false),
            _ => self.dress(scope, vec![each(from)], from),
        };
        scope.sources.push(made);
    }

    fn find(&mut self, scope: &Scope, fits: impl Fn(&Source) -> bool) -> Option<Source> {
        let fitting: Vec<_> = scope.sources.iter().copied().filter(fits).collect();
        (!fitting.is_empty()).then(|| self.random.pick(&fitting))
    }

    fn optional(&mut self, binding: Binding) -> Binding {
        Binding { optional: self.random.one_in(3), ..binding }
    }

    /// A step whose firings are like `firings`, with more bindings, a condition and more outputs.
    fn dress(&mut self, scope: &mut Scope, mut bindings: Vec<Binding>, firings: Source) -> Source {
        let by = bindings.iter().any(|b| b.mode == Mode::Group).then(|| GroupBy::One(self.field()));
        bindings.extend(self.extra_binding(scope, firings));
        let (step, stream) = self.add_step(scope, bindings);
        self.plan.steps[step.index()].by = by;
        if firings.itemised && self.random.one_in(self.odds.skipping.saturating_mul(2)) {
            let field = self.random.pick(&["n", "n", "n", "v"]);
            self.set_condition(step, Condition { field, below: 3, negated: false });
        }
        if self.random.one_in(8) {
            let producer = Producer::Step { step, port: SIDE_PORT.into() };
            let stream = self.add_stream(format!("s{}.{SIDE_PORT}", step.0), producer);
            self.plan.steps[step.index()].streams.push(stream);
            self.behaviours[step.index()].has_side = true;
            scope.sources.push(Source { stream, ..firings });
        }
        if firings.size <= SMALL && self.random.one_in(5) {
            self.behaviours[step.index()].yields = Yields::Several;
            return Source { stream, family: self.new_family(), size: firings.size * 2, ..firings };
        }
        Source { stream, ..firings }
    }

    fn extra_binding(&mut self, scope: &Scope, firings: Source) -> Option<Binding> {
        let misfits = self.random.one_in(self.odds.failing.saturating_mul(3));
        let (mode, source) = match self.random.below(8) {
            0 | 1 => (Mode::With, self.find(scope, |s| misfits || s.family == SINGLE)),
            2 => (Mode::All, self.find(scope, |s| s.size <= SMALL)),
            3 if firings.itemised => (
                Mode::Lookup { field: "r".into(), keys: Default::default() },
                self.find(scope, |s| s.family == 1),
            ),
            _ => return None,
        };
        Some(self.optional(bind(mode, &[source?])))
    }

    fn field(&mut self) -> String {
        self.random.pick(&["g", "g", "h"]).into()
    }

    fn join(&mut self, scope: &mut Scope, mut from: Source) -> Source {
        let mut bindings = vec![each(from)];
        for _ in 0..=self.random.below(2) {
            let other = self.find(scope, |s| s.family == from.family).unwrap_or(from);
            from.itemised &= other.itemised;
            bindings.push(self.optional(each(other)));
        }
        self.dress(scope, bindings, from)
    }

    /// Merges streams that share no key: two inputs, or the two sides of a condition.
    fn merge(&mut self, scope: &mut Scope, from: Source) -> Source {
        let other = self.find(scope, |s| s.itemised && s.family == 2).filter(|_| from.family == 1);
        if let Some(other) = other {
            let both = Source { family: self.new_family(), size: from.size + other.size, ..from };
            return self.dress(scope, vec![bind(Mode::Each, &[from, other])], both);
        }
        let sides = [false, true].map(|negated| {
            let (step, stream) = self.add_step(scope, vec![each(from)]);
            self.set_condition(step, Condition { field: "n", below: 2, negated });
            Source { stream, ..from }
        });
        self.dress(scope, vec![bind(Mode::Each, &sides)], from)
    }

    fn race(&mut self, scope: &mut Scope, mut from: Source) -> Source {
        let mut branches = Vec::new();
        branches.extend(
            self.random.one_in(4).then(|| self.find(scope, |s| s.family == from.family)).flatten(),
        );
        for _ in branches.len()..2 + self.random.below(2) {
            let mut branch = from;
            for _ in 0..=self.random.below(2) {
                branch.stream = self.add_step(scope, vec![each(branch)]).1;
            }
            branches.push(branch);
        }
        from.itemised = branches.iter().all(|branch| branch.itemised);
        self.dress(scope, vec![bind(Mode::First, &branches)], from)
    }

    fn cross(&mut self, scope: &mut Scope, from: Source) -> Source {
        let other = self.find(scope, |s| s.itemised && s.size * from.size <= 3 * SMALL);
        let Some(other) = other else { return self.join(scope, from) };
        let pairs = Source { family: self.new_family(), size: from.size * other.size, ..from };
        self.dress(scope, vec![bind(Mode::Cross, &[from]), bind(Mode::Cross, &[other])], pairs)
    }

    fn group(&mut self, scope: &mut Scope, from: Source) -> Source {
        let groups = Source { family: self.new_family(), size: 3, itemised: false, ..from };
        // By a field that a step adds, so that its failures belong to no known group.
        if self.random.one_in(3) {
            let (labeller, stream) = self.add_step(scope, vec![each(from)]);
            self.behaviours[labeller.index()].labels = true;
            let labelled = Source { stream, ..from };
            let (step, stream) = self.add_step(scope, vec![bind(Mode::Group, &[labelled])]);
            self.plan.steps[step.index()].by = Some("v".into());
            return Source { stream, ..groups };
        }
        let mut bindings = vec![bind(Mode::Group, &[from])];
        if self.random.one_in(4) {
            let other = self.random.pick(&scope.sources);
            bindings.push(self.optional(bind(Mode::Group, &[other])));
        }
        self.dress(scope, bindings, groups)
    }

    fn stateful(&mut self, scope: &mut Scope, from: Source) -> Source {
        let mut bindings = vec![each(from)];
        bindings.extend(self.extra_binding(scope, from));
        let (step, stream) = self.add_step(scope, bindings);
        let by = self.random.one_in(2).then(|| GroupBy::One(self.field()));
        let yields = self.random.pick(&[
            Yields::One,
            Yields::PerCall { finishes: false },
            Yields::PerCall { finishes: true },
        ]);
        self.behaviours[step.index()].sees.stateful = true;
        self.behaviours[step.index()].yields = yields;
        self.round_allowance(step);
        let (family, size) = match yields {
            Yields::One if by.is_none() => (SINGLE, 1),
            Yields::PerCall { finishes: false } => (from.family, from.size),
            _ => (self.new_family(), from.size + 3),
        };
        self.plan.steps[step.index()].by = by;
        let made = Source { stream, family, size, itemised: false };
        match family == from.family && self.random.one_in(2) {
            true => self.dress(scope, vec![each(from), each(made)], made),
            false => made,
        }
    }

    /// For steps whose gathers run before all their failures are counted.
    fn round_allowance(&mut self, step: StepId) {
        let allowed = &mut self.plan.steps[step.index()].settings.allow_failures;
        *allowed = if *allowed > 0 { ANY_NUMBER } else { 0 };
    }

    /// A `workflow:` step. With `keeps_keys` it yields one document for each of `from`.
    fn call(&mut self, scope: &mut Scope, from: Source, keeps_keys: bool) -> Source {
        let mode = match keeps_keys {
            false if from.itemised => self.random.pick(&[Mode::Each, Mode::Group, Mode::All]),
            _ => Mode::Each,
        };
        let by = (mode == Mode::Group).then(|| GroupBy::One(self.field()));
        let mut bindings = vec![bind(mode.clone(), &[from])];
        let given = self.find(scope, |s| s.family == SINGLE).filter(|_| mode == Mode::Each);
        bindings.extend(given.map(|given| self.optional(bind(Mode::With, &[given]))));
        let (step, stream) = self.add_step(scope, bindings);
        self.plan.steps[step.index()].by = by;
        self.round_allowance(step);
        let mut inner = Scope {
            caller: Some(step),
            depth: scope.depth + 1,
            repeats: scope.repeats || scope.in_loop.is_some(),
            ..Scope::default()
        };
        for binding in (0..self.plan[step].bindings.len()).rev() {
            let name = format!("s{}/b{binding}", step.0);
            let stream = self.add_stream(name, Producer::Caller { step, binding });
            let members = Source { stream, family: self.new_family(), ..from };
            inner.sources.push(if mode == Mode::Each { single(stream) } else { members });
        }
        for _ in 0..=if from.size > SMALL { 0 } else { self.random.below(3) } {
            self.add_shape(&mut inner);
        }
        let mut last = inner.sources[inner.sources.len() - 1];
        if keeps_keys {
            last = single(self.add_step(&inner, vec![bind(Mode::All, &[last])]).1);
        }
        let exports = vec![(last.stream, stream)];
        self.plan.steps[step.index()].action = Action::Workflow { exports };
        if keeps_keys {
            return Source { stream, ..from };
        }
        let size = last.size * if mode == Mode::Each { from.size } else { 1 };
        Source { stream, family: self.new_family(), size, itemised: false }
    }

    /// Each key goes round until its own condition holds.
    fn loop_by_key(&mut self, scope: &mut Scope, from: Source) -> Source {
        let cycle = self.open_loop(scope);
        let mut bindings = vec![each(from)];
        let second = self.find(scope, |s| s.family == from.family && s.itemised);
        bindings.extend(second.filter(|_| self.random.one_in(2)).map(each));
        let (head, stream) = self.add_step(scope, bindings);
        let mut body = Source { stream, ..from };
        if scope.depth < 2 && self.random.one_in(4) {
            body = self.call(scope, body, true);
        }
        let mut closer = head;
        if body.stream != stream || !self.random.one_in(3) {
            let mut bindings = vec![each(body)];
            if self.random.one_in(4) {
                let total = self.add_step(scope, vec![bind(Mode::All, &[body])]).1;
                bindings.push(bind(Mode::With, &[single(total)]));
            }
            closer = self.add_step(scope, bindings).0;
            scope.sources.extend(self.random.one_in(2).then_some(body));
        }
        let last = self.close_loop(scope, cycle, closer);
        let second_feedback = self.random.one_in(2).then_some(body.stream);
        let feedbacks = [Some(last), second_feedback];
        for (binding, feedback) in self.plan.steps[head.index()].bindings.iter_mut().zip(feedbacks)
        {
            binding.feedback = feedback;
        }
        Source { stream: last, ..from }
    }

    /// All keys go round together, as in k-means.
    fn loop_over_all(&mut self, scope: &mut Scope, from: Source) -> Source {
        let seed = single(self.add_step(scope, vec![bind(Mode::All, &[from])]).1);
        let cycle = self.open_loop(scope);
        let (head, stream) = self.add_step(scope, vec![each(from), bind(Mode::With, &[seed])]);
        let partial = Source { stream, ..from };
        let bindings = vec![bind(Mode::All, &[partial]), bind(Mode::With, &[seed])];
        let closer = self.add_step(scope, bindings).0;
        let last = self.close_loop(scope, cycle, closer);
        let steps = &mut self.plan.steps;
        steps[head.index()].bindings[0].feedback = self.random.one_in(3).then_some(stream);
        steps[head.index()].bindings[1].feedback = Some(last);
        steps[closer.index()].bindings[1].feedback = self.random.one_in(2).then_some(last);
        scope.sources.extend(self.random.one_in(2).then_some(partial));
        single(last)
    }

    /// Each group goes round until its own condition holds.
    fn loop_by_group(&mut self, scope: &mut Scope, from: Source) -> Source {
        let field = self.field();
        let (seeder, stream) = self.add_step(scope, vec![bind(Mode::Group, &[from])]);
        let seeds = Source { stream, family: self.new_family(), size: 3, itemised: false };
        let cycle = self.open_loop(scope);
        let own_seed =
            bind(Mode::Lookup { field: field.clone(), keys: Default::default() }, &[seeds]);
        let (head, stream) = self.add_step(scope, vec![each(from), own_seed]);
        let partial = Source { stream, ..from };
        let closer = self.add_step(scope, vec![bind(Mode::Group, &[partial])]).0;
        let last = self.close_loop(scope, cycle, closer);
        self.plan.steps[head.index()].bindings[1].feedback = Some(last);
        self.plan.steps[seeder.index()].by = Some(field.as_str().into());
        self.plan.steps[closer.index()].by = Some(GroupBy::One(field));
        scope.sources.extend(self.random.one_in(2).then_some(partial));
        Source { stream: last, ..seeds }
    }

    fn open_loop(&mut self, scope: &mut Scope) -> usize {
        scope.in_loop = Some(LoopId(self.plan.loops.len() as u32));
        let max_rounds = self.random.pick(&[2, 6, 12]);
        self.plan.loops.push(Loop { closer: StepId(0), until: expression(UNTIL), max_rounds });
        self.plan.loops.len() - 1
    }

    fn close_loop(&mut self, scope: &mut Scope, cycle: usize, closer: StepId) -> StreamId {
        scope.in_loop = None;
        self.plan.loops[cycle].closer = closer;
        self.behaviours[closer.index()].labels = true;
        self.plan[closer].streams[0]
    }
}
