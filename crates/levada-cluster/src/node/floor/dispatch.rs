//! Giving a worker's cores to the tasks that wait.

use super::Floor;
use crate::node::ShiftId;
use crate::node::shift::{Running, Shift, Waiting};
use levada_model::Task;
use levada_model::fleet::Capacity;
use std::time::Instant;

impl Floor {
    pub(super) fn charge(&mut self) {
        let time = std::mem::replace(&mut self.last_charged, Instant::now()).elapsed();
        let is_busy = |shift: &&mut Shift| !shift.running.is_empty() || !shift.waiting.is_empty();
        let mut leader = None::<f64>;
        for shift in self.shifts.values_mut().filter(is_busy) {
            shift.share.charge(shift.running.values().map(|it| it.needs.cpus).sum(), time);
            leader = Some(leader.map_or(shift.share.used, |least| least.min(shift.share.used)));
        }
        self.leader = leader.unwrap_or(self.leader);
        for shift in self.shifts.values_mut() {
            if shift.running.is_empty()
                && shift.waiting.is_empty()
                && shift.share.anticipated_cpus() == 0
            {
                shift.share.keep_up_with(self.leader);
            }
        }
    }

    pub fn dispatch(&mut self) {
        self.charge();
        while !self.is_draining
            && let Some((id, at)) = self.choose()
        {
            self.start(id, at);
        }
    }

    /// A task that does not fit yet is not overtaken, or it might wait for ever.
    fn choose(&mut self) -> Option<(ShiftId, usize)> {
        let mut free = self.node.capacity;
        for Running { needs, .. } in self.shifts.values().flat_map(|shift| shift.running.values()) {
            free.cpus = free.cpus.saturating_sub(needs.cpus);
            free.memory = free.memory.saturating_sub(needs.memory);
        }
        free.gpus = self.free_gpus.len() as u32;
        let mut turns: Vec<_> =
            self.shifts.iter_mut().filter(|(_, shift)| shift.is_open()).collect();
        turns.sort_by(|(_, a), (_, b)| a.share.used.total_cmp(&b.share.used));
        for (&id, shift) in turns {
            let Some(at) = shift.waiting.iter().position(|waiting| waiting.inputs.is_some()) else {
                free.cpus = free.cpus.saturating_sub(shift.share.anticipated_cpus());
                continue;
            };
            let add = |(memory, disk), it: &crate::node::shift::Done| {
                (memory + it.weight.0, disk + it.weight.1)
            };
            let (in_memory, on_disk) = shift.undurable.iter().fold((0, 0), add);
            // A producer waits for the store, as it does on one machine.
            if in_memory <= self.node.options.memory_tier && on_disk <= self.node.depot.limit {
                return free.covers(needs_of(&shift.waiting[at].task)).then_some((id, at));
            }
        }
        None
    }

    fn start(&mut self, id: ShiftId, at: usize) {
        let Some(shift) = self.shifts.get_mut(&id) else { return };
        let Some(Waiting { mut task, inputs, .. }) = shift.waiting.remove(at) else { return };
        // The coordinator's slots and GPUs know nothing of the other runs here.
        task.slot = shift.idle_slots.pop().unwrap_or(shift.running.len());
        task.gpus = self.free_gpus.split_off(self.free_gpus.len() - task.gpus.len());
        let running = Running {
            step: task.step,
            slot: task.slot,
            signature: shift.prepared.signatures[task.step.index()],
            fingerprints: task.activations.iter().map(|it| it.fingerprint).collect(),
            needs: needs_of(&task),
            gpus: task.gpus.clone(),
            since: Instant::now(),
            _inputs: inputs.unwrap_or_default(),
        };
        shift.share.note_start();
        shift.running.insert(task.id, running);
        shift.prepared.worker.start(task);
    }
}

fn needs_of(task: &Task) -> Capacity {
    Capacity { cpus: task.cpus, memory: task.memory.unwrap_or(0), gpus: task.gpus.len() as u32 }
}
