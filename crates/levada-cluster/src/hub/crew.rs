//! The workers of one run, as the engine sees them.

use super::Hub;
use super::depot::Abroad;
use super::state::{Outgoing, State};
use crate::link::PULSE;
use crate::parcel::{self, Inputs, Parcel};
use crate::wire::{Posting, ToWorker};
use anyhow::{Context, Result};
use levada_engine::fleet::{Assignment, Crew, Mark, News};
use levada_model::fleet::{Capacity, Demand, WorkerId};
use levada_model::record::Attempt;
use levada_model::{Content, Digest, Fact, Hold, Place, Report, StepId, Task, TaskId};
use levada_store::Store;
use levada_store::layout::Layout;
use levada_worker::checkpoint::Keeper;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// How long the last coordinator's workers have to show up. They try five times a second.
const GRACE: Duration = Duration::from_millis(1500);
/// After so long without a worker for a step, the user is told.
const UNSERVED_TIME: Duration = Duration::from_secs(5);

pub struct RunCrew {
    pub hub: Weak<Hub>,
    pub posting: Posting,
    pub assignment: Assignment,
    /// For the files that are not kept.
    pub passing: Store,
    /// Without the files' bytes.
    pub parcel: Arc<Parcel>,
    pub project_files: FxHashMap<Digest, Content>,
    /// Lies in the store's folder.
    pub store_mark: Option<tempfile::TempPath>,
    began: Instant,
    released: Sender<(Digest, WorkerId)>,
    pub state: Mutex<State>,
    pub changed: Condvar,
}

impl RunCrew {
    pub fn new(hub: Weak<Hub>, assignment: Assignment) -> Result<Self> {
        let Assignment { plan, identities, home, scratch, .. } = &assignment;
        let mut parcel = parcel::gather(plan, identities, home, Inputs::Follow, Some(scratch))
            .context("cannot pack the project for the workers")?;
        let take_bytes = |file: &mut parcel::File| {
            let named = file.content.moved(Place::Object);
            (named.digest, std::mem::replace(&mut file.content, named))
        };
        let project_files = parcel.files.iter_mut().map(take_bytes).collect();
        let mark = |folder| {
            tempfile::Builder::new().prefix(Layout::DRAFT_PREFIX).rand_bytes(16).tempfile_in(folder)
        };
        let (released, releases) = channel();
        Ok(Self {
            hub,
            posting: Posting { run: assignment.run, epoch: assignment.epoch },
            passing: assignment.store.passing(&assignment.scratch),
            parcel: Arc::new(parcel),
            project_files,
            store_mark: home.store_folder().map(mark).transpose()?.map(|it| it.into_temp_path()),

            began: Instant::now(),
            released,
            state: Mutex::new(State::new(assignment.expected.clone(), releases)),
            changed: Condvar::new(),
            assignment,
        })
    }

    pub fn tell(&self, news: News) {
        (self.assignment.tell)(news);
    }

    pub fn periods(&self) -> ToWorker {
        ToWorker::Periods(self.assignment.checkpoints.periods().all())
    }

    /// Tells the workers of the run, once.
    pub fn post(&self, state: &mut State, hub: &Hub) {
        if !state.has_parted && !std::mem::replace(&mut state.is_posted, true) {
            hub.lobby.change(|notice| notice.postings.push(self.posting));
        }
    }

    /// Every change to the state ends with this.
    pub fn settle(&self, state: &mut State) {
        state.run_errands(&self.assignment.tell);
        self.changed.notify_all();
    }

    /// Says so under the lock, so that the engine gets the marks in order.
    pub fn report(
        &self,
        state: &mut State,
        task: Task,
        attempts: Vec<Attempt>,
        observed: Vec<Fact>,
    ) {
        state.mark += 1;
        self.tell(News::Reported(Report { task, attempts, observed }, state.mark));
    }

    /// The place of a file that is not kept, and that a worker holds until it is released.
    pub fn abroad(&self, state: &mut State, digest: Digest, worker: WorkerId) -> Place {
        state.depot.pin(digest, worker);
        let abroad = Abroad { digest, worker, released: self.released.clone() };
        Place::Passing { hold: Hold::new(Arc::new(abroad)), offset: 0 }
    }

    fn tell_of_unserved(&self, state: &mut State, hub: &Hub) {
        let is_unserved = |demand: &&Demand| {
            !hub.supplies(demand.site.as_deref())
                && !state.sessions.values().any(|it| it.could_serve(demand))
        };
        let all = state.demands.iter().chain(&state.wanted_for_a_question);
        let unserved: BTreeMap<_, _> = all.filter(is_unserved).map(|it| (&it.step, it)).collect();
        state.unserved.retain(|step, _| unserved.contains_key(step));
        for (step, Demand { site, needs, .. }) in unserved {
            let (since, told) =
                state.unserved.entry(step.clone()).or_insert((Instant::now(), None));
            if told.is_none() && since.elapsed() >= UNSERVED_TIME {
                let gpus = (needs.gpus > 0).then(|| format!(" with {} GPUs", needs.gpus));
                let site = site.as_ref().map(|site| format!(" at the site `{site}`"));
                let kind = gpus.unwrap_or_default() + &site.unwrap_or_default();
                let wait = told.insert(format!("step `{step}` waits for a worker{kind}"));
                self.tell(News::Note(wait.clone()));
            }
        }
    }

    /// `None` if no worker is there to say.
    fn ask_workers(
        &self,
        state: &mut MutexGuard<State>,
        step: StepId,
        fact: &Fact,
    ) -> Option<bool> {
        let site = self.assignment.plan[step].settings.site.as_deref();
        let suited = state.sessions.iter().filter(|(_, it)| it.takes_work() && it.is_at(site));
        let mut differences = suited.clone().flat_map(|(_, session)| &session.differences);
        if differences.any(|all| all[step.index()].contains(fact)) {
            return Some(true);
        }
        let by_machine: BTreeMap<_, _> =
            suited.map(|(&id, it)| (it.worker.machine.clone(), id)).collect();
        let mut verdict = None;
        for worker in by_machine.into_values() {
            let Some(session) = state.sessions.get_mut(&worker) else { continue };
            session.answer = None;
            session.send(ToWorker::Ask(step, fact.clone()));
            let answer = |state: &State| state.sessions.get(&worker).map(|session| session.answer);
            self.changed.wait_while(state, |state| answer(state) == Some(None));
            verdict = verdict.max(answer(state).flatten());
            if verdict == Some(true) {
                break;
            }
        }
        verdict
    }
}

impl Crew for RunCrew {
    fn start(&self, task: Task) {
        let mut state = self.state.lock();
        match state.sessions.get_mut(&task.worker).filter(|session| !session.is_leaving) {
            Some(session) => {
                session.unpacked += 1;
                let _ = session.outbox.send(Outgoing::Task(task));
            }
            None => self.report(&mut state, task, Vec::new(), Vec::new()),
        }
    }

    fn cancel(&self, worker: WorkerId, task: TaskId) {
        self.state.lock().send(worker, ToWorker::Cancel(task));
    }

    fn suspend(&self, worker: WorkerId, task: TaskId, grace: Duration) {
        self.state.lock().send(worker, ToWorker::Suspend(task, grace));
    }

    fn spread_periods(&self) {
        let state = self.state.lock();
        let ready = state.sessions.values().filter(|session| session.differences.is_some());
        ready.for_each(|session| session.send(self.periods()));
    }

    fn set_aside(&self, worker: WorkerId) {
        let state = &mut *self.state.lock();
        let Some(session) = state.sessions.get_mut(&worker) else { return };
        (session.is_leaving, session.is_set_aside) = (true, true);
        state.bad_machines.push(session.worker.machine.clone());
        self.tell(News::Warning(format!(
            "worker {} is set aside: what fails on it succeeds on others",
            session.worker.name
        )));
    }

    fn want(&self, demands: Vec<Demand>) {
        let Some(hub) = self.hub.upgrade() else { return };
        let mut state = self.state.lock();
        if !demands.is_empty() || state.wanted_for_a_question.is_some() {
            self.post(&mut state, &hub);
        }
        state.demands = demands;
        state.release();
        state.dismiss_drained();
        self.tell_of_unserved(&mut state, &hub);
        self.settle(&mut state);
        drop(state);
        hub.ask_for_workers();
    }

    fn workers(&self) -> Vec<String> {
        let state = self.state.lock();
        let present = state.sessions.values().map(|session| &session.worker.name);
        let may_come =
            state.expected.iter().filter(|_| self.began.elapsed() < GRACE || state.has_parted);
        present.chain(may_come).cloned().collect()
    }

    fn waits(&self) -> Vec<String> {
        self.state.lock().unserved.values().filter_map(|(_, told)| told.clone()).collect()
    }

    fn expects_workers(&self) -> bool {
        let state = self.state.lock();
        let mut preparing = state.sessions.values().filter(|session| session.differences.is_none());
        (!state.expected.is_empty() && self.began.elapsed() < GRACE)
            || preparing.any(|session| self.assignment.expected.contains(&session.worker.name))
    }

    fn holds(&self, step: StepId, fact: &Fact, interrupted: &AtomicBool) -> bool {
        let (mut state, question) = (self.state.lock(), (step, fact.clone()));
        while !state.answers.contains_key(&question) && !interrupted.load(Ordering::Relaxed) {
            if let Some(answer) = self.ask_workers(&mut state, step, fact) {
                state.answers.insert(question.clone(), answer);
                continue;
            }
            let (name, site) =
                (&self.assignment.plan[step].name, &self.assignment.plan[step].settings.site);
            let needs = Capacity { cpus: 1, ..Capacity::default() };
            let demand = Demand {
                step: name.clone(),
                needs,
                is_memory_learned: false,
                site: site.clone(),
                queued: 1,
                running: 0,
                each: None,
            };
            state.wanted_for_a_question = Some(demand);
            let demands = state.demands.clone();
            MutexGuard::unlocked(&mut state, || self.want(demands));
            self.changed.wait_for(&mut state, PULSE / 5);
        }
        state.wanted_for_a_question = None;
        state.answers.get(&question) == Some(&true)
    }

    fn secure(&self, mark: Mark) -> Vec<Digest> {
        let (mut state, mut lost) = (self.state.lock(), Vec::new());
        while let Some((_, digest, promise)) = state.promises.pop_front_if(|it| it.0 <= mark) {
            self.changed.wait_while(&mut state, |it| promise.get().is_none() && !it.has_parted);
            lost.extend((promise.get() != Some(&true)).then_some(digest));
        }
        lost
    }

    fn acknowledge(&self, mark: Mark) {
        let (mut state, mut counts) = (self.state.lock(), BTreeMap::<_, usize>::new());
        while let Some((_, worker)) = state.unacknowledged.pop_front_if(|it| it.0 <= mark) {
            *counts.entry(worker).or_default() += 1;
        }
        counts.into_iter().for_each(|(worker, count)| state.send(worker, ToWorker::Durable(count)));
    }

    fn part(&self, hand_over: bool) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.has_parted, true) {
            return;
        }
        let sessions = std::mem::take(&mut state.sessions).into_values();
        state.expected = Vec::new();
        for session in sessions {
            match hand_over {
                true => _ = session.socket.shutdown(Shutdown::Both),
                false => session.send(ToWorker::End(None)),
            }
            state.expected.push(session.worker.name);
        }
        state.tasks.clear();
        self.changed.notify_all();
        drop(state);
        self.hub.upgrade().into_iter().for_each(|hub| hub.withdraw(self.posting, hand_over));
    }
}
