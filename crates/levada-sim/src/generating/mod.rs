//! Making a workflow from a seed.

mod shapes;

use crate::behaviour::{Behaviour, Condition};
use crate::random::Random;
use crate::workflow::{Row, SITES, Workflow};
use levada_core::Capacity;
use levada_model::expr::Expr;
use levada_model::plan::{self, Binding, Deliverable, Input, Keep, Mode, Producer, RetryOn};
use levada_model::plan::{Settings, Step, Stream};
use levada_model::record::Cause;
use levada_model::{InputId, Key, LoopId, MetaSight, Plan, Sight, StepId, StreamId};
use serde_json::json;
use std::sync::Arc;
use std::time::Duration;

const MIB: u64 = 1 << 20;
const ANY_NUMBER: u64 = 1 << 40;
/// More than the scheduler's window for one slot.
const CROWD: usize = 3300;

/// A stream that later steps may take.
#[derive(Clone, Copy)]
struct Source {
    stream: StreamId,
    /// Streams of one family have mostly the same keys.
    family: u32,
    /// An estimate.
    size: usize,
    /// Every key extends an input's key, so none can meet that of a group or of the whole.
    itemised: bool,
}

/// The family of streams that hold one document.
const SINGLE: u32 = 0;

/// The workflow, or an inner one, so far.
#[derive(Default)]
struct Scope {
    caller: Option<StepId>,
    in_loop: Option<LoopId>,
    depth: u32,
    /// It is called in every round of a loop, so that lineage cannot tell its entries apart, and
    /// nothing in it may be left to chance.
    repeats: bool,
    sources: Vec<Source>,
}

/// The odds of each trait differ by seed, so that some workflows have much of it and some none.
struct Odds {
    noisy: usize,
    needed: usize,
    failing: usize,
    skipping: usize,
    duplicates: usize,
    uncached: usize,
}

struct Generator<'a> {
    random: &'a mut Random,
    odds: Odds,
    plan: Plan,
    behaviours: Vec<Behaviour>,
    inputs: Vec<Vec<Row>>,
    families: u32,
}

pub fn workflow(random: &mut Random) -> Workflow {
    let is_crowded = random.one_in(1000);
    let mut odds = |often| random.pick(&[usize::MAX, usize::MAX, often * 3, often]);
    let odds = Odds {
        noisy: odds(2),
        needed: odds(1),
        failing: odds(3),
        skipping: odds(2),
        duplicates: odds(2),
        uncached: odds(8),
    };
    let capacity = Capacity {
        cpus: if is_crowded { 1 } else { random.pick(&[1, 2, 3, 8]) },
        memory: random.pick(&[512, 1024, 4096]) * MIB,
        gpus: random.pick(&[1, 2]),
    };
    let (plan, behaviours, inputs) = Default::default();
    let mut generator = Generator { random, odds, plan, behaviours, inputs, families: 2 };
    let mut scope = Scope::default();
    let size = if is_crowded { CROWD } else { generator.random.pick(&[0, 1, 2, 3, 4, 6, 9, 14]) };
    generator.add_input(&mut scope, 1, size);
    for _ in 0..generator.random.below(3) {
        let (family, other_size) = (generator.random.pick(&[1, 2]), generator.random.below(5));
        generator.add_input(&mut scope, family, if family == 1 { size } else { other_size });
    }
    for _ in 0..=generator.random.below(if is_crowded { 3 } else { 7 }) {
        generator.add_shape(&mut scope);
    }
    generator.finish(&scope, capacity)
}

fn expression(condition: Condition) -> Expr {
    Expr::parse(&condition.text()).expect("generated conditions are well formed")
}

fn bind(mode: Mode, sources: &[Source]) -> Binding {
    let streams = sources.iter().map(|source| source.stream).collect();
    Binding { name: String::new(), mode, streams, feedback: None, placed_as: None, optional: false }
}

impl Generator<'_> {
    fn add_stream(&mut self, name: String, producer: Producer) -> StreamId {
        self.plan.streams.push(Stream { name, producer });
        StreamId(self.plan.streams.len() as u32 - 1)
    }

    fn new_family(&mut self) -> u32 {
        self.families += 1;
        self.families
    }

    fn add_input(&mut self, scope: &mut Scope, family: u32, size: usize) {
        let name = format!("in{}", self.inputs.len());
        let producer = Producer::Input(InputId(self.inputs.len() as u32));
        let stream = self.add_stream(name.clone(), producer);
        let source = plan::Source::Values(Vec::new());
        self.plan.inputs.push(Input { name, stream, source, optional: true });
        let has_duplicates = self.random.one_in(self.odds.duplicates);
        let mut rows = Vec::new();
        for n in 0..size {
            let reference = if n % 7 == 5 { String::new() } else { format!("k1x{}", n * 3 % 4) };
            let meta = [
                ("g", json!(format!("g{}", n % 3))),
                ("h", json!(format!("h{}", n % 3 / 2))),
                ("n", json!(n % 5)),
                ("r", json!(reference)),
            ];
            let value = self.random.number() % if has_duplicates { 3 } else { u64::MAX };
            let row = Row {
                key: Key::new(format!("k{family}x{n}")),
                meta: meta.into_iter().map(|(name, value)| (name.to_owned(), value)).collect(),
                value: (!self.random.one_in(self.odds.skipping.saturating_mul(4))).then_some(value),
            };
            if !self.random.one_in(self.odds.failing.saturating_mul(5)) {
                rows.push(row);
                let (last, other) = (rows.len() - 1, self.random.below(rows.len()));
                rows.swap(last, other);
            }
        }
        self.inputs.push(rows);
        scope.sources.push(Source { stream, family, size, itemised: true });
    }

    /// Adds a step that yields one document for each firing.
    fn add_step(&mut self, scope: &Scope, mut bindings: Vec<Binding>) -> (StepId, StreamId) {
        let id = StepId(self.plan.steps.len() as u32);
        let name = format!("s{}", id.0);
        let stream = self.add_stream(name.clone(), Producer::Step { step: id, port: "".into() });
        for (position, binding) in bindings.iter_mut().enumerate() {
            binding.name = format!("b{position}");
        }
        let (settings, behaviour) = (self.settings(scope), self.behaviour(scope, bindings.len()));
        let (caller, in_loop, streams) = (scope.caller, scope.in_loop, vec![stream]);
        let skip_unmatched = self.random.one_in(2);
        self.plan.steps.push(Step {
            name,
            caller,
            in_loop,
            bindings,
            skip_unmatched,
            streams,
            settings,
            ..Step::default()
        });
        self.behaviours.push(behaviour);
        (id, stream)
    }

    fn set_condition(&mut self, step: StepId, condition: Condition) {
        self.plan.steps[step.index()].when = Some(expression(condition));
        self.behaviours[step.index()].when = Some(condition);
    }

    fn settings(&mut self, scope: &Scope) -> Settings {
        let random = &mut *self.random;
        // Elsewhere, gathers run before the step's failures are all counted.
        let is_counted = scope.caller.is_none() && scope.in_loop.is_none();
        Settings {
            cpus: random.pick(&[1, 1, 1, 1, 2, 4]),
            memory: random.pick(&[None, None, None, Some(100 * MIB), Some(700 * MIB)]),
            gpus: random.pick(&[0, 0, 0, 0, 0, 1, 2]),
            retries: random.pick(&[0, 0, 1, 3]),
            retry_on: random.pick(&[vec![], vec![RetryOn::Exit(75)], vec![RetryOn::Timeout]]),
            retry_delay: Duration::from_millis(random.pick(&[0, 100, 60_000])),
            keep: if random.one_in(self.odds.needed) { Keep::Needed } else { Keep::All },
            allow_failures: random.pick(&[0, ANY_NUMBER, is_counted.into()]),
            site: random.one_in(6).then(|| random.pick(&SITES).into()),
            cache: !random.one_in(self.odds.uncached),
            ..Settings::default()
        }
    }

    fn behaviour(&mut self, scope: &Scope, bindings: usize) -> Behaviour {
        let (random, odds) = (&mut *self.random, &self.odds);
        let causes = [Cause::Exit(1), Cause::Exit(75), Cause::Timeout, Cause::Signal(11)];
        let mut behaviour = Behaviour {
            code: random.number(),
            noisy: !scope.repeats && random.one_in(odds.noisy),
            variety: random.one_in(odds.duplicates).then_some(2),
            labels: random.one_in(4),
            skips_one_in: random.one_in(odds.skipping).then_some(4),
            fails_one_in: random.one_in(odds.failing).then(|| (5, random.pick(&causes))),
            memory_needed: if random.one_in(12) { 200 * MIB } else { 0 },
            ..Behaviour::default()
        };
        behaviour.sees.sees_key = random.one_in(3);
        behaviour.sees.sees_meta = match random.below(6) {
            0 => MetaSight::Everything,
            1 => MetaSight::Fields(vec!["g".into(), "v".into()]),
            _ => MetaSight::Nothing,
        };
        let sight = |_| Sight { content: true, key: random.one_in(3), meta: random.one_in(6) };
        behaviour.sees.bindings = (0..bindings).map(sight).collect();
        behaviour
    }

    fn finish(mut self, scope: &Scope, capacity: Capacity) -> Workflow {
        let bindings = || self.plan.steps.iter().flat_map(|step| &step.bindings);
        let mut outputs = Vec::new();
        for &Source { stream, .. } in &scope.sources {
            let is_read = bindings().any(|binding| binding.streams.contains(&stream));
            if !is_read || self.random.one_in(6) {
                let name = self.plan[stream].name.clone();
                outputs.push(Deliverable { name, stream, table: None });
            }
        }
        // How many losers fail before they are withdrawn is a matter of chance.
        if bindings().any(|binding| binding.mode == Mode::First) {
            for step in self.plan.steps.iter_mut().filter(|s| s.settings.allow_failures > 0) {
                step.settings.allow_failures = ANY_NUMBER;
            }
        }
        let plan = Arc::new(Plan { outputs, ..self.plan });
        Workflow { plan, behaviours: self.behaviours, inputs: self.inputs, capacity }
    }
}
