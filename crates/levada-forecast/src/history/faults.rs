//! A log of machines' faults, as the up-time that workers on those machines would have reported.

use levada_model::history::Observation;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub machine: usize,
    /// In seconds since 1970.
    pub start: f64,
    /// Infinite if it was never repaired.
    pub end: f64,
}

#[derive(Clone, Debug)]
pub struct FaultLog {
    /// Those that never failed included.
    pub machines: usize,
    /// The time that it covers.
    pub start: f64,
    pub end: f64,
    pub faults: Vec<Fault>,
}

/// A machine went down or came back.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub time: f64,
    pub machine: usize,
    pub is_up: bool,
}

impl FaultLog {
    /// In time order. A fault of a machine that is already down only prolongs the outage.
    pub fn changes(&self) -> Vec<Change> {
        let mut faults = self.faults.clone();
        faults.sort_by(|a, b| a.machine.cmp(&b.machine).then(a.start.total_cmp(&b.start)));
        faults.dedup_by(|next, outage| {
            let overlaps = next.machine == outage.machine && next.start <= outage.end;
            if overlaps {
                outage.end = outage.end.max(next.end);
            }
            overlaps
        });
        let both_ends = |Fault { machine, start, end }| {
            [(start, false), (end, true)].map(|(time, is_up)| Change { time, machine, is_up })
        };
        let changes = faults.into_iter().flat_map(both_ends).filter(|it| it.time <= self.end);
        let mut changes = Vec::from_iter(changes);
        changes.sort_by(|a, b| a.time.total_cmp(&b.time));
        changes
    }

    /// The up-time of each machine.
    pub fn uptime_by_machine(&self) -> Vec<Vec<Observation>> {
        let mut all = vec![(Meter::new(1, self.start), Vec::new()); self.machines];
        for change in self.changes() {
            let (meter, stretches) = &mut all[change.machine];
            stretches.push(meter.pass(&change));
        }
        all.iter_mut().for_each(|(meter, stretches)| stretches.push(meter.until(self.end)));
        all.into_iter().map(|(_, stretches)| stretches).collect()
    }

    /// The up-time of all machines together.
    pub fn uptime(&self) -> Vec<Observation> {
        let mut meter = Meter::new(self.machines, self.start);
        let mut all = Vec::from_iter(self.changes().iter().map(|change| meter.pass(change)));
        all.push(meter.until(self.end));
        all
    }
}

/// Adds up the time of the machines that are up.
#[derive(Clone)]
pub struct Meter {
    up: usize,
    now: f64,
}

impl Meter {
    pub fn new(machines: usize, start: f64) -> Self {
        Self { up: machines, now: start }
    }

    pub fn until(&mut self, time: f64) -> Observation {
        let value = (time - std::mem::replace(&mut self.now, time)) * self.up as f64;
        Observation { time: (time * 1e6) as u64, value, censored: true }
    }

    pub fn pass(&mut self, change: &Change) -> Observation {
        let stretch = Observation { censored: change.is_up, ..self.until(change.time) };
        self.up = if change.is_up { self.up + 1 } else { self.up.saturating_sub(1) };
        stretch
    }
}
