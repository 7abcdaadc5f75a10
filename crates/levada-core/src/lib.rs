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
mod interface;
mod ledger;
mod loops;
mod losing;
mod matching;
mod placement;
mod queue;
mod racing;
mod reading;
mod rebuilding;
mod retrying;
mod roster;
mod routing;
mod scheduler;
mod settling;
mod standing;
mod token;
mod wiring;

use asking::Questions;
use blaming::Setbacks;
use heeding::Heeding;
use ledger::Ledger;
use levada_model::advice::Priority;
use levada_model::packing::Room;
use levada_model::plan::Keep;
use levada_model::{Key, Meta, Plan, StepId};
use losing::Losses;
use matching::Node;
use reading::Reading;
use rebuilding::Rebuilds;
use routing::{Address, Frame, FrameId};
use rustc_hash::FxHashMap;
use scheduler::Scheduler;
use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;
use token::Signal;
use wiring::{Consumer, Wiring};

pub use interface::{Effect, Event, Item, NoPast, Past, Setup};
pub use levada_model::fleet::Capacity;
pub use retrying::retries;
pub use scheduler::Machines;
pub use settling::is_exhaustion;

pub struct Core {
    plan: Arc<Plan>,
    wiring: Arc<Wiring>,
    room: Room,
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

impl Core {
    pub fn new(setup: Setup) -> Self {
        let wiring = Arc::new(Wiring::new(&setup));
        let keeps = setup.plan.steps.iter().zip(&wiring.steps);
        let pins_unstored = matches!(setup.machines, Machines::Fleet { .. });
        let mut core = Self {
            room: Room { pins_unstored, ..setup.room },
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

    /// The starts come first, so that no slot waits while its last batch is journalled.
    pub fn effects(&mut self) -> impl Iterator<Item = Effect> {
        let effects = &mut self.ledger.effects;
        let starts = Vec::from_iter(effects.extract_if(.., |it| matches!(it, Effect::Start(_))));
        starts.into_iter().chain(effects.drain(..))
    }

    /// Once `advance` has nothing to do: no event is awaited, other than replies.
    pub fn is_over(&self) -> bool {
        let awaits = self.next_alarm().is_some()
            || self.inputs.contains(&Reading::Asked)
            || self.scheduler.has_queued();
        self.scheduler.is_idle() && (self.stopped || !awaits)
    }

    /// [`Event::Prioritised`] for a plan that stands in for `real`, and lacks its links.
    pub fn prioritise_as(&mut self, real: &Plan, priorities: &[Priority]) {
        self.scheduler.prioritise(real, priorities);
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
