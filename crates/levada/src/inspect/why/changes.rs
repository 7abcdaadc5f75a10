//! Why an activation was executed: what differs from the last time.

use super::Reason;
use crate::inspect::View;
use crate::inspect::activations::{fate_name, record_of};
use crate::inspect::lineage::Lineage;
use crate::{standing, text};
use anyhow::Result;
use levada_journal::RunQuery;
use levada_journal::{Progress, Run};
use levada_model::plan::{Action, Step};
use levada_model::record::{Entry, Fate, RunId};
use levada_model::{Digest, Document, Identity, Key, Meta, MetaSight, Plan, Sight, StepId};
use rustc_hash::FxHashMap;
use serde_json::Value;
use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

/// The search through earlier runs ends once they add up to so many entries.
const ENTRIES_SEARCHED: u64 = 3_000_000;
const VALUE_COLUMNS: usize = 100;
const KEYS_NAMED: usize = 8;

/// One activation, in its run.
#[derive(Clone, Copy)]
struct Side<'a> {
    lineage: Lineage<'a>,
    step: StepId,
    entry: &'a Entry,
}

impl<'a> Side<'a> {
    fn step(self) -> &'a Step {
        &self.lineage.run.plan[self.step]
    }

    fn identity(self) -> &'a Identity {
        &self.lineage.run.identities[self.step.index()]
    }
}

enum Before {
    Found(Box<(Run, StepId, Entry)>),
    Absent(Reason),
}

pub fn since_last_time(view: &View, step: StepId, entry: &Entry) -> Result<Vec<Reason>> {
    let mut reasons = regardless(view.plan(), view.progress(), step);
    let (old_run, old_step, old_entry) = match before(view, step, entry)? {
        Before::Found(found) => *found,
        Before::Absent(reason) => return Ok(reasons.into_iter().chain([reason]).collect()),
    };
    let lineage = Lineage { journal: &view.journal, run: &old_run };
    let old = Side { lineage, step: old_step, entry: &old_entry };
    let new = Side { lineage: view.lineage(), step, entry };
    if old_entry.fate.success().is_none() {
        reasons.push(unfinished(&old_entry.fate, old_run.id));
    }
    let mut changes = ingredients((old.step(), old.identity()), (new.step(), new.identity()));
    if record_of(&old_entry.fate).is_some() {
        changes.extend(meta(old, new));
        changes.extend(inputs(old, new)?);
        changes.extend(facts(old, new)?);
    }
    reasons.extend(changes.into_iter().map(|change| since(old_run.id, change)));
    if reasons.is_empty() {
        reasons.push(unusable(view, old)?);
    }
    Ok(reasons)
}

/// What makes a step run even if nothing changed.
pub fn regardless(plan: &Plan, progress: &Progress, step: StepId) -> Vec<Reason> {
    let mut reasons = Vec::new();
    let with_callers = || plan.with_callers(step);
    if with_callers().any(|step| progress.forced.contains(&step)) {
        reasons.push(Reason::new("forced", "`--force` named the step"));
    }
    if with_callers().any(|step| !plan[step].settings.cache) {
        reasons.push(Reason::new("uncached", "the step has `cache: false`"));
    }
    reasons
}

pub fn unfinished(fate: &Fate, run: RunId) -> Reason {
    let was = if matches!(fate, Fate::Failed { .. }) { "" } else { "was " };
    Reason::new("unfinished", format!("it {was}{} in run {}", fate_name(fate), run.0))
}

pub fn since(run: RunId, change: Reason) -> Reason {
    Reason { text: format!("since run {}, {}", run.0, change.text), ..change }
}

pub fn first_run() -> Reason {
    Reason::new("first_run", "this is the workflow's first run")
}

pub fn new_step() -> Reason {
    Reason::new("new_step", "no earlier run had this step do anything")
}

/// The latest earlier run that started this step and key, or else one that left them out.
fn before(view: &View, step: StepId, entry: &Entry) -> Result<Before> {
    let name = &view.plan()[step].name;
    let (mut searched, mut left_out, mut last) = (0, None, None);
    let mut absent = first_run();
    let earlier = RunQuery { before: Some(view.run.id), ..crate::inspect::SEARCHED };
    for summary in view.journal.runs_back(earlier) {
        let summary = summary?;
        if summary.file != view.summary.file {
            continue;
        }
        if searched >= ENTRIES_SEARCHED {
            absent.text = format!("its key is new: no run after {} had it", summary.id.0);
            break;
        }
        view.journal.turn_to(summary.id, &mut last)?;
        let Some(run) = &last else { continue };
        if searched == 0 {
            absent = new_step();
        }
        let Some(step) = run.plan.step_named(name) else { continue };
        searched += standing::ended(&summary.progress.tallies[step.index()]);
        if searched > 0 {
            let what = if entry.round > 0 { "key and round" } else { "key" };
            absent = Reason::new("new_key", format!("it is new: no earlier run had this {what}"));
        }
        let lineage = Lineage { journal: &view.journal, run };
        let Some(old) = lineage.entry(step, &entry.key, Some(entry.round))? else { continue };
        if record_of(&old.fate).is_some() {
            return Ok(Before::Found((run.clone(), step, old).into()));
        }
        left_out.get_or_insert_with(|| (run.clone(), step, old));
    }
    Ok(left_out.map_or(Before::Absent(absent), |found| Before::Found(found.into())))
}

fn from_to(name: &str, old: Option<&Value>, new: Option<&Value>) -> String {
    let shown = |value: Option<&Value>| {
        let text = value.map_or("nothing".to_owned(), Value::to_string);
        text::clip(&text, VALUE_COLUMNS).into_owned()
    };
    format!("{name} changed from {} to {}", shown(old), shown(new))
}

pub fn ingredients((old, was): (&Step, &Identity), (new, is): (&Step, &Identity)) -> Vec<Reason> {
    let (before, now) = (&was.ingredients, &is.ingredients);
    let names: BTreeSet<_> = before.keys().chain(now.keys()).collect();
    let reason = |name: &String| {
        let text = match (before.get(name), now.get(name), name.strip_prefix("param ")) {
            (None, ..) => format!("it has come to depend on {name}"),
            (_, None, _) => format!("it no longer depends on {name}"),
            (.., Some(param)) => from_to(name, old.params.get(param), new.params.get(param)),
            _ if name == "command" => command(old, new),
            _ if name == "signature" => "its function's name or arguments changed".to_owned(),
            _ if name == "inputs" => "the way it takes its inputs changed".to_owned(),
            _ => format!("{name} changed"),
        };
        Reason::about("ingredient", name, text)
    };
    names.into_iter().filter(|&name| before.get(name) != now.get(name)).map(reason).collect()
}

/// With the first lines that differ.
fn command(old: &Step, new: &Step) -> String {
    let mut report = "the command changed".to_owned();
    if let (Action::Command { text: old, .. }, Action::Command { text: new, .. }) =
        (&old.action, &new.action)
    {
        for (sign, own, other) in [('-', old, new), ('+', new, old)] {
            for line in own.lines().filter(|&line| other.lines().all(|kept| kept != line)).take(3) {
                report += &format!("\n{sign} {}", text::clip(line, VALUE_COLUMNS));
            }
        }
    }
    report
}

/// The fields that the step sees and that differ, each with its old and its new value.
fn differing_fields<'a>(
    sight: &'a MetaSight,
    old: &'a Meta,
    new: &'a Meta,
) -> impl Iterator<Item = (&'a String, Option<&'a Value>, Option<&'a Value>)> {
    let fields: BTreeSet<_> = match sight {
        MetaSight::Nothing => BTreeSet::new(),
        MetaSight::Fields(fields) => fields.iter().collect(),
        MetaSight::Everything => old.iter().chain(new.iter()).map(|(field, _)| field).collect(),
    };
    let get = if matches!(sight, MetaSight::Fields(_)) { Meta::get_as_variable } else { Meta::get };
    let values = move |field: &'a String| (field, get(old, field), get(new, field));
    fields.into_iter().map(values).filter(|(_, was, is)| was != is)
}

fn meta(old: Side, new: Side) -> Vec<Reason> {
    let sight = &new.identity().sees_meta;
    let calls: FxHashMap<_, _> = old.entry.feed.iter().map(|call| (&call.key, call)).collect();
    let fed = new.entry.feed.iter().filter_map(|call| Some((*calls.get(&call.key)?, call)));
    let mut reasons = Vec::new();
    for (before, now) in [(old.entry, new.entry)].into_iter().chain(fed) {
        let of = if now.key == new.entry.key {
            String::new()
        } else {
            format!(" of {}", text::key(&now.key))
        };
        for (field, was, is) in differing_fields(sight, &before.meta, &now.meta) {
            let text = from_to(&format!("meta.{field}{of}"), was, is);
            reasons.push(Reason::about("meta", field, text));
        }
    }
    reasons.truncate(KEYS_NAMED);
    reasons
}

fn inputs(old: Side, new: Side) -> Result<Vec<Reason>> {
    let mut reasons = Vec::new();
    for (at, binding) in new.step().bindings.iter().enumerate() {
        let Some(old_at) = old.step().bindings.iter().position(|old| old.name == binding.name)
        else {
            continue;
        };
        let sight = new.identity().bindings.get(at).copied().unwrap_or_default();
        let several =
            binding.mode.is_collection() || (binding.mode.fires() && !new.entry.feed.is_empty());
        let change = if several {
            members((old, old_at), (new, at), sight)?
        } else {
            document((old, old_at), (new, at), sight)?
        };
        let text = change.map(|change| format!("its input `{}` {change}", binding.name));
        reasons.extend(text.map(|text| Reason::about("input", &binding.name, text)));
    }
    Ok(reasons)
}

/// One side's binding, by its position there.
type Bound<'a> = (Side<'a>, usize);

fn each_parent((side, binding): Bound, each: impl FnMut(Document)) -> Result<()> {
    side.lineage.each_parent(side.step, side.entry, binding, each)
}

/// As much of a document as the step can see, its key aside.
fn seen(document: &Document, sight: Sight) -> u64 {
    let content = &document.content;
    let bytes = sight.content.then_some((content.digest, content.executable, &document.extension));
    hash((bytes, sight.meta.then(|| document.meta.to_value().to_string())))
}

fn hash(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(value)
}

fn document(old: Bound, new: Bound, sight: Sight) -> Result<Option<String>> {
    let (mut before, mut now) = (None, None);
    each_parent(old, |document| before = Some(document))?;
    each_parent(new, |document| now = Some(document))?;
    let (before, now) = match (before, now) {
        (Some(before), Some(now)) => (before, now),
        (Some(_), None) => return Ok(Some("went missing".to_owned())),
        (None, now) => return Ok(now.map(|_| "appeared".to_owned())),
    };
    let (was, is): (Digest, Digest) = (before.content.digest, now.content.digest);
    let name = text::keyed(&new.0.lineage.run.plan[now.stream].name, &now.key);
    Ok(if sight.content && was != is {
        Some(format!("changed: {name} was {was:.12} and is {is:.12}"))
    } else if sight.key && before.key != now.key {
        Some(format!("had the key {} and is now {name}", text::key(&before.key)))
    } else if seen(&before, sight) != seen(&now, sight) {
        Some(format!("changed: {name} has the same bytes, but another extension, mode or meta"))
    } else {
        None
    })
}

#[derive(Default)]
struct Keys {
    count: u64,
    first: BTreeSet<Key>,
}

impl Keys {
    fn add(&mut self, key: Key) {
        self.count += 1;
        self.first.insert(key);
        if self.first.len() > KEYS_NAMED {
            self.first.pop_last();
        }
    }
}

fn members(old: Bound, new: Bound, sight: Sight) -> Result<Option<String>> {
    // Hashes, so that a million members take little memory.
    let mut unmatched = FxHashMap::default();
    each_parent(old, |member| _ = unmatched.insert(hash(&member.key), seen(&member, sight)))?;
    let [mut changed, mut added, mut removed] = <[Keys; 3]>::default();
    each_parent(new, |member| match unmatched.remove(&hash(&member.key)) {
        None => added.add(member.key),
        Some(before) if before != seen(&member, sight) => changed.add(member.key),
        Some(_) => {}
    })?;
    if !unmatched.is_empty() {
        each_parent(old, |member| {
            if unmatched.contains_key(&hash(&member.key)) {
                removed.add(member.key);
            }
        })?;
    }
    let parts: Vec<_> = [("changed", changed), ("added", added), ("removed", removed)]
        .into_iter()
        .filter(|(_, keys)| keys.count > 0)
        .map(|(how, Keys { count, first })| {
            format!(
                "{} {how} ({})",
                text::number(count),
                text::some_of(first.iter().map(text::key), count)
            )
        })
        .collect();
    Ok((!parts.is_empty()).then(|| format!("has {}", parts.join(", "))))
}

fn facts(old: Side, new: Side) -> Result<Vec<Reason>> {
    let observed = |side: Side| match record_of(&side.entry.fate) {
        Some(record) => side.lineage.journal.observed(record),
        None => Ok(Vec::new()),
    };
    let before: FxHashMap<_, _> =
        observed(old)?.into_iter().map(|fact| (fact.name, fact.value)).collect();
    let change = |fact: levada_model::Fact| {
        let was = before.get(&fact.name).filter(|&was| *was != fact.value)?;
        let (was, is) = (text::clip(was, 16), text::clip(&fact.value, 16));
        Some(Reason::about("fact", &fact.name, format!("{} changed from {was} to {is}", fact.name)))
    };
    Ok(observed(new)?.into_iter().filter_map(change).collect())
}

/// When nothing that both activations depended on differs.
fn unusable(view: &View, old: Side) -> Result<Reason> {
    let (store, run) = (view.home.store(), old.lineage.run);
    let outputs = view.journal.outputs(&run.plan, old.step, old.entry)?;
    let cause = match outputs.iter().all(|output| store.has(&output.content)) {
        true => "a file or package that it used then has changed, or its bytes were missing",
        false => "its bytes are no longer in the store",
    };
    Ok(Reason::new(
        "unusable",
        format!("the result of run {} could not be used: {cause}", run.id.0),
    ))
}
