//! Which worker gets which batch next, at a cost that does not grow with the number of workers.

use super::Scheduler;
use crate::queue::{BATCH_BYTES, Job, Lane, Queue};
use levada_model::fleet::{Capacity, WorkerId};
use levada_model::{Errand, StepId};
use std::time::Duration;

/// Fewer bytes arrive too quickly to be worth fetching ahead.
const PREFETCH_BYTES: u64 = 1 << 20;

/// Where the next batch comes from, and where it goes.
#[derive(Clone, Copy)]
pub struct Pick {
    pub step: StepId,
    pub errand: Errand,
    pub(super) lane: Lane,
    pub(super) worker: WorkerId,
    pub(super) needs: Capacity,
    /// The memory that the first job is expected to take, as far as the worker has it.
    pub(super) learned: u64,
}

/// A worker that found nothing to do is not looked at again until something has changed for it.
#[derive(Default)]
pub struct Attention {
    /// Those that have new room, or new work of their own. The last is served first.
    alerted: Vec<WorkerId>,
    /// Until then, no other can start anything.
    calm_until: Duration,
}

impl Attention {
    pub fn alert(&mut self, worker: WorkerId) {
        if self.alerted.last() != Some(&worker) {
            self.alerted.push(worker);
        }
    }

    /// There may be work for any worker.
    pub fn stir(&mut self) {
        self.calm_until = Duration::ZERO;
    }

    /// The front of this lane has changed.
    pub fn notice(&mut self, lane: Lane, queue: &Queue) {
        let Some(worker) = lane.worker() else { return self.stir() };
        self.alert(worker);
        if let Some((free_at, _)) = queue.first_released() {
            self.calm_until = self.calm_until.min(free_at);
        }
    }
}

impl Scheduler {
    /// Takes the next batch that there is room for. `is_reading` says that more input is coming.
    pub fn next_batch(&mut self, is_reading: bool) -> Option<(Pick, Vec<Job>)> {
        let mut pick = self.pick()?;
        while let Lane::Group(_) = pick.lane {
            self.adopt_groups(pick);
            pick = self.pick()?;
        }
        let queue = &self.queues[pick.step.index()];
        let jobs = queue.lane(pick.lane)?;
        let free_cpus = match pick.lane.worker() == Some(pick.worker) {
            true => self.roster[pick.worker].free_cpus.max(0) as usize,
            false => self.roster.free_cpus(),
        };
        let first = &jobs.front()?.ticket;
        let mut bytes = jobs[0].activation.input_size();
        let fits = |job: &&Job| {
            let had_room = bytes < BATCH_BYTES;
            bytes += job.activation.input_size();
            let is_alone = first.runs_alone || job.ticket.runs_alone;
            let is_alike = job.ticket.more_memory == first.more_memory
                && queue.learned_memory(job) <= queue.learned_memory(&jobs[0]);
            had_room && !is_alone && is_alike
        };
        // Spreading thin what keeps coming would only add messages, which a fleet pays for.
        let most = match is_reading && self.is_fleet() {
            true => queue.batch_size,
            false => queue.batch_size.min(share(jobs.len(), free_cpus, pick.needs)),
        };
        let most = most.min(self.longest_batch());
        let length = 1 + jobs.iter().take(most).skip(1).take_while(fits).count();
        Some((pick, self.take(pick.step, pick.lane, length)))
    }

    /// Gives a worker one group, or as many small ones as make a batch.
    fn adopt_groups(&mut self, Pick { step, worker, needs, .. }: Pick) {
        let queue = &self.queues[step.index()];
        let mut wanted = queue.batch_size.min(share(queue.len, self.roster.free_cpus(), needs));
        while let Some(group) = self.queues[step.index()].first_group().filter(|_| wanted > 0) {
            self.placement.iter_mut().for_each(|placement| placement.give(group, worker));
            for other in Vec::from_iter(self.waiting.iter().rev()) {
                let jobs = self.take(other, Lane::Group(group), usize::MAX);
                wanted = wanted.saturating_sub(if other == step { jobs.len() } else { 0 });
                jobs.into_iter().for_each(|job| self.enqueue(job));
            }
        }
    }

    /// One that has just given a task back is busy with another run, so others come first.
    pub(super) fn look_after(&mut self, worker: WorkerId, was_willing: bool) {
        let lanes = [Lane::Claimed(worker), Lane::SecondOpinion(worker), Lane::Near(worker)];
        let has_own = |queue: &Queue| lanes.iter().any(|&lane| queue.lane(lane).is_some());
        if was_willing || self.busy_queues().any(has_own) {
            self.attention.alert(worker);
        }
        if !was_willing {
            self.attention.stir();
        }
    }

    /// When a job will next have waited long enough for the worker that it is near.
    pub(super) fn next_release(&self) -> Option<Duration> {
        let releases = self.busy_queues().filter_map(Queue::first_released);
        releases.map(|(free_at, _)| free_at).filter(|&free_at| free_at > self.now).min()
    }

    fn busy_queues(&self) -> impl Iterator<Item = &Queue> {
        self.waiting.iter().map(|step| &self.queues[step.index()])
    }

    fn pick(&mut self) -> Option<Pick> {
        if self.waiting.is_empty() {
            self.attention.alerted.clear();
            return None;
        }
        self.waiting.settle();
        while let Some(&worker) = self.attention.alerted.last() {
            let pick = self.roster.is_open(worker).then(|| self.work_for(worker));
            if let Some(Some(pick)) = pick {
                return Some(pick);
            }
            self.attention.alerted.pop();
        }
        if self.now < self.attention.calm_until {
            return None;
        }
        let is_any_shared = self.busy_queues().any(|queue| queue.has_work_for_all(self.now));
        let search = || self.roster.with_room().find_map(|worker| self.work_for(worker));
        let pick = is_any_shared.then(search).flatten();
        match pick {
            Some(pick) => self.attention.alert(pick.worker),
            None => self.attention.calm_until = self.next_release().unwrap_or(Duration::MAX),
        }
        pick
    }

    /// Work that lacks cores or memory is not overtaken, or it might wait for ever. For learned
    /// memory, that holds only while none of its step is running.
    fn work_for(&self, worker: WorkerId) -> Option<Pick> {
        let member = &self.roster[worker];
        match member.free_cpus {
            1.. => (self.own_work(worker).or_else(|| self.others_work(worker))).filter(|pick| {
                let memory = pick.needs.memory.max(pick.learned);
                member.has_room_for(Capacity { memory, ..pick.needs })
            }),
            0 if member.is_willing => self.work_ahead(worker),
            _ => None,
        }
    }

    fn own_work(&self, worker: WorkerId) -> Option<Pick> {
        let steps = || self.waiting.iter();
        if !self.is_fleet() {
            let in_turn = || steps().find_map(|step| self.front(step, Lane::Any, worker));
            return self.urgent_work(worker).or_else(in_turn);
        }
        let lanes = [Lane::SecondOpinion(worker), Lane::Large, Lane::Near(worker), Lane::Any];
        let in_any_lane = |step: StepId| {
            let group = self.queues[step.index()].first_group().map(Lane::Group);
            lanes.into_iter().chain(group).find_map(|lane| self.front(step, lane, worker))
        };
        let claimed = steps().find_map(|step| self.front(step, Lane::Claimed(worker), worker));
        claimed.or_else(|| self.urgent_work(worker)).or_else(|| steps().find_map(in_any_lane))
    }

    fn urgent_work(&self, worker: WorkerId) -> Option<Pick> {
        let of_step =
            |step: StepId| self.front(step, self.queues[step.index()].most_urgent()?, worker);
        let picks = self.has_had_urgent_work.then(|| self.waiting.iter().filter_map(of_step))?;
        picks.min_by_key(|pick| pick.lane)
    }

    /// What has waited long enough for a worker that is nearer to it.
    fn others_work(&self, worker: WorkerId) -> Option<Pick> {
        self.waiting.iter().find_map(|step| {
            let released = self.queues[step.index()].first_released();
            let (_, owner) = released.filter(|&(free_at, _)| free_at <= self.now)?;
            self.front(step, Lane::Near(owner), worker)
        })
    }

    /// One task more than a worker has room for, if that saves a wait for its inputs. Near the end
    /// of a queue, another worker might be free sooner.
    fn work_ahead(&self, worker: WorkerId) -> Option<Pick> {
        let placement = self.placement.as_ref()?;
        let pick = self.own_work(worker)?;
        let queue = &self.queues[pick.step.index()];
        let job = queue.lane(pick.lane)?.front()?;
        let is_worth = pick.errand == Errand::Run
            && pick.needs.gpus == 0
            // The worker is not told of learned memory, and could start it too soon.
            && pick.learned as i64 <= self.roster[worker].free_memory.max(0)
            && !job.ticket.runs_alone
            && queue.len * pick.needs.cpus as usize >= self.roster.cpus()
            && placement.bytes_to_fetch(job, worker) >= PREFETCH_BYTES;
        is_worth.then_some(Pick { errand: Errand::RunNext, ..pick })
    }

    fn front(&self, step: StepId, lane: Lane, worker: WorkerId) -> Option<Pick> {
        let queue = &self.queues[step.index()];
        let job = queue.lane(lane)?.front()?;
        let ticket = &job.ticket;
        let (needs, member) = (queue.needs(ticket.more_memory), &self.roster[worker]);
        if lane == Lane::Claimed(worker) {
            let cpus = needs.cpus.min(member.capacity.cpus);
            let needs = Capacity { cpus, ..Capacity::default() };
            return Some(Pick { step, errand: Errand::Collect, lane, worker, needs, learned: 0 });
        }
        let expected = queue.learned_memory(job);
        let learned = expected.min(member.capacity.memory);
        // No other worker would take a second opinion from this one.
        let fits_elsewhere =
            learned < expected && expected <= queue.roomiest && lane != Lane::SecondOpinion(worker);
        let gives_way =
            queue.running > 0 && member.has_room_for(needs) && learned as i64 > member.free_memory;
        let is_able = queue.suits(member, ticket) && needs.gpus as usize <= member.free_gpus.len();
        (is_able && !fits_elsewhere && !gives_way).then_some(Pick {
            step,
            errand: Errand::Run,
            lane,
            worker,
            needs,
            learned,
        })
    }
}

/// How many of so many jobs fall to each slot that the free cores make.
fn share(jobs: usize, free_cpus: usize, needs: Capacity) -> usize {
    jobs.div_ceil((free_cpus / needs.cpus.max(1) as usize).max(1))
}
