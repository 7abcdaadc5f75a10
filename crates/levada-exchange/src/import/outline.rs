//! The plan that a trace's tasks imply. Unlike a compiled one, its steps may form any cycles.

use super::links::{self, Links};
use super::trace::Task;
use crate::DONE_PORT;
use anyhow::{Result, ensure};
use levada_model::plan::{Action, Binding, Input, Mode, Producer, Source, Step, Stream};
use levada_model::{InputId, Plan, StepId, StreamId};
use std::collections::{BTreeSet, HashMap, HashSet};

const MOST_STEPS: usize = 10_000;

/// Each step has two bindings: the files that its tasks read, and the tasks that they only follow.
/// A step's own stream has the step's number.
pub struct Outline {
    pub plan: Plan,
    /// For each task.
    pub steps: Vec<StepId>,
    /// For each task, the stream that tells of its end, if another waits for that.
    pub done: Vec<Option<StreamId>>,
    /// The stream of the files that no task made.
    pub outside: StreamId,
}

pub fn outline(name: String, tasks: &[Task], links: &Links) -> Result<Outline> {
    let (names, steps) = order_steps(tasks, links)?;
    let mut plan = Plan { name, ..Plan::default() };
    let mut taken: HashSet<_> = names.iter().map(|&name| name.to_owned()).collect();
    for (&name, id) in names.iter().zip(0..) {
        let producer = Producer::Step { step: StepId(id), port: String::new() };
        plan.streams.push(Stream { name: name.into(), producer });
        let action = Action::Command { text: name.into(), out: Vec::new() };
        let streams = vec![StreamId(id)];
        plan.steps.push(Step { name: name.into(), action, streams, ..Step::default() });
    }
    let mut add_stream = |plan: &mut Plan, mut name: String, producer| {
        while !taken.insert(name.clone()) {
            name.push('_');
        }
        plan.streams.push(Stream { name, producer });
        StreamId(plan.streams.len() as u32 - 1)
    };
    let outside = add_stream(&mut plan, "inputs".into(), Producer::Input(InputId(0)));
    let source = Source::Files { dir: "/".into(), pattern: "**".into() };
    let name = plan[outside].name.clone();
    plan.inputs.push(Input { name, stream: outside, source, optional: true });

    let mut done = vec![None; tasks.len()];
    for &awaited in links.waits.iter().flatten() {
        let step = steps[awaited];
        if plan[step].streams.len() == 1 {
            let name = format!("{}.{DONE_PORT}", plan[step].name);
            let stream =
                add_stream(&mut plan, name, Producer::Step { step, port: DONE_PORT.into() });
            plan.steps[step.index()].streams.push(stream);
        }
        done[awaited] = plan[step].streams.last().copied();
    }

    let mut sources = vec![[BTreeSet::new(), BTreeSet::new()]; names.len()];
    for (at, task) in tasks.iter().enumerate() {
        let [files, after] = &mut sources[steps[at].index()];
        let stream = |maker: Option<usize>| maker.map_or(outside, |task| StreamId(steps[task].0));
        files.extend(links.reads[at].iter().map(|&(maker, _)| stream(maker)));
        after.extend(links.waits[at].iter().filter_map(|&awaited| done[awaited]));
        let cores = task.measures.get("coreCount").and_then(|cores| cores.as_f64());
        let cpus = &mut plan.steps[steps[at].index()].settings.cpus;
        *cpus = cores.map_or(1, |cores| cores.ceil() as u32).max(*cpus);
    }
    for (step, sources) in plan.steps.iter_mut().zip(sources) {
        step.bindings = ["files", "after"].into_iter().zip(sources).map(binding).collect();
    }
    Ok(Outline { plan, steps, done, outside })
}

fn binding((name, streams): (&str, BTreeSet<StreamId>)) -> Binding {
    let (name, streams) = (name.into(), streams.into_iter().collect());
    Binding { name, mode: Mode::Group, streams, feedback: None, placed_as: None, optional: true }
}

/// The steps' names, each after those that it reads as far as cycles allow, and each task's step.
fn order_steps<'a>(tasks: &'a [Task], links: &Links) -> Result<(Vec<&'a str>, Vec<StepId>)> {
    let (mut names, mut places, mut of_task) = (Vec::new(), HashMap::new(), vec![0; tasks.len()]);
    for &task in &links.order {
        of_task[task] = *places.entry(&tasks[task].step).or_insert_with(|| {
            names.push(tasks[task].step.as_str());
            names.len() - 1
        });
    }
    ensure!(names.len() <= MOST_STEPS, "its tasks are of more than 10,000 different steps");
    let mut parents = vec![BTreeSet::new(); names.len()];
    for (&step, own) in of_task.iter().zip(&links.parents) {
        parents[step].extend(own.iter().map(|&task| of_task[task]).filter(|&other| other != step));
    }
    let (order, _) = links::sort(&Vec::from_iter(parents.into_iter().map(Vec::from_iter)));
    let mut ids = vec![StepId(0); names.len()];
    order.iter().zip(0..).for_each(|(&step, id)| ids[step] = StepId(id));
    let steps = of_task.into_iter().map(|step| ids[step]).collect();
    Ok((order.into_iter().map(|step| names[step]).collect(), steps))
}
