//! What follows for the queues when workers come and go, and which workers they call for.

use super::Scheduler;
use crate::queue::{Lane, Queue};
use levada_model::Plan;
use levada_model::fleet::{Capacity, Demand, Offer, WorkerId};

/// Stands for the memory of a worker that has yet to come.
const ANY_MEMORY: u64 = u64::MAX >> 2;

impl Scheduler {
    pub fn join(&mut self, worker: WorkerId, offer: &Offer) {
        self.roster.join(worker, offer);
        if let Some(placement) = &mut self.placement {
            placement.claims.extend(offer.claims.iter().map(|&claim| (claim, worker)));
            offer.held.iter().for_each(|held| placement.note(held.digest, worker));
        }
        let brings_work = !(offer.claims.is_empty() && offer.held.is_empty());
        let is_changed = self.take_stock();
        self.place_anew(|lane| match lane {
            Lane::SecondOpinion(_) => true,
            Lane::Near(_) => is_changed || brings_work,
            _ => brings_work,
        });
        self.attention.alert(worker);
    }

    /// It gets no more work. What it has comes back in reports.
    pub fn leave(&mut self, worker: WorkerId) {
        self.roster.close(worker);
        self.placement.iter_mut().for_each(|it| it.claims.retain(|_, by| *by != worker));
        let is_changed = self.take_stock();
        self.place_anew(|lane| match lane {
            Lane::SecondOpinion(_) => true,
            Lane::Near(_) if is_changed => true,
            _ => lane.worker() == Some(worker),
        });
    }

    /// Says whether the best worker for some step has changed.
    pub(super) fn take_stock(&mut self) -> bool {
        let cpus = self.roster.cpus();
        self.window = (self.longest_batch() * (cpus.min(64) + 1)).max(2 * cpus);
        let (is_fleet, mut is_changed) = (self.is_fleet(), false);
        for queue in &mut self.queues {
            let asked = queue.asked;
            let present = self.roster.kinds().filter(|(site, _)| queue.runs_at(site));
            let possible = present.map(|(_, capacity)| capacity).chain(self.largest);
            // In a fleet, one that has the GPUs may yet come.
            let best = (possible.filter(|it| it.gpus >= asked.gpus || !is_fleet))
                .max_by_key(|it| (it.covers(asked), it.memory, it.cpus));
            let ceiling = best.unwrap_or(Capacity { memory: ANY_MEMORY, ..asked });
            is_changed |= std::mem::replace(&mut queue.ceiling, ceiling) != ceiling;
            let able = (self.roster.kinds())
                .filter(|(site, it)| queue.runs_at(site) && it.covers(queue.needs(None)));
            let roomiest = able.map(|(_, it)| it.memory).max().unwrap_or(0);
            if std::mem::replace(&mut queue.roomiest, roomiest) != roomiest {
                self.attention.stir();
            }
        }
        if is_changed {
            self.attention.stir();
        }
        is_changed
    }

    fn place_anew(&mut self, is_affected: impl Fn(Lane) -> bool) {
        let mut jobs = Vec::new();
        for step in Vec::from_iter(self.waiting.iter().rev()) {
            let lanes = self.queues[step.index()].lanes().filter(|&lane| is_affected(lane));
            for lane in lanes.collect::<Vec<_>>() {
                jobs.extend(self.take(step, lane, usize::MAX));
            }
        }
        jobs.into_iter().for_each(|job| self.enqueue(job));
    }

    /// Whether some step could run on this worker, and on no other that is there.
    pub fn depends_on(&self, worker: WorkerId) -> bool {
        self.queues.iter().any(|queue: &Queue| {
            let mut able = (self.roster.open())
                .filter(|(_, it)| queue.runs_at(&it.site) && it.capacity.gpus >= queue.asked.gpus);
            able.next().is_some_and(|(id, _)| id == worker) && able.next().is_none()
        })
    }

    pub fn demands(&self, plan: &Plan) -> Vec<Demand> {
        let mut demands = Vec::new();
        for (step, queue) in plan.steps.iter().zip(&self.queues) {
            let demand = |needs, queued: usize, running| Demand {
                is_memory_learned: false,
                step: step.name.clone(),
                needs,
                site: queue.site.clone(),
                queued: queued as u64,
                running,
                each: queue.mean_time(),
            };
            let large = queue.lane(Lane::Large);
            let usual = queue.len + queue.delayed - large.map_or(0, |jobs| jobs.len());
            if usual > 0 || queue.running > 0 {
                let needs = queue.usual_needs();
                let is_memory_learned = needs != queue.needs(None);
                demands.push(Demand { is_memory_learned, ..demand(needs, usual, queue.running) });
            }
            demands.extend(
                large.map(|jobs| demand(queue.needs(jobs[0].ticket.more_memory), jobs.len(), 0)),
            );
        }
        demands
    }
}
