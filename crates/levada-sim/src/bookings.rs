//! What the tasks on one machine have set aside, which must never be more than it has.

use levada_core::Capacity;
use levada_model::Task;
use levada_model::plan::Settings;
use std::collections::BTreeMap;

/// Cores, memory and GPUs, by slot.
#[derive(Default)]
pub struct Bookings(BTreeMap<usize, (u32, u64, Vec<u32>)>);

/// Whether a task has what its step asks for, or else all that there is.
pub fn is_provided(task: &Task, asked: &Settings, most: Capacity) -> bool {
    task.cpus == asked.cpus.min(most.cpus)
        && task.gpus.len() as u32 == asked.gpus.min(most.gpus)
        && task.memory.unwrap_or(0) >= asked.memory.unwrap_or(0).min(most.memory)
}

impl Bookings {
    pub fn book(&mut self, task: &Task, capacity: Capacity) -> Result<(), String> {
        let taken = (task.cpus, task.memory.unwrap_or(0), task.gpus.clone());
        let was_busy = self.0.insert(task.slot, taken).is_some();
        let mut gpus: Vec<_> = self.0.values().flat_map(|taken| &taken.2).collect();
        gpus.sort();
        if was_busy
            || self.0.values().map(|taken| taken.0).sum::<u32>() > capacity.cpus
            || self.0.values().map(|taken| taken.1).sum::<u64>() > capacity.memory
            || !gpus.iter().copied().chain([&capacity.gpus]).is_sorted_by(|a, b| a < b)
        {
            return Err(format!("{:?} exceeds the capacity: {:?}", task.id, self.0));
        }
        Ok(())
    }

    pub fn release(&mut self, task: &Task) {
        self.0.remove(&task.slot);
    }
}
