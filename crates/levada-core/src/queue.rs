//! One step's activations that wait for a slot, by where they should run.

use crate::blaming::{Doubt, Suspicion};
use crate::rebuilding::Recipe;
use crate::roster::Member;
use crate::routing::Address;
use levada_model::Activation;
use levada_model::advice::MemoryNeed;
use levada_model::fleet::{Capacity, WorkerId};
use levada_model::plan::Step;
use levada_model::record::Attempt;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// What a batch should take. Long enough to hide the handing over, short enough to lose little.
const BATCH_TIME: Duration = Duration::from_millis(20);
/// What a batch should take in, and also what it should yield: all of that is in flight at once.
pub const BATCH_BYTES: u64 = 4 << 20;
/// In a longer queue, making room for a job would cost more than the order gains.
const MOST_SORTED: usize = 1024;
pub const BATCH_ACTIVATIONS: usize = 1024;

/// An activation that has to be executed.
pub struct Job {
    pub activation: Activation,
    pub ticket: Ticket,
}

pub struct Ticket {
    pub at: Address,
    pub failed_attempts: u32,
    /// Set aside in place of the step's `memory`, since an attempt ran out.
    pub more_memory: Option<u64>,
    /// It was reused, but its dropped outputs are needed.
    pub rebuilds: Option<Arc<Recipe>>,
    /// How many workers were lost while they ran it.
    pub losses: u32,
    /// It was in the batch of a lost worker. Alone, only the guilty are blamed for the next loss.
    pub runs_alone: bool,
    pub doubt: Option<Box<Doubt>>,
    /// When it may be taken from the worker that it is near.
    pub free_at: Option<Duration>,
    /// The last worker that had it gave it back.
    pub was_refused: bool,
    /// It is likely to fail, or is needed by one that is.
    pub rank: Option<u8>,
}

impl Job {
    pub fn new(at: Address, activation: Activation) -> Self {
        let ticket = Ticket {
            at,
            failed_attempts: 0,
            more_memory: None,
            rebuilds: None,
            losses: 0,
            runs_alone: false,
            doubt: None,
            free_at: None,
            was_refused: false,
            rank: None,
        };
        Self { activation, ticket }
    }
}

impl Ticket {
    pub fn suspicion(&self) -> Option<&Suspicion> {
        self.doubt.as_ref()?.unconfirmed.as_ref()
    }
}

/// A hash of the value that a later step's `by` has for a document.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct GroupId(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    Any,
    /// Goes before all other work, the lowest rank first.
    Urgent(u8),
    /// That worker has done it already, or is doing it.
    Claimed(WorkerId),
    /// For that worker alone, since it failed on another.
    SecondOpinion(WorkerId),
    /// Needs more memory than the step's others, and must not hold them up on a smaller worker.
    Large,
    /// That worker holds its inputs, or has the rest of its group.
    Near(WorkerId),
    /// No worker has any of its group yet. These sort last.
    Group(GroupId),
}

impl Lane {
    pub fn worker(self) -> Option<WorkerId> {
        match self {
            Lane::Claimed(worker) | Lane::SecondOpinion(worker) | Lane::Near(worker) => {
                Some(worker)
            }
            Lane::Any | Lane::Urgent(_) | Lane::Large | Lane::Group(_) => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Front,
    Back,
}

#[derive(Default)]
pub struct Queue {
    any: VecDeque<Job>,
    /// The others. None is empty.
    lanes: BTreeMap<Lane, VecDeque<Job>>,
    /// When the first job of each [`Lane::Near`] may go elsewhere.
    releases: BTreeSet<(Duration, WorkerId)>,
    pub len: usize,
    pub asked: Capacity,
    /// The best worker that there is or can be for the step. It gets all of that if it asks for more.
    pub ceiling: Capacity,
    /// For a step that states no memory.
    pub learned: Option<MemoryNeed>,
    /// The most memory of any present worker that can run the step.
    pub roomiest: u64,
    pub largest_first: bool,
    pub site: Option<String>,
    pub batch_size: usize,
    pub running: u64,
    /// How many retries are not yet due.
    pub delayed: usize,
    /// How many attempts have ended, and how long they took.
    measured: (u64, Duration),
}

impl Queue {
    pub fn new(step: &Step) -> Self {
        let (cpus, gpus) = (step.settings.cpus.max(1), step.settings.gpus);
        let asked = Capacity { cpus, memory: step.settings.memory.unwrap_or(0), gpus };
        let site = step.settings.site.clone();
        Self { asked, ceiling: asked, site, batch_size: 1, ..Self::default() }
    }

    pub fn needs(&self, more_memory: Option<u64>) -> Capacity {
        Capacity {
            cpus: self.asked.cpus.min(self.ceiling.cpus),
            memory: more_memory.unwrap_or(0).max(self.asked.memory).min(self.ceiling.memory),
            gpus: self.asked.gpus.min(self.ceiling.gpus),
        }
    }

    pub fn learned_memory(&self, job: &Job) -> u64 {
        self.learned.map_or(0, |need| need.for_input(job.activation.input_size()))
    }

    /// Those of the next job, with what was learned.
    pub fn usual_needs(&self) -> Capacity {
        let next = self.lanes().find_map(|lane| self.lane(lane)?.front());
        self.needs(next.map(|job| self.learned_memory(job)))
    }

    pub fn runs_at(&self, site: &Option<String>) -> bool {
        self.site.is_none() || self.site == *site
    }

    pub fn suits(&self, member: &Member, ticket: &Ticket) -> bool {
        self.runs_at(&member.site) && member.capacity.covers(self.needs(ticket.more_memory))
    }

    /// Sizes the next batches from the attempts of one.
    pub fn measure(&mut self, attempts: &[Attempt]) {
        let nanos: u64 = attempts.iter().map(|attempt| attempt.nanos).sum();
        if let Some(each) = nanos.checked_div(attempts.len() as u64) {
            let outputs = attempts.iter().flat_map(|attempt| attempt.result.iter().flatten());
            let bytes = outputs.map(|it| it.content.size).sum::<u64>() / attempts.len() as u64;
            let by_time = BATCH_TIME.as_nanos() as u64 / each.max(1);
            let fitting = by_time.min(BATCH_BYTES / bytes.max(1)) as usize;
            self.batch_size = fitting.clamp(1, (self.batch_size * 8).min(BATCH_ACTIVATIONS));
            self.measured.0 += attempts.len() as u64;
            self.measured.1 += Duration::from_nanos(nanos);
        }
    }

    pub fn mean_time(&self) -> Option<Duration> {
        let (count, time) = self.measured;
        (count > 0).then(|| time.div_f64(count as f64))
    }

    /// Never empty.
    pub fn lane(&self, lane: Lane) -> Option<&VecDeque<Job>> {
        match lane {
            Lane::Any => Some(&self.any).filter(|jobs| !jobs.is_empty()),
            _ => self.lanes.get(&lane),
        }
    }

    pub fn lanes(&self) -> impl Iterator<Item = Lane> {
        [Lane::Any].into_iter().chain(self.lanes.keys().copied())
    }

    pub fn most_urgent(&self) -> Option<Lane> {
        self.lanes.keys().next().copied().filter(|lane| matches!(lane, Lane::Urgent(_)))
    }

    pub fn first_group(&self) -> Option<GroupId> {
        match self.lanes.range(Lane::Group(GroupId(0))..).next()? {
            (&Lane::Group(group), _) => Some(group),
            _ => None,
        }
    }

    /// The earliest time at which a job may be taken from the worker that it is near.
    pub fn first_released(&self) -> Option<(Duration, WorkerId)> {
        self.releases.first().copied()
    }

    pub fn has_work_for_all(&self, now: Duration) -> bool {
        !self.any.is_empty()
            || self.lanes.contains_key(&Lane::Large)
            || self.most_urgent().is_some()
            || self.first_group().is_some()
            || self.first_released().is_some_and(|(free_at, _)| free_at <= now)
    }

    /// Says whether the job is the first of its lane.
    pub fn push(&mut self, lane: Lane, job: Job, end: End) -> bool {
        self.len += 1;
        let is_sorted = self.largest_first && lane == Lane::Any && self.len <= MOST_SORTED;
        self.change(lane, |jobs| {
            let place = match end {
                End::Front => 0,
                End::Back if is_sorted => {
                    let size = job.activation.input_size();
                    jobs.partition_point(|other| other.activation.input_size() >= size)
                }
                End::Back => jobs.len(),
            };
            jobs.insert(place, job);
            place == 0
        })
    }

    pub fn take(&mut self, lane: Lane, most: usize) -> Vec<Job> {
        let taken: Vec<_> = self.change(lane, |jobs| jobs.drain(..most.min(jobs.len())).collect());
        self.len -= taken.len();
        taken
    }

    fn change<T>(&mut self, lane: Lane, change: impl FnOnce(&mut VecDeque<Job>) -> T) -> T {
        if lane == Lane::Any {
            return change(&mut self.any);
        }
        let release = |jobs: &VecDeque<Job>| match lane {
            Lane::Near(worker) => Some((jobs.front()?.ticket.free_at?, worker)),
            _ => None,
        };
        let jobs = self.lanes.entry(lane).or_default();
        let before = release(jobs);
        let result = change(jobs);
        if before != release(jobs) {
            before.iter().for_each(|before| _ = self.releases.remove(before));
            self.releases.extend(release(jobs));
        }
        if jobs.is_empty() {
            self.lanes.remove(&lane);
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use levada_model::Content;
    use levada_model::record::Output;

    #[test]
    fn a_quick_step_with_large_outputs_gets_small_batches() {
        for (size, batch_size) in [(10, BATCH_ACTIVATIONS), (400_000, 10), (8 << 20, 1)] {
            let output = Output::new("", Content { size, ..Content::inline(b"") });
            let result = Ok([output].into());
            let attempt = Attempt { started: 0, nanos: 1000, peak_memory: 0, log: None, result };
            let mut queue = Queue::new(&Step::default());
            (0..5).for_each(|_| queue.measure(std::slice::from_ref(&attempt)));
            assert_eq!(queue.batch_size, batch_size);
        }
    }
}
