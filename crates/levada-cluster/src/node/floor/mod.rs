//! A worker's runs and cores: which sessions it has, and what it does when each event comes.

mod dispatch;

use super::lobbies::Lobbies;
use super::orphans::Orphans;
use super::shift::{Done, Finished, Shift, Waiting};
use super::{Event, Node, ShiftId, session};
use crate::link;
use crate::wire::{Posting, Ready, ToHub, ToWorker};
use levada_model::record::{Attempt, Cause, Failure};
use levada_model::{Errand, Task};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant, UNIX_EPOCH};

const REJOIN: Duration = Duration::from_millis(200);
/// A task that has waited so long for cores goes back, since another worker may have some.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct Floor {
    node: Arc<Node>,
    shifts: BTreeMap<ShiftId, Shift>,
    last_shift: u64,
    attendance: BTreeMap<Posting, Attendance>,
    orphans: Orphans,
    free_gpus: Vec<u32>,
    last_charged: Instant,
    logs_forwarded: Instant,
    pub longest_task: Duration,
    is_draining: bool,
    /// Why the running tasks were killed.
    abortion: Option<String>,
    /// Why it cannot work for the one run of a `levada run`.
    refusal: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Attendance {
    Present,
    Absent { until: Instant },
    Over,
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
            last_charged: Instant::now(),
            logs_forwarded: Instant::now(),
            longest_task: Duration::ZERO,
            is_draining: false,
            abortion: None,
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

    /// Joins each run that it is not in yet.
    pub fn take_up(&mut self, lobbies: &Lobbies) {
        let (now, postings) = (Instant::now(), Vec::from_iter(lobbies.postings()));
        self.attendance
            .retain(|own, it| *it == Attendance::Present || postings.iter().any(|it| it.0 == *own));
        for (posting, invitation) in postings {
            let may_join = match self.attendance.get(&posting) {
                Some(Attendance::Absent { until }) => now >= *until,
                known => known.is_none(),
            };
            // One that is draining only comes to hand over what it runs.
            if !may_join || (self.is_draining && self.shifts.values().all(Shift::is_open)) {
                continue;
            }
            let is_replaced = |own: Posting| own.run == posting.run && own.epoch < posting.epoch;
            for shift in
                self.shifts.values_mut().filter(|it| it.is_open() && is_replaced(it.posting))
            {
                shift.hang_up();
                shift.close();
                self.orphans.adopt_all_of(shift);
            }
            self.last_shift += 1;
            let (node, id, invitation) =
                (self.node.clone(), ShiftId(self.last_shift), invitation.clone());
            if link::spawn("session", move || session::attend(node, id, posting, invitation))
                .is_ok()
            {
                self.attendance.insert(posting, Attendance::Present);
            }
        }
    }

    pub fn handle(&mut self, event: Event) {
        let node = self.node.clone();
        match event {
            Event::Prepared(id, shift) => self.begin(id, *shift),
            Event::Ended(id, posting, refusal) => self.end(id, posting, refusal),
            Event::Task(id, task, _) if task.errand == Errand::Collect => self.collect(id, task),
            Event::Task(id, task, inputs) => {
                match self.shifts.get_mut(&id).filter(|it| it.is_open()) {
                    Some(shift) if self.is_draining => shift.give_back(task.id, &node.depot),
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

    fn begin(&mut self, id: ShiftId, mut shift: Shift) {
        let signatures = &shift.prepared.signatures;
        let (mut claims, held) = self.orphans.offer(signatures);
        for old in self.shifts.values().filter(|old| !old.is_open() && !old.is_dismissed) {
            for (&task, running) in &old.running {
                if signatures.contains(&running.signature) {
                    claims.extend(&running.fingerprints);
                } else if old.posting.epoch == 0 || old.posting.run == shift.posting.run {
                    old.prepared.worker.cancel(running.slot, task);
                }
            }
        }
        let (differences, has_project) =
            (shift.prepared.differences.clone(), shift.prepared.has_project);
        let listed = held.iter().map(|pin| **pin).collect();
        held.into_iter().for_each(|pin| shift.lend(pin));
        shift.send(ToHub::Ready(Ready { differences, claims, held: listed, has_project }));
        if self.is_draining {
            shift.send(ToHub::Leaving);
        }
        (self.node.log)(&format!(
            "working on run {} of {}",
            shift.posting.run.0, shift.prepared.plan.name
        ));
        self.shifts.insert(id, shift);
    }

    fn end(&mut self, id: ShiftId, posting: Posting, refusal: Option<String>) {
        let mut is_over =
            refusal.is_some() || self.attendance.get(&posting) == Some(&Attendance::Over);
        if let Some(shift) = self.shifts.get_mut(&id) {
            is_over |= shift.is_dismissed;
            shift.close();
            if !shift.is_dismissed {
                self.orphans.adopt_all_of(shift);
            }
        }
        let absent = Attendance::Absent { until: Instant::now() + REJOIN };
        self.attendance.insert(posting, if is_over { Attendance::Over } else { absent });
        refusal.into_iter().for_each(|why| self.refuse(posting, why));
    }

    fn refuse(&mut self, posting: Posting, why: String) {
        let why = format!("this worker cannot work on run {}: {why}", posting.run.0);
        match posting.epoch {
            0 => (self.is_draining, self.refusal) = (true, Some(why)),
            _ => (self.node.log)(&why),
        }
    }

    /// For a fault of this machine, such as a full disk.
    fn break_down(&mut self, id: ShiftId, why: String) {
        let Some(mut shift) = self.shifts.remove(&id) else { return };
        shift.send(ToHub::Refusal(why.clone()));
        self.free_gpus.extend(shift.running.values_mut().flat_map(|it| it.gpus.drain(..)));
        self.attendance.insert(shift.posting, Attendance::Over);
        self.refuse(shift.posting, why);
    }

    fn obey(&mut self, id: ShiftId, message: ToWorker) {
        let (Some(shift), depot) = (self.shifts.get_mut(&id), &self.node.depot) else { return };
        match message {
            ToWorker::Cancel(task) => {
                shift
                    .running
                    .get(&task)
                    .into_iter()
                    .for_each(|it| shift.prepared.worker.cancel(it.slot, task));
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
                shift.send(ToHub::Answer(shift.prepared.worker.holds(step, &fact)))
            }
            ToWorker::End(_) => {
                let posting = shift.posting;
                let is_of_run =
                    |it: &&mut Shift| it.posting.run == posting.run || it.posting.epoch == 0;
                for shift in self.shifts.values_mut().filter(is_of_run) {
                    shift.is_dismissed = true;
                    shift.cancel_running();
                    shift.lent.drain().for_each(|(digest, _)| depot.give_up(digest));
                }
            }
            ToWorker::Order(_) | ToWorker::Send { .. } => {}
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
        let Some(shift) = self.shifts.get_mut(&id) else { return };
        let Some(running) = shift.running.remove(&task) else { return };
        self.free_gpus.extend(running.gpus);
        self.longest_task = self.longest_task.max(running.since.elapsed());
        shift.idle_slots.push(running.slot);
        shift.share.note_end(running.needs.cpus);
        if let Some(why) =
            self.abortion.as_ref().filter(|_| outcome.attempts.len() < running.fingerprints.len())
        {
            let started =
                UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(running.since.elapsed());
            let (started, nanos) =
                (started.as_micros() as u64, running.since.elapsed().as_nanos() as u64);
            let result = Err(Failure::new(Cause::WorkerLost, why.clone()));
            outcome.attempts.push(Attempt { started, nanos, peak_memory: 0, log: None, result });
        }
        let done = Done::new(running.signature, running.fingerprints, outcome, pins);
        if shift.is_open() {
            return shift.report(task, keep, done, &self.node.depot);
        } else if !shift.is_dismissed {
            self.orphans.adopt(done);
        }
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
        self.shifts.values_mut().for_each(|shift| shift.give_back_waiting(depot, is_overdue));
        if self.logs_forwarded.elapsed() >= levada_worker::log::LIVE_PERIOD {
            self.logs_forwarded = Instant::now();
            self.shifts.values_mut().for_each(Shift::forward_live_logs);
        }
        self.orphans.expire();
        depot.tidy();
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

    /// The same, but what it runs is killed and reported as lost.
    pub fn abort(&mut self, why: String) {
        self.drain("it must stop");
        self.shifts.values().for_each(Shift::cancel_running);
        self.abortion = Some(why);
    }
}
