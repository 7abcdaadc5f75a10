//! A run's dealings with its tasks: what it asks goes to the journal, and answers come from there.

use crate::{Home, Options};
use anyhow::{Context, Result};
use levada_core::Core;
use levada_journal::tasks::{Asker, Matter, Posting, Request, Task, TaskState};
use levada_journal::{Journal, RunQuery, RunSummary};
use levada_model::plan::Step;
use levada_model::question::{Asked, Reply, Respondent};
use levada_model::record::RunStatus;
use levada_model::record::{Attempt, Cause, Failure, Output, Outputs, Record, RecordId, RunId};
use levada_model::{
    Content, Digest, Document, Fingerprint, Identity, Key, MOST_EXTENSION_BYTES, Plan, StepId,
    split_extension, value_text,
};
use levada_store::Store;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub struct Desk {
    plan: Arc<Plan>,
    journal: Journal,
    asker: Asker,
    /// Of the steps that ask.
    terms: FxHashMap<StepId, Terms>,
    scratch: PathBuf,
    /// The tasks whose answers the core has been given, until it says where it recorded them.
    delivered: FxHashMap<Fingerprint, i64>,
    /// Activations that cannot be asked, with the cause.
    refused: Vec<Reply>,
}

/// What is the same for all of a step's questions.
struct Terms {
    signature: Digest,
    /// With no fingerprint yet.
    request: Request,
}

impl Terms {
    fn of(plan: &Plan, step: StepId, identity: &Identity, forced: &[StepId]) -> Option<Self> {
        let question = plan[step].question()?;
        let is_forced = plan.with_callers(step).any(|step| forced.contains(&step));
        let reuses = plan.with_callers(step).all(|step| plan[step].settings.cache);
        let shared_terms = (reuses && question.form().is_some()).then(|| {
            let terms = serde_json::json!([question, plan[step].settings.timeout]);
            Digest::of(terms.to_string().as_bytes())
        });
        let request =
            Request { fingerprint: Fingerprint::default(), shared_terms, reuses, is_forced };
        Some(Self { signature: identity.signature(), request })
    }
}

impl Desk {
    /// `None` for a plan that asks nothing, and for a dry run with no past.
    pub fn open(
        plan: &Arc<Plan>,
        identities: &[Identity],
        home: &Home,
        run: RunId,
        options: &Options,
        scratch: &Path,
    ) -> Result<Option<Self>> {
        let of_step = |(id, identity)| Some((id, Terms::of(plan, id, identity, &options.force)?));
        let terms: FxHashMap<_, _> = plan.step_ids().zip(identities).filter_map(of_step).collect();
        if terms.is_empty() {
            return Ok(None);
        }
        let journal =
            if options.dry_run { home.journal()? } else { Some(home.journal_to_write()?) };
        let Some(mut journal) = journal else { return Ok(None) };
        options.tenure.iter().for_each(|tenure| journal.fence(tenure.lease));
        let asker = match options.dry_run {
            true => Asker::imagined(run, home.name_of(&plan.file)),
            false => journal.asker(run)?,
        };
        let (plan, scratch) = (plan.clone(), scratch.to_owned());
        let (delivered, refused) = Default::default();
        Ok(Some(Self { plan, journal, asker, terms, scratch, delivered, refused }))
    }

    /// The choices of a step's `first` have another signature, and are records like any other.
    pub fn answers(&self, step: StepId, signature: Digest) -> bool {
        self.terms.get(&step).is_some_and(|terms| terms.signature == signature)
    }

    fn request(&self, step: StepId, fingerprint: Fingerprint) -> Request {
        Request { fingerprint, ..self.terms[&step].request }
    }

    /// The record of an answer that some run has taken, and that still stands.
    pub fn recall(
        &self,
        step: StepId,
        fingerprint: Fingerprint,
    ) -> Result<Option<(RecordId, Record)>> {
        let task = self.journal.task_for(&self.asker, self.request(step, fingerprint))?;
        let id = task.filter(|task| task.state == TaskState::Answered).and_then(|task| task.record);
        id.map(|id| Ok((id, self.journal.record(id)?))).transpose()
    }

    pub fn ask(&mut self, Asked { step: id, round, activation }: Asked, posting: &mut Posting) {
        let step = &self.plan[id];
        let Some(question) = step.question().cloned() else { return };
        let event_key = match &question.to {
            Respondent::Event { key_field: Some(field), .. } => {
                let key = activation.meta.get(field).map(value_text).filter(|key| !key.is_empty());
                let Some(key) = key else {
                    let why = format!("`wait` takes its key from `meta.{field}`, which is missing");
                    let attempt = attempt(0, None, Err(Failure::invalid(why)));
                    return self.refused.push(Reply { to: activation.fingerprint, attempt });
                };
                Some(key.into_owned())
            }
            Respondent::Event { .. } => Some(activation.key.as_str().to_owned()),
            _ => None,
        };
        let shown =
            step.bindings.iter().zip(&activation.args).filter(|_| question.form().is_some());
        let documents = shown.flat_map(|(binding, arg)| {
            arg.documents().map(|document| (binding.name.clone(), Document::clone(&document)))
        });
        let (workflow, documents) = (self.plan.name.clone(), documents.collect());
        let matter = Matter { workflow, round, question, meta: activation.meta, documents };
        let request = self.request(id, activation.fingerprint);
        posting.ask(
            request,
            (&step.name, activation.key),
            event_key,
            step.settings.timeout,
            matter,
        );
    }

    pub fn note_taken(&mut self, question: Fingerprint, record: RecordId, posting: &mut Posting) {
        posting.taken.extend(self.delivered.remove(&question).map(|task| (task, record)));
    }

    /// The answers that have come, the earliest first. A key with a question still `unposted` waits,
    /// since that may have the earlier answer of a race.
    pub fn replies(
        &mut self,
        core: &Core,
        store: &Store,
        unposted: &Posting,
    ) -> Result<Vec<Reply>> {
        let unposted: FxHashSet<&Key> = unposted.asked_keys().collect();
        let mut replies = std::mem::take(&mut self.refused);
        for task in self.journal.due_tasks(self.asker.run)? {
            if core.awaits(task.fingerprint) && !unposted.contains(&task.key) {
                let attempt = self.outcome(&task, store);
                let attempt = attempt.with_context(|| format!("cannot take task {}", task.id))?;
                replies.push(Reply { to: task.fingerprint, attempt });
                self.delivered.insert(task.fingerprint, task.id);
            }
        }
        Ok(replies)
    }

    fn outcome(&self, task: &Task, store: &Store) -> Result<Attempt> {
        let settled = task.settled.unwrap_or_default();

        let Some(answer) = &task.answer else {
            return Ok(attempt(settled, None, Err(Failure::new(Cause::Timeout, task.standing()))));
        };
        let mut document =
            Output::new(".json", Content::inline(&serde_json::to_vec(&answer.fields)?));
        document.own_meta = answer.fields.clone().into_iter().collect();
        let mut outputs = Outputs::from_iter([document.clone()]);
        for file in &answer.files {
            let mut copy = tempfile::NamedTempFile::new_in(&self.scratch)?;
            self.journal.copy_attachment(file, &mut copy)?;
            let (content, extension) = (store.adopt(copy.path())?, split_extension(&file.name).1);
            let extension = Some(extension).filter(|it| it.len() <= MOST_EXTENSION_BYTES);
            let (port, extension) = (file.field.as_str().into(), extension.unwrap_or("").into());
            outputs.push(Output { port, extension, content, ..document.clone() });
        }
        let log = task.standing() + "\n";
        Ok(attempt(settled, Some(Content::inline(log.as_bytes())), Ok(outputs)))
    }

    /// Returns the next deadline. Once a run is done, what `cache: false` steps were told is spent.
    pub fn close(self, is_done: bool) -> Result<Option<u64>> {
        if is_done {
            let uncached = self.terms.iter().filter(|(_, terms)| !terms.request.reuses);
            let uncached = uncached.map(|(&step, _)| &*self.plan[step].name);
            self.journal.spend_answers(&self.asker, &Vec::from_iter(uncached))?;
        }
        self.journal.next_deadline(self.asker.run)
    }
}

/// The first `levada run` of this workflow that had to wait, if none has been done since. What it
/// and later ones made with `cache: false` stands, or each would have new things to ask about.
pub fn resumed_run(plan: &Plan, home: &Home, past: Option<&Journal>) -> Result<Option<RunId>> {
    let has = |test: fn(&Step) -> bool| plan.steps.iter().any(test);
    let matters = has(|step| step.question().is_some()) && has(|step| !step.settings.cache);
    let Some(journal) = past.filter(|_| matters) else { return Ok(None) };
    let (file, mut first) = (home.name_of(&plan.file), None);
    for run in journal.runs_back(RunQuery { workflow: Some(&plan.name), ..RunQuery::default() }) {
        let RunSummary { id, file: own, progress, .. } = run?;
        let is_whole = progress.tallies.iter().all(|tally| tally.complete);
        if own == file && is_whole && progress.status == RunStatus::Done {
            break;
        } else if own == file && progress.tallies.iter().any(|tally| tally.waiting > 0) {
            first = Some(id);
        }
    }
    Ok(first)
}

/// No worker spent any time on it.
fn attempt(started: u64, log: Option<Content>, result: Result<Outputs, Box<Failure>>) -> Attempt {
    Attempt { started, nanos: 0, peak_memory: 0, log: log.map(Box::new), result }
}
