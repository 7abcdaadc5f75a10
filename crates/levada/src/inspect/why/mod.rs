//! `levada why`.

mod answers;
mod changes;
mod forecast;
mod obstacles;
mod render;
mod tree;

use super::View;
use super::activations::{fate_name, record_of, title};
use super::documents::no_document;
use super::lineage::{self, Origin};
use crate::args::{HomeArg, WhyArgs};
use crate::history::choices::Choices;
use crate::output::{self, Paint, Tone};
use crate::{standing, text};
use anyhow::Result;
use levada_model::plan::Producer;
use levada_model::record::{Entry, Fate, Parents};
use levada_model::{Key, StepId, StreamId};
use serde::Serialize;
use std::rc::Rc;
use tree::Node;

pub use forecast::forecast;

#[derive(Serialize)]
struct Answer {
    run: u32,
    step: String,
    key: Key,
    round: u32,
    state: &'static str,
    reasons: Vec<Reason>,
    lineage: Option<Node>,
    #[serde(flatten)]
    choices: Choices,
    /// How this key came to be chosen, if the user named none of several.
    #[serde(skip)]
    overview: Option<String>,
}

#[derive(Serialize)]
pub struct Reason {
    kind: &'static str,
    /// What it concerns: an ingredient, a binding, a fact or a step.
    name: Option<String>,
    text: String,
}

impl Reason {
    fn new(kind: &'static str, text: impl Into<String>) -> Self {
        Self { kind, name: None, text: text.into() }
    }

    fn about(kind: &'static str, name: &str, text: String) -> Self {
        Self { kind, name: Some(name.to_owned()), text }
    }

    pub fn list(reasons: &[Self]) -> String {
        let item = |reason: &Self| text::lines(reason.text.trim_end()).replace('\n', "\n    ");
        reasons.iter().map(|reason| format!("  - {}\n", item(reason))).collect()
    }
}

pub fn why(args: &WhyArgs, home: &HomeArg) -> Result<()> {
    let target = &args.report.target;
    let view = View::open(home, &target.run)?;
    let named = view.named(&target.step)?;
    let key = target.key.as_deref().map(Key::new);
    let question = Question { view: &view, round: target.round, members: args.members };
    let made_by_step = |&stream| lineage::maker(view.plan(), stream).is_some();
    let mut answer = match (named.step, named.streams.first()) {
        (None, Some(&stream)) => question.of_stream(stream, key)?,
        (Some(_), Some(stream)) if !made_by_step(stream) => question.of_stream(*stream, key)?,
        _ => question.of_step(view.step(&target.step)?, key)?,
    };
    if let Some(step) = named.step {
        answer.choices = Choices::read(&view.journal, view.run.id, step)?;
    }
    if args.report.format.json {
        output::print_json(&serde_json::to_value(answer)?)
    } else {
        output::print(&describe(&answer, Paint::stdout()))
    }
}

struct Question<'a> {
    view: &'a View,
    round: Option<u32>,
    members: usize,
}

impl Question<'_> {
    fn of_step(&self, step: StepId, key: Option<Key>) -> Result<Answer> {
        let view = self.view;
        let Some(key) = key else {
            let (mut answer, alone) = match view.lineage().most_telling(step, self.round)? {
                Some((entry, alone)) => (self.of_entry(step, entry)?, alone),
                None => return self.of_absent(step, Key::default()),
            };
            if !alone || !view.tally(step).complete {
                let (name, counts) = (&view.plan()[step].name, standing::phrase(view.tally(step)));
                answer.overview = Some(format!("{name}: {counts}. Name a key to see another."));
            }
            return Ok(answer);
        };
        match view.activation(step, &key, self.round)? {
            Some(entry) => self.of_entry(step, entry),
            None if obstacles::may_come(view, step, &key)? => self.of_absent(step, key),
            None => Err(view.no_activation(step, &key, self.round)),
        }
    }

    fn of_entry(&self, step: StepId, entry: Entry) -> Result<Answer> {
        let view = self.view;
        let reasons = match &entry.fate {
            Fate::Executed(_) if view.summary.import.is_some() => {
                vec![Reason::new("imported", format!("the trace {} says so", view.summary.file))]
            }
            Fate::Executed(record) | Fate::Reused(record)
                if view.plan()[step].question().is_some() =>
            {
                vec![answers::given(view, *record)?]
            }
            Fate::Executed(_) => changes::since_last_time(view, step, &entry)?,
            Fate::Reused(record) => {
                let text =
                    format!("run {} made it, and nothing that it depends on differs", record.run.0);
                vec![Reason::new("reused", text)]
            }
            Fate::Rebuilt(_) => {
                vec![Reason::new("rebuilt", "its bytes were not kept, and were needed")]
            }
            Fate::Failed { failure, .. } => vec![Reason::new("failure", &failure.message)],
            Fate::Declined => vec![Reason::new("when", obstacles::condition(view, step, &entry))],
            Fate::Withdrawn => vec![Reason::new("withdrawn", obstacles::WITHDRAWN)],
            Fate::Skipped | Fate::Blocked => obstacles::upstream(view, step, &entry)?,
        };
        let mut answer = self.answer(&view.plan()[step].name, entry.key.clone(), reasons);
        (answer.round, answer.state) = (entry.round, fate_name(&entry.fate));
        let had_inputs = entry.parents.iter().any(|parents| *parents != Parents::Missing);
        if had_inputs || record_of(&entry.fate).is_some() {
            answer.lineage = Some(tree::of_entry(view, step, Rc::new(entry), self.members)?);
        }
        Ok(answer)
    }

    /// An input, or a stream that is handed to or from an inner workflow.
    fn of_stream(&self, stream: StreamId, key: Option<Key>) -> Result<Answer> {
        let (view, name) = (self.view, &self.view.plan()[stream].name);
        let found = match &key {
            Some(key) => view.lineage().with_key(stream, key, self.round)?,
            None => {
                let all = lineage::Gather { stream, round: self.round, under: Key::default() };
                view.lineage().first(&all, 1)?.pop()
            }
        };
        let Some(found) = found else {
            return match view.plan()[stream].producer {
                Producer::Step { step, .. } => self.of_step(step, key),
                _ => Err(no_document(view, stream, &key.unwrap_or_default(), self.round)?),
            };
        };
        let mut answer = self.answer(name, found.document.key.clone(), Vec::new());
        answer.state = if matches!(found.origin, Origin::Input) { "input" } else { "handed over" };
        if key.is_none() && !answer.key.is_empty() {
            answer.overview =
                Some(format!("This is the first of {name}. Name a key to see another."));
        }
        answer.lineage = Some(tree::of_document(view, found, self.members)?);
        Ok(answer)
    }

    fn of_absent(&self, step: StepId, key: Key) -> Result<Answer> {
        let (state, reasons) = match answers::awaited(self.view, step, &key)? {
            Some(reason) => ("waiting", vec![reason]),
            None => obstacles::not_ended(self.view, step, &key),
        };
        Ok(Answer { state, ..self.answer(&self.view.plan()[step].name, key, reasons) })
    }

    fn answer(&self, name: &str, key: Key, reasons: Vec<Reason>) -> Answer {
        let (run, step) = (self.view.run.id.0, name.to_owned());
        let (lineage, choices, overview) = Default::default();
        Answer { run, step, key, round: 0, state: "", reasons, lineage, choices, overview }
    }
}

fn describe(answer: &Answer, paint: Paint) -> String {
    let mut report = answer.overview.as_ref().map_or(String::new(), |line| format!("{line}\n\n"));
    let title = paint.apply(Tone::Bold, &title(&answer.step, &answer.key, answer.round));
    let colon = if answer.reasons.is_empty() { "" } else { ", because" };
    report += &format!("{title} in run {}: {}{colon}\n", answer.run, answer.state);
    report += &Reason::list(&answer.reasons);
    if let Some(root) = &answer.lineage {
        report += &format!("\n{}", render::tree(root, paint));
    }
    report + &answer.choices.describe()
}
