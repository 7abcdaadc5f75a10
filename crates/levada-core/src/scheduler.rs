//! Batching queued activations onto workers' slots: by priority and depth, near their inputs.

mod advising;
mod picking;
mod staffing;
#[cfg(test)]
pub mod tests;
mod waiting;

use crate::placement::{self, Placement};
use crate::queue::{BATCH_ACTIVATIONS, End, Job, Lane, Queue, Ticket};
use crate::roster::Roster;
use levada_model::fleet::{Capacity, Offer, WorkerId};
use levada_model::{Errand, Key, Plan, Report, StepId, Task, TaskId};
use picking::{Attention, Pick};
use std::collections::BTreeMap;
use std::time::Duration;
use waiting::Waiting;

/// A batch that turns out slower than its step's history gives back what it has not started.
const BATCH_BUDGET: Duration = Duration::from_millis(100);
/// Bounds a step's queue while urgent work is expected, which may never come.
const URGENT_WINDOW: usize = 100_000;

#[derive(Clone, Copy, Debug)]
pub enum Machines {
    /// This one alone.
    Local(Capacity),
    /// Workers that come and go. If they can be asked for, `largest` is the most that one can have.
    Fleet { largest: Option<Capacity> },
}

pub struct Running {
    pub id: TaskId,
    pub step: StepId,
    pub worker: WorkerId,
    pub first_key: Key,
    pub tickets: Vec<Ticket>,
    /// What is set aside for it, stated or learned.
    memory: u64,
}

#[derive(Default)]
pub struct Scheduler {
    queues: Vec<Queue>,
    /// The steps whose queues hold something.
    waiting: Waiting,
    /// A queue of this length keeps all slots busy until it is refilled.
    window: usize,
    slots: Vec<Option<Running>>,
    /// The last to fall idle goes first: it holds the inputs of what follows its batch.
    idle_slots: Vec<usize>,
    pub roster: Roster,
    attention: Attention,
    /// `None` on one machine.
    placement: Option<Placement>,
    largest: Option<Capacity>,
    /// Queues take up to `URGENT_WINDOW` until it has come, since it may lie at the end of the inputs.
    expects_urgent_work: bool,
    has_had_urgent_work: bool,
    /// The first step whose learned memory left cores idle, with that memory.
    pub first_crowded: Option<(StepId, u64)>,
    next_task: u64,
    now: Duration,
    /// Retries, by when they are due.
    delayed: BTreeMap<Duration, Vec<Job>>,
}

impl Scheduler {
    pub fn new(plan: &Plan, machines: Machines) -> Self {
        let queues = plan.steps.iter().map(Queue::new).collect();
        let waiting = Waiting::new(plan.steps.len());
        let mut scheduler = Self { queues, waiting, ..Self::default() };
        match machines {
            Machines::Local(capacity) => {
                scheduler.queues.iter_mut().for_each(|queue| queue.site = None);
                scheduler.join(WorkerId(0), &Offer { capacity, ..Offer::default() });
            }
            Machines::Fleet { largest } => {
                (scheduler.placement, scheduler.largest) = (Some(Placement::new(plan)), largest);
                scheduler.take_stock();
            }
        }
        scheduler
    }

    pub fn is_fleet(&self) -> bool {
        self.placement.is_some()
    }

    /// On one machine a batch is cheap to hand over, so a longer one would only take more memory.
    fn longest_batch(&self) -> usize {
        if self.is_fleet() { BATCH_ACTIVATIONS } else { BATCH_ACTIVATIONS / 2 }
    }

    pub fn is_claimed(&self, job: &Job) -> bool {
        let claims = self.placement.as_ref().map(|placement| &placement.claims);
        claims.is_some_and(|claims| claims.contains_key(&job.activation.fingerprint))
    }

    pub fn second_opinion(&self, job: &Job, suspect: WorkerId) -> Option<WorkerId> {
        let queue = &self.queues[job.ticket.at.step.index()];
        placement::second_opinion(job, suspect, queue, &self.roster)
    }

    pub fn most_memory(&self, step: StepId) -> u64 {
        self.queues[step.index()].ceiling.memory
    }

    pub fn enqueue(&mut self, job: Job) {
        self.add(job, End::Back);
    }

    /// For what was handed out before, and so has waited longest.
    pub fn requeue(&mut self, job: Job) {
        self.add(job, End::Front);
    }

    fn add(&mut self, mut job: Job, end: End) {
        let step = job.ticket.at.step;
        let queue = &mut self.queues[step.index()];
        let lane = match &self.placement {
            Some(placement) => placement.lane_for(&mut job, queue, &self.roster, self.now),
            None => Lane::Any,
        };
        let lane = match (lane, job.ticket.rank) {
            (Lane::Any | Lane::Near(_) | Lane::Group(_), Some(rank)) => Lane::Urgent(rank),
            _ => lane,
        };
        self.has_had_urgent_work |= job.ticket.rank.is_some();
        if queue.push(lane, job, end) {
            self.attention.notice(lane, queue);
        }
        self.waiting.note(step, queue.len, self.roster.cpus());
    }

    /// Takes up to so many jobs from the front of a lane.
    fn take(&mut self, step: StepId, lane: Lane, count: usize) -> Vec<Job> {
        let queue = &mut self.queues[step.index()];
        let jobs = queue.take(lane, count);
        self.waiting.note(step, queue.len, self.roster.cpus());
        // The jobs in that lane are all alike to a worker that looks for work.
        if lane != Lane::Any || queue.lane(lane).is_none() {
            self.attention.notice(lane, queue);
        }
        jobs
    }

    pub fn delay(&mut self, job: Job, wait: Duration) {
        self.queues[job.ticket.at.step.index()].delayed += 1;
        self.delayed.entry(self.now + wait).or_default().push(job);
    }

    pub fn set_time(&mut self, now: Duration) {
        self.now = now;
        while let Some(due) = self.delayed.first_entry().filter(|due| *due.key() <= now) {
            for job in due.remove() {
                self.queues[job.ticket.at.step.index()].delayed -= 1;
                self.requeue(job);
            }
        }
    }

    pub fn next_alarm(&self) -> Option<Duration> {
        let release = self.next_release().filter(|_| self.roster.free_cpus() > 0);
        self.delayed.keys().next().copied().into_iter().chain(release).min()
    }

    /// Gives a slot to what [`Scheduler::next_batch`] has just returned, or to a part of it.
    pub fn start(&mut self, pick: Pick, batch: Vec<Job>, keep: bool) -> Option<Task> {
        let Pick { step, errand, worker, needs, learned, .. } = pick;
        let first_key = batch.first()?.activation.key.clone();
        let memory = needs.memory.max(learned);
        let gpus = self.roster.reserve(worker, Capacity { memory, ..needs })?;
        if learned > needs.memory {
            self.note_learned(step, worker, learned);
        }
        let slot = self.idle_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.queues[step.index()].running += batch.len() as u64;
        self.next_task += 1;
        let (id, budget, cpus) = (TaskId(self.next_task), BATCH_BUDGET, needs.cpus);
        let (activations, tickets) =
            batch.into_iter().map(|job| (job.activation, job.ticket)).unzip();
        self.slots[slot] = Some(Running { id, step, worker, first_key, tickets, memory });
        // A step that sized itself by what was learned of it would change what is learned.
        let memory = (needs.memory > 0).then_some(needs.memory);
        Some(Task { id, step, worker, slot, errand, activations, budget, keep, cpus, memory, gpus })
    }

    /// Frees the task's slot and returns its tickets, unless the report is a late or second one.
    pub fn finish(&mut self, report: &Report) -> Option<Vec<Ticket>> {
        let Report { task, attempts, .. } = report;
        let running = self.slots.get_mut(task.slot)?.take_if(|running| running.id == task.id)?;
        self.idle_slots.push(task.slot);
        let was_willing = !attempts.is_empty() || task.errand == Errand::Collect;
        self.roster.free(task, running.memory, was_willing);
        self.look_after(task.worker, was_willing);
        if let Some(placement) = &mut self.placement {
            placement.note_outputs(report);
            match task.errand {
                // With no attempt, the worker turned out not to have the first.
                Errand::Collect => (task.activations.iter().take(attempts.len().max(1)))
                    .for_each(|it| _ = placement.claims.remove(&it.fingerprint)),
                Errand::RunNext if attempts.is_empty() => placement.note_inputs(task),
                _ => {}
            }
        }
        let queue = &mut self.queues[task.step.index()];
        queue.running -= running.tickets.len() as u64;
        if !attempts.last().is_some_and(crate::blaming::is_loss) {
            queue.measure(attempts);
        }
        Some(running.tickets)
    }

    pub fn abandon(&mut self) {
        self.slots.clear();
        self.idle_slots.clear();
        self.queues.iter_mut().for_each(|queue| queue.running = 0);
    }

    pub fn is_saturated(&self, step: StepId) -> bool {
        let queue = &self.queues[step.index()];
        let length = queue.len + queue.delayed;
        length >= self.window && (!self.expects_urgent_work || length >= URGENT_WINDOW)
    }

    pub fn is_idle(&self) -> bool {
        self.idle_slots.len() == self.slots.len()
    }

    pub fn has_queued(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// How many of a step's activations are queued, and how many are with a slot.
    pub fn load(&self, step: StepId) -> (u64, u64) {
        let queue = &self.queues[step.index()];
        (queue.len as u64, queue.running)
    }

    pub fn running(&self) -> impl Iterator<Item = (usize, &Running)> {
        self.slots.iter().enumerate().filter_map(|(slot, task)| Some((slot, task.as_ref()?)))
    }
}

impl Running {
    pub fn cancel(&self, slot: usize) -> crate::Effect {
        crate::Effect::Cancel { worker: self.worker, slot, task: self.id }
    }
}
