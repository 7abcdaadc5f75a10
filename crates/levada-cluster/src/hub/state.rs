//! What is known of one run's workers, under one lock.

use super::depot::{Depot, Errands, Promise};
use crate::wire::{Introduction, ToWorker};
use levada_core::Event;
use levada_engine::fleet::{Mark, News};
use levada_model::fleet::{Demand, WorkerId};
use levada_model::{Digest, Fact, StepId, Task, TaskId};
use rustc_hash::FxHashMap;
use std::collections::{BTreeMap, VecDeque};
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::Instant;

pub struct State {
    pub sessions: BTreeMap<WorkerId, Session>,
    pub last_worker: u32,
    pub tasks: FxHashMap<TaskId, Outstanding>,
    pub depot: Depot,
    pub released: Receiver<(Digest, WorkerId)>,
    pub mark: Mark,
    /// In the order of their marks.
    pub promises: VecDeque<(Mark, Digest, Promise)>,
    pub unacknowledged: VecDeque<(Mark, WorkerId)>,
    /// The last coordinator's workers that have not come back yet.
    pub expected: Vec<String>,
    pub demands: Vec<Demand>,
    pub wanted_for_a_question: Option<Demand>,
    pub answers: FxHashMap<(StepId, Fact), bool>,
    /// Since when no worker has suited a step's queue, and what the user was told.
    pub unserved: BTreeMap<String, (Instant, Option<String>)>,
    pub bad_machines: Vec<String>,
    /// Since an activation last succeeded.
    pub refusals: u32,
    pub is_posted: bool,
    pub has_parted: bool,
}

pub struct Session {
    pub worker: Introduction,
    pub outbox: Sender<Outgoing>,
    pub socket: Arc<TcpStream>,
    /// For each step; `None` until it is ready.
    pub differences: Option<Vec<Vec<Fact>>>,
    pub is_leaving: bool,
    /// A plan has no more use for it, and it was told so.
    pub is_sent_away: bool,
    /// Its tasks that are not yet among the outstanding ones.
    pub unpacked: u32,
    pub is_set_aside: bool,
    pub is_dismissed: bool,
    /// Its files show in the store's folder, as far as we know.
    pub may_deposit: bool,
    pub answer: Option<bool>,
}

pub enum Outgoing {
    Task(Task),
    Message(ToWorker),
}

pub struct Outstanding {
    pub task: Task,
    /// What its worker may ask for.
    pub files: super::packing::Offered,
}

impl Session {
    pub fn send(&self, message: ToWorker) {
        let _ = self.outbox.send(Outgoing::Message(message));
    }

    pub fn takes_work(&self) -> bool {
        self.differences.is_some() && !self.is_leaving
    }

    pub fn stays(&self) -> bool {
        !self.is_leaving && !self.is_sent_away
    }

    pub fn could_serve(&self, demand: &Demand) -> bool {
        self.is_at(demand.site.as_deref()) && self.worker.capacity.gpus >= demand.needs.gpus
    }

    pub fn is_at(&self, site: Option<&str>) -> bool {
        site.is_none() || site == self.worker.site.as_deref()
    }
}

impl State {
    pub fn new(expected: Vec<String>, released: Receiver<(Digest, WorkerId)>) -> Self {
        Self {
            sessions: BTreeMap::new(),
            last_worker: 0,
            tasks: FxHashMap::default(),
            depot: Depot::default(),
            released,
            mark: 0,
            promises: VecDeque::new(),
            unacknowledged: VecDeque::new(),
            expected,
            demands: Vec::new(),
            wanted_for_a_question: None,
            answers: FxHashMap::default(),
            unserved: BTreeMap::new(),
            bad_machines: Vec::new(),
            refusals: 0,
            is_posted: false,
            has_parted: false,
        }
    }

    pub fn send(&self, worker: WorkerId, message: ToWorker) {
        self.sessions.get(&worker).into_iter().zip(Some(message)).for_each(|(to, it)| to.send(it));
    }

    /// Does what the depot has found to be due.
    pub fn run_errands(&mut self, tell: &dyn Fn(News)) {
        let Errands { asks, lost, any_kept } = std::mem::take(&mut self.depot.errands);
        for (worker, digest, is_kept) in asks {
            if !self.sessions.contains_key(&worker) {
                self.depot.is_missing(digest, worker);
                continue;
            }
            let may_deposit = self.sessions.get(&worker).is_some_and(|session| session.may_deposit);
            self.send(worker, ToWorker::Send { digest, to_store: is_kept && may_deposit });
        }
        if !lost.is_empty() {
            tell(News::Event(Event::Lost { digests: lost, any_kept }));
        }
        if !self.depot.errands.asks.is_empty() || !self.depot.errands.lost.is_empty() {
            self.run_errands(tell);
        }
    }

    /// Lets workers drop the files that nothing needs any more.
    pub fn release(&mut self) {
        let mut by_worker = BTreeMap::<_, Vec<_>>::new();
        for (digest, worker) in self.released.try_iter() {
            self.depot.unpin(digest, worker);
            by_worker.entry(worker).or_default().push(digest);
        }
        by_worker.into_iter().for_each(|(worker, all)| self.send(worker, ToWorker::Release(all)));
    }

    /// Lets go of the workers that are leaving, once nothing depends on them.
    pub fn dismiss_drained(&mut self) {
        let leaving = self.sessions.iter_mut().filter(|(_, it)| it.is_leaving && !it.is_dismissed);
        for (&worker, session) in leaving {
            let is_clear = self.depot.evacuate(worker);
            if is_clear && self.tasks.values().all(|it| it.task.worker != worker) {
                session.is_dismissed = true;
                let why = "what fails on it succeeds on other workers, so it was set aside";
                session.send(ToWorker::End(session.is_set_aside.then(|| why.to_owned())));
            }
        }
    }
}
