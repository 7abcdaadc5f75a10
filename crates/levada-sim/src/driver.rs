//! One run on one machine, on a virtual clock. It treats the core as the engine does, in a random
//! order of events.

use crate::bookings::{Bookings, is_provided};
use crate::conditions::{Conditions, Fault};
use crate::home::{Group, Home, Recall, is_inline, pass_on};
use crate::log::Log;
use crate::random::Random;
use crate::worker::{Worker, retries};
use crate::workflow::Workflow;
use crate::{Bug, Trace};
use levada_core::{Core, Effect, Event, Machines};
use levada_model::record::{Cause, Problem};
use levada_model::{Activation, Digest, InputId, Place, Report, Task, TaskId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

pub const MOST_TURNS: u64 = 300_000;
pub const MOST_PASSES: u32 = 200;

enum Message {
    Read(InputId),
    Done(Task),
    /// A report that the core has had, or no longer awaits.
    Echo(Report),
}

pub struct Driver<'a> {
    workflow: &'a Workflow,
    conditions: Conditions,
    home: &'a mut Home,
    random: &'a mut Random,
    trace: &'a mut Trace,
    core: Core,
    worker: Worker<'a>,
    bookings: Bookings,
    passing: Vec<Weak<()>>,
    signatures: Vec<Digest>,
    horizon: usize,
    now: Duration,
    /// By when they arrive, then by when they were sent.
    inbox: BTreeMap<(Duration, u64), Message>,
    sent: u64,
    received: usize,
    rows_read: Vec<usize>,
    cancelled: BTreeSet<TaskId>,
    unsent: Group,
    /// With the scribe, and whether the first of its two writes is done.
    submitted: Option<(Group, bool)>,
    is_stopped: bool,
    is_tier_lost: bool,
    /// Passing bytes whose only consumer has just succeeded.
    consumed: Vec<Weak<()>>,
    log: Log,
}

pub fn run(
    workflow: &Workflow,
    conditions: Conditions,
    home: &mut Home,
    random: &mut Random,
    trace: &mut Trace,
) -> Result<Log, String> {
    let Conditions { run, dry_run, fail_fast, fault, .. } = conditions;
    trace.note("run", format_args!("{run:?}, dry {dry_run}, {fault:?}"));
    let setup = conditions.setup(workflow, Machines::Local(workflow.capacity));
    let signatures = setup.identities.iter().map(|identity| identity.signature()).collect();
    let has_outage = matches!(fault, Some((Fault::Outage, _)));
    let mut driver = Driver {
        workflow,
        conditions,
        horizon: home.horizon(),
        home,
        random,
        trace,
        core: Core::new(setup),
        worker: Worker::new(workflow, has_outage),
        bookings: Bookings::default(),
        passing: Vec::new(),
        signatures,
        now: Duration::ZERO,
        inbox: BTreeMap::new(),
        sent: 0,
        received: 0,
        rows_read: Vec::new(),
        cancelled: BTreeSet::new(),
        unsent: Group::default(),
        submitted: None,
        is_stopped: false,
        is_tier_lost: false,
        consumed: Vec::new(),
        log: Log { disturbed: has_outage || fail_fast, ..Log::default() },
    };
    driver.run_passes()?;
    driver.home.lose_unsynced();
    Ok(driver.log)
}

impl Driver<'_> {
    fn run_passes(&mut self) -> Result<(), String> {
        loop {
            self.rows_read = vec![0; self.workflow.inputs.len()];
            self.log.delivered = vec![Vec::new(); self.workflow.plan.outputs.len()];
            if !self.drive()? {
                return Ok(());
            }
            while self.submitted.is_some() || !self.unsent.is_empty() {
                self.write_behind()?;
            }
            if !self.core.is_stale() || self.conditions.bug == Some(Bug::NoStartingOver) {
                return self.check_end();
            }
            self.log.restarts += 1;
            if self.log.restarts == MOST_PASSES {
                return Err("the run starts over without end".into());
            }
            self.trace.note("start over", format_args!("pass {}", self.log.restarts));
            (self.log.entries, self.log.winners) = Default::default();
            self.horizon = self.home.horizon();
            self.core.start_over();
        }
    }

    /// Says whether the pass came to its end.
    fn drive(&mut self) -> Result<bool, String> {
        for _ in 0..MOST_TURNS {
            self.core.handle(Event::Time(self.now));
            // A frozen run must have room for all that is due.
            if !self.conditions.frozen {
                crate::advice::at_times(&mut self.core, self.workflow, self.now);
            }
            let (horizon, bug) = (self.horizon, self.conditions.bug);
            let log = &mut self.log;
            let has_more = self.core.advance(&mut Recall { home: self.home, horizon, bug, log });
            for effect in self.core.effects().collect::<Vec<_>>() {
                self.carry_out(effect)?;
            }
            if self.consumed.drain(..).any(|bytes| bytes.strong_count() > 0) {
                return Err("passing bytes are held after they were consumed".into());
            }
            if !has_more && self.core.is_over() {
                return Ok(true);
            }
            while self.random.one_in(2) {
                self.write_behind()?;
            }
            if has_more && !self.random.one_in(8) {
                continue;
            }
            match self.conditions.fault.take_if(|(_, after)| *after <= self.received) {
                Some((fault, _)) if !self.suffer(fault) => return Ok(false),
                Some(_) => {}
                None if self.wait() || has_more => {}
                None if self.conditions.frozen => return Ok(false),
                None => return Err("deadlock: the core awaits an event that cannot come".into()),
            }
        }
        Err("the run does not end".into())
    }

    /// Says whether the coordinator lives on.
    fn suffer(&mut self, fault: Fault) -> bool {
        let kind = match fault {
            Fault::Crash => "crash",
            Fault::TierLost => "tier lost",
            Fault::Interrupted => "interrupted",
            Fault::Outage => return true,
        };
        self.trace.note(kind, format_args!("at {:?}", self.now));
        (self.log.disturbed, self.is_stopped) = (true, true);
        self.core.handle(Event::Stop);
        if fault == Fault::TierLost {
            self.is_tier_lost = true;
            self.core.handle(Event::Abandon);
            while self.wait() {}
        }
        fault != Fault::Crash
    }

    /// Goes on to the next message or alarm, if there is one.
    fn wait(&mut self) -> bool {
        let alarm = self.core.next_alarm().filter(|_| !self.is_stopped);
        let next = self.inbox.first_entry().filter(|next| alarm.is_none_or(|at| next.key().0 < at));
        let Some(((at, _), message)) = next.map(|next| next.remove_entry()) else {
            self.now = alarm.unwrap_or(self.now).max(self.now);
            return alarm.is_some();
        };
        self.now = at.max(self.now);
        self.received += 1;
        let event = match message {
            Message::Read(input) => self.workflow.read(input, &mut self.rows_read, self.random),
            Message::Done(task) => Event::Reported(self.execute(task)),
            Message::Echo(report) => {
                self.trace.note("echo", format_args!("{:?}", report.task.id));
                Event::Reported(report)
            }
        };
        self.core.handle(event);
        true
    }

    fn send(&mut self, message: Message) {
        let longest = self.random.pick(&[100, 10_000, 10_000, 1_000_000]);
        let at = self.now + Duration::from_micros(self.random.below(longest) as u64);
        self.sent += 1;
        self.inbox.insert((at, self.sent), message);
    }

    fn execute(&mut self, task: Task) -> Report {
        let is_cancelled = self.cancelled.remove(&task.id);
        self.bookings.release(&task);
        let mut attempts = self.worker.execute(&task, is_cancelled, self.random);
        for output in attempts.iter_mut().flat_map(|it| it.result.iter_mut().flatten()) {
            output.content.place = match task.keep {
                _ if is_inline(&output.content) => Place::Inline(Default::default()),
                true => Place::Packed { pack: self.home.write(), offset: 0 },
                false => pass_on(&mut self.passing),
            };
        }
        let report = Report { task, attempts, observed: Vec::new() };
        let Report { task, attempts, .. } = &report;
        let causes = attempts.iter().filter_map(|it| Some(it.result.as_ref().err()?.cause));
        let (done, causes) = (attempts.len(), causes.collect::<Vec<_>>());
        let kind = if done < task.activations.len() { "part done" } else { "done" };
        self.trace.note(kind, format_args!("{:?}, {done} attempts, failures {causes:?}", task.id));
        if self.random.one_in(10) {
            self.send(Message::Echo(report.clone()));
        } else if self.is_undisturbed_flow() && self.workflow.consumes_alone(task.step) {
            let succeeded = task.activations.iter().zip(attempts).filter(|it| it.1.result.is_ok());
            for document in succeeded.flat_map(|(activation, _)| activation.documents()) {
                if let Place::Passing { hold, .. } = &document.content.place {
                    self.consumed.extend(hold.get::<()>().as_ref().map(Arc::downgrade));
                }
            }
        }
        report
    }

    /// Nothing but the consumer's job can hold a passing document: no lineage, and no echo.
    fn is_undisturbed_flow(&self) -> bool {
        !self.log.met_dropped && !self.inbox.values().any(|it| matches!(it, Message::Echo(_)))
    }

    /// One step of the scribe: take a group, sync the store, or commit.
    fn write_behind(&mut self) -> Result<(), String> {
        let commits_first = self.conditions.bug == Some(Bug::RecordBeforeSync);
        match self.submitted.take() {
            // The store cannot sync, so nothing more is committed.
            _ if self.is_tier_lost || self.conditions.dry_run => self.unsent = Group::default(),
            None if self.unsent.is_empty() => {}
            None => self.submitted = Some((std::mem::take(&mut self.unsent), false)),
            Some((group, false)) if !commits_first => {
                self.home.sync();
                self.submitted = Some((group, true));
            }
            Some((group, _)) => self.home.commit(self.conditions.run, group)?,
        }
        Ok(())
    }

    fn carry_out(&mut self, effect: Effect) -> Result<(), String> {
        match effect {
            Effect::Read(input) => self.send(Message::Read(input)),
            Effect::Start(task) => self.start(task)?,
            Effect::Cancel { task, .. } => {
                self.trace.note("cancel", format_args!("{task:?}"));
                self.cancelled.insert(task);
            }
            Effect::Record(_) if self.conditions.frozen => {}
            Effect::Record(batch) => self.unsent.batches.push(batch),
            Effect::Entry(step, entry) => {
                let winners = self.log.enter(self.workflow, step, entry, self.trace);
                self.unsent.winners.extend(winners.into_iter().filter(|_| !self.conditions.frozen));
            }
            Effect::Deliver(output, document) => self.log.delivered[output].push(document),
            Effect::Ask(_) | Effect::Taken(..) | Effect::Withdraw(_) => {}
            Effect::Due(step, key) => self.log.due.push((step, key)),
            Effect::Problem(problem) => self.check_attempts(&problem)?,
            Effect::SetAside(_) => return Err("the only machine is set aside".into()),
            Effect::Arrival(_) => {}
        }
        Ok(())
    }

    fn start(&mut self, task: Task) -> Result<(), String> {
        let (id, step) = (task.id, task.step);
        let keys: Vec<_> = task.activations.iter().map(|it| it.key.as_str()).collect();
        self.trace.note("start", format_args!("{id:?} s{} {keys:?} keep {}", step.0, task.keep));
        if self.conditions.dry_run || self.is_stopped {
            return Err(format!("{id:?} starts in a run that is dry or was stopped"));
        }
        let capacity = self.workflow.capacity;
        if !is_provided(&task, &self.workflow.plan[step].settings, capacity) {
            return Err(format!("{id:?} is not given what its step asks for"));
        }
        self.bookings.book(&task, capacity)?;
        let documents = || task.activations.iter().flat_map(Activation::documents);
        if let Some(gone) = documents().find(|document| !self.home.has(&document.content)) {
            return Err(format!("{id:?} is given `{}`, whose bytes are gone", gone.key));
        }
        let (signature, run) = (self.signatures[step.index()], self.conditions.run);
        self.home.check_not_durable(&task, signature, self.horizon, self.workflow, run)?;
        self.log.note_start(&task);
        if !self.conditions.frozen {
            self.send(Message::Done(task));
        }
        Ok(())
    }

    fn check_attempts(&self, problem: &Problem) -> Result<(), String> {
        let Problem { step, attempts, failure, .. } = problem;
        let due = 1 + retries(&self.workflow.plan[*step].settings, failure.cause);
        if matches!(failure.cause, Cause::Invalid | Cause::Raised) || *attempts == due {
            return Ok(());
        }
        // An outage uses up attempts too.
        match self.worker.has_outage {
            true => Ok(()),
            false => Err(format!("s{} fails after {attempts} attempts, not {due}", step.0)),
        }
    }

    fn check_end(&mut self) -> Result<(), String> {
        self.log.failed = self.core.has_failed();
        if self.is_stopped || self.conditions.dry_run || self.conditions.fail_fast {
            return Ok(());
        }
        self.inbox.clear();
        self.log.check_end(&self.core, self.home, &self.passing)
    }
}
