//! Why an activation was left out, or has not ended.

use super::Reason;
use crate::inspect::View;
use crate::inspect::activations::title;
use crate::inspect::lineage::{self, Sought, stop_if};
use crate::{standing, text};
use anyhow::Result;
use levada_journal::outlines::Concern;
use levada_journal::paging::Series;
use levada_model::plan::{Action, Mode, Producer};
use levada_model::record::{Entry, Fate, RunStatus};
use levada_model::{Key, Plan, StepId, StreamId};
use rustc_hash::FxHashSet;

pub const WITHDRAWN: &str = "it could only have served a `first` that was decided without it";

/// The most causes that are named, and the most keys of one step that are followed.
const CAUSES: usize = 5;

pub fn condition(view: &View, step: StepId, entry: &Entry) -> String {
    let when = view.plan()[step].when.as_ref().map_or("", |when| when.text());
    let meta = match entry.meta.is_empty() {
        true => String::new(),
        false => format!(" with the meta {}", text::clip(&entry.meta.to_value().to_string(), 200)),
    };
    format!("`when: {when}` was false{meta}")
}

/// Which of a stream's keys matter to an activation.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Need {
    Any,
    Key(Key),
    /// One that a `cross` key has among its parts.
    PartOf(Key),
    /// One that does not differ in any of these fields.
    Fields(Vec<(String, serde_json::Value)>),
}

impl Need {
    fn of(plan: &Plan, step: StepId, mode: &Mode, entry: &Entry) -> Self {
        match (mode, &plan[step].by) {
            (Mode::All | Mode::With, _) => Need::Any,
            (Mode::Lookup { field, keys }, _) => (entry.meta.get(field))
                .map_or(Need::Any, |value| Need::Key(Key::new(keys.key_of(value)))),
            (Mode::Cross, _) => Need::PartOf(entry.key.clone()),
            (Mode::Group, Some(by)) => {
                let known = |field: &String| Some((field.clone(), entry.meta.get(field)?.clone()));
                Need::Fields(by.fields().iter().filter_map(known).collect())
            }
            (Mode::Each | Mode::First | Mode::Group, _) => Need::Key(entry.key.clone()),
        }
    }

    fn concerns(&self, other: &Entry) -> bool {
        match self {
            Need::Any => true,
            Need::Key(key) => {
                key.after(&other.key).is_some()
                    || other.key.after(key).is_some()
                    || other.feed.iter().any(|call| self.concerns(call))
            }
            Need::PartOf(key) => {
                other.key.is_empty() || format!("/{key}/").contains(&format!("/{}/", other.key))
            }
            Need::Fields(fields) => fields
                .iter()
                .all(|(field, value)| other.meta.get(field).is_none_or(|own| own == value)),
        }
    }
}

/// Follows blocked or skipped activations back to where that began.
struct Search<'a> {
    view: &'a View,
    blocked: bool,
    visited: FxHashSet<(StreamId, Need)>,
    causes: Vec<Reason>,
}

pub fn upstream(view: &View, step: StepId, entry: &Entry) -> Result<Vec<Reason>> {
    let blocked = entry.fate == Fate::Blocked;
    let mut search = Search { view, blocked, visited: FxHashSet::default(), causes: Vec::new() };
    search.bindings(step, entry)?;
    if search.causes.is_empty() {
        let fate = if blocked { "failed" } else { "was skipped, or lacks this key" };
        search.causes.push(Reason::new("upstream", format!("something that it needs {fate}")));
    }
    Ok(search.causes)
}

impl Search<'_> {
    fn bindings(&mut self, step: StepId, entry: &Entry) -> Result<()> {
        let plan = self.view.plan();
        for (at, binding) in plan[step].bindings.iter().enumerate() {
            // A skip does not hold back a collection or an optional input.
            if self.blocked || !(binding.optional || binding.mode.is_collection()) {
                for source in lineage::sources(plan, step, at, entry.round) {
                    self.stream(source.stream, Need::of(plan, step, &binding.mode, entry))?;
                }
            }
        }
        Ok(())
    }

    fn stream(&mut self, stream: StreamId, need: Need) -> Result<()> {
        let (view, plan) = (self.view, self.view.plan());
        if self.causes.len() >= CAUSES || !self.visited.insert((stream, need.clone())) {
            return Ok(());
        }
        match (&plan[stream].producer, &need) {
            (Producer::Input(_), Need::Key(key)) if !self.blocked => {
                if !has_key(view, stream, key)? {
                    let name = &plan[stream].name;
                    self.found(
                        "skip",
                        name,
                        format!("the input `{name}` has nothing for {}", text::key(key)),
                    );
                }
            }
            (Producer::Input(_), _) => {}
            (&Producer::Caller { step, binding }, _) => {
                for &outer in &plan[step].bindings[binding].streams {
                    self.stream(outer, need.clone())?;
                }
            }
            (&Producer::Step { step, .. }, _) => {
                if let Action::Workflow { exports } = &plan[step].action {
                    for &(inner, _) in exports.iter().filter(|&&(_, outer)| outer == stream) {
                        self.stream(inner, need.clone())?;
                    }
                }
                self.step(step, stream, &need)?;
            }
        }
        Ok(())
    }

    fn step(&mut self, step: StepId, stream: StreamId, need: &Need) -> Result<()> {
        let (view, name) = (self.view, &self.view.plan()[step].name);
        if self.blocked && view.tally(step).failed + view.tally(step).blocked == 0 {
            return Ok(());
        }
        let mut gaps = Vec::new();
        let under = if let Need::Key(key) = need { key.clone() } else { Key::default() };
        let mut pages =
            view.lineage().outlines(Series::Entries(step), &Sought::makers_under(&under))?;
        pages.retain(|page| !self.blocked || page.concern <= Concern::Blocked);
        view.lineage().entries(step, pages, |entry| {
            let is_gap = match entry.fate {
                Fate::Failed { .. } | Fate::Blocked => self.blocked && need.concerns(&entry),
                _ if self.blocked || !need.concerns(&entry) => false,
                _ => view
                    .journal
                    .outputs(view.plan(), step, &entry)?
                    .iter()
                    .all(|own| own.stream != stream),
            };
            if is_gap {
                gaps.push(entry);
            }
            Ok(stop_if(gaps.len() >= CAUSES))
        })?;
        gaps.sort_by(|a, b| a.key.cmp(&b.key));
        for entry in gaps {
            let title = title(name, &entry.key, entry.round);
            match &entry.fate {
                Fate::Blocked | Fate::Skipped => self.bindings(step, &entry)?,
                Fate::Failed { failure, .. } => {
                    self.found(
                        "failure",
                        name,
                        format!("{title} failed: {}", gist(&failure.message)),
                    );
                }
                Fate::Declined => {
                    self.found(
                        "skip",
                        name,
                        format!("{title} was skipped: {}", condition(view, step, &entry)),
                    );
                }
                Fate::Withdrawn => {
                    self.found("skip", name, format!("{title} was withdrawn: {WITHDRAWN}"))
                }
                Fate::Executed(_) | Fate::Reused(_) | Fate::Rebuilt(_) => {
                    let stream = &view.plan()[stream].name;
                    self.found("skip", name, format!("{title} yielded no document on `{stream}`"));
                }
            }
        }
        Ok(())
    }

    fn found(&mut self, kind: &'static str, name: &str, text: String) {
        if self.causes.len() < CAUSES && self.causes.iter().all(|cause| cause.text != text) {
            self.causes.push(Reason::about(kind, name, text));
        }
    }
}

/// A message's first line, or a traceback's last.
fn gist(message: &str) -> &str {
    let mut lines = message.lines();
    if message.starts_with("Traceback") { lines.next_back() } else { lines.next() }
        .unwrap_or_default()
}

fn has_key(view: &View, stream: StreamId, key: &Key) -> Result<bool> {
    Ok(view.lineage().with_key(stream, key, None)?.is_some())
}

/// The streams that a step reads, each with its binding's mode.
fn reads(plan: &Plan, step: StepId) -> impl Iterator<Item = (&Mode, StreamId)> {
    plan[step].bindings.iter().flat_map(|binding| {
        binding.streams.iter().chain(&binding.feedback).map(|&stream| (&binding.mode, stream))
    })
}

/// The step that must end before the stream does, if it has not.
fn unfinished_source(view: &View, stream: StreamId) -> Option<StepId> {
    match view.plan()[stream].producer {
        Producer::Step { step, .. } | Producer::Caller { step, .. } => {
            (!view.tally(step).complete).then_some(step)
        }
        Producer::Input(_) => None,
    }
}

/// Whether a key that has no entry could still get one, or could have, had the run gone on.
pub fn may_come(view: &View, step: StepId, key: &Key) -> Result<bool> {
    if view.tally(step).complete {
        return Ok(false);
    }
    for (mode, stream) in reads(view.plan(), step).filter(|(mode, _)| mode.fires()) {
        let inherited = matches!(mode, Mode::Each | Mode::First) && view.plan()[step].by.is_none();
        if !inherited || unfinished_source(view, stream).is_some() || has_key(view, stream, key)? {
            return Ok(true);
        }
    }
    Ok(key.is_empty() || view.is_running(step, key))
}

/// The state of a key that has no entry, and the reasons for it. The empty key also stands for a
/// step that has no entries at all.
pub fn not_ended(view: &View, step: StepId, key: &Key) -> (&'static str, Vec<Reason>) {
    let (plan, tally) = (view.plan(), view.tally(step));
    if view.is_running(step, key) || (key.is_empty() && tally.running > 0) {
        return ("running", Vec::new());
    }
    if tally.complete {
        return ("idle", vec![Reason::new("empty", "its streams gave it nothing to fire on")]);
    }
    match view.progress().status {
        RunStatus::Running | RunStatus::Waiting | RunStatus::Continued => {}
        RunStatus::Done => {
            return ("not run", vec![Reason::new("until", "`--until` left the step out")]);
        }
        status => {
            let how = if status == RunStatus::Failed { "failed" } else { "was interrupted" };
            return (
                "not run",
                vec![Reason::new("stopped", format!("the run {how} before it could end"))],
            );
        }
    }
    let awaited = |(mode, stream): (&Mode, StreamId)| {
        let source = unfinished_source(view, stream).filter(|&source| source != step)?;
        let arrived = !mode.is_collection() && has_key(view, stream, key).unwrap_or(false);
        let all = if mode.is_collection() { "all of " } else { "" };
        let (name, counts) = (&plan[stream].name, standing::phrase(view.tally(source)));
        (!arrived)
            .then(|| Reason::about("waits", name, format!("it needs {all}`{name}` ({counts})")))
    };
    let mut reasons: Vec<_> = reads(plan, step).filter_map(awaited).collect();
    let of_step = format!("step `{}` ", plan[step].name);
    let waits = view.progress().waits.iter().filter_map(|wait| wait.strip_prefix(&of_step));
    reasons
        .extend(waits.map(|wait| Reason::about("waits", &plan[step].name, format!("it {wait}"))));
    if reasons.is_empty() {
        let text =
            format!("it needs its turn on a free core (the step has {})", standing::phrase(tally));
        reasons.push(Reason::new("queued", text));
    }
    ("waiting", reasons)
}
