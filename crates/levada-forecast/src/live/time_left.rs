//! How long the work that is left will take, in one pass over the steps.

use levada_model::Plan;
use levada_model::plan::Mode;

/// What one step has left.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    pub to_start: f64,
    /// The seconds of each of those.
    pub each: f64,
    pub running: f64,
    /// The seconds that the running ones have left: in all, and the most.
    pub running_seconds: f64,
    pub longest_running: f64,
    /// How many can run at once.
    pub slots: f64,
}

impl Load {
    pub fn busy_seconds(&self) -> f64 {
        self.to_start * self.each + self.running_seconds
    }

    /// If the step had the machines to itself, and all its inputs.
    fn alone(&self) -> f64 {
        let (slots, free) = (self.slots.max(1.0), (self.slots - self.running).max(0.0));
        let at_once = if self.to_start > 0.0 { self.each * self.to_start.min(1.0) } else { 0.0 };
        let waves = ((self.to_start - free).max(0.0) / slots - 1e-6).ceil() * self.each;
        let first_free = self.running_seconds / self.running.max(1.0);
        let queued = if waves > 0.0 {
            waves + if free > 0.0 { at_once } else { first_free }
        } else {
            at_once
        };
        queued.max(self.longest_running)
    }
}

#[derive(Clone, Copy, Default)]
struct Course {
    /// When the last collection above the step is complete.
    opens: f64,
    /// The work from then to the end of the step, in seconds of all the machines.
    work: f64,
    ends: f64,
}

/// Steps that pass documents on overlap, and share the machines. One that needs a whole stream waits.
pub fn time_left(plan: &Plan, loads: &[Load]) -> f64 {
    let mut courses = vec![Course::default(); loads.len()];
    let mut all_work = 0.0;
    for step in plan.step_ids() {
        let load = &loads[step.index()];
        let work = load.busy_seconds() / load.slots.max(1.0);
        let mut course = Course::default();
        let read = plan[step].bindings.iter().flat_map(|binding| {
            let is_barrier = binding.mode.is_collection() || binding.mode == Mode::With;
            binding.streams.iter().filter_map(move |&it| Some((plan.maker_of(it)?, is_barrier)))
        });
        for (feeder, is_barrier) in read.chain(plan[step].caller.map(|caller| (caller, false))) {
            let fed = courses[feeder.index()];
            course.opens = course.opens.max(if is_barrier { fed.ends } else { fed.opens });
            course.work = course.work.max(if is_barrier { 0.0 } else { fed.work });
            course.ends = course.ends.max(fed.ends + load.each * load.to_start.min(1.0));
        }
        course.work += work;
        course.ends = course.ends.max(course.opens + course.work.max(load.alone()));
        courses[step.index()] = course;
        all_work += work;
    }
    courses.iter().map(|course| course.ends).fold(all_work, f64::max)
}
