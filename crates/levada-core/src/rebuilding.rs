//! Bringing back dropped documents from their lineage, when a step needs their bytes.
//!
//! A reused document whose bytes are gone carries the activation that made it. A job that is given
//! such a document is parked while that activation runs again. If the bytes come out the same, the
//! job goes on. If not, the new ones are stored, and the run starts over to find all that is stale.

use crate::Core;
use crate::queue::Job;
use crate::routing::Address;
use crate::settling::LastAttempt;
use crate::token::Gap;
use levada_model::record::{Failure, Fate, Output, Outputs, RecordId};
use levada_model::{
    Activation, Arg, Collection, Content, Digest, Document, Hold, Key, Place, StepId,
};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::hash_map::Entry;
use std::convert::Infallible;
use std::sync::{Arc, OnceLock};

pub struct Recipe {
    at: Address,
    activation: Activation,
    record: RecordId,
    recorded: Outputs,
    verdict: OnceLock<Verdict>,
}

enum Verdict {
    Same(FxHashMap<Digest, Place>),
    Different,
    Failed(Gap),
}

#[derive(Default)]
pub struct Rebuilds {
    /// Until then, no job's inputs need looking at.
    found_dropped: bool,
    pub found_stale: bool,
    /// Each with the number of recipes that it awaits.
    parked: FxHashMap<u64, (Job, usize)>,
    next_parked: u64,
    /// For each recipe under way, by its address, the jobs that await it.
    awaited: FxHashMap<usize, Vec<u64>>,
    /// Jobs to look at. A list, since lineage can be too deep for recursion.
    agenda: Vec<Job>,
    is_working: bool,
    /// The steps that had to bring back documents of an earlier run.
    of_earlier_runs: FxHashSet<StepId>,
}

impl Core {
    pub(crate) fn attach_recipe(
        &mut self,
        at: Address,
        activation: &Activation,
        record: RecordId,
        outputs: &mut Outputs,
    ) {
        if outputs.iter().any(|output| output.content.is_dropped()) {
            self.rebuilds.found_dropped = true;
            let (activation, recorded) = (activation.clone(), outputs.clone());
            let hold = Hold::new(Arc::new(Recipe {
                at,
                activation,
                record,
                recorded,
                verdict: OnceLock::new(),
            }));
            for output in outputs.iter_mut().filter(|output| output.content.is_dropped()) {
                output.content.place = Place::Dropped(hold.clone());
            }
        }
    }

    /// Returns the job if all its inputs are there. Otherwise it is queued once they are.
    pub(crate) fn supply_inputs(&mut self, job: Job) -> Option<Job> {
        if !self.rebuilds.found_dropped || !job.activation.has_dropped() {
            return Some(job);
        }
        self.rebuilds.agenda.push(job);
        self.work_through_agenda();
        None
    }

    /// The rebuilds that parked jobs await: after a dry run, all that are due.
    pub fn awaited_rebuilds(&self) -> Vec<(StepId, Key)> {
        let inputs = self.rebuilds.parked.values().flat_map(|(job, _)| job.activation.documents());
        let recipes = inputs.filter_map(|document| recipe_of(&document.content));
        let awaited: FxHashSet<_> =
            recipes.map(|recipe| (recipe.at.step, recipe.activation.key.clone())).collect();
        awaited.into_iter().collect()
    }

    /// Those that, in this pass, had to bring back documents of an earlier run.
    pub fn rebuilt_steps(&self) -> Vec<StepId> {
        self.rebuilds.of_earlier_runs.iter().copied().collect()
    }

    fn work_through_agenda(&mut self) {
        if !std::mem::replace(&mut self.rebuilds.is_working, true) {
            while let Some(job) = self.rebuilds.agenda.pop() {
                self.examine(job);
            }
            self.rebuilds.is_working = false;
        }
    }

    fn examine(&mut self, mut job: Job) {
        let mut seen = FxHashSet::default();
        let recipes =
            job.activation.documents().filter_map(|document| recipe_of(&document.content));
        let recipes: Vec<_> = recipes.filter(|recipe| seen.insert(address(recipe))).collect();
        for recipe in &recipes {
            match recipe.verdict.get() {
                Some(Verdict::Different) => return self.give_up(job, Verdict::Different),
                Some(Verdict::Failed(gap)) => {
                    return self.give_up(job, Verdict::Failed(gap.clone()));
                }
                _ => {}
            }
        }
        let due: Vec<_> =
            recipes.into_iter().filter(|recipe| recipe.verdict.get().is_none()).collect();
        if due.is_empty() {
            restore(&mut job.activation);
            return if self.dry_run { self.scheduler.enqueue(job) } else { self.hand_out(job) };
        }
        self.rebuilds.next_parked += 1;
        self.rebuilds.parked.insert(self.rebuilds.next_parked, (job, due.len()));
        let parked = self.rebuilds.next_parked;
        for recipe in due {
            match self.rebuilds.awaited.entry(address(&recipe)) {
                Entry::Occupied(mut jobs) => jobs.get_mut().push(parked),
                Entry::Vacant(jobs) => {
                    jobs.insert(vec![parked]);
                    let tally = &mut self.ledger.tallies[recipe.at.step.index()];
                    *(if recipe.record.run == self.ledger.run {
                        &mut tally.executed
                    } else {
                        self.rebuilds.of_earlier_runs.insert(recipe.at.step);
                        &mut tally.reused
                    }) -= 1;
                    let mut job = Job::new(recipe.at, recipe.activation.clone());
                    job.ticket.rebuilds = Some(recipe);
                    self.queue(job);
                }
            }
        }
    }

    /// Leaves a job to the next pass.
    pub(crate) fn strand(&mut self, job: Job) {
        self.give_up(job, Verdict::Different);
        self.work_through_agenda();
    }

    /// The job's inputs will not be there in this pass.
    fn give_up(&mut self, job: Job, verdict: Verdict) {
        if let Verdict::Different = verdict {
            self.salvage(&job);
        }
        match (job.ticket.rebuilds, verdict) {
            (Some(recipe), verdict) => {
                if let Verdict::Failed(_) = verdict {
                    self.ledger.enter(
                        recipe.at.step,
                        recipe.at.round,
                        &job.activation,
                        Fate::Blocked,
                    );
                }
                self.pronounce(&recipe, verdict);
            }
            (None, Verdict::Failed(gap)) => {
                self.leave_out(job.ticket.at, job.activation, Fate::Blocked, gap);
                self.release(job.ticket.at);
            }
            // Its node stays open, which holds back all that would gather it.
            (None, _) => {}
        }
    }

    pub(crate) fn take_rebuilt(
        &mut self,
        recipe: &Arc<Recipe>,
        job: Job,
        record: RecordId,
        outcome: Result<Outputs, (Box<Failure>, LastAttempt)>,
    ) {
        let at = recipe.at;
        let (fate, verdict) = match outcome {
            Err((failure, last)) => (
                self.tell_failure(at, &job.activation, failure, Some(last)),
                Verdict::Failed(Gap::failed(at.step)),
            ),
            Ok(outputs) if are_alike(&outputs, &recipe.recorded) => {
                let places =
                    outputs.into_iter().map(|output| (output.content.digest, output.content.place));
                (Fate::Rebuilt(record), Verdict::Same(places.collect()))
            }
            // Unless the new version is stored, the next pass would need yet another.
            Ok(outputs)
                if outputs.iter().any(|output| output.content.as_recorded().is_dropped()) =>
            {
                self.keeps[at.step.index()] = true;
                return self.scheduler.requeue(job);
            }
            Ok(_) => {
                self.rebuilds.found_stale = true;
                (Fate::Rebuilt(record), Verdict::Different)
            }
        };
        self.ledger.enter(at.step, at.round, &job.activation, fate);
        self.pronounce(recipe, verdict);
        self.work_through_agenda();
    }

    fn pronounce(&mut self, recipe: &Arc<Recipe>, verdict: Verdict) {
        let _ = recipe.verdict.set(verdict);
        for parked in self.rebuilds.awaited.remove(&address(recipe)).unwrap_or_default() {
            if let Entry::Occupied(mut job) = self.rebuilds.parked.entry(parked) {
                job.get_mut().1 -= 1;
                if job.get().1 == 0 {
                    self.rebuilds.agenda.push(job.remove().0);
                }
            }
        }
    }
}

fn address(recipe: &Arc<Recipe>) -> usize {
    Arc::as_ptr(recipe) as usize
}

fn recipe_of(content: &Content) -> Option<Arc<Recipe>> {
    if let Place::Dropped(hold) = &content.place { hold.get() } else { None }
}

/// Whether they differ in nothing but where their bytes lie.
fn are_alike(new: &[Output], old: &[Output]) -> bool {
    let placeless = |output: &Output| Output {
        content: Content { place: Place::Lost, ..output.content },
        ..output.clone()
    };
    new.iter().map(placeless).eq(old.iter().map(placeless))
}

/// Where dropped bytes lie now, if they were rebuilt and came out the same.
pub fn rebuilt(dropped: &Content) -> Option<Content> {
    let recipe = recipe_of(dropped)?;
    let Verdict::Same(places) = recipe.verdict.get()? else { return None };
    Some(dropped.moved(places.get(&dropped.digest)?.clone()))
}

/// Puts rebuilt bytes in the place of dropped ones.
fn restore(activation: &mut Activation) {
    let restored = |document: &Arc<Document>| {
        let content = rebuilt(&document.content)?;
        Some(Arc::new(Document { content, ..(**document).clone() }))
    };
    let restored =
        |document: &Arc<Document>| restored(document).unwrap_or_else(|| document.clone());
    activation.feed.iter_mut().for_each(restore);
    for arg in &mut activation.args {
        match arg {
            Arg::Document(document) => *document = restored(document),
            Arg::Collection(all) if all.members.has_dropped() => {
                let Ok(members) = all.members.try_map(|it| Ok::<_, Infallible>(restored(it)));
                *all = Arc::new(Collection { members, ..**all })
            }
            Arg::Collection(_) | Arg::Missing => {}
        }
    }
}
