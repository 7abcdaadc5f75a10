//! One step over endless input, on a virtual clock that also runs while the real core computes.
//!
//! The coordinator is one server that takes its messages in order. The database is another, which is
//! given a commit at each tick at which it is idle.

use super::Costs;
use super::workload::{item, report, setup};
use crate::agenda::Agenda;
use crate::random::Random;
use levada_core::{Capacity, Core, Effect, Event, NoPast};
use levada_model::fleet::{Offer, WorkerId};
use levada_model::{InputId, Task};
use std::time::{Duration, Instant};

/// These two are as in the engine.
const TICK: Duration = Duration::from_millis(100);
const ITEMS_READ: u64 = 1024;
/// The run settles for at least so many reports, and is then watched for as many.
const LEAST_REPORTS: u64 = 10_000;

pub struct Trial {
    pub workers: u32,
    pub cores: u32,
    /// The mean time of an activation. A batch takes a half to one and a half times its due.
    pub each: Duration,
    pub costs: Costs,
}

pub struct Outcome {
    /// Of the time that all cores could have worked.
    pub share: f64,
    /// Activations a second.
    pub rate: f64,
    pub limit: Limit,
}

#[derive(Debug, PartialEq)]
pub enum Limit {
    Coordinator,
    Database,
    /// Neither is busy all the time, but cores wait for their next task.
    Waiting,
}

enum Message {
    Joined(WorkerId),
    Read,
    /// With the time that it took.
    Done(Task, Duration),
    Tick,
}

/// Since the run began.
#[derive(Clone, Copy, Default)]
struct Totals {
    reports: u64,
    /// The time of all the tasks that were started.
    work: Duration,
    coordinator: Duration,
    database: Duration,
}

struct Run<'a> {
    trial: &'a Trial,
    core: Core,
    agenda: Agenda<Message>,
    random: Random,
    totals: Totals,
    items: u64,
    uncommitted: u32,
    database_idle_at: Duration,
}

impl Trial {
    pub fn run(&self) -> Outcome {
        let mut run = Run {
            trial: self,
            core: Core::new(setup()),
            agenda: Agenda::new(),
            random: Random::new(1),
            totals: Totals::default(),
            items: 0,
            uncommitted: 0,
            database_idle_at: Duration::ZERO,
        };
        (0..self.workers)
            .for_each(|id| run.agenda.after(Duration::ZERO, Message::Joined(WorkerId(id))));
        run.agenda.after(TICK, Message::Tick);
        let cores = self.workers * self.cores;
        let reports = LEAST_REPORTS.max(cores.into());
        let (began, before) = run.until(reports);
        let (ended, after) = run.until(2 * reports);
        let (time, database) = (ended - began, after.database - before.database);
        let limit = match () {
            _ if database > time => Limit::Database,
            _ if after.coordinator - before.coordinator > time.mul_f64(0.95) => Limit::Coordinator,
            _ => Limit::Waiting,
        };
        // The journal's backlog is bounded, so in the long run a slower database sets the pace.
        let busy_cores = (after.work - before.work).div_duration_f64(time.max(database));
        Outcome {
            share: busy_cores / f64::from(cores),
            rate: busy_cores / self.each.as_secs_f64(),
            limit,
        }
    }
}

impl Run<'_> {
    /// Goes on until there have been so many reports.
    fn until(&mut self, reports: u64) -> (Duration, Totals) {
        while self.totals.reports < reports {
            let Some(message) = self.agenda.proceed() else { break };
            self.serve(message);
        }
        let now = self.agenda.now;
        let ahead = self.agenda.planned().filter_map(|(end, message)| match message {
            Message::Done(_, time) => {
                Some(end.saturating_sub(now + self.trial.costs.latency).min(*time))
            }
            _ => None,
        });
        (now, Totals { work: self.totals.work - ahead.sum::<Duration>(), ..self.totals })
    }

    fn serve(&mut self, message: Message) {
        let event = match message {
            Message::Tick => return self.tick(),
            Message::Joined(worker) => {
                let capacity = Capacity { cpus: self.trial.cores, memory: 1 << 36, gpus: 0 };
                Event::Joined(
                    worker,
                    Offer { machine: worker.0.to_string(), capacity, ..Offer::default() },
                )
            }
            Message::Read => {
                self.items += ITEMS_READ;
                let items = (self.items - ITEMS_READ..self.items).map(item).collect();
                Event::Read { input: InputId(0), items, last: false }
            }
            Message::Done(task, time) => {
                self.totals.reports += 1;
                self.spend(self.trial.costs.message);
                Event::Reported(report(task, time))
            }
        };
        let now = self.agenda.now;
        let effects: Vec<_> = self.timed(|core| {
            core.handle(Event::Time(now));
            core.handle(event);
            while core.advance(&mut NoPast) {}
            core.effects()
                .filter(|it| !matches!(it, Effect::Entry(..) | Effect::Arrival(_)))
                .collect()
        });
        effects.into_iter().for_each(|effect| self.carry_out(effect));
    }

    fn carry_out(&mut self, effect: Effect) {
        let Costs { message, activation, latency, record, .. } = self.trial.costs;
        match effect {
            Effect::Read(_) => self.agenda.after(Duration::ZERO, Message::Read),
            Effect::Start(task) => {
                let count = task.activations.len() as u32;
                self.spend(message + activation * count);
                let time = self.trial.each * count * (500 + self.random.below(1001) as u32) / 1000;
                self.totals.work += time;
                self.agenda.after(time + 2 * latency, Message::Done(task, time));
            }
            Effect::Record(batch) => {
                self.uncommitted += batch.records.len() as u32;
                self.totals.database += record * batch.records.len() as u32;
            }
            _ => {}
        }
    }

    fn tick(&mut self) {
        let Costs { commit, record, .. } = self.trial.costs;
        self.timed(|core| {
            drop(std::hint::black_box((core.tallies(), core.running(), core.demands())))
        });
        if self.database_idle_at <= self.agenda.now {
            let records = std::mem::take(&mut self.uncommitted);
            self.database_idle_at = self.agenda.now + commit + record * records;
            self.totals.database += commit;
        }
        self.agenda.after(TICK, Message::Tick);
    }

    fn timed<T>(&mut self, call: impl FnOnce(&mut Core) -> T) -> T {
        let started = Instant::now();
        let result = call(&mut self.core);
        self.spend(started.elapsed());
        result
    }

    fn spend(&mut self, time: Duration) {
        self.agenda.now += time;
        self.totals.coordinator += time;
    }
}
