//! One run on many workers, under one coordinator after another, until one of them ends it.
//!
//! Each `coordinator` has a core, a `crew` that stands between it and the workers, and an `audit` of
//! what the core does. The `machine`s outlive it. `troubles` befall them all.

mod audit;
mod coordinator;
mod crew;
mod files;
mod machine;
mod scribe;
mod troubles;

use crate::Trace;
use crate::agenda::Agenda;
use crate::conditions::{Conditions, Fault};
use crate::driver::MOST_TURNS;
use crate::home::Home;
use crate::log::Log;
use crate::random::Random;
use crate::worker::Worker;
use crate::workflow::Workflow;
use coordinator::{Coordinator, Standing};
use levada_core::Capacity;
use levada_model::fleet::WorkerId;
use levada_model::record::RunId;
use levada_model::{Digest, InputId, StepId, TaskId};
use machine::Machine;
use std::collections::BTreeMap;
use std::time::Duration;
use troubles::Troubles;

/// Counts the coordinators of the run.
type Epoch = u32;

/// One stay of a worker with one coordinator.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Link {
    epoch: Epoch,
    worker: WorkerId,
}

enum Happening {
    /// The machine at this position looks for the run's coordinator.
    Join(usize),
    /// One of its pieces of work ends.
    Finish(usize, u64),
    /// Its process dies, if it is still at that piece.
    Poisoned(usize, u64),
    /// Another coordinator follows this one. With `true`, even if this one is still there.
    Succeed(Epoch, bool),
    At(Epoch, Affair),
    Trouble,
}

/// What concerns one coordinator, and nobody once that is gone.
enum Affair {
    Turn,
    Read(InputId),
    Write,
    Upload(Digest),
    /// A worker sees whether it can begin a task, or else gives it back if that time has come.
    Try(WorkerId, TaskId, Duration),
    /// It finds that a worker is gone.
    Notice(WorkerId),
}

/// All but the coordinators.
struct World<'a> {
    workflow: &'a Workflow,
    conditions: Conditions,
    home: &'a mut Home,
    random: &'a mut Random,
    trace: &'a mut Trace,
    agenda: Agenda<Happening>,
    worker: Worker<'a>,
    machines: Vec<Machine>,
    largest: Option<Capacity>,
    /// Some activations of this step bring down the machine that runs them.
    poison: Option<StepId>,
    /// Servers pass one run on. Otherwise each coordinator begins a run of its own.
    has_servers: bool,
    /// That of the lease.
    epoch: Epoch,
    database_back_at: Duration,
    troubles: Troubles,
    /// What counts for all the coordinators together.
    log: Log,
}

struct Cluster<'a> {
    world: World<'a>,
    coordinators: BTreeMap<Epoch, Coordinator>,
}

/// `span` is about how many reports the run takes. `runs` counts the run ids that are used.
pub fn run(
    workflow: &Workflow,
    conditions: Conditions,
    span: usize,
    runs: &mut u32,
    home: &mut Home,
    random: &mut Random,
    trace: &mut Trace,
) -> Result<Log, String> {
    let has_outage = matches!(conditions.fault, Some((Fault::Outage, _)));
    let machines = machine::fleet(workflow.capacity, random);
    let poison = conditions.fault.is_some() && random.one_in(8);
    let world = World {
        workflow,
        conditions,
        home,
        agenda: Agenda::new(),
        worker: Worker::new(workflow, has_outage),
        largest: random.one_in(3).then(|| machines[0].capacity),
        machines,
        poison: poison.then(|| StepId(random.below(workflow.plan.steps.len()) as u32)),
        has_servers: random.one_in(2),
        epoch: 0,
        database_back_at: Duration::ZERO,
        troubles: Troubles::new(conditions.fault, span, random),
        log: Log { disturbed: has_outage || conditions.fail_fast, ..Log::default() },
        random,
        trace,
    };
    let mut cluster = Cluster { world, coordinators: BTreeMap::new() };
    let World { trace, machines, largest, poison, .. } = &mut cluster.world;
    let machines = Vec::from_iter(machines.iter().map(Machine::describe));
    trace.note("run on a fleet", format_args!("{machines:#?} up to {largest:?}, {poison:?}"));
    cluster.appoint();
    let last = cluster.carry_on()?;
    let World { home, conditions, log, epoch, .. } = cluster.world;
    home.lose_unsynced();
    *runs = conditions.run.0;
    let Log { entries, winners, delivered, failed, disturbed, .. } = last;
    let (disturbed, changed_hands) = (disturbed || log.disturbed, epoch > 1);
    Ok(Log { entries, winners, delivered, failed, disturbed, changed_hands, ..log })
}

impl World<'_> {
    /// Any time up to so many milliseconds, and often much less.
    fn within(&mut self, millis: usize) -> Duration {
        let longest = millis * self.random.pick(&[10, 100, 1000, 1000]);
        Duration::from_micros(self.random.below(longest) as u64)
    }

    fn soon(&mut self, millis: usize, happening: Happening) {
        let wait = self.within(millis);
        self.agenda.after(wait, happening);
    }

    fn note(&mut self, kind: &'static str, detail: std::fmt::Arguments) {
        self.trace.note(kind, format_args!("{detail} at {:?}", self.agenda.now));
    }
}

impl Cluster<'_> {
    /// Returns the log of the coordinator that ends the run.
    fn carry_on(&mut self) -> Result<Log, String> {
        for _ in 0..MOST_TURNS {
            let deadlock = "deadlock: the core awaits an event that cannot come";
            match self.world.agenda.proceed().ok_or(deadlock)? {
                Happening::Join(machine) => self.join(machine),
                Happening::Finish(machine, piece) => self.finish(machine, piece),
                Happening::Poisoned(machine, piece) => {
                    if self.world.machines[machine].work.contains_key(&piece) {
                        self.kill(machine, "poisoned");
                    }
                }
                Happening::Succeed(epoch, is_forced) => self.succeed(epoch, is_forced),
                Happening::Trouble => self.make_trouble()?,
                Happening::At(epoch, affair) => {
                    let Some(coordinator) = self.coordinators.get_mut(&epoch) else { continue };
                    match coordinator.attend(affair, &mut self.world)? {
                        Standing::AtWork => {}
                        Standing::Done => return Ok(std::mem::take(&mut coordinator.log)),
                        Standing::Retired => self.dismiss(epoch, Duration::ZERO),
                    }
                }
            }
        }
        Err("the run does not end".into())
    }

    /// Gives the lease to a new coordinator. Most workers find it before it starts.
    fn appoint(&mut self) {
        let world = &mut self.world;
        if world.epoch > 0 && !world.has_servers {
            world.conditions.run = RunId(world.conditions.run.0 + 1);
        }
        world.epoch += 1;
        self.coordinators.insert(world.epoch, Coordinator::new(world));
        for machine in 0..world.machines.len() {
            let millis = world.random.pick(&[1000, 1000, 1000, 8000]);
            world.soon(millis, Happening::Join(machine));
        }
    }

    fn succeed(&mut self, epoch: Epoch, is_forced: bool) {
        let World { agenda, database_back_at, .. } = &mut self.world;
        if agenda.now < *database_back_at {
            return agenda.at(*database_back_at, Happening::Succeed(epoch, is_forced));
        }
        let holder = self.coordinators.get(&epoch);
        let has_lapsed = is_forced || holder.is_none_or(|it| it.back_at > agenda.now);
        if epoch == self.world.epoch && has_lapsed {
            let kind = if holder.is_some() { "zombie" } else { "succession" };
            self.world.note(kind, format_args!("after {epoch}"));
            self.world.troubles.meet_recovery(&mut self.world.agenda, self.world.random);
            self.appoint();
        }
    }

    fn dismiss(&mut self, epoch: Epoch, lease_left: Duration) {
        if let Some(mut coordinator) = self.coordinators.remove(&epoch) {
            coordinator.crew.part(&mut self.world);
            self.world.agenda.after(lease_left, Happening::Succeed(epoch, false));
        }
    }

    fn join(&mut self, at: usize) {
        let (epoch, now, machine) =
            (self.world.epoch, self.world.agenda.now, &self.world.machines[at]);
        let holder = self.coordinators.get(&epoch).filter(|it| !it.is_parting);
        let Some(back_at) = holder.map(|holder| holder.back_at.max(machine.back_at)) else {
            return;
        };
        if back_at > now {
            self.world.agenda.at(back_at, Happening::Join(at));
        } else if machine.link.is_none_or(|it| it.epoch < epoch) && machine.shunned_by != epoch {
            self.unlink(at);
            if let Some(holder) = self.coordinators.get_mut(&epoch) {
                holder.crew.admit(at, &mut self.world);
            }
        }
    }

    fn unlink(&mut self, machine: usize) {
        if let Some(Link { epoch, worker }) = self.world.machines[machine].link
            && let Some(coordinator) = self.coordinators.get_mut(&epoch)
        {
            coordinator.crew.unlink(worker, &mut self.world);
        }
    }

    /// A new worker takes its place some time later.
    fn kill(&mut self, machine: usize, kind: &'static str) {
        self.world.note(kind, format_args!("machine {machine}"));
        self.unlink(machine);
        machine::replace(machine, &mut self.world);
    }

    fn finish(&mut self, machine: usize, piece: u64) {
        let machine = &mut self.world.machines[machine];
        if let Some((link, task, attempts)) = machine.finish(piece)
            && machine.link == Some(link)
            && let Some(coordinator) = self.coordinators.get_mut(&link.epoch)
        {
            coordinator.crew.take_report(link.worker, task, attempts, &mut self.world);
        }
    }
}
