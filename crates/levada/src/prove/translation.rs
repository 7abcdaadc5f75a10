//! A plan or a trace as the steps of a net. A plan's net follows one key, so each step runs once, or
//! once in each round. Both functions also name the steps for which no rate is known.

use super::findings::Analysis;
use super::history::{Attempts, Past};
use super::pairing::pairs_across_keys;
use crate::exit::invalid;
use anyhow::{Result, ensure};
use levada_exchange::import::{self, Trace};
use levada_model::plan::{Action, Binding, Mode, Producer};
use levada_model::{LoopId, Plan, StepId, StreamId};
use levada_petri::flow::{Attempt, Condition, Flow, Loop, Need, Step};
use rustc_hash::FxHashMap;

const UNKNOWN: Attempt = Attempt { succeeds: 1.0, fails: 0.0, quits: 0.0 };
/// A rate cannot be infinite.
const LEAST_SECONDS: f64 = 1e-6;
const MOST_ATTEMPTS: u64 = 1_000_000;

pub fn of_trace(trace: &Trace) -> Result<(Flow, Vec<String>)> {
    ensure!(!trace.tasks.is_empty(), "it has no tasks");
    let links = import::link(&trace.tasks)?;
    let mut flow = Flow { name: trace.name.clone(), ..Flow::default() };
    let mut numbers = vec![0; trace.tasks.len()];
    for &at in &links.order {
        let task = &trace.tasks[at];
        let (failed, succeeded) = (task.error.is_some().into(), task.error.is_none().into());
        let seen = |nanos| Attempts { succeeded, failed, quit: 0, seconds: nanos as f64 / 1e9 };
        let need = |&parent: &usize| Need { step: numbers[parent], ..Need::default() };
        let needs = links.parents[at].iter().map(need).collect();
        let attempts = vec![task.nanos.map_or(UNKNOWN, |nanos| rates(&seen(nanos)))];
        numbers[at] = flow.steps.len();
        flow.steps.push(Step { name: task.id.clone(), needs, attempts, ..Step::default() });
    }
    let untimed = trace.tasks.iter().filter(|task| task.nanos.is_none());
    Ok((flow, untimed.map(|task| task.id.clone()).collect()))
}

/// The most likely rates: each outcome's count over the time of all the attempts.
fn rates(seen: &Attempts) -> Attempt {
    let [succeeds, fails, quits] = [seen.succeeded, seen.failed, seen.quit]
        .map(|count| count as f64 / seen.seconds.max(LEAST_SECONDS));
    Attempt { succeeds, fails, quits }
}

struct Translator<'a> {
    plan: &'a Plan,
    past: &'a [Past],
    analysis: &'a Analysis<'a>,
    flow: Flow,
    cases: FxHashMap<StepId, Condition>,
    loops: FxHashMap<LoopId, usize>,
    /// For each step of the plan, its number in the flow, unless it only calls a workflow.
    numbers: Vec<Option<usize>>,
    /// For each step that calls a workflow, what the inner steps need, and the loop around them.
    callers: FxHashMap<StepId, (Vec<Need>, Option<usize>)>,
}

pub fn of_plan(plan: &Plan, past: &[Past], analysis: &Analysis) -> Result<(Flow, Vec<String>)> {
    let attempts: u64 = plan.steps.iter().map(|step| u64::from(step.settings.retries) + 1).sum();
    let too_many = "its steps have more than 1,000,000 attempts in all; lower their `retries`";
    ensure!(attempts <= MOST_ATTEMPTS, invalid(too_many));
    let flow = Flow { name: plan.name.clone(), ..Flow::default() };
    let (cases, loops, numbers, callers) = Default::default();
    let mut translator = Translator { plan, past, analysis, flow, cases, loops, numbers, callers };
    translator.add_choices();
    plan.step_ids().for_each(|id| translator.add_step(id));
    let unrated = plan.steps.iter().zip(past).zip(&translator.numbers);
    let unrated =
        unrated.filter(|((_, past), number)| past.attempts.is_empty() && number.is_some());
    let unrated = unrated.map(|((step, _), _)| step.name.clone()).collect();
    Ok((translator.flow, unrated))
}

fn share(part: u64, whole: u64) -> Option<f64> {
    (whole > 0).then(|| part as f64 / whole as f64)
}

impl Translator<'_> {
    fn admitted(&self, id: StepId) -> Option<f64> {
        let Past { admitted, declined, .. } = self.past[id.index()];
        share(admitted, admitted + declined)
    }

    fn add_choices(&mut self) {
        let plan = self.plan;
        let is_open = |&id: &StepId| {
            let step = &plan[id];
            let mut callers = std::iter::successors(Some(step), |it| Some(&plan[it.caller?]));
            step.when.as_ref().is_some_and(|when| when.constant(&step.params).is_none())
                && callers.all(|step| step.in_loop.is_none())
        };
        for (steps, is_exhaustive) in self.analysis.choices(plan.step_ids().filter(is_open)) {
            if pairs_across_keys(plan, &steps) {
                continue;
            }
            let even = 1.0 / (steps.len() + usize::from(!is_exhaustive)) as f64;
            // A branch that loses to another is withdrawn before its condition is looked at.
            let pasts = steps.iter().map(|id| &self.past[id.index()]);
            let keys = pasts.clone().map(|it| it.admitted + it.declined).max().unwrap_or(0);
            let chances: Vec<_> =
                pasts.map(|it| share(it.admitted, keys).unwrap_or(even)).collect();
            let sum: f64 = chances.iter().sum();
            let whole = if is_exhaustive && sum > 0.0 { sum } else { sum.max(1.0) };
            let choice = self.flow.choices.len();
            self.flow.choices.push(chances.into_iter().map(|chance| chance / whole).collect());
            let cases = (0..).map(|case| Condition::Case { choice, case });
            self.cases.extend(steps.into_iter().zip(cases));
        }
    }

    fn condition(&self, id: StepId) -> Condition {
        let step = &self.plan[id];
        match step.when.as_ref().map(|when| when.constant(&step.params)) {
            _ if self.analysis.never_fires[id.index()] => Condition::Chance(0.0),
            None | Some(Some(true)) => Condition::Always,
            Some(Some(false)) => Condition::Chance(0.0),
            Some(None) => {
                let alone = Condition::Chance(self.admitted(id).unwrap_or(0.5));
                self.cases.get(&id).copied().unwrap_or(alone)
            }
        }
    }

    fn push(&mut self, step: Step) -> usize {
        self.flow.steps.push(step);
        self.flow.steps.len() - 1
    }

    fn add_step(&mut self, id: StepId) {
        let step = &self.plan[id];
        let inherited = step.caller.and_then(|caller| self.callers.get(&caller));
        let (mut needs, around) = inherited.cloned().unwrap_or_default();
        let in_loop = step.in_loop.map(|cycle| self.loop_of(cycle, around)).or(around);
        for binding in &step.bindings {
            needs.extend(self.needs_of(binding, &step.name, in_loop));
        }
        needs.sort_unstable();
        needs.dedup();
        let (name, condition) = (step.name.clone(), self.condition(id));
        let mut own = Step { name, needs, condition, in_loop, ..Step::default() };
        if let Action::Workflow { .. } = step.action {
            own.name = format!("call_{}", own.name);
            let needs = match condition {
                Condition::Always => own.needs,
                _ => vec![Need { step: self.push(own), ..Need::default() }],
            };
            self.callers.insert(id, (needs, in_loop));
            self.numbers.push(None);
            return;
        }
        // A retry that never came about is taken to go like the last one that did.
        let seen = &self.past[id.index()].attempts;
        let attempt = |number: usize| seen.get(number).or(seen.last()).map_or(UNKNOWN, rates);
        own.attempts = (0..=step.settings.retries as usize).map(attempt).collect();
        own.may_fail = step.settings.allow_failures > 0;
        let number = self.push(own);
        self.numbers.push(Some(number));
        if let Some(cycle) = step.in_loop.filter(|&cycle| self.plan[cycle].closer == id) {
            self.flow.loops[self.loops[&cycle]].closer = number;
        }
    }

    /// Its closer is filled in when that step is added.
    fn loop_of(&mut self, id: LoopId, within: Option<usize>) -> usize {
        *self.loops.entry(id).or_insert_with(|| {
            let cycle = &self.plan[id];
            let Past { rounds, repeats, .. } = self.past[cycle.closer.index()];
            let ends = match cycle.until.constant(&self.plan[cycle.closer].params) {
                _ if self.analysis.never_ends[id.index()] => 0.0,
                Some(true) => 1.0,
                _ => share(rounds.saturating_sub(repeats), rounds).unwrap_or(0.5),
            };
            self.flow.loops.push(Loop { closer: 0, ends, most_rounds: cycle.max_rounds, within });
            self.flow.loops.len() - 1
        })
    }

    /// Feedback is no need: a round begins only when the one before has ended.
    fn needs_of(&mut self, binding: &Binding, step: &str, in_loop: Option<usize>) -> Vec<Need> {
        let makers: Vec<_> = binding.streams.iter().map(|&stream| self.maker(stream)).collect();
        let (takes_skip, takes_failure) =
            (binding.optional || binding.mode == Mode::All, binding.mode == Mode::All);
        let need = |step| Need { step, takes_skip, takes_failure };
        if makers.len() == 1 || binding.mode == Mode::All {
            return makers.into_iter().flatten().map(need).collect();
        }
        // An input is always there, so a choice that includes one needs nothing.
        let Some(makers) = makers.into_iter().collect::<Option<Vec<_>>>() else {
            return Vec::new();
        };
        let needs = makers.into_iter().map(|step| Need { step, ..Need::default() }).collect();
        let name = format!("{step}.{}", binding.name);
        vec![need(self.push(Step { name, needs, takes_first: true, in_loop, ..Step::default() }))]
    }

    /// `None` for an input. That of an inner workflow is among the needs of its caller.
    fn maker(&self, stream: StreamId) -> Option<usize> {
        let Producer::Step { step, .. } = self.plan[stream].producer else { return None };
        match &self.plan[step].action {
            Action::Workflow { exports } => self.maker(exports.iter().find(|it| it.1 == stream)?.0),
            _ => *self.numbers.get(step.index())?,
        }
    }
}
