//! A chain of steps on workers that never fail, on a virtual clock.

use levada_core::{Capacity, Core, Effect, Event, Item, Machines, NoPast, Setup};
use levada_model::fleet::{Offer, WorkerId};
use levada_model::plan::{Binding, Input, Mode, Producer, Source, Step, Stream};
use levada_model::record::{Attempt, Output, RunId};
use levada_model::{Activation, Content, Digest, Document, Errand, Identity, InputId};
use levada_model::{Key, Place, Plan, Report, Sight, StepId, StreamId, Task};
use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

const BYTES_PER_SECOND: f64 = 100e6;
const LATENCY: Duration = Duration::from_millis(1);
/// A worker gives back what it has not been able to begin for so long.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Rig {
    pub steps: u32,
    pub documents: u64,
    /// Of each input, and of each output.
    pub sizes: (u64, u64),
    /// The last step takes its documents in so many groups.
    pub groups: Option<u64>,
    /// Of each worker.
    pub cores: Vec<u32>,
    /// From the step and the document's number.
    pub millis: fn(u32, u64) -> u64,
    /// This worker is busy with another run throughout, once it has done so many tasks.
    pub distracted: Option<(u32, usize)>,
}

#[derive(Default)]
pub struct Outcome {
    pub time: Duration,
    /// Each activation's step, document and worker.
    pub executed: Vec<(u32, u64, u32)>,
    pub work: Duration,
    /// Bytes that steps took from earlier ones: all, and those from another worker.
    pub passed: (u64, u64),
    pub fetched_ahead: usize,
    /// The longest time for which a core was free while something was queued.
    pub longest_idling: Duration,
}

struct Run<'a> {
    rig: &'a Rig,
    /// For each worker, when each core is free.
    cores: Vec<Vec<Duration>>,
    /// The worker that made each document comes first.
    holders: HashMap<Digest, Vec<u32>>,
    outcome: Outcome,
}

impl Rig {
    pub fn run(&self) -> Outcome {
        let mut core = Core::new(self.setup());
        for (&cpus, id) in self.cores.iter().zip(0..) {
            let capacity = Capacity { cpus, memory: 1 << 34, gpus: 0 };
            core.handle(Event::Joined(WorkerId(id), Offer { capacity, ..Offer::default() }));
        }
        let cores = self.cores.iter().map(|&cores| vec![Duration::ZERO; cores as usize]).collect();
        let mut run =
            Run { rig: self, cores, holders: HashMap::new(), outcome: Outcome::default() };
        let (mut reports, mut idling) = (BTreeMap::new(), Duration::ZERO);
        loop {
            while core.advance(&mut NoPast) {}
            let effects: Vec<_> = core.effects().collect();
            let is_reading = effects.iter().any(|effect| matches!(effect, Effect::Read(_)));
            for effect in effects {
                if let Effect::Start(task) = effect {
                    let (end, report) = run.execute(task);
                    reports.insert((end, report.task.id), report);
                }
            }
            if is_reading {
                let items = (0..self.documents).map(|number| self.item(number)).collect();
                core.handle(Event::Read { input: InputId(0), items, last: true });
                continue;
            }
            if core.is_over() {
                assert!(core.is_complete() && !core.has_failed());
                return run.outcome;
            }
            let next_report = reports.keys().next().map(|&(end, _)| end);
            let next = next_report.into_iter().chain(core.next_alarm()).min().expect("no deadlock");
            assert!(next < Duration::from_secs(100_000), "the run does not end");
            let now = std::mem::replace(&mut run.outcome.time, next);
            let is_queued = core.tallies().iter().any(|tally| tally.queued > 0);
            let has_room = run.cores.iter().flatten().any(|&free_at| free_at <= now);
            idling = if is_queued && has_room { idling + (next - now) } else { Duration::ZERO };
            run.outcome.longest_idling = run.outcome.longest_idling.max(idling);
            core.handle(Event::Time(next));
            if let Some(report) = reports.first_entry().filter(|first| first.key().0 == next) {
                core.handle(Event::Reported(report.remove()));
            }
        }
    }

    fn item(&self, number: u64) -> Item {
        let group = ("group".to_owned(), (number % self.groups.unwrap_or(1)).into());
        Item::Document(Document {
            key: Key::number(number),
            meta: [group].into_iter().collect(),
            extension: Default::default(),
            content: Content {
                size: self.sizes.0,
                ..Content::at(&number.to_le_bytes(), Place::Object)
            },
            is_value: false,
            stream: StreamId(0),
            round: 0,
        })
    }

    fn setup(&self) -> Setup {
        let step = |at: u32| {
            let by = self.groups.filter(|_| at + 1 == self.steps).map(|_| "group".into());
            let mode = if by.is_some() { Mode::Group } else { Mode::Each };
            let (name, streams) = (String::new(), vec![StreamId(at)]);
            let binding =
                Binding { name, mode, streams, feedback: None, placed_as: None, optional: false };
            Step { bindings: vec![binding], by, streams: vec![StreamId(at + 1)], ..Step::default() }
        };
        let made = (0..self.steps).map(|at| Producer::Step { step: StepId(at), port: "".into() });
        let producers = [Producer::Input(InputId(0))].into_iter().chain(made);
        let (stream, source) = (StreamId(0), Source::Values(Vec::new()));
        let plan = Plan {
            inputs: vec![Input { name: String::new(), stream, source, optional: false }],
            steps: (0..self.steps).map(step).collect(),
            streams: producers.map(|producer| Stream { name: String::new(), producer }).collect(),
            ..Plan::default()
        };
        let bindings = vec![Sight { content: true, ..Sight::default() }];
        Setup {
            run: RunId(1),
            plan: plan.into(),
            identities: vec![Identity { bindings, ..Identity::default() }; self.steps as usize],
            machines: Machines::Fleet { largest: None },
            taken_over: None,
            resumes: None,
            until: Vec::new(),
            force: Vec::new(),
            dry_run: false,
            fail_fast: false,
            room: Default::default(),
        }
    }
}

impl Run<'_> {
    /// Returns when the report arrives.
    fn execute(&mut self, task: Task) -> (Duration, Report) {
        let (worker, step, arrival) = (task.worker.0, task.step.0, self.outcome.time + LATENCY);
        let mut ready = arrival;
        for input in task.activations.iter().flat_map(Activation::documents) {
            let holders = self.holders.entry(input.content.digest).or_default();
            if !holders.contains(&worker) {
                holders.push(worker);
                ready += Duration::from_secs_f64(input.content.size as f64 / BYTES_PER_SECOND);
                self.outcome.passed.1 += if step > 0 { input.content.size } else { 0 };
                self.outcome.fetched_ahead += usize::from(task.errand == Errand::RunNext);
            }
        }
        let done = self.outcome.executed.iter().filter(|&&(.., by)| by == worker);
        let is_away = self.rig.distracted.is_some_and(|it| it.0 == worker && done.count() >= it.1);
        let core = self.cores[worker as usize].iter_mut().min().expect("a worker has cores");
        if is_away || *core > arrival + PATIENCE {
            return (
                arrival + PATIENCE,
                Report { task, attempts: Vec::new(), observed: Vec::new() },
            );
        }
        *core = ready.max(*core);
        let mut attempts = Vec::new();
        for activation in &task.activations {
            let number = activation.key.as_str().parse().expect("keys are numbers");
            let time = Duration::from_millis((self.rig.millis)(step, number));
            (*core, self.outcome.work) = (*core + time, self.outcome.work + time);
            self.outcome.passed.0 += if step > 0 { activation.input_size() } else { 0 };
            self.outcome.executed.push((step, number, worker));
            let content = Content::at(format!("{step} {number}").as_bytes(), Place::Object);
            self.holders.insert(content.digest, vec![worker]);
            let result =
                Ok([Output::new("", Content { size: self.rig.sizes.1, ..content })].into());
            let nanos = time.as_nanos() as u64;
            attempts.push(Attempt { started: 0, nanos, peak_memory: 0, log: None, result });
        }
        (*core + LATENCY, Report { task, attempts, observed: Vec::new() })
    }
}
