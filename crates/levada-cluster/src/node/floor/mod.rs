//! A worker's runs and cores: which sessions it has, and what it does when each event comes.

mod attendance;
mod dispatch;
mod vitals;

pub use attendance::Refusal;

use super::orphans::Orphans;
use super::shift::{Done, Finished, Shift, Waiting};
use super::{Event, Node, ShiftId};
use crate::wire::{ToHub, ToWorker};
use attendance::Attendance;
use levada_model::record::{Cause, Failure, RunId};
use levada_model::{Errand, Task};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A task that has waited so long for cores goes back, since another worker may have some.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct Floor {
    node: Arc<Node>,
    shifts: BTreeMap<ShiftId, Shift>,
    last_shift: u64,
    attendance: BTreeMap<RunId, Attendance>,
    orphans: Orphans,
    vitals: vitals::Vitals,
    free_gpus: Vec<u32>,
    last_charged: Instant,
    /// The least that any busy run had used, when one last was.
    leader: f64,
    logs_forwarded: Instant,
    pub longest_task: Duration,
    is_draining: bool,
    /// Why the running tasks were killed.
    abortion: Option<String>,
    /// From outside, and not by its time limit.
    is_preempted: bool,
    /// Why it cannot work for the one run of a `levada run`.
    refusal: Option<String>,
}

impl Floor {
    pub fn new(node: Arc<Node>) -> Self {
        Self {
            free_gpus: (0..node.capacity.gpus).rev().collect(),
            node,
            shifts: BTreeMap::new(),
            last_shift: 0,
            attendance: BTreeMap::new(),
            orphans: Orphans::default(),
            vitals: Default::default(),
            last_charged: Instant::now(),
            leader: 0.0,
            logs_forwarded: Instant::now(),
            longest_task: Duration::ZERO,
            is_draining: false,
            abortion: None,
            is_preempted: false,
            refusal: None,
        }
    }

    pub fn is_busy(&self) -> bool {
        self.shifts.values().any(|shift| !shift.running.is_empty() || !shift.waiting.is_empty())
    }

    pub fn has_drained(&self) -> bool {
        self.is_draining && self.shifts.is_empty()
    }

    pub fn refusal(&self) -> Option<String> {
        self.refusal.clone()
    }

    pub fn handle(&mut self, event: Event) {
        let node = self.node.clone();
        match event {
            Event::Prepared(id, shift) => self.begin(id, *shift),
            Event::Ended(id, posting, refusal) => self.end(id, posting, refusal),
            Event::Task(id, task, _) if task.errand == Errand::Collect => self.collect(id, task),
            Event::Task(id, task, inputs) => {
                match self.shifts.get_mut(&id).filter(|it| it.is_open()) {
                    // One that has yet to say that it leaves lets them wait, lest they come straight back.
                    Some(shift) if self.is_draining && shift.leaves_at.is_none() => {
                        shift.give_back(task.id, &node.depot)
                    }
                    Some(shift) => {
                        shift.waiting.push_back(Waiting { task, inputs, since: Instant::now() })
                    }
                    None => {}
                }
            }
            Event::Fetched(id, task, Ok(inputs)) => {
                let Some(shift) = self.shifts.get_mut(&id) else { return };
                match shift.waiting.iter_mut().find(|waiting| waiting.task.id == task) {
                    Some(waiting) if inputs.is_some() => {
                        (waiting.inputs, waiting.since) = (inputs, Instant::now())
                    }
                    _ => shift.give_back_waiting(&node.depot, |waiting| waiting.task.id == task),
                }
            }
            Event::Finished(id, Ok(finished)) => self.finish(id, finished),
            Event::Fetched(id, _, Err(error)) | Event::Finished(id, Err(error)) => {
                self.break_down(id, format!("{error:#}"))
            }
            Event::Told(id, message) => self.obey(id, message),
            Event::Notice(..) | Event::LobbyClosed(..) => {}
        }
    }

    fn obey(&mut self, id: ShiftId, message: ToWorker) {
        let (Some(shift), depot) = (self.shifts.get_mut(&id), &self.node.depot) else { return };
        match message {
            ToWorker::Cancel(task) | ToWorker::Suspend(task, _) => {
                match (shift.running.get(&task), &shift.prepared.worker, message) {
                    (Some(it), worker, ToWorker::Suspend(_, grace)) => {
                        worker.suspend(it.slot, task, grace)
                    }
                    (Some(it), worker, _) => worker.cancel(it.slot, task),
                    (None, ..) => {}
                }
                shift.give_back_waiting(depot, |waiting| waiting.task.id == task);
                if shift.parked.extract_if(.., |parked| parked.id == task).count() > 0 {
                    shift.give_back(task, depot);
                }
            }
            ToWorker::Release(digests) => {
                digests.into_iter().for_each(|it| shift.release(it, depot))
            }
            ToWorker::Durable(count) => {
                _ = shift.undurable.drain(..count.min(shift.undurable.len()))
            }
            ToWorker::Ask(step, fact) => {
                shift.send(ToHub::Answer(shift.prepared.worker.vouches_for(step, &fact)))
            }
            ToWorker::End(_) => {
                let posting = shift.posting;
                let is_of_run =
                    |it: &&mut Shift| it.posting.run == posting.run || it.posting.epoch == 0;
                self.shifts.values_mut().filter(is_of_run).for_each(|shift| shift.dismiss(depot));
            }
            ToWorker::Leave => self.drain("the run's plan has fewer nodes now"),
            ToWorker::Order(_) | ToWorker::Send { .. } | ToWorker::Periods(_) => {}
        }
    }

    fn collect(&mut self, id: ShiftId, task: Task) {
        let first = task.activations.first().map(|activation| activation.fingerprint);
        let mut running =
            self.shifts.values().filter(|it| !it.is_open()).flat_map(|it| it.running.values());
        let is_running =
            running.any(|it| first.is_some_and(|first| it.fingerprints.contains(&first)));
        let Some(shift) = self.shifts.get_mut(&id).filter(|shift| shift.is_open()) else { return };
        match self.orphans.collect(&task, shift) {
            Some(done) => shift.report(task.id, task.keep, done, &self.node.depot),
            None if is_running => shift.parked.push(task),
            None => shift.give_back(task.id, &self.node.depot),
        }
    }

    fn finish(&mut self, id: ShiftId, Finished { task, keep, mut outcome, pins }: Finished) {
        self.charge();
        if self.is_preempted {
            let running = self.shifts.get(&id).and_then(|shift| shift.running.get(&task));
            let cut_short = running.and_then(|it| it.fingerprints.get(outcome.attempts.len()));
            if cut_short.is_some_and(|it| !self.node.couriers.has_last_save(it)) {
                self.tell_of_lost_work();
            }
        }
        let Some(shift) = self.shifts.get_mut(&id) else { return };
        let Some(running) = shift.running.remove(&task) else { return };
        self.free_gpus.extend(running.gpus);
        self.longest_task = self.longest_task.max(running.since.elapsed());
        shift.idle_slots.push(running.slot);
        shift.share.note_end(running.needs.cpus);
        if let Some(why) =
            self.abortion.as_ref().filter(|_| outcome.attempts.len() < running.fingerprints.len())
        {
            let result = Err(Failure::new(Cause::WorkerLost, why.clone()));
            outcome.attempts.push(levada_worker::attempt_since(running.since, result));
        }
        let done = Done::new(running.signature, running.fingerprints, outcome, pins);
        if shift.is_open() {
            return shift.report(task, keep, done, &self.node.depot);
        } else if !shift.is_dismissed {
            self.orphans.adopt(done);
        }
        self.collect_parked();
    }

    fn collect_parked(&mut self) {
        let parked = self
            .shifts
            .iter_mut()
            .flat_map(|(&id, it)| it.parked.drain(..).map(move |it| (id, it)));
        parked.collect::<Vec<_>>().into_iter().for_each(|(id, task)| self.collect(id, task));
    }

    pub fn tick(&mut self) {
        let depot = &self.node.depot;
        self.shifts.retain(|_, shift| shift.is_open() || !shift.running.is_empty());
        let is_overdue = |it: &Waiting| it.inputs.is_some() && it.since.elapsed() > LONGEST_WAIT;
        for shift in self.shifts.values_mut() {
            // Their turn is kept, or a task that needs many cores would never see them free.
            let overdue =
                shift.waiting.iter().filter(|it| is_overdue(it) && it.task.errand == Errand::Run);
            overdue.map(|it| it.task.cpus).for_each(|cpus| shift.share.note_end(cpus));
            shift.give_back_waiting(depot, is_overdue);
            if shift.leaves_at.take_if(|due| *due <= Instant::now()).is_some() {
                shift.send(ToHub::Leaving);
            }
        }
        if self.logs_forwarded.elapsed() >= levada_worker::log::LIVE_PERIOD {
            self.logs_forwarded = Instant::now();
            self.shifts.values_mut().for_each(Shift::forward_live_logs);
        }
        self.orphans.expire();
        depot.tidy();
        self.tell_vitals();
    }

    /// It ends what it runs, hands over what it alone holds, and goes.
    pub fn drain(&mut self, why: &str) {
        if !std::mem::replace(&mut self.is_draining, true) {
            (self.node.log)(&format!("leaving, since {why}"));
            for shift in self.shifts.values_mut() {
                shift.send(ToHub::Leaving);
                shift.give_back_waiting(&self.node.depot, |_| true);
            }
        }
    }

    /// The longest that what runs may need to save. One that was never timed may need any time.
    pub fn checkpoint_cost(&self) -> Duration {
        let couriers = &self.node.couriers;
        let steps = self.shifts.values().flat_map(Shift::saving_steps);
        let forecasts = steps.map(|step| couriers.forecast_cost(step).unwrap_or(Duration::MAX));
        forecasts.fold(couriers.highest_cost(), Duration::max)
    }

    /// What takes checkpoints has the `grace` to take one, and is then reported as lost.
    pub fn save_and_leave(&mut self, why: String, margin: Duration, grace: Duration) {
        self.drain("it must stop");
        if self.shifts.values().flat_map(Shift::saving_steps).next().is_some() {
            let seconds = margin.as_secs_f64();
            (self.node.log)(&format!(
                "asking for last checkpoints, with a margin of {seconds:.1} s"
            ));
        }
        self.shifts.values().for_each(|shift| shift.suspend_savers(grace));
        self.abortion = Some(why);
    }

    /// An abortion that counts as a failure if it loses work.
    pub fn preempt(&mut self, why: String, grace: Duration) {
        self.is_preempted = true;
        self.node.couriers.await_last_saves();
        self.abort(why, grace);
    }

    /// Like `save_and_leave`, and all else that it runs is killed and reported as lost.
    pub fn abort(&mut self, why: String, grace: Duration) {
        self.drain("it must stop");
        self.shifts.values().for_each(|shift| shift.suspend_running(grace));
        self.abortion = Some(why);
    }
}
