//! A worker's process: what it runs, and what it remembers for the next coordinator.

use super::{Epoch, Happening, Link, World};
use crate::behaviour::value_of;
use crate::random::{Random, mix_text};
use crate::workflow::SITES;
use levada_core::Capacity;
use levada_model::record::{Attempt, Cause, Failure};
use levada_model::{Content, Fingerprint, Task, TaskId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::time::Duration;

const LARGE: u64 = 3 << 20;

#[derive(Default)]
pub struct Machine {
    pub capacity: Capacity,
    pub site: Option<String>,
    /// It fails everything.
    pub is_broken: bool,
    pub link: Option<Link>,
    /// Until then it is down, or cut off.
    pub back_at: Duration,
    /// Until then it is busy with another run.
    pub free_at: Duration,
    pub shunned_by: Epoch,
    pub work: BTreeMap<u64, Piece>,
    pieces: u64,
    /// Successes that are not known to be durable.
    pub memos: FxHashMap<Fingerprint, Memo>,
    /// The unkept files that it had when its last link broke.
    pub held: Vec<Content>,
}

pub struct Piece {
    link: Link,
    task: TaskId,
    cpus: u32,
    pub fingerprints: Vec<Fingerprint>,
    attempts: Vec<Made>,
}

/// An attempt whose outputs are not placed yet, and whether they are to be kept.
pub type Made = (Attempt, bool);

pub struct Memo {
    pub made: Made,
    /// To whom it was reported last, and as which report.
    pub reported: Option<(Epoch, u64)>,
}

/// The first two, one at each site, can run any step.
pub fn fleet(capacity: Capacity, random: &mut Random) -> Vec<Machine> {
    let machine = |capacity, site: Option<&str>, is_broken| Machine {
        capacity,
        site: site.map(Into::into),
        is_broken,
        ..Machine::default()
    };
    let able = Capacity { gpus: 2, ..capacity };
    let mut machines = Vec::from(SITES.map(|site| machine(able, Some(site), false)));
    let sites = [None, Some(SITES[0]), Some(SITES[1])];
    for _ in 0..random.below(4) {
        let (cpus, gpus) = (random.pick(&[1, 1, 2, 6]), random.pick(&[0, 0, 1, 2]));
        let capacity = Capacity { cpus, memory: random.pick(&[512, 2048]) << 20, gpus };
        machines.push(machine(capacity, random.pick(&sites), false));
    }
    if random.one_in(4) {
        machines.push(machine(able, random.pick(&sites), true));
    }
    machines
}

/// The process ends, and a new one starts on the same machine some time later.
pub fn replace(at: usize, world: &mut World) {
    let back_at = world.agenda.now + world.within(10_000);
    let machine = &mut world.machines[at];
    (machine.link, machine.work, machine.memos, machine.held) = Default::default();
    machine.back_at = back_at;
    world.agenda.at(back_at, Happening::Join(at));
}

pub fn begin(at: usize, link: Link, task: &Task, is_cancelled: bool, world: &mut World) {
    let mut attempts = world.worker.execute(task, is_cancelled, world.random);
    for (activation, attempt) in task.activations.iter().zip(&mut attempts) {
        if world.machines[at].is_broken {
            attempt.result = Err(Failure::new(Cause::Exit(127), "broken"));
        }
        for content in attempt.result.iter_mut().flatten().map(|output| &mut output.content) {
            content.size = if value_of(content).is_multiple_of(3) { 100 } else { LARGE };
            let sources = world.home.sources.entry(content.digest).or_default();
            sources.extend(activation.documents().map(|document| document.content.digest));
        }
    }
    let mut keys = task.activations[..attempts.len()].iter().map(|it| it.key.as_str());
    let is_deadly =
        world.poison == Some(task.step) && keys.any(|it| mix_text(0, it).is_multiple_of(4));
    let machine = &mut world.machines[at];
    machine.pieces += 1;
    let number = machine.pieces;
    let fingerprints = task.activations.iter().map(|it| it.fingerprint).collect();
    let attempts = attempts.into_iter().map(|attempt| (attempt, task.keep)).collect();
    let piece = Piece { link, task: task.id, cpus: task.cpus, fingerprints, attempts };
    machine.work.insert(number, piece);
    let end = if is_deadly { Happening::Poisoned } else { Happening::Finish };
    world.soon(4000, end(at, number));
}

impl Machine {
    pub fn describe(&self) -> String {
        format!("{:?} at {:?}, broken {}", self.capacity, self.site, self.is_broken)
    }

    pub fn has_room_for(&self, task: &Task, now: Duration) -> bool {
        let taken: u32 = self.work.values().map(|piece| piece.cpus).sum();
        self.free_at <= now && taken + task.cpus <= self.capacity.cpus
    }

    pub fn claims(&self) -> Vec<Fingerprint> {
        let running = self.work.values().flat_map(|piece| &piece.fingerprints);
        self.memos.keys().chain(running).copied().collect()
    }

    /// The longest prefix of the task that it has done, or `None` while the first is running.
    pub fn collect(&self, task: &Task) -> Option<Vec<Made>> {
        let known = task.activations.iter().map_while(|it| self.memos.get(&it.fingerprint));
        let done: Vec<_> = known.map(|memo| memo.made.clone()).collect();
        let first = &task.activations[0].fingerprint;
        let is_running = self.work.values().any(|piece| piece.fingerprints.contains(first));
        (!(done.is_empty() && is_running)).then_some(done)
    }

    pub fn finish(&mut self, number: u64) -> Option<(Link, TaskId, Vec<Made>)> {
        let Piece { link, task, fingerprints, attempts, .. } = self.work.remove(&number)?;
        for (fingerprint, made) in fingerprints.into_iter().zip(&attempts) {
            if made.0.result.is_ok() {
                self.memos.insert(fingerprint, Memo { made: made.clone(), reported: None });
            }
        }
        Some((link, task, attempts))
    }
}
