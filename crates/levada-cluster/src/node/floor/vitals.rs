//! Feeding the history through one of a worker's runs, so that nothing counts twice.

use super::Floor;
use crate::node::ShiftId;
use crate::wire::ToHub;
use levada_engine::supervisor::Gauge;

#[derive(Default)]
pub struct Vitals {
    gauge: Gauge,
    /// It stays the one for as long as it is open.
    told: Option<ShiftId>,
}

impl Floor {
    pub(super) fn tell_of_lost_work(&mut self) {
        self.tell_vitals();
        if let Some(shift) = self.vitals.told.and_then(|id| self.shifts.get(&id)) {
            shift.send(ToHub::Preempted);
        }
    }

    pub(super) fn tell_vitals(&mut self) {
        let open = self.shifts.iter().filter(|(_, it)| it.is_open() && !it.is_dismissed);
        let Some((&id, shift)) = open.max_by_key(|&(&id, _)| Some(id) == self.vitals.told) else {
            return;
        };
        let load = self.vitals.gauge.sample(&self.node.folder);
        if self.vitals.told.replace(id) != Some(id) || load.is_some() {
            shift.send(ToHub::Alive(load));
        }
    }
}
