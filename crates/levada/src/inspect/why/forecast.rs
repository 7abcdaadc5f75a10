//! Why the work that a dry run found is due: what differs from the workflow's latest run.

use super::{Reason, changes};
use crate::inspect::journal_of;
use crate::{standing, text};
use anyhow::Result;
use levada_engine::{Home, Outcome};
use levada_journal::{Journal, Run};
use levada_model::record::{Entry, RecordId};
use levada_model::{Fact, Key, Plan, StepId};
use levada_store::Store;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::collections::hash_map::Entry as Slot;
use std::rc::Rc;

/// For each step; none where nothing is due.
pub fn forecast(home: &Home, plan: &Plan, outcome: &Outcome) -> Result<Vec<Vec<Reason>>> {
    let mut due = vec![FxHashSet::default(); plan.steps.len()];
    for (step, key) in &outcome.due {
        due[step.index()].insert(key);
    }
    let journal = journal_of(home)?;
    let mut latest: Vec<Option<Rc<Run>>> = vec![None; plan.steps.len()];
    let mut has_run = false;
    if let Some(journal) = &journal {
        let mut sought: Vec<_> = plan.step_ids().filter(|s| !due[s.index()].is_empty()).collect();
        let file = home.name_of(&plan.file);
        for summary in journal.runs_back(crate::inspect::SEARCHED) {
            let summary = summary?;
            if sought.is_empty() {
                break;
            } else if summary.file != file {
                continue;
            }
            let Some(run) = journal.run(summary.id)?.map(Rc::new) else { continue };
            has_run = true;
            let worked = |own: StepId| standing::ended(&summary.progress.tallies[own.index()]) > 0;
            let is_in_run =
                |s: &mut StepId| run.plan.step_named(&plan[*s].name).is_some_and(worked);
            for step in sought.extract_if(.., is_in_run) {
                latest[step.index()] = Some(run.clone());
            }
        }
    }
    let store = home.store();
    let of_step = |step: StepId| {
        let due = &due[step.index()];
        if due.is_empty() {
            return Ok(Vec::new());
        }
        if plan[step].question().is_some() {
            let text = "no run has taken its answer yet; `levada tasks --all --waits` lists what \
                has been asked, and the rest would be";
            return Ok(vec![Reason::new("unanswered", text)]);
        }
        let mut reasons = changes::regardless(plan, &outcome.progress, step);
        let run = latest[step.index()].as_deref();
        match (&journal, run, run.and_then(|run| run.plan.step_named(&plan[step].name))) {
            (Some(journal), Some(run), Some(old)) => {
                let comparison =
                    Comparison { journal, store: &store, run, old, plan, outcome, step };
                comparison.add_to(&mut reasons, due)?;
            }
            _ if has_run => reasons.push(changes::new_step()),
            _ => reasons.push(changes::first_run()),
        }
        Ok(reasons)
    };
    plan.step_ids().map(of_step).collect()
}

/// A step now, and in the latest run in which it did anything.
struct Comparison<'a> {
    journal: &'a Journal,
    store: &'a Store,
    run: &'a Run,
    old: StepId,
    plan: &'a Plan,
    outcome: &'a Outcome,
    step: StepId,
}

/// What holds for some of a step's due keys.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Unfinished(String),
    /// The names of those that no longer hold.
    Facts(Vec<String>),
    Dropped,
    Lost,
    NewKey,
    /// Nothing else differs.
    Inputs,
}

impl Comparison<'_> {
    fn add_to(&self, reasons: &mut Vec<Reason>, due: &FxHashSet<&Key>) -> Result<()> {
        let old = (&self.run.plan[self.old], &self.run.identities[self.old.index()]);
        let new = (&self.plan[self.step], &self.outcome.identities[self.step.index()]);
        let since = |change| changes::since(self.run.id, change);
        reasons.extend(changes::ingredients(old, new).into_iter().map(since));
        let (explained, run) = (!reasons.is_empty(), self.run.id.0);
        for (cause, mut keys) in self.causes(due)? {
            keys.sort_unstable();
            let which = match keys.as_slice() {
                [only] if only.is_empty() => String::new(),
                _ => format!(
                    " [{}]",
                    text::some_of(keys.iter().copied().map(text::key), keys.len() as u64)
                ),
            };
            let mut add =
                |kind, text: &str| reasons.push(Reason::new(kind, format!("{text}{which}")));
            match cause {
                Cause::Unfinished(text) => add("unfinished", &text),
                Cause::Dropped => add("rebuilt", "its bytes were not kept, and are needed"),
                Cause::Lost => add("unusable", "its bytes are no longer in the store"),
                Cause::NewKey => {
                    add("new_key", &format!("it has inputs that it did not take in run {run}"))
                }
                Cause::Inputs if explained => {}
                Cause::Inputs => add("input", &format!("since run {run}, its inputs changed")),
                Cause::Facts(names) => reasons.extend(names.iter().map(|name| {
                    since(Reason::about("fact", name, format!("{name} changed{which}")))
                })),
            }
        }
        Ok(())
    }

    fn causes<'k>(&self, due: &FxHashSet<&'k Key>) -> Result<BTreeMap<Cause, Vec<&'k Key>>> {
        let mut causes: FxHashMap<_, _> = due.iter().map(|&key| (key, Cause::NewKey)).collect();
        let mut stale_in_batch = FxHashMap::default();
        // Of a key's entries, the later wins.
        self.journal.entries(self.run.id, self.old, |entry| {
            let Some(&key) = due.get(&entry.key) else { return Ok(()) };
            let cause = match entry.fate.success() {
                None => Cause::Unfinished(changes::unfinished(&entry.fate, self.run.id).text),
                Some(record) => {
                    let stale = match stale_in_batch.entry((record.run, record.batch)) {
                        Slot::Occupied(known) => known.into_mut(),
                        Slot::Vacant(new) => new.insert(self.stale_facts(record)?),
                    };
                    match stale.is_empty() {
                        false => Cause::Facts(stale.clone()),
                        true => self.bytes_or_inputs(&entry)?,
                    }
                }
            };
            causes.insert(key, cause);
            Ok(())
        })?;
        let rebuilds = self.outcome.rebuilds.iter().filter(|(step, _)| *step == self.step);
        causes.extend(rebuilds.filter_map(|(_, key)| Some((*due.get(key)?, Cause::Dropped))));
        let mut keys = BTreeMap::<_, Vec<_>>::new();
        causes.into_iter().for_each(|(key, cause)| keys.entry(cause).or_default().push(key));
        Ok(keys)
    }

    /// Older records have stale facts too, which say nothing about this one.
    fn stale_facts(&self, record: RecordId) -> Result<Vec<String>> {
        let stale = self.outcome.stale_facts.iter().filter(|(step, _)| *step == self.step);
        let is_stale = |fact: &Fact| stale.clone().any(|(_, stale)| stale == fact);
        let observed = self.journal.observed(record)?;
        Ok(observed.into_iter().filter(is_stale).map(|fact| fact.name).collect())
    }

    fn bytes_or_inputs(&self, entry: &Entry) -> Result<Cause> {
        let outputs = self.journal.outputs(&self.run.plan, self.old, entry)?;
        let streams = &self.plan[self.step].streams;
        let is_result = self.plan.outputs.iter().any(|result| streams.contains(&result.stream));
        Ok(match outputs.iter().find(|output| !self.store.has(&output.content)) {
            Some(missing) if !missing.content.is_dropped() => Cause::Lost,
            Some(_) if is_result => Cause::Dropped,
            _ => Cause::Inputs,
        })
    }
}
