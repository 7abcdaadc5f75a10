//! A run as a state machine: events in, effects out, with no I/O, clock or thread.
//!
//! Tokens travel along streams (`routing`, `loops`) to nodes, one for each step in each round and
//! inner workflow. A node matches them into firings (`matching`). A firing is skipped, reused by
//! its `fingerprint`, or queued (`firing`). The `scheduler` batches the queues onto slots, and what
//! comes back becomes tokens again (`settling`).

mod asking;
mod blaming;
mod fingerprint;
mod firing;
mod heeding;
mod ledger;
mod loops;
mod losing;
mod matching;
mod placement;
mod queue;
mod racing;
mod rebuilding;
mod retrying;
mod roster;
mod routing;
mod scheduler;
mod settling;
mod token;
mod wiring;

use asking::Questions;
use blaming::Setbacks;
use heeding::Heeding;
use ledger::Ledger;
use levada_model::advice::{Backlog, Cautions, MemoryNeed, Priority};
use levada_model::fleet::{Demand, Offer, WorkerId};
use levada_model::plan::Keep;
use levada_model::question::{Asked, Reply};
use levada_model::record::{Arrival, Batch, Entry, Outputs, Problem, RecordId, RunId, Tally};
use levada_model::{Digest, Document, Fingerprint, Identity, InputId, Key, Meta, Plan, Report};
use levada_model::{StepId, StreamId, Task, TaskId};
use losing::Losses;
use matching::Node;
use rebuilding::Rebuilds;
use routing::{Address, Frame, FrameId};
use rustc_hash::FxHashMap;
use scheduler::Scheduler;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use token::{Hole, Signal, Token};
use wiring::{Consumer, Wiring};

pub use levada_model::fleet::Capacity;
pub use retrying::retries;
pub use scheduler::Machines;
pub use settling::is_exhaustion;

pub struct Setup {
    pub run: RunId,
    pub plan: Arc<Plan>,
    pub identities: Vec<Identity>,
    pub machines: Machines,
    /// For a run that others have held before: how many batches they journalled. The past must
    /// include those.
    pub taken_over: Option<u32>,
    /// It goes on from this run, which had to wait: what has been executed since then stands.
    pub resumes: Option<RunId>,
    /// If any: only these steps and what they need.
    pub until: Vec<StepId>,
    pub force: Vec<StepId>,
    /// Report what is due, and start nothing.
    pub dry_run: bool,
    pub fail_fast: bool,
}

impl Setup {
    /// For a first attempt at all of the plan.
    pub fn new(run: RunId, plan: Arc<Plan>, identities: Vec<Identity>, machines: Machines) -> Self {
        let (taken_over, resumes, until, force, dry_run, fail_fast) = Default::default();
        Self {
            run,
            plan,
            identities,
            machines,
            taken_over,
            resumes,
            until,
            force,
            dry_run,
            fail_fast,
        }
    }
}

pub enum Event {
    /// The answer to [`Effect::Read`]. `last` says that the input has no more.
    Read {
        input: InputId,
        items: Vec<Item>,
        last: bool,
    },
    Reported(Report),
    /// The answer to [`Effect::Ask`].
    Replied(Reply),
    /// The time since the run began.
    Time(Duration),
    Joined(WorkerId, Offer),
    /// It takes no more work. Each task that it has still comes back in a report.
    Left(WorkerId),
    /// Files that only a lost worker held. `any_kept` says that some were on their way to the store.
    Lost {
        digests: Vec<Digest>,
        any_kept: bool,
    },
    /// The running activation with this fingerprint has saved work that it will not lose.
    Checkpointed(levada_model::Fingerprint),
    /// One for each step. Until then all are equal.
    Prioritised(Vec<Priority>),
    /// What a step's activations were seen to need. It counts where the step states no `memory`.
    Learned(StepId, MemoryNeed),
    /// Whether to store the outputs of this step's tasks that start from now on.
    Keep(StepId, bool),
    /// Comes before the first input.
    Cautioned(Cautions),
    /// After [`Event::Stop`]: await no report for what was started.
    Abandon,
    /// Start nothing more, and cancel what runs.
    Stop,
}

pub enum Item {
    Document(Document),
    /// An empty cell.
    Skip {
        stream: StreamId,
        key: Key,
        meta: Meta,
    },
}

#[derive(Debug)]
pub enum Effect {
    /// Asks for the next few documents of an input.
    Read(InputId),
    Start(Task),
    Cancel {
        worker: WorkerId,
        slot: usize,
        task: TaskId,
    },
    /// To be put to a person, or to await its event or time, once all before it is durable.
    Ask(Asked),
    /// A question's answer is now in this record.
    Taken(Fingerprint, RecordId),
    /// A question needs no answer any more.
    Withdraw(Fingerprint),
    /// What fails on this worker succeeds on others, so it gets no more work.
    SetAside(WorkerId),
    /// To be journalled once the bytes that it names are durable, and before all that follows it.
    Record(Batch),
    Entry(StepId, Entry),
    Arrival(Arrival),
    /// A document for the deliverable at this position in the plan's outputs.
    Deliver(usize, Arc<Document>),
    Problem(Problem),
    /// In a dry run: this would be executed.
    Due(StepId, Key),
}

/// What earlier runs recorded. It does not change during a pass.
pub trait Past {
    /// A successful record whose observed facts hold for this step, and whose bytes are there.
    fn recall(
        &mut self,
        step: StepId,
        signature: Digest,
        fingerprint: Fingerprint,
        key: &Key,
    ) -> Option<(RecordId, Outputs)>;
}

/// That of a home in which nothing has run.
pub struct NoPast;

impl Past for NoPast {
    fn recall(
        &mut self,
        _: StepId,
        _: Digest,
        _: Fingerprint,
        _: &Key,
    ) -> Option<(RecordId, Outputs)> {
        None
    }
}

pub struct Core {
    plan: Arc<Plan>,
    wiring: Arc<Wiring>,
    dry_run: bool,
    fail_fast: bool,
    stopped: bool,
    /// How many passes came before this one.
    pass: u32,
    /// For each step, whether its outputs are stored.
    keeps: Vec<bool>,
    rebuilds: Rebuilds,
    losses: Losses,
    setbacks: Setbacks,
    questions: Questions,
    heeding: Heeding,
    inputs: Vec<Reading>,
    frames: FxHashMap<FrameId, Frame>,
    next_frame: FrameId,
    nodes: FxHashMap<Address, Box<Node>>,
    /// Signals on their way to a node.
    mail: VecDeque<(Address, Consumer, Signal)>,
    /// Nodes that may have something to fire, or be ready to close.
    awake: BTreeSet<Address>,
    scheduler: Scheduler,
    ledger: Ledger,
    fingerprint_buffer: Vec<u8>,
}

#[derive(Clone, Copy, PartialEq)]
enum Reading {
    Idle,
    Asked,
    Over,
}

impl Core {
    pub fn new(setup: Setup) -> Self {
        let wiring = Arc::new(Wiring::new(&setup));
        let keeps = setup.plan.steps.iter().zip(&wiring.steps);
        let mut core = Self {
            keeps: keeps
                .map(|(step, wiring)| step.settings.keep != Keep::Needed || wiring.must_be_kept())
                .collect(),
            inputs: Vec::new(),
            scheduler: Scheduler::new(&setup.plan, setup.machines),
            ledger: Ledger::new(setup.run, setup.plan.clone()),
            plan: setup.plan,
            wiring,
            dry_run: setup.dry_run,
            fail_fast: setup.fail_fast,
            stopped: false,
            pass: setup.taken_over.map_or(0, |_| 1),
            losses: Losses::default(),
            setbacks: Setbacks::default(),
            rebuilds: Rebuilds::default(),
            questions: Questions::default(),
            heeding: Heeding::default(),
            frames: FxHashMap::default(),
            next_frame: FrameId::ROOT,
            nodes: FxHashMap::default(),
            mail: VecDeque::new(),
            awake: BTreeSet::new(),
            fingerprint_buffer: Vec::new(),
        };
        core.ledger.next_batch = setup.taken_over.unwrap_or(0);
        core.begin_pass();
        core
    }

    fn begin_pass(&mut self) {
        let reading = |input| if self.wiring.reads(input) { Reading::Idle } else { Reading::Over };
        self.inputs = self.plan.input_ids().map(reading).collect();
        self.next_frame = FrameId::ROOT;
        self.open_frame(None, Key::default(), Meta::default());
    }

    /// When a pass is over: whether a document was lost, or was rebuilt and came out different. The
    /// run then needs [`Core::start_over`].
    pub fn is_stale(&self) -> bool {
        self.has_lacks() && !self.stopped
    }

    /// The same, but also if the run was stopped.
    pub fn has_lacks(&self) -> bool {
        self.rebuilds.found_stale
    }

    /// Begins another pass from the start of the inputs. The entries and deliveries of the last are
    /// void, and the past must now include all its records.
    pub fn start_over(&mut self) {
        self.losses.end_pass();
        let next_batch = self.ledger.next_batch;
        self.ledger = Ledger::new(self.ledger.run, self.plan.clone());
        self.ledger.next_batch = next_batch;
        self.rebuilds = Rebuilds::default();
        self.questions = Questions::default();
        self.forget_left_out();
        self.frames.clear();
        self.nodes.clear();
        self.awake.clear();
        self.pass += 1;
        self.begin_pass();
    }

    /// When work is next due to start with no other event, on the clock of [`Event::Time`].
    pub fn next_alarm(&self) -> Option<Duration> {
        self.scheduler.next_alarm()
    }

    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Follow with [`Core::advance`].
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Read { input, items, last } => self.take_input(input, items, last),
            Event::Reported(report) => self.take_report(report),
            Event::Replied(reply) => self.take_reply(reply),
            Event::Joined(worker, offer) => self.welcome(worker, offer),
            Event::Left(worker) => self.scheduler.leave(worker),
            Event::Lost { digests, any_kept } => self.lose(digests, any_kept),
            Event::Checkpointed(fingerprint) => self.setbacks.note_progress(fingerprint),
            Event::Prioritised(priorities) => self.scheduler.prioritise(&self.plan, &priorities),
            Event::Learned(step, need) => self.scheduler.learn(step, need),
            Event::Keep(step, keep) => self.keeps[step.index()] = keep || self.must_keep(step),
            Event::Cautioned(cautions) => self.heed(cautions),
            Event::Abandon => self.scheduler.abandon(),
            Event::Time(now) => self.scheduler.set_time(now),
            Event::Stop => self.stop(),
        }
    }

    /// Does a bounded amount of work, and says whether there is more to do before the next event.
    pub fn advance(&mut self, past: &mut impl Past) -> bool {
        if self.stopped {
            return false;
        }
        self.deliver_mail(past);
        // The deepest first, so that documents leave memory early.
        if let Some(&at) = self.awake.iter().rev().find(|at| !self.is_throttled(at.step)) {
            self.fire(at, past);
            return true;
        }
        let changed = self.dispatch();
        self.ask_for_inputs();
        if self.is_complete() && !self.has_lacks() {
            self.losses.release();
        }
        changed
    }

    pub fn effects(&mut self) -> std::vec::Drain<'_, Effect> {
        self.ledger.effects.drain(..)
    }

    /// Once `advance` has nothing to do: no event is awaited, other than replies.
    pub fn is_over(&self) -> bool {
        let awaits = self.next_alarm().is_some()
            || self.inputs.contains(&Reading::Asked)
            || self.scheduler.has_queued();
        self.scheduler.is_idle() && (self.stopped || !awaits)
    }

    /// Its documents are results, cannot be repeated, or are shown to someone.
    pub fn must_keep(&self, step: StepId) -> bool {
        self.wiring.steps[step.index()].must_be_kept()
    }

    /// Whether it may build on what another run did.
    pub fn may_reuse(&self, step: StepId) -> bool {
        self.wiring.steps[step.index()].reusable
    }

    /// The work that wants workers now.
    pub fn demands(&self) -> Vec<Demand> {
        if self.stopped { Vec::new() } else { self.scheduler.demands(&self.plan) }
    }

    /// [`Event::Prioritised`] for a plan that stands in for `real`, and lacks its links.
    pub fn prioritise_as(&mut self, real: &Plan, priorities: &[Priority]) {
        self.scheduler.prioritise(real, priorities);
    }

    /// The first step whose learned memory left cores idle, with that memory.
    pub fn first_crowded(&self) -> Option<(StepId, u64)> {
        self.scheduler.first_crowded
    }

    pub fn backlog(&self, step: StepId) -> Backlog {
        self.scheduler.backlog(step)
    }

    /// Those of the workers that take work.
    pub fn cpus(&self) -> usize {
        self.scheduler.cpus()
    }

    /// Whether this run has use for the step.
    pub fn wants(&self, step: StepId) -> bool {
        self.wiring.members(self.plan[step].caller).binary_search(&step).is_ok()
    }

    /// Every wanted step has dealt with every key.
    pub fn is_complete(&self) -> bool {
        self.frames.is_empty()
    }

    /// Whether no more will come in a stream of the workflow itself.
    pub fn is_closed(&self, stream: StreamId) -> bool {
        let is_complete = |step: StepId| self.ledger.tallies[step.index()].complete;
        self.is_complete() || self.plan.producer_of(stream).is_some_and(is_complete)
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped
    }

    /// Some step has failed more often than it may, or something was withheld.
    pub fn has_failed(&self) -> bool {
        self.ledger.has_failed() || !self.left_out().is_empty()
    }

    pub fn tallies(&self) -> Vec<Tally> {
        let tally = |step: StepId| {
            let (queued, running) = self.scheduler.load(step);
            let tally = self.ledger.tallies[step.index()];
            Tally { queued: tally.queued + queued, running, ..tally }
        };
        self.plan.step_ids().map(tally).collect()
    }

    /// The first key of each busy slot's batch.
    pub fn running(&self) -> Vec<(StepId, Key)> {
        self.scheduler.running().map(|(_, task)| (task.step, task.first_key.clone())).collect()
    }

    /// The first keys of each step that failed within its allowance.
    pub fn allowed_failures(&self) -> Vec<(StepId, Vec<Key>)> {
        self.ledger.allowed_failures()
    }

    /// Streams that are read or delivered, and that have held nothing so far.
    pub fn empty_streams(&self) -> impl Iterator<Item = StreamId> {
        let empty = |stream: &StreamId| !self.ledger.has_carried[stream.index()];
        self.plan.stream_ids().filter(empty).filter(|&stream| self.wiring.is_used(stream))
    }

    /// Whether a stream is whole so far: it is wanted, and lacks nothing through a failure that
    /// was not allowed.
    pub fn is_whole(&self, stream: StreamId) -> bool {
        self.wiring.is_used(stream) && self.ledger.tolerates(&self.ledger.holes[stream.index()])
    }

    fn take_input(&mut self, input: InputId, items: Vec<Item>, last: bool) {
        for item in items {
            let (stream, token) = match item {
                Item::Document(document) => (document.stream, self.arrive(document, None)),
                Item::Skip { stream, key, meta } => (stream, Hole::skip(key, meta).into()),
            };
            self.publish(FrameId::ROOT, stream, Signal::Token(token));
        }
        self.inputs[input.index()] = if last { Reading::Over } else { Reading::Idle };
        if last {
            for &stream in &self.wiring.clone().input_streams[input.index()] {
                self.publish(FrameId::ROOT, stream, Signal::Close);
            }
        }
    }

    /// Journals a document that no step made.
    fn arrive(&mut self, document: Document, alias_of: Option<&Document>) -> Token {
        let document = Arc::new(document);
        self.watch(&document);
        let recorded = match alias_of {
            Some(_) => Arc::new(Document {
                content: document.content.as_recorded(),
                ..(*document).clone()
            }),
            None => document.clone(),
        };
        let arrival = Arrival { document: recorded, alias_of: alias_of.map(Into::into) };
        self.ledger.effects.push(Effect::Arrival(arrival));
        Token::Document(document)
    }

    fn watch(&mut self, document: &Arc<Document>) {
        if self.scheduler.is_fleet() {
            self.losses.watch(document);
        }
    }

    fn ask_for_inputs(&mut self) {
        for input in self.plan.input_ids() {
            let fed = &self.wiring.fed_steps[input.index()];
            if self.inputs[input.index()] == Reading::Idle
                && !fed.iter().any(|&step| self.scheduler.is_saturated(step))
            {
                self.inputs[input.index()] = Reading::Asked;
                self.ledger.effects.push(Effect::Read(input));
            }
        }
    }

    /// A step waits while its queue, or that of an inner step, is full.
    fn is_throttled(&self, step: StepId) -> bool {
        self.wiring.with_inner_steps(step).any(|step| self.scheduler.is_saturated(step))
    }

    fn stop(&mut self) {
        if !std::mem::replace(&mut self.stopped, true) {
            self.ledger.effects.extend(self.scheduler.running().map(|(slot, it)| it.cancel(slot)));
        }
    }
}
