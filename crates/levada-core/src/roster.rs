//! The workers of a run: what each has free, and whether it can be trusted.

use levada_model::fleet::{Capacity, Offer, WorkerId};
use levada_model::{StepId, Task};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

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
    pub is_willing: bool,
    /// The steps that have succeeded on it.
    pub proven: FxHashSet<StepId>,
    strikes: u32,
    /// It takes work.
    is_open: bool,
    /// The highest is served first.
    rank: i64,
}

/// A site, with cores, memory and GPUs.
type Kind = (Option<String>, u32, u64, u32);

impl Member {
    pub fn has_room_for(&self, needs: Capacity) -> bool {
        i64::from(needs.cpus) <= self.free_cpus && needs.memory as i64 <= self.free_memory
    }

    fn kind(&self) -> Kind {
        let Capacity { cpus, memory, gpus } = self.capacity;
        (self.site.clone(), cpus, memory, gpus)
    }

    fn offered_cpus(&self) -> usize {
        if self.is_open { self.free_cpus.max(0) as usize } else { 0 }
    }
}

#[derive(Default)]
pub struct Roster {
    /// With those that have left, until their tasks are back.
    members: FxHashMap<WorkerId, Member>,
    /// The rest of these count only those that take work.
    kinds: BTreeMap<Kind, usize>,
    cpus: usize,
    free_cpus: usize,
    /// Those with a free core, by rank.
    with_room: BTreeMap<i64, WorkerId>,
    last_rank: i64,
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
        self.last_rank += 1;
        let member = Member {
            machine: offer.machine.clone(),
            capacity,
            site: offer.site.clone(),
            free_cpus: capacity.cpus.into(),
            free_memory: capacity.memory.try_into().unwrap_or(i64::MAX),
            free_gpus: (0..capacity.gpus).rev().collect(),
            is_willing: true,
            proven: FxHashSet::default(),
            strikes: 0,
            is_open: false,
            rank: self.last_rank,
        };
        *self.kinds.entry(member.kind()).or_default() += 1;
        self.cpus += capacity.cpus as usize;
        self.members.insert(id, member);
        self.change(id, |member| member.is_open = true);
    }

    pub fn close(&mut self, id: WorkerId) {
        if self.change(id, |member| std::mem::take(&mut member.is_open)) == Some(true) {
            let (kind, cpus) = (self[id].kind(), self[id].capacity.cpus);
            self.cpus -= cpus as usize;
            self.kinds.entry(kind).and_modify(|count| *count -= 1);
            self.kinds.retain(|_, count| *count > 0);
            self.forget_if_gone(id);
        }
    }

    pub fn forget_if_gone(&mut self, id: WorkerId) {
        let is_gone = |it: &Member| !it.is_open && it.free_cpus == i64::from(it.capacity.cpus);
        if self.members.get(&id).is_some_and(is_gone) {
            self.members.remove(&id);
        }
    }

    fn change<T>(&mut self, id: WorkerId, change: impl FnOnce(&mut Member) -> T) -> Option<T> {
        let member = self.members.get_mut(&id)?;
        self.free_cpus -= member.offered_cpus();
        self.with_room.remove(&member.rank);
        let result = change(member);
        self.free_cpus += member.offered_cpus();
        if member.offered_cpus() > 0 {
            self.with_room.insert(member.rank, id);
        }
        Some(result)
    }

    pub fn is_open(&self, id: WorkerId) -> bool {
        self.members.get(&id).is_some_and(|member| member.is_open)
    }

    /// In no useful order.
    pub fn open(&self) -> impl Iterator<Item = (WorkerId, &Member)> {
        self.members.iter().filter(|(_, member)| member.is_open).map(|(&id, member)| (id, member))
    }

    /// In the order in which they are served.
    pub fn with_room(&self) -> impl Iterator<Item = WorkerId> {
        self.with_room.values().rev().copied()
    }

    pub fn kinds(&self) -> impl Iterator<Item = (&Option<String>, Capacity)> {
        (self.kinds.keys())
            .map(|&(ref site, cpus, memory, gpus)| (site, Capacity { cpus, memory, gpus }))
    }

    pub fn cpus(&self) -> usize {
        self.cpus
    }

    pub fn free_cpus(&self) -> usize {
        self.free_cpus
    }

    /// Returns the GPUs that it sets aside.
    pub fn reserve(&mut self, id: WorkerId, needs: Capacity) -> Option<Vec<u32>> {
        self.change(id, |member| {
            member.free_cpus -= i64::from(needs.cpus);
            member.free_memory -= needs.memory as i64;
            let left = member.free_gpus.len().saturating_sub(needs.gpus as usize);
            member.free_gpus.split_off(left)
        })
    }

    /// The last to end a task is served first, since it holds the inputs of what follows. One that
    /// gave its task back is served last.
    pub fn free(&mut self, task: &Task, memory: u64, is_willing: bool) {
        self.last_rank += 1;
        let rank = if is_willing { self.last_rank } else { -self.last_rank };
        self.change(task.worker, |member| {
            member.free_cpus += i64::from(task.cpus);
            member.free_memory += memory as i64;
            member.free_gpus.extend(&task.gpus);
            (member.is_willing, member.rank) = (is_willing, rank);
        });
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

    /// Says whether it has had too many.
    pub fn strike(&mut self, id: WorkerId) -> bool {
        self.members.get_mut(&id).is_some_and(|member| {
            member.strikes += 1;
            member.is_open && member.strikes >= STRIKES
        })
    }
}
