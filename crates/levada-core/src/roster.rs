//! The workers of a run: what each has free, and whether it can be trusted.

use levada_model::fleet::{Capacity, Offer, WorkerId};
use levada_model::{StepId, Task};
use rustc_hash::{FxHashMap, FxHashSet};

/// So many activations in a row that fail on one worker and succeed on another set it aside.
const STRIKES: u32 = 3;

pub struct Member {
    pub machine: String,
    pub capacity: Capacity,
    pub site: Option<String>,
    /// Below zero while it has been given a task ahead of time.
    pub free_cpus: i64,
    pub free_memory: i64,
    pub free_gpus: Vec<u32>,
    /// It has not just given a task back.
    pub takes_ahead: bool,
    /// The steps that have succeeded on it.
    pub proven: FxHashSet<StepId>,
    strikes: u32,
}

impl Member {
    pub fn has_room_for(&self, needs: Capacity) -> bool {
        i64::from(needs.cpus) <= self.free_cpus && needs.memory as i64 <= self.free_memory
    }
}

#[derive(Default)]
pub struct Roster {
    /// With those that have left, until their tasks are back.
    members: FxHashMap<WorkerId, Member>,
    /// Those that take work. The last to end a task is last here, and is served first: it holds the
    /// inputs of what follows.
    open: Vec<WorkerId>,
}

impl std::ops::Index<WorkerId> for Roster {
    type Output = Member;
    fn index(&self, id: WorkerId) -> &Member {
        &self.members[&id]
    }
}

impl Roster {
    pub fn join(&mut self, id: WorkerId, offer: &Offer) {
        let capacity = offer.capacity;
        let member = Member {
            machine: offer.machine.clone(),
            capacity,
            site: offer.site.clone(),
            free_cpus: capacity.cpus.into(),
            free_memory: capacity.memory.try_into().unwrap_or(i64::MAX),
            free_gpus: (0..capacity.gpus).rev().collect(),
            takes_ahead: true,
            proven: FxHashSet::default(),
            strikes: 0,
        };
        self.members.insert(id, member);
        self.open.push(id);
    }

    pub fn close(&mut self, id: WorkerId) {
        self.open.retain(|&open| open != id);
        let is_busy = |member: &Member| member.free_cpus < member.capacity.cpus.into();
        self.members.retain(|id, member| is_busy(member) || self.open.contains(id));
    }

    pub fn is_open(&self, id: WorkerId) -> bool {
        self.open.contains(&id)
    }

    /// In the order in which they are served.
    pub fn open(&self) -> impl Iterator<Item = (WorkerId, &Member)> + Clone {
        self.open.iter().rev().map(|&id| (id, &self[id]))
    }

    pub fn cpus(&self) -> usize {
        self.open().map(|(_, member)| member.capacity.cpus as usize).sum()
    }

    /// Returns the GPUs that it sets aside.
    pub fn reserve(&mut self, id: WorkerId, needs: Capacity) -> Option<Vec<u32>> {
        let member = self.members.get_mut(&id)?;
        member.free_cpus -= i64::from(needs.cpus);
        member.free_memory -= needs.memory as i64;
        let left = member.free_gpus.len().saturating_sub(needs.gpus as usize);
        Some(member.free_gpus.split_off(left))
    }

    /// A worker that did nothing of a task is busy with another run, and is served last.
    pub fn free(&mut self, task: &Task, did_any: bool) {
        let Some(member) = self.members.get_mut(&task.worker) else { return };
        member.free_cpus += i64::from(task.cpus);
        member.free_memory += task.memory.unwrap_or(0) as i64;
        member.free_gpus.extend(&task.gpus);
        member.takes_ahead = did_any;
        match self.open.iter().rposition(|&id| id == task.worker) {
            Some(at) if did_any => self.open[at..].rotate_left(1),
            Some(at) => self.open[..=at].rotate_right(1),
            None => {}
        }
    }

    pub fn note_success(&mut self, id: WorkerId, step: StepId) {
        if let Some(member) = self.members.get_mut(&id) {
            member.proven.insert(step);
            member.strikes = 0;
        }
    }

    pub fn is_proven(&self, id: WorkerId, step: StepId) -> bool {
        self.members.get(&id).is_some_and(|member| member.proven.contains(&step))
    }

    /// Says whether that was its last.
    pub fn strike(&mut self, id: WorkerId) -> bool {
        self.members.get_mut(&id).is_some_and(|member| {
            member.strikes += 1;
            member.strikes == STRIKES
        })
    }
}
