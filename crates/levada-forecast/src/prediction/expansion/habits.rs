//! What a step tends to yield: how many documents, how large, and with what keys and meta.

use crate::prediction::experience::{Basis, Experience};
use crate::prediction::trend::Trend;
use levada_journal::Witness;
use levada_model::expr::Scope;
use levada_model::plan::{Action, Collected, Producer};
use levada_model::record::Output;
use levada_model::{Content, Key, Meta, Plan, StepId, StreamId};

/// Until the observations say otherwise, outputs are in proportion to inputs.
const OUTPUT_GROWTH: f64 = 1.0;

pub struct Habits<'a> {
    /// The outputs of past activations, which are taken in turn. Rare outputs and meta that `when`
    /// tests so come as often as they did.
    pub examples: Vec<&'a [Output]>,
    /// For a step that closes a loop, those examples that ended it are here instead.
    pub endings: Vec<&'a [Output]>,
    /// One for each of the step's streams.
    pub ports: Vec<Port>,
}

pub struct Port {
    pub stream: StreamId,
    /// Stands in where no example applies.
    pub plain: Output,
    /// Of all that one activation yields here.
    pub bytes: Option<Trend>,
    /// Its documents have keys of their own.
    pub fans_out: bool,
    pub count: Option<Trend>,
}

impl<'a> Habits<'a> {
    pub fn new(plan: &Plan, step: StepId, experience: Option<&'a Experience>) -> Self {
        // Another system's outputs have other names and no meta.
        let own = experience.filter(|it| it.basis != Basis::Namesake);
        let examples = own.into_iter().flat_map(Experience::witnesses).map(outputs);
        let (endings, examples) = examples.partition(|it| ends_loop(plan, step, it));
        let port = |&stream: &StreamId| Port::new(plan, step, stream, experience);
        Self { examples, endings, ports: plan[step].streams.iter().map(port).collect() }
    }

    /// How many rounds a key has taken on average.
    pub fn rounds(&self) -> usize {
        let all = self.examples.len() + self.endings.len();
        (all as f64 / self.endings.len().max(1) as f64).round() as usize
    }
}

impl Port {
    fn new(plan: &Plan, step: StepId, stream: StreamId, experience: Option<&Experience>) -> Self {
        let name = match &plan[stream].producer {
            Producer::Step { port, .. } => port.as_str(),
            _ => "",
        };
        let is_foreign = experience.is_some_and(|it| it.basis == Basis::Namesake);
        let is_here = |output: &&Output| is_foreign || output.port == name;
        let share = if is_foreign { plan[step].streams.len() as f64 } else { 1.0 };
        let trend = |quantity: &dyn Fn(&Output) -> f64, counts_none: bool| {
            let total = |it: &Witness| {
                let total = outputs(it).iter().filter(is_here).map(quantity).reduce(|a, b| a + b);
                total.or(counts_none.then_some(0.0)).map(|total| total / share)
            };
            Trend::fit(&experience?.series(total), OUTPUT_GROWTH)
        };
        let own = experience.filter(|_| !is_foreign).into_iter().flat_map(Experience::witnesses);
        let mut seen = own.flat_map(outputs).filter(is_here).peekable();
        let plain = seen.peek().map(|&it| it.clone());
        let plain =
            plain.unwrap_or(Output { port: name.into(), ..Output::new("", Content::inline(b"")) });
        let fans_out = is_pattern(&plan[step].action, name)
            || seen.any(|output| !output.own_key.is_empty() && output.call.is_none());
        Self {
            stream,
            plain,
            bytes: trend(&|output| output.content.size as f64, false),
            fans_out,
            count: fans_out.then(|| trend(&|_| 1.0, true)).flatten(),
        }
    }
}

fn is_pattern(action: &Action, port: &str) -> bool {
    let Action::Command { out, .. } = action else { return false };
    let mut parts = out.iter().filter(|part| part.port == port);
    parts.any(|part| matches!(part.what, Collected::Matches(_) | Collected::Rows { .. }))
}

fn outputs(witness: &Witness) -> &[Output] {
    witness.record.attempt.result.as_ref().map_or(&[], |outputs| outputs)
}

fn ends_loop(plan: &Plan, step: StepId, outputs: &[Output]) -> bool {
    let cycle = plan[step].in_loop.map(|cycle| &plan[cycle]).filter(|cycle| cycle.closer == step);
    let Some(cycle) = cycle else { return false };
    let meta = outputs.iter().fold(Meta::default(), |meta, output| meta.with(&output.own_meta));
    let (key, params) = (Key::default(), &plan[step].params);
    cycle.until.holds(&Scope { key: &key, meta: &meta, params, input: &|_| None }) == Ok(true)
}
