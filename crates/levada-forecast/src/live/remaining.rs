//! How many activations are still to come, in a run that expands nothing ahead.

use levada_model::plan::{Binding, Mode, Producer};
use levada_model::record::Tally;
use levada_model::{Plan, StepId, StreamId};

/// How a run stands.
pub struct Shape<'a> {
    pub plan: &'a Plan,
    pub tallies: &'a [Tally],
    /// How many documents each input has, where that is known.
    pub inputs: &'a [Option<f64>],
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Remaining {
    /// Those that have not started, and will be executed.
    pub to_start: f64,
    /// The count rests on no guess.
    pub is_sure: bool,
    /// The documents that make the step fire, in the whole run.
    pub causes: f64,
    total: f64,
}

fn ended(tally: &Tally) -> f64 {
    (tally.executed + tally.reused + tally.skipped + tally.failed + tally.blocked) as f64
}

fn seen(tally: &Tally) -> f64 {
    ended(tally) + (tally.queued + tally.running) as f64
}

impl Remaining {
    /// Activations for each cause.
    pub fn ratio(&self) -> Option<f64> {
        (self.is_sure && self.causes > 0.0).then(|| self.total / self.causes)
    }
}

impl Shape<'_> {
    /// One for each step. `ratio` gives what [`Remaining::ratio`] was in an earlier run.
    pub fn remaining(&self, ratio: impl Fn(StepId) -> Option<f64>) -> Vec<Remaining> {
        let mut all = vec![Remaining::default(); self.tallies.len()];
        for step in self.plan.step_ids() {
            all[step.index()] = self.of_step(step, ratio(step), &all);
        }
        all
    }

    fn of_step(&self, id: StepId, ratio: Option<f64>, all: &[Remaining]) -> Remaining {
        let (step, tally) = (&self.plan[id], &self.tallies[id.index()]);
        let firing = || step.bindings.iter().filter(|binding| binding.mode.fires());
        let counts = firing().map(|binding| self.documents(binding, all));
        let causes = match firing().next().map(|binding| &binding.mode) {
            None => step.caller.map_or(1.0, |caller| all[caller.index()].total),
            Some(Mode::Cross) => counts.product(),
            Some(_) => counts.fold(0.0, f64::max),
        };
        let streams = || firing().flat_map(|binding| &binding.streams);
        let makers = || streams().filter_map(|&stream| self.plan.maker_of(stream));
        let is_grouped = firing().any(|binding| binding.mode == Mode::Group) || step.by.is_some();
        let is_plain = !is_grouped && step.in_loop.is_none();
        let made: f64 = makers().map(|maker| ended(&self.tallies[maker.index()])).sum();
        // A step that has been given more than its feeders ran for is behind a split.
        let fan_out = (is_plain && made > 0.0 && seen(tally) > made).then(|| seen(tally) / made);
        let guess =
            fan_out.or(ratio).map_or(if is_grouped { 1.0 } else { causes }, |it| it * causes);
        let has_all = is_plain
            && seen(tally) >= causes
            && streams().all(|&stream| {
                self.plan.maker_of(stream).is_some_and(|it| self.tallies[it.index()].complete)
            });
        let total = if tally.complete || has_all { seen(tally) } else { guess.max(seen(tally)) };
        let is_sure = streams().all(|&stream| self.is_counted(stream, all))
            && (tally.complete || is_plain || ratio.is_some());
        let coming = (total - seen(tally)) * self.executed_share(tally, makers(), is_plain, all);
        Remaining { to_start: tally.queued as f64 + coming, is_sure, causes, total }
    }

    /// What follows from new work is new work. Of unread inputs, the same share is reused as so far.
    fn executed_share(
        &self,
        tally: &Tally,
        makers: impl Iterator<Item = StepId>,
        is_plain: bool,
        all: &[Remaining],
    ) -> f64 {
        let without = |count: u64| 1.0 - count as f64 / (seen(tally) + 1.0);
        let new_share = |maker: StepId| {
            let (tally, remaining) = (&self.tallies[maker.index()], &all[maker.index()]);
            let open = remaining.total - ended(tally);
            if open > 0.0 { (remaining.to_start + tally.running as f64) / open } else { 1.0 }
        };
        match makers.map(new_share).reduce(f64::max) {
            _ if !is_plain => 1.0,
            Some(share) => share * without(tally.skipped),
            None => without(tally.skipped + tally.reused),
        }
    }

    fn documents(&self, binding: &Binding, all: &[Remaining]) -> f64 {
        let counts = binding.streams.iter().map(|&stream| match self.plan[stream].producer {
            Producer::Input(input) => self.inputs[input.index()].unwrap_or(0.0),
            _ => self.plan.maker_of(stream).map_or(0.0, |maker| all[maker.index()].total),
        });
        if binding.mode == Mode::First { counts.fold(0.0, f64::max) } else { counts.sum() }
    }

    fn is_counted(&self, stream: StreamId, all: &[Remaining]) -> bool {
        match self.plan[stream].producer {
            Producer::Input(input) => self.inputs[input.index()].is_some(),
            _ => self.plan.maker_of(stream).is_some_and(|maker| all[maker.index()].is_sure),
        }
    }
}
