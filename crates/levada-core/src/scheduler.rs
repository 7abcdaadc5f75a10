//! Queues of activations, and their batching onto slots: the deepest step first.

use crate::rebuilding::Recipe;
use crate::routing::Address;
use levada_model::{Activation, Key, Plan, Report, StepId, Task, TaskId};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// What a batch should take. Long enough to hide the handing over, short enough to lose little.
const BATCH_TIME: Duration = Duration::from_millis(20);
/// A batch that turns out slower than its step's history gives back what it has not started.
const BATCH_BUDGET: Duration = Duration::from_millis(100);
const BATCH_ACTIVATIONS: usize = 1024;
const BATCH_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub cpus: u32,
    pub memory: u64,
    pub gpus: u32,
}

/// An activation that has to be executed.
pub struct Job {
    pub activation: Activation,
    pub ticket: Ticket,
}

#[derive(Clone)]
pub struct Ticket {
    pub at: Address,
    pub failed_attempts: u32,
    /// Set aside in place of the step's `memory`, since an attempt ran out.
    pub more_memory: Option<u64>,
    /// It was reused, but its dropped outputs are needed.
    pub rebuilds: Option<Arc<Recipe>>,
}

impl Job {
    pub fn new(at: Address, activation: Activation) -> Self {
        Self {
            activation,
            ticket: Ticket { at, failed_attempts: 0, more_memory: None, rebuilds: None },
        }
    }
}

pub struct Running {
    pub id: TaskId,
    pub step: StepId,
    pub first_key: Key,
    pub tickets: Vec<Ticket>,
}

struct Queue {
    jobs: VecDeque<Job>,
    needs: Capacity,
    batch_size: usize,
    running: u64,
    /// How many retries are not yet due.
    delayed: usize,
}

pub struct Scheduler {
    queues: Vec<Queue>,
    /// The steps whose queues hold something.
    waiting: BTreeSet<StepId>,
    /// A queue of this length keeps all slots busy until it is refilled.
    window: usize,
    slots: Vec<Option<Running>>,
    /// The last to fall idle goes first: it holds the inputs of what follows its batch.
    idle_slots: Vec<usize>,
    free_cpus: u32,
    free_memory: u64,
    free_gpus: Vec<u32>,
    next_task: u64,
    pub capacity: Capacity,
    now: Duration,
    /// Retries, by when they are due.
    delayed: BTreeMap<Duration, Vec<Job>>,
}

impl Scheduler {
    pub fn new(plan: &Plan, capacity: Capacity) -> Self {
        // A step that asks for more than there is gets all of it.
        let queue = |step: &levada_model::plan::Step| Queue {
            jobs: VecDeque::new(),
            needs: Capacity {
                cpus: step.settings.cpus.clamp(1, capacity.cpus),
                memory: step.settings.memory.unwrap_or(0).min(capacity.memory),
                gpus: step.settings.gpus.min(capacity.gpus),
            },
            batch_size: 1,
            running: 0,
            delayed: 0,
        };
        let slots = capacity.cpus as usize;
        Self {
            queues: plan.steps.iter().map(queue).collect(),
            waiting: BTreeSet::new(),
            window: BATCH_ACTIVATIONS * (slots.min(64) + 1),
            slots: (0..slots).map(|_| None).collect(),
            idle_slots: (0..slots).rev().collect(),
            free_cpus: capacity.cpus,
            free_memory: capacity.memory,
            free_gpus: (0..capacity.gpus).rev().collect(),
            next_task: 0,
            capacity,
            now: Duration::ZERO,
            delayed: BTreeMap::new(),
        }
    }

    pub fn enqueue(&mut self, job: Job) {
        self.queue_for(&job).push_back(job);
    }

    /// For what was handed out before, and so has waited longest.
    pub fn requeue(&mut self, job: Job) {
        self.queue_for(&job).push_front(job);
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
        self.delayed.keys().next().copied()
    }

    fn queue_for(&mut self, job: &Job) -> &mut VecDeque<Job> {
        let step = job.ticket.at.step;
        let jobs = &mut self.queues[step.index()].jobs;
        if jobs.is_empty() {
            self.waiting.insert(step);
        }
        jobs
    }

    /// Takes the next batch that there is room for.
    pub fn next_batch(&mut self) -> Option<Vec<Job>> {
        // Work that lacks cores or memory is not overtaken, or it might wait for ever.
        let has_gpus =
            |step: &&StepId| self.queues[step.index()].needs.gpus as usize <= self.free_gpus.len();
        let step = *self.waiting.iter().rev().find(has_gpus)?;
        let queue = &mut self.queues[step.index()];
        let more_memory = queue.jobs.front()?.ticket.more_memory;
        if queue.needs.cpus > self.free_cpus
            || more_memory.unwrap_or(queue.needs.memory) > self.free_memory
        {
            return None;
        }
        let share = queue.jobs.len().div_ceil((self.free_cpus / queue.needs.cpus) as usize);
        let mut bytes = 0;
        let fits = |job: &&Job| {
            let had_room = bytes < BATCH_BYTES;
            bytes += job.activation.input_size();
            had_room && job.ticket.more_memory == more_memory
        };
        let length = queue.jobs.iter().take(queue.batch_size.min(share)).take_while(fits).count();
        let batch = queue.jobs.drain(..length).collect();
        if queue.jobs.is_empty() {
            self.waiting.remove(&step);
        }
        Some(batch)
    }

    /// Gives a slot to what [`Scheduler::next_batch`] has just returned, or to a part of it.
    pub fn start(&mut self, batch: Vec<Job>, keep: bool) -> Option<Task> {
        let first = batch.first()?;
        let (step, first_key) = (first.ticket.at.step, first.activation.key.clone());
        let slot = self.idle_slots.pop()?;
        let queue = &mut self.queues[step.index()];
        queue.running += batch.len() as u64;
        let Capacity { cpus, memory, gpus } = queue.needs;
        let memory = first.ticket.more_memory.unwrap_or(memory);
        self.free_cpus -= cpus;
        self.free_memory -= memory;
        let gpus = self.free_gpus.split_off(self.free_gpus.len() - gpus as usize);
        self.next_task += 1;
        let id = TaskId(self.next_task);
        let (activations, tickets) =
            batch.into_iter().map(|job| (job.activation, job.ticket)).unzip();
        self.slots[slot] = Some(Running { id, step, first_key, tickets });
        let memory = (memory > 0).then_some(memory);
        Some(Task { id, step, slot, activations, budget: BATCH_BUDGET, keep, cpus, memory, gpus })
    }

    /// Frees the task's slot and returns its tickets, unless the report is a late or second one.
    pub fn finish(&mut self, report: &Report) -> Option<Vec<Ticket>> {
        let task = &report.task;
        let running = self.slots.get_mut(task.slot)?.take_if(|running| running.id == task.id)?;
        let queue = &mut self.queues[task.step.index()];
        queue.running -= running.tickets.len() as u64;
        self.free_cpus += queue.needs.cpus;
        self.free_memory += task.memory.unwrap_or(0);
        self.free_gpus.extend(&task.gpus);
        self.idle_slots.push(task.slot);
        let nanos: u64 = report.attempts.iter().map(|attempt| attempt.nanos).sum();
        if let Some(each) = nanos.checked_div(report.attempts.len() as u64) {
            let fitting = (BATCH_TIME.as_nanos() / u128::from(each.max(1))) as usize;
            queue.batch_size = fitting.clamp(1, (queue.batch_size * 8).min(BATCH_ACTIVATIONS));
        }
        Some(running.tickets)
    }

    pub fn abandon(&mut self) {
        self.slots.fill_with(|| None);
        self.idle_slots = (0..self.slots.len()).collect();
        self.queues.iter_mut().for_each(|queue| queue.running = 0);
    }

    pub fn is_saturated(&self, step: StepId) -> bool {
        let queue = &self.queues[step.index()];
        queue.jobs.len() + queue.delayed >= self.window
    }

    pub fn is_idle(&self) -> bool {
        self.idle_slots.len() == self.slots.len()
    }

    /// How many of a step's activations are queued, and how many are with a slot.
    pub fn load(&self, step: StepId) -> (u64, u64) {
        let queue = &self.queues[step.index()];
        (queue.jobs.len() as u64, queue.running)
    }

    pub fn running(&self) -> impl Iterator<Item = (usize, &Running)> {
        self.slots.iter().enumerate().filter_map(|(slot, task)| Some((slot, task.as_ref()?)))
    }
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::routing::FrameId;
    use levada_model::plan::{Settings, Step};
    use levada_model::record::{Attempt, Outputs};

    pub fn job(step: u32) -> Job {
        let at = Address { step: StepId(step), round: 0, frame: FrameId::ROOT };
        Job::new(at, Activation::default())
    }

    /// `needs` has each step's cores and GPUs. There is one GPU.
    fn scheduler(cpus: u32, needs: &[(u32, u32)], jobs: &[u32]) -> Scheduler {
        let step = |&(cpus, gpus)| Step {
            settings: Settings { cpus, gpus, ..Settings::default() },
            ..Step::default()
        };
        let plan = Plan { steps: needs.iter().map(step).collect(), ..Plan::default() };
        let mut scheduler = Scheduler::new(&plan, Capacity { cpus, memory: 1 << 30, gpus: 1 });
        jobs.iter().for_each(|&step| scheduler.enqueue(job(step)));
        scheduler
    }

    fn start(scheduler: &mut Scheduler) -> Option<Task> {
        let batch = scheduler.next_batch()?;
        scheduler.start(batch, true)
    }

    fn steps_started(scheduler: &mut Scheduler) -> Vec<u32> {
        std::iter::from_fn(|| start(scheduler)).map(|task| task.step.0).collect()
    }

    fn report(task: Task, nanos: u64) -> Report {
        let result = Ok(Outputs::new());
        let attempt = Attempt { started: 0, nanos, peak_memory: 0, log: None, result };
        Report { attempts: vec![attempt; task.activations.len()], task, observed: Vec::new() }
    }

    #[test]
    fn the_deepest_step_goes_first() {
        assert_eq!(steps_started(&mut scheduler(3, &[(1, 0); 3], &[0, 0, 2, 1])), [2, 1, 0]);
    }

    #[test]
    fn work_is_overtaken_when_it_lacks_gpus_but_not_cores() {
        assert_eq!(steps_started(&mut scheduler(3, &[(1, 0), (2, 0)], &[0, 1, 1])), [1]);
        assert_eq!(steps_started(&mut scheduler(3, &[(1, 0), (1, 1)], &[0, 1, 1])), [1, 0]);
    }

    #[test]
    fn batches_grow_while_quick_and_shrink_when_slow() {
        let mut scheduler = scheduler(1, &[(1, 0)], &[0; 1000]);
        let sizes = [1_000, 1_000, 10_000_000, 1_000_000_000, 0].map(|nanos| {
            let task = start(&mut scheduler).unwrap();
            scheduler.finish(&report(task, nanos)).unwrap().len()
        });
        assert_eq!(sizes, [1, 8, 64, 2, 1]);
    }

    #[test]
    fn a_second_report_frees_nothing() {
        let mut scheduler = scheduler(1, &[(1, 0)], &[0, 0]);
        let first = report(start(&mut scheduler).unwrap(), 1);
        assert!(scheduler.finish(&first).is_some());
        assert_eq!(steps_started(&mut scheduler), [0]);
        assert!(scheduler.finish(&first).is_none() && !scheduler.is_idle());
    }

    #[test]
    fn a_retry_waits_for_its_alarm() {
        let mut scheduler = scheduler(1, &[(1, 0)], &[]);
        scheduler.set_time(Duration::from_secs(1));
        scheduler.delay(job(0), Duration::from_secs(2));
        scheduler.set_time(Duration::from_secs(2));
        assert!(start(&mut scheduler).is_none());
        assert_eq!(scheduler.next_alarm(), Some(Duration::from_secs(3)));
        scheduler.set_time(Duration::from_secs(3));
        assert_eq!(steps_started(&mut scheduler), [0]);
    }
}
