//! Workers that come and go, and documents that are lost with them.
//!
//! A job whose inputs are lost is stranded, and the rest of the pass goes on. The next pass finds
//! the lost documents dropped and rebuilds them by lineage. All else that was not kept, but is still
//! held somewhere, is carried over to it.

use crate::queue::Job;
use crate::{Core, Effect};
use levada_model::fleet::{Offer, WorkerId};
use levada_model::record::{Attempt, Cause, Outputs};
use levada_model::{Content, Digest, Document};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Weak};
use std::time::Duration;

/// A broken machine fails work at once. What fails later is not worth doing twice to find out.
const QUICK_FAILURE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Losses {
    lost: FxHashSet<Digest>,
    /// The documents of this pass that are not kept.
    passing: Vec<Weak<Document>>,
    /// For the next pass: what stranded jobs were given.
    salvage: Vec<Content>,
    /// Bytes that are still there although their records say that they were dropped.
    survivors: FxHashMap<Digest, Content>,
}

impl Losses {
    fn has_lost(&self, content: &Content) -> bool {
        content.files().any(|file| self.lost.contains(&file.digest) && file.may_be_abroad())
    }

    pub fn watch(&mut self, document: &Arc<Document>) {
        if document.content.is_passing() {
            if self.passing.len() == self.passing.capacity() {
                self.passing.retain(|document| document.strong_count() > 0);
                self.passing.reserve(self.passing.len());
            }
            self.passing.push(Arc::downgrade(document));
        }
    }

    /// Call while the pass still holds its documents.
    pub fn end_pass(&mut self) {
        let alive = self.passing.iter().filter_map(Weak::upgrade).map(|it| it.content.clone());
        let all = alive.chain(self.salvage.iter().chain(self.survivors.values()).cloned());
        let survivors = all.filter(|it| !self.has_lost(it)).map(|it| (it.digest, it)).collect();
        *self = Self { survivors, ..Self::default() };
    }

    pub fn revive(&mut self, outputs: &mut Outputs) {
        if self.survivors.is_empty() {
            return;
        }
        for output in outputs.iter_mut().filter(|output| output.content.is_dropped()) {
            if let Some(survivor) = self.survivors.remove(&output.content.digest) {
                output.content.place = survivor.place;
            }
        }
    }
}

impl Core {
    pub(crate) fn welcome(&mut self, worker: WorkerId, offer: Offer) {
        self.scheduler.join(worker, &offer);
        self.losses.survivors.extend(offer.held.into_iter().map(|held| (held.digest, held)));
    }

    pub(crate) fn lose(&mut self, digests: Vec<Digest>, any_kept: bool) {
        self.losses.lost.extend(digests);
        // A run does not end before the home holds all that is kept.
        self.rebuilds.found_stale |= any_kept;
    }

    /// Takes out the jobs that cannot start for lack of their inputs.
    pub(crate) fn sift(&mut self, batch: Vec<Job>) -> Vec<Job> {
        let mut ready = Vec::with_capacity(batch.len());
        for job in batch {
            let losses = &mut self.losses;
            let inputs = || job.activation.documents().map(|document| &document.content);
            if !losses.lost.is_empty() && inputs().any(|input| losses.has_lost(input)) {
                self.rebuilds.found_stale = true;
                self.strand(job);
            } else {
                ready.extend(self.supply_inputs(job));
            }
        }
        ready
    }

    /// Holds on to what a job was given, since the next pass will ask for it again.
    pub(crate) fn salvage(&mut self, job: &Job) {
        let inputs = job.activation.documents().map(|document| &document.content);
        if self.scheduler.is_fleet() {
            self.losses.salvage.extend(inputs.filter(|input| input.is_passing()).cloned());
        }
    }

    /// Tells the failures of a broken worker from those of the step. Returns the job unless it is to
    /// be tried on another.
    pub(crate) fn judge(
        &mut self,
        mut job: Job,
        worker: WorkerId,
        attempt: &Attempt,
    ) -> Option<Job> {
        let (step, roster) = (job.ticket.at.step, &mut self.scheduler.roster);
        let Err(failure) = &attempt.result else {
            roster.note_success(worker, step);
            if let Some(suspect) = job.ticket.suspect.take().filter(|&it| roster.strike(it)) {
                self.scheduler.leave(suspect);
                self.ledger.effects.push(Effect::SetAside(suspect));
            }
            return Some(job);
        };
        let is_doubtful = !roster.is_proven(worker, step)
            && Duration::from_nanos(attempt.nanos) < QUICK_FAILURE
            && !matches!(failure.cause, Cause::WorkerLost | Cause::OutOfMemory | Cause::Timeout);
        let other = self.scheduler.second_opinion(&job, worker).filter(|_| is_doubtful);
        let is_first_doubt = job.ticket.suspect.is_none() && job.ticket.failed_attempts == 0;
        if other.is_some_and(|it| is_first_doubt || self.scheduler.roster.is_proven(it, step)) {
            job.ticket.suspect = Some(worker);
            self.scheduler.enqueue(job);
            return None;
        }
        job.ticket.suspect = None;
        Some(job)
    }
}
