//! Puts one file's steps in order, and finds its loops and their feedback.

use crate::binding::owner_of;
use crate::diagnostics::Diagnostics;
use crate::node::Word;
use crate::step::StepDraft;
use crate::{errors, graph};
use std::collections::HashMap;

/// One step, or all the steps of a loop in the order of a round.
pub type Stage = Vec<StepDraft>;

pub fn arrange(steps: Vec<StepDraft>, report: &mut Diagnostics) -> Vec<Stage> {
    let reads = reads(&steps);
    let components = graph::components(&reads);
    let mut component_of = vec![0; steps.len()];
    for (component, members) in components.iter().enumerate() {
        members.iter().for_each(|&step| component_of[step] = component);
    }
    let outside_reads = |(component, members): (usize, &Vec<usize>)| {
        let sources = members.iter().flat_map(|&step| &reads[step]);
        sources.map(|&source| component_of[source]).filter(|&other| other != component).collect()
    };
    let between: Vec<_> = components.iter().enumerate().map(outside_reads).collect();

    let mut stages: Vec<Stage> = components.iter().map(|_| Vec::new()).collect();
    for (step, &component) in steps.into_iter().zip(&component_of) {
        stages[component].push(step);
    }
    let finish = |component: usize| {
        let mut stage = std::mem::take(&mut stages[component]);
        let first = components[component][0];
        if stage.len() > 1 || reads[first].contains(&first) {
            check_closers(&stage, report);
            stage = order_round(stage, report);
        } else if let Some(until) = &stage[0].closes_loop {
            report.add(errors::until_without_cycle(until, &stage[0].name.text));
        }
        stage
    };
    graph::stable_order(&between).into_iter().map(finish).collect()
}

struct Positions(HashMap<String, usize>);

impl Positions {
    fn of(steps: &[StepDraft]) -> Self {
        Self(steps.iter().map(|step| step.name.text.clone()).zip(0..).collect())
    }

    fn producer(&self, stream: &Word) -> Option<usize> {
        self.0.get(owner_of(&stream.text)).copied()
    }
}

/// For each of the steps, those among them that it reads, feedback aside.
fn reads(steps: &[StepDraft]) -> Vec<Vec<usize>> {
    let positions = Positions::of(steps);
    steps.iter().map(|step| reads_of(step, &positions)).collect()
}

fn reads_of(step: &StepDraft, positions: &Positions) -> Vec<usize> {
    let streams = step.bindings.iter().flat_map(|binding| &binding.streams);
    streams.filter_map(|stream| positions.producer(stream)).collect()
}

fn names(steps: &[StepDraft]) -> Vec<&str> {
    steps.iter().map(|step| step.name.text.as_str()).collect()
}

fn check_closers(cycle: &[StepDraft], report: &mut Diagnostics) {
    let mut closers =
        cycle.iter().filter_map(|step| Some((&step.name, step.closes_loop.as_ref()?)));
    match (closers.next(), closers.next()) {
        (None, _) => report.add(errors::cycle_without_until(&cycle[0].name.span, &names(cycle))),
        (Some((first, _)), Some((_, second))) => report.add(errors::second_until(second, first)),
        _ => {}
    }
}

/// Marks the feedback of a cycle, which must leave its steps an order.
fn order_round(mut cycle: Stage, report: &mut Diagnostics) -> Stage {
    let positions = Positions::of(&cycle);
    for binding in cycle.iter_mut().flat_map(|step| &mut step.bindings) {
        if let [start, next] = &binding.streams[..]
            && positions.producer(start).is_none()
            && positions.producer(next).is_some()
        {
            binding.feedback = binding.streams.pop();
        }
    }
    // Two streams of the loop itself are a merge, unless the second would have to wait for this step.
    let mut reads = reads(&cycle);
    for (at, step) in cycle.iter_mut().enumerate() {
        for binding in &mut step.bindings {
            if let [_, next] = &binding.streams[..]
                && positions.producer(next).is_some_and(|next| graph::depends_on(&reads, next, at))
            {
                binding.feedback = binding.streams.pop();
            }
        }
        reads[at] = reads_of(step, &positions);
    }
    let order = graph::stable_order(&reads);
    if order.len() < cycle.len() {
        // A cycle without `until` is reported already, and may not be meant as a loop.
        if let Some(closer) = cycle.iter().find(|step| step.closes_loop.is_some()) {
            report.add(errors::cycle_cannot_start(&closer.name, &names(&cycle)));
        }
        return cycle;
    }
    let mut steps: Vec<_> = cycle.into_iter().map(Some).collect();
    order.into_iter().filter_map(|step| steps[step].take()).collect()
}
