//! Outputs for activations that have not been executed.

use super::habits::{Habits, Port};
use crate::prediction::models::Models;
use levada_model::plan::Mode;
use levada_model::record::{Output, Outputs};
use levada_model::{Activation, Key, Meta, Plan, StepId, StreamId};
use rustc_hash::FxHashMap;

/// A loop's rounds vary by about this much from one set of inputs to the next.
const ROUNDS_DEVIATION: f64 = 0.3;

pub struct Imagination<'a> {
    plan: &'a Plan,
    steps: Vec<Imagined<'a>>,
    /// The keys so far of the streams that imagined documents must match or refer to.
    keys: FxHashMap<StreamId, Vec<Key>>,
    /// The meta fields by which steps look documents up, each with the stream that they look in.
    lookups: Vec<(&'a str, StreamId)>,
}

struct Imagined<'a> {
    habits: Habits<'a>,
    /// For each port that fans out, the streams that a later step joins it with.
    partners: Vec<Vec<StreamId>>,
    /// For each port, what rounding has left over of its number of documents.
    remainders: Vec<f64>,
    turns: usize,
    rounds: FxHashMap<Key, usize>,
    count_deviation: f64,
}

impl<'a> Imagination<'a> {
    pub fn new(plan: &'a Plan, models: &'a Models) -> Self {
        let imagined = |step: StepId| {
            let habits = Habits::new(plan, step, models.experiences[step.index()].as_ref());
            let partners = |it: &Port| if it.fans_out { joined(plan, it.stream) } else { vec![] };
            Imagined {
                partners: habits.ports.iter().map(partners).collect(),
                remainders: vec![0.0; habits.ports.len()],
                turns: 0,
                rounds: FxHashMap::default(),
                count_deviation: 0.0,
                habits,
            }
        };
        let steps: Vec<_> = plan.step_ids().map(imagined).collect();
        let bindings = plan.steps.iter().flat_map(|step| &step.bindings);
        let lookups = bindings.filter_map(|binding| match &binding.mode {
            Mode::Lookup { field, .. } => Some((field.as_str(), *binding.streams.first()?)),
            _ => None,
        });
        let mut lookups: Vec<_> = lookups.collect();
        lookups.dedup_by_key(|lookup| lookup.0);
        let partners = steps.iter().flat_map(|step| step.partners.iter().flatten().copied());
        let watched = partners.chain(lookups.iter().map(|lookup| lookup.1));
        let keys = watched.map(|stream| (stream, Vec::new())).collect();
        Self { plan, steps, keys, lookups }
    }

    /// Whether the step's outputs depend on keys of other streams, which had better be known first.
    pub fn needs_keys(&self, step: StepId) -> bool {
        let Imagined { habits, partners, .. } = &self.steps[step.index()];
        let refers =
            |port: &Port| self.lookups.iter().any(|it| port.plain.own_meta.get(it.0).is_some());
        partners.iter().any(|partners| !partners.is_empty()) || habits.ports.iter().any(refers)
    }

    /// Whether the number of the step's outputs is anyone's guess, if it has no history.
    pub fn fans_out(&self, step: StepId) -> bool {
        self.steps[step.index()].habits.ports.iter().any(|port| port.fans_out)
    }

    /// The doubt that the step adds to the number of activations of those that follow it.
    pub fn count_deviation(&self, step: StepId) -> f64 {
        self.steps[step.index()].count_deviation
    }

    /// The same for the steps of its loop.
    pub fn rounds_deviation(&self, step: StepId) -> f64 {
        let Some(cycle) = self.plan[step].in_loop else { return 0.0 };
        let keys = self.steps[self.plan[cycle].closer.index()].rounds.len();
        ROUNDS_DEVIATION / (keys.max(1) as f64).sqrt()
    }

    pub fn note_key(&mut self, stream: StreamId, key: impl FnOnce() -> Key) {
        self.keys.get_mut(&stream).into_iter().zip([key]).for_each(|(keys, key)| keys.push(key()));
    }

    pub fn note_outputs(&mut self, step: StepId, key: &Key, outputs: &Outputs) {
        for output in outputs {
            if let Some(stream) = self.plan.stream_of(step, &output.port) {
                self.note_key(stream, || key.join(&output.own_key));
            }
        }
    }

    /// Their contents have sizes only. `None` if there would be more than `most`.
    pub fn outputs(&mut self, step: StepId, of: &Activation, most: usize) -> Option<Outputs> {
        let own = &mut self.steps[step.index()];
        let (size, turn) = (of.input_size() as f64, own.turns);
        own.turns += 1;
        let (example, mut all) = (own.example(&of.key, turn), Outputs::new());
        for (at, port) in own.habits.ports.iter().enumerate() {
            let like = example.into_iter().flatten().filter(|it| it.port == port.plain.port);
            let (per_call, mut made): (Vec<_>, Vec<_>) =
                like.cloned().partition(|it| it.call.is_some());
            if port.fans_out {
                let partners = own.partners[at].iter().map(|stream| &self.keys[stream]);
                let mut matched = partners.filter(|keys| !keys.is_empty() && of.key.is_empty());
                let keys = matched.next().cloned().or_else(|| {
                    let count = port.count.as_ref().map_or(1.0, |count| count.at(size));
                    let doubt = port.count.as_ref().map_or(0.0, |count| count.doubt(size).shared);
                    own.count_deviation = own.count_deviation.max(doubt);
                    let whole = (count + own.remainders[at]).round().max(0.0);
                    own.remainders[at] += count - whole;
                    (whole <= most as f64).then(|| own_keys(&made, whole as usize))
                })?;
                let like = |at: usize| made.get(at % made.len().max(1)).unwrap_or(&port.plain);
                let keyed = |(at, own_key)| Output { own_key, call: None, ..like(at).clone() };
                made = keys.into_iter().enumerate().map(keyed).collect();
            } else if example.is_none() {
                made.push(port.plain.clone());
            }
            let calls = (0..of.feed.len() as u32).zip(per_call.iter().cycle());
            made.extend(calls.map(|(call, like)| Output { call: Some(call), ..like.clone() }));
            let bytes = port.bytes.as_ref().map_or(0.0, |bytes| bytes.at(size)) / made.len() as f64;
            for (number, mut output) in made.into_iter().enumerate() {
                output.content.size = bytes.round().min(MOST_BYTES) as u64;
                output.own_meta =
                    redirect(&self.lookups, &self.keys, output.own_meta, turn + number);
                all.push(output);
            }
        }
        (all.len() <= most).then_some(all)
    }
}

/// Keeps sums of imagined sizes from overflowing.
const MOST_BYTES: f64 = (1_u64 << 41) as f64;

impl<'a> Imagined<'a> {
    fn example(&mut self, key: &Key, turn: usize) -> Option<&'a [Output]> {
        let Habits { examples, endings, .. } = &self.habits;
        let is_last = !endings.is_empty() && {
            let round = self.rounds.entry(key.clone()).or_default();
            *round += 1;
            *round >= self.habits.rounds()
        };
        let choices = if is_last { endings } else { examples };
        choices.get(turn % choices.len().max(1)).copied()
    }
}

/// The streams with which a step matches this one by key.
fn joined(plan: &Plan, stream: StreamId) -> Vec<StreamId> {
    let mut partners = Vec::new();
    for step in &plan.steps {
        let joins = step.bindings.iter().filter(|it| it.mode == Mode::Each && !it.optional);
        let (own, others): (Vec<_>, Vec<_>) = joins.partition(|it| it.streams.contains(&stream));
        partners.extend(others.iter().filter(|_| !own.is_empty()).flat_map(|it| &it.streams));
    }
    partners
}

/// Those of the example as far as they go, since a later step may test or join them.
fn own_keys(example: &[Output], count: usize) -> Vec<Key> {
    let known = example.iter().map(|output| output.own_key.clone());
    let invented = (0..).map(|number| Key::new(format!("imagined-{number}")));
    known.chain(invented).take(count).collect()
}

/// Points each field that is looked up at one of today's documents.
fn redirect(
    lookups: &[(&str, StreamId)],
    keys: &FxHashMap<StreamId, Vec<Key>>,
    meta: Meta,
    turn: usize,
) -> Meta {
    let fields = lookups.iter().zip(turn..).filter(|((field, _), _)| meta.get(field).is_some());
    let fields = fields.filter_map(|((field, stream), turn)| {
        let key = keys[stream].get(turn % keys[stream].len().max(1))?;
        Some(((*field).to_owned(), key.as_str().into()))
    });
    meta.with(&fields.collect())
}
