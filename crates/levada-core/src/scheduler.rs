//! Batching queued activations onto workers' slots: the deepest step first, near its inputs.

use crate::placement::{self, Placement};
use crate::queue::{Job, Lane, Queue, Ticket};
use crate::roster::{Member, Roster};
use levada_model::fleet::{Capacity, Demand, Offer, WorkerId};
use levada_model::record::Cause;
use levada_model::{Errand, Key, Plan, Report, StepId, Task, TaskId};
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// What a batch should take. Long enough to hide the handing over, short enough to lose little.
const BATCH_TIME: Duration = Duration::from_millis(20);
/// A batch that turns out slower than its step's history gives back what it has not started.
const BATCH_BUDGET: Duration = Duration::from_millis(100);
const BATCH_ACTIVATIONS: usize = 1024;
const BATCH_BYTES: u64 = 4 << 20;
/// Fewer bytes arrive too quickly to be worth fetching ahead.
const PREFETCH_BYTES: u64 = 1 << 20;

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
}

/// Where the next batch comes from, and where it goes.
#[derive(Clone, Copy)]
pub struct Pick {
    pub step: StepId,
    pub errand: Errand,
    lane: Lane,
    worker: WorkerId,
    needs: Capacity,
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
    pub roster: Roster,
    /// `None` on one machine.
    placement: Option<Placement>,
    largest: Option<Capacity>,
    next_task: u64,
    now: Duration,
    /// Retries, by when they are due.
    delayed: BTreeMap<Duration, Vec<Job>>,
}

impl Scheduler {
    pub fn new(plan: &Plan, machines: Machines) -> Self {
        let mut scheduler = Self {
            queues: plan.steps.iter().map(Queue::new).collect(),
            waiting: BTreeSet::new(),
            window: 0,
            slots: Vec::new(),
            idle_slots: Vec::new(),
            roster: Roster::default(),
            placement: None,
            largest: None,
            next_task: 0,
            now: Duration::ZERO,
            delayed: BTreeMap::new(),
        };
        match machines {
            Machines::Local(capacity) => {
                scheduler.queues.iter_mut().for_each(|queue| queue.site = None);
                scheduler.roster.join(WorkerId(0), &Offer { capacity, ..Offer::default() });
            }
            Machines::Fleet { largest } => {
                (scheduler.placement, scheduler.largest) = (Some(Placement::new(plan)), largest)
            }
        }
        scheduler.rearrange();
        scheduler
    }

    pub fn is_fleet(&self) -> bool {
        self.placement.is_some()
    }

    pub fn join(&mut self, worker: WorkerId, offer: &Offer) {
        self.roster.join(worker, offer);
        if let Some(placement) = &mut self.placement {
            placement.claims.extend(offer.claims.iter().map(|&claim| (claim, worker)));
            offer.held.iter().for_each(|held| placement.note(held.digest, worker));
        }
        self.rearrange();
    }

    /// It gets no more work. What it has comes back in reports.
    pub fn leave(&mut self, worker: WorkerId) {
        self.roster.close(worker);
        self.placement.iter_mut().for_each(|it| it.claims.retain(|_, by| *by != worker));
        self.rearrange();
    }

    fn rearrange(&mut self) {
        self.window = BATCH_ACTIVATIONS * (self.roster.cpus().min(64) + 1);
        self.placement.iter_mut().for_each(Placement::forget_groups);
        let is_fleet = self.is_fleet();
        for queue in &mut self.queues {
            let asked = queue.asked;
            let present = self.roster.open().filter(|(_, member)| queue.is_at_site_of(member));
            let possible = present.map(|(_, member)| member.capacity).chain(self.largest);
            // In a fleet, one that has the GPUs may yet come.
            let best = (possible.filter(|it| it.gpus >= asked.gpus || !is_fleet))
                .max_by_key(|it| (it.covers(asked), it.memory, it.cpus));
            queue.ceiling = best.unwrap_or(Capacity { memory: u64::MAX >> 2, ..asked });
        }
        for step in std::mem::take(&mut self.waiting) {
            self.queues[step.index()].take_all().for_each(|job| self.enqueue(job));
        }
    }

    pub fn is_claimed(&self, job: &Job) -> bool {
        self.placement
            .as_ref()
            .is_some_and(|it| it.claims.contains_key(&job.activation.fingerprint))
    }

    pub fn second_opinion(&self, job: &Job, suspect: WorkerId) -> Option<WorkerId> {
        let queue = &self.queues[job.ticket.at.step.index()];
        placement::second_opinion(job, suspect, queue, &self.roster)
    }

    pub fn most_memory(&self, step: StepId) -> u64 {
        self.queues[step.index()].ceiling.memory
    }

    pub fn enqueue(&mut self, mut job: Job) {
        self.lane_for(&mut job).push_back(job);
    }

    /// For what was handed out before, and so has waited longest.
    pub fn requeue(&mut self, mut job: Job) {
        self.lane_for(&mut job).push_front(job);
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

    fn lane_for(&mut self, job: &mut Job) -> &mut std::collections::VecDeque<Job> {
        let step = job.ticket.at.step;
        let queue = &mut self.queues[step.index()];
        if queue.len == 0 {
            self.waiting.insert(step);
        }
        let placed =
            self.placement.as_mut().map(|it| it.lane_for(job, queue, &self.roster, self.now));
        queue.grow(placed.unwrap_or(Lane::Any))
    }

    /// Takes the next batch that there is room for.
    pub fn next_batch(&mut self) -> Option<(Pick, Vec<Job>)> {
        let pick = self.pick()?;
        let queue = &mut self.queues[pick.step.index()];
        let jobs = queue.lane(pick.lane)?;
        let takers = self.roster.open().filter(|&(id, member)| match pick.lane {
            Lane::Any | Lane::Large => queue.is_at_site_of(member),
            _ => id == pick.worker,
        });
        let slots: i64 =
            takers.map(|(_, it)| it.free_cpus.max(0) / i64::from(pick.needs.cpus)).sum();
        let share = jobs.len().div_ceil(slots.max(1) as usize);
        let (mut bytes, more_memory) = (0, jobs.front()?.ticket.more_memory);
        let fits = |job: &&Job| {
            let had_room = bytes < BATCH_BYTES;
            bytes += job.activation.input_size();
            had_room && job.ticket.more_memory == more_memory
        };
        let length = jobs.iter().take(queue.batch_size.min(share)).take_while(fits).count();
        let batch = queue.take(pick.lane, length);
        if queue.len == 0 {
            self.waiting.remove(&pick.step);
        }
        Some((pick, batch))
    }

    fn pick(&self) -> Option<Pick> {
        self.waiting.first()?;
        let mut with_room = self.roster.open().filter(|(_, member)| member.free_cpus > 0);
        let fitting =
            |pick: Option<Pick>| pick.filter(|it| self.roster[it.worker].has_room_for(it.needs));
        let own = with_room.clone().find_map(|(id, member)| fitting(self.own_work(id, member)));
        let placement = self.placement.as_ref();
        own.or_else(|| {
            placement?;
            with_room.find_map(|(id, member)| fitting(self.others_work(id, member)))
        })
        .or_else(|| self.work_ahead(placement?))
    }

    /// Work that lacks cores or memory is not overtaken, or it might wait for ever.
    fn own_work(&self, worker: WorkerId, member: &Member) -> Option<Pick> {
        let steps = || self.waiting.iter().rev().copied();
        let in_lane = |step, lane| self.front(step, lane, worker, member);
        let lanes = [Lane::SecondOpinion(worker), Lane::Large, Lane::Near(worker), Lane::Any];
        let claimed = self
            .placement
            .as_ref()
            .and_then(|_| steps().find_map(|step| in_lane(step, Lane::Claimed(worker))));
        claimed.or_else(|| steps().find_map(|step| lanes.iter().find_map(|&it| in_lane(step, it))))
    }

    /// What has waited long enough for a worker that is nearer to it.
    fn others_work(&self, worker: WorkerId, member: &Member) -> Option<Pick> {
        self.waiting.iter().rev().find_map(|&step| {
            let mut overdue = (self.queues[step.index()].fronts()).filter(|(lane, job)| {
                matches!(lane, Lane::Near(_)) && job.ticket.free_at <= self.now
            });
            overdue.find_map(|(lane, _)| self.front(step, lane, worker, member))
        })
    }

    /// One task more than a worker has room for, if that saves a wait for its inputs. Near the end
    /// of a queue, another worker might be free sooner.
    fn work_ahead(&self, placement: &Placement) -> Option<Pick> {
        let cpus = self.roster.cpus();
        let mut full = self.roster.open().filter(|(_, it)| it.free_cpus == 0 && it.takes_ahead);
        full.find_map(|(worker, member)| {
            let pick = self.own_work(worker, member)?;
            let queue = &self.queues[pick.step.index()];
            let bytes = placement.bytes_to_fetch(queue.lane(pick.lane)?.front()?, worker);
            let is_worth = pick.errand == Errand::Run && pick.needs.gpus == 0;
            (is_worth && queue.len >= cpus && bytes >= PREFETCH_BYTES)
                .then_some(Pick { errand: Errand::RunNext, ..pick })
        })
    }

    fn front(&self, step: StepId, lane: Lane, worker: WorkerId, member: &Member) -> Option<Pick> {
        let queue = &self.queues[step.index()];
        let ticket = &queue.lane(lane)?.front()?.ticket;
        let needs = queue.needs(ticket.more_memory);
        if lane == Lane::Claimed(worker) {
            let cpus = needs.cpus.min(member.capacity.cpus);
            let needs = Capacity { cpus, ..Capacity::default() };
            return Some(Pick { step, errand: Errand::Collect, lane, worker, needs });
        }
        (queue.suits(member, ticket) && needs.gpus as usize <= member.free_gpus.len())
            .then_some(Pick { step, errand: Errand::Run, lane, worker, needs })
    }

    /// Gives a slot to what [`Scheduler::next_batch`] has just returned, or to a part of it.
    pub fn start(&mut self, pick: Pick, batch: Vec<Job>, keep: bool) -> Option<Task> {
        let Pick { step, errand, worker, needs, .. } = pick;
        let first_key = batch.first()?.activation.key.clone();
        let gpus = self.roster.reserve(worker, needs)?;
        let slot = self.idle_slots.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() - 1
        });
        self.queues[step.index()].running += batch.len() as u64;
        self.next_task += 1;
        let (id, budget, cpus) = (TaskId(self.next_task), BATCH_BUDGET, needs.cpus);
        let (activations, tickets) =
            batch.into_iter().map(|job| (job.activation, job.ticket)).unzip();
        self.slots[slot] = Some(Running { id, step, worker, first_key, tickets });
        let memory = (needs.memory > 0).then_some(needs.memory);
        Some(Task { id, step, worker, slot, errand, activations, budget, keep, cpus, memory, gpus })
    }

    /// Frees the task's slot and returns its tickets, unless the report is a late or second one.
    pub fn finish(&mut self, report: &Report) -> Option<Vec<Ticket>> {
        let Report { task, attempts, .. } = report;
        let running = self.slots.get_mut(task.slot)?.take_if(|running| running.id == task.id)?;
        self.idle_slots.push(task.slot);
        self.roster.free(task, !attempts.is_empty());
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
        let nanos: u64 = attempts.iter().map(|attempt| attempt.nanos).sum();
        let last_failure = attempts.last().and_then(|attempt| attempt.result.as_ref().err());
        if last_failure.is_some_and(|failure| failure.cause == Cause::WorkerLost) {
            // Alone, an activation that brings its workers down is the only one to be blamed.
            queue.batch_size = 1;
        } else if let Some(each) = nanos.checked_div(attempts.len() as u64) {
            let fitting = (BATCH_TIME.as_nanos() / u128::from(each.max(1))) as usize;
            queue.batch_size = fitting.clamp(1, (queue.batch_size * 8).min(BATCH_ACTIVATIONS));
            queue.measured.0 += attempts.len() as u64;
            queue.measured.1 += Duration::from_nanos(nanos);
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
        queue.len + queue.delayed >= self.window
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

    pub fn demands(&self, plan: &Plan) -> Vec<Demand> {
        let mut demands = Vec::new();
        for (step, queue) in plan.steps.iter().zip(&self.queues) {
            let (count, time) = queue.measured;
            let demand = |more_memory, queued: usize, running| Demand {
                step: step.name.clone(),
                needs: queue.needs(more_memory),
                site: queue.site.clone(),
                queued: queued as u64,
                running,
                each: (count > 0).then(|| time.div_f64(count as f64)),
            };
            let large = queue.lane(Lane::Large);
            let usual = queue.len + queue.delayed - large.map_or(0, |jobs| jobs.len());
            demands.extend(
                (usual as u64 + queue.running > 0).then(|| demand(None, usual, queue.running)),
            );
            demands.extend(large.map(|jobs| demand(jobs[0].ticket.more_memory, jobs.len(), 0)));
        }
        demands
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

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::routing::{Address, FrameId};
    use levada_model::Activation;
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
        let mut scheduler =
            Scheduler::new(&plan, Machines::Local(Capacity { cpus, memory: 1 << 30, gpus: 1 }));
        jobs.iter().for_each(|&step| scheduler.enqueue(job(step)));
        scheduler
    }

    fn start(scheduler: &mut Scheduler) -> Option<Task> {
        let (pick, batch) = scheduler.next_batch()?;
        scheduler.start(pick, batch, true)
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
