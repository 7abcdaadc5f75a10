//! One step's activations that wait for a slot, by where they should run.

use crate::rebuilding::Recipe;
use crate::roster::Member;
use crate::routing::Address;
use levada_model::Activation;
use levada_model::fleet::{Capacity, WorkerId};
use levada_model::plan::Step;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

/// An activation that has to be executed.
pub struct Job {
    pub activation: Activation,
    pub ticket: Ticket,
}

#[derive(Clone)]
pub struct Ticket {
    pub at: Address,
    pub failed_attempts: u32,
    /// How many workers were lost while they ran it.
    pub losses: u32,
    /// Set aside in place of the step's `memory`, since an attempt ran out.
    pub more_memory: Option<u64>,
    /// It was reused, but its dropped outputs are needed.
    pub rebuilds: Option<Arc<Recipe>>,
    /// The worker on which it failed, perhaps through that worker's fault.
    pub suspect: Option<WorkerId>,
    /// When it may be taken from the worker that it is near.
    pub free_at: Duration,
}

impl Job {
    pub fn new(at: Address, activation: Activation) -> Self {
        let (failed_attempts, losses, more_memory, rebuilds, suspect, free_at) = Default::default();
        let ticket =
            Ticket { at, failed_attempts, losses, more_memory, rebuilds, suspect, free_at };
        Self { activation, ticket }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lane {
    /// That worker has done it already, or is doing it.
    Claimed(WorkerId),
    /// For that worker alone, since it failed on another.
    SecondOpinion(WorkerId),
    /// Needs more memory than the step's others, and must not hold them up on a smaller worker.
    Large,
    /// That worker holds its inputs, or has the rest of its group.
    Near(WorkerId),
    Any,
}

pub struct Queue {
    lanes: BTreeMap<Lane, VecDeque<Job>>,
    pub len: usize,
    pub asked: Capacity,
    /// The best worker that there is or can be for the step. It gets all of that if it asks for more.
    pub ceiling: Capacity,
    pub site: Option<String>,
    pub batch_size: usize,
    pub running: u64,
    /// How many retries are not yet due.
    pub delayed: usize,
    /// How many attempts have ended, and how long they took.
    pub measured: (u64, Duration),
}

impl Queue {
    pub fn new(step: &Step) -> Self {
        let (cpus, gpus) = (step.settings.cpus.max(1), step.settings.gpus);
        let asked = Capacity { cpus, memory: step.settings.memory.unwrap_or(0), gpus };
        Self {
            lanes: BTreeMap::new(),
            len: 0,
            asked,
            ceiling: asked,
            site: step.settings.site.clone(),
            batch_size: 1,
            running: 0,
            delayed: 0,
            measured: Default::default(),
        }
    }

    pub fn needs(&self, more_memory: Option<u64>) -> Capacity {
        Capacity {
            cpus: self.asked.cpus.min(self.ceiling.cpus),
            memory: more_memory.unwrap_or(self.asked.memory).min(self.ceiling.memory),
            gpus: self.asked.gpus.min(self.ceiling.gpus),
        }
    }

    pub fn is_at_site_of(&self, member: &Member) -> bool {
        self.site.is_none() || self.site == member.site
    }

    pub fn suits(&self, member: &Member, ticket: &Ticket) -> bool {
        self.is_at_site_of(member) && member.capacity.covers(self.needs(ticket.more_memory))
    }

    /// For adding one job.
    pub fn grow(&mut self, lane: Lane) -> &mut VecDeque<Job> {
        self.len += 1;
        self.lanes.entry(lane).or_default()
    }

    /// Never empty.
    pub fn lane(&self, lane: Lane) -> Option<&VecDeque<Job>> {
        self.lanes.get(&lane).filter(|jobs| !jobs.is_empty())
    }

    pub fn fronts(&self) -> impl Iterator<Item = (Lane, &Job)> {
        self.lanes.iter().filter_map(|(&lane, jobs)| Some((lane, jobs.front()?)))
    }

    pub fn take(&mut self, lane: Lane, count: usize) -> Vec<Job> {
        self.len -= count;
        self.lanes.get_mut(&lane).map(|jobs| jobs.drain(..count).collect()).unwrap_or_default()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = Job> + use<> {
        self.len = 0;
        std::mem::take(&mut self.lanes).into_values().flatten()
    }
}
