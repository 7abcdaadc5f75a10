//! One holder of a run: it treats the core as the engine does.

use super::audit::Audit;
use super::crew::Crew;
use super::scribe::Scribe;
use super::{Affair, Happening, World};
use crate::Bug;
use crate::driver::{MOST_PASSES, MOST_TURNS};
use crate::home::Recall;
use crate::log::Log;
use levada_core::{Core, Effect, Event, Machines, Setup};
use levada_model::record::{Cause, Fate, RunId};
use levada_model::{Digest, Errand, Task};
use std::time::Duration;

/// How long it waits for the last one's workers.
const GRACE: Duration = Duration::from_secs(1);

pub struct Coordinator {
    run: RunId,
    core: Core,
    pub crew: Crew,
    scribe: Scribe,
    audit: Audit,
    signatures: Vec<Digest>,
    horizon: usize,
    rows_read: Vec<usize>,
    starts_at: Duration,
    alarm: Option<Duration>,
    /// Until then it is cut off from the database.
    pub back_at: Duration,
    /// The pass is over, and it waits for the journal.
    is_over: bool,
    pub is_parting: bool,
    pub log: Log,
}

pub enum Standing {
    AtWork,
    Done,
    /// It has handed the run over, or found that it no longer holds it.
    Retired,
}

impl Coordinator {
    pub fn new(world: &mut World) -> Self {
        let (run, epoch) = (world.conditions.run, world.epoch);
        let taken_over = world.has_servers.then(|| world.home.batches_of(run));
        world.note("coordinator", format_args!("{epoch} of {run:?}, from batch {taken_over:?}"));
        let machines = Machines::Fleet { largest: world.largest };
        let setup = Setup { taken_over, ..world.conditions.setup(world.workflow, machines) };
        let starts_at = world.agenda.now + if epoch > 1 { GRACE } else { Duration::ZERO };
        world.agenda.at(starts_at, Happening::At(epoch, Affair::Turn));
        let mut coordinator = Self {
            run,
            signatures: setup.identities.iter().map(|identity| identity.signature()).collect(),
            core: Core::new(setup),
            crew: Crew::new(epoch),
            scribe: Scribe::default(),
            audit: Audit::default(),
            horizon: 0,
            rows_read: Vec::new(),
            starts_at,
            alarm: None,
            back_at: Duration::ZERO,
            is_over: false,
            is_parting: false,
            log: Log::default(),
        };
        coordinator.begin_pass(world);
        coordinator
    }

    fn begin_pass(&mut self, world: &World) {
        (self.log.entries, self.log.winners, self.is_over) = Default::default();
        self.log.delivered = vec![Vec::new(); world.workflow.plan.outputs.len()];
        self.rows_read = vec![0; world.workflow.inputs.len()];
        self.horizon = world.home.horizon();
    }

    pub fn interrupt(&mut self, world: &mut World) {
        self.log.disturbed = true;
        self.core.handle(Event::Stop);
        self.crew.plan(20, Affair::Turn, world);
    }

    pub fn hand_over(&mut self, world: &mut World) -> Result<(), String> {
        self.is_parting = true;
        self.crew.part(world);
        self.interrupt(world);
        self.core.handle(Event::Abandon);
        if self.core.is_over() { Ok(()) } else { Err("an abandoned run awaits events".into()) }
    }

    pub fn attend(&mut self, affair: Affair, world: &mut World) -> Result<Standing, String> {
        match affair {
            Affair::Turn => return self.turn(world),
            Affair::Read(input) => {
                let event = world.workflow.read(input, &mut self.rows_read, world.random);
                self.crew.tell(event, world);
            }
            Affair::Write if self.awaits_database(Affair::Write, world) => {}
            Affair::Write => {
                if !self.scribe.write(self.run, &mut self.crew, world)? {
                    world.note("fenced", format_args!("{}", self.crew.epoch));
                    return Ok(Standing::Retired);
                }
                if self.is_over {
                    return self.turn(world);
                }
            }
            Affair::Upload(digest) => self.crew.upload(digest, world),
            Affair::Try(worker, task, until) => self.crew.try_task(worker, task, until, world),
            Affair::Notice(worker) => self.crew.give_up_on(worker, world),
        }
        Ok(Standing::AtWork)
    }

    /// If so, the affair is put off until then.
    fn awaits_database(&self, affair: Affair, world: &mut World) -> bool {
        let back_at = self.back_at.max(world.database_back_at);
        if back_at > world.agenda.now {
            world.agenda.at(back_at, Happening::At(self.crew.epoch, affair));
        }
        back_at > world.agenda.now
    }

    fn turn(&mut self, world: &mut World) -> Result<Standing, String> {
        let now = world.agenda.now;
        if now < self.starts_at {
            self.take_news(1, world);
        } else if !self.is_over {
            self.core.handle(Event::Time(now));
            crate::advice::at_times(&mut self.core, world.workflow, now);
            self.take_news(1, world);
            self.advance(world)?;
        }
        if self.is_over && self.scribe.is_idle() && !self.awaits_database(Affair::Turn, world) {
            return self.end_pass(world);
        }
        let alarm = self.core.next_alarm().filter(|_| !self.is_over && now >= self.starts_at);
        if let Some(at) = alarm.filter(|_| alarm != self.alarm) {
            world.agenda.at(at, Happening::At(self.crew.epoch, Affair::Turn));
        }
        self.alarm = alarm.filter(|&at| at > now);
        if !self.is_over && !self.crew.news.is_empty() {
            self.crew.plan(20, Affair::Turn, world);
        }
        Ok(Standing::AtWork)
    }

    fn take_news(&mut self, most: usize, world: &mut World) {
        for _ in 0..most {
            let Some(mut event) = self.crew.news.pop_front() else { return };
            self.audit.heed(&event, world);
            match &mut event {
                Event::Reported(_) => self.scribe.mark += 1,
                Event::Joined(_, offer) if world.conditions.bug == Some(Bug::IgnoreClaims) => {
                    offer.claims.clear()
                }
                _ => {}
            }
            self.core.handle(event);
        }
    }

    fn advance(&mut self, world: &mut World) -> Result<(), String> {
        for turn in 0.. {
            let (home, log, bug) = (&*world.home, &mut world.log, world.conditions.bug);
            let has_more = self.core.advance(&mut Recall { home, horizon: self.horizon, bug, log });
            for effect in self.core.effects().collect::<Vec<_>>() {
                self.carry_out(effect, world)?;
            }
            match has_more {
                true if turn == MOST_TURNS => return Err("the core never comes to rest".into()),
                true => {}
                false => break,
            }
        }
        self.scribe.wake(&self.crew, world);
        self.is_over = self.core.is_over();
        self.audit.check_rest(&self.core)
    }

    fn end_pass(&mut self, world: &mut World) -> Result<Standing, String> {
        if self.is_parting || self.crew.epoch != world.epoch {
            return Ok(Standing::Retired);
        }
        self.take_news(usize::MAX, world);
        if self.core.is_stale() && world.conditions.bug != Some(Bug::NoStartingOver) {
            world.log.restarts += 1;
            self.audit.start_over();
            if self.audit.pass == MOST_PASSES {
                return Err("the run starts over without end".into());
            }
            world.note("start over", format_args!("pass {}", self.audit.pass));
            world.troubles.meet_recovery(&mut world.agenda, world.random);
            self.begin_pass(world);
            self.core.start_over();
            self.crew.plan(20, Affair::Turn, world);
            return Ok(Standing::AtWork);
        }
        self.log.failed = self.core.has_failed();
        if !(self.log.disturbed || world.conditions.fail_fast) {
            self.log.check_end(&self.core, world.home, &self.crew.passing)?;
        }
        Ok(Standing::Done)
    }

    fn carry_out(&mut self, effect: Effect, world: &mut World) -> Result<(), String> {
        match effect {
            Effect::Read(input) => self.crew.plan(1000, Affair::Read(input), world),
            Effect::Start(task) => self.start(task, world)?,
            Effect::Cancel { task, .. } => _ = self.crew.cancelled.insert(task),
            Effect::SetAside(worker) => {
                world.note("set aside", format_args!("{worker:?}"));
                self.audit.heed(&Event::Left(worker), world);
                // One that was merely unlucky is replaced.
                if let Some(at) =
                    self.crew.reach(worker, world).filter(|&at| world.machines[at].is_broken)
                {
                    world.machines[at].shunned_by = self.crew.epoch;
                }
                self.crew.drain(worker, world);
            }
            Effect::Record(batch) => self.scribe.unsent.batches.push(batch),
            Effect::Entry(step, entry) => {
                if let Fate::Failed { failure, .. } = &entry.fate {
                    world.log.was_wronged |= failure.cause == Cause::WorkerLost;
                }
                let winners = self.log.enter(world.workflow, step, entry, world.trace);
                self.scribe.unsent.winners.extend(winners);
            }
            Effect::Deliver(output, document) => self.log.delivered[output].push(document),
            Effect::Ask(_) | Effect::Taken(..) | Effect::Withdraw(_) => {}
            Effect::Due(..) | Effect::Problem(_) | Effect::Arrival(_) => {}
        }
        Ok(())
    }

    fn start(&mut self, task: Task, world: &mut World) -> Result<(), String> {
        let Task { id, step, worker, errand, keep, .. } = task;
        let keys: Vec<_> = task.activations.iter().map(|it| it.key.as_str()).collect();
        let (epoch, kind) =
            (self.crew.epoch, if errand == Errand::RunNext { "ahead" } else { "start" });
        world.note(
            kind,
            format_args!(
                "{epoch}: {id:?} {errand:?} s{} {keys:?} on {worker:?} keep {keep}",
                step.0
            ),
        );
        self.audit.check_start(&task, &self.crew, world)?;
        let signature = self.signatures[step.index()];
        world.home.check_not_durable(&task, signature, self.horizon, world.workflow, self.run)?;
        world.log.note_start(&task);
        self.crew.start(task, world);
        Ok(())
    }
}
