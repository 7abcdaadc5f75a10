//! Telling a step's failures from its workers', and remembering both from pass to pass.
//!
//! A quick failure on a worker where the step has never succeeded is tried on another. If that one
//! is unproven too, the two failures count as one attempt. If it succeeds, the first gets a strike.

use crate::queue::{Job, Ticket};
use crate::routing::Address;
use crate::settling::LastAttempt;
use crate::{Core, Effect, retrying};
use levada_model::fleet::WorkerId;
use levada_model::plan::Settings;
use levada_model::record::{Attempt, Cause, Failure};
use levada_model::{Activation, Fingerprint, Key, StepId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::time::Duration;

/// A broken machine fails work at once. What fails later is not worth doing twice to find out.
const QUICK_FAILURE: Duration = Duration::from_secs(60);
/// Any more are executed again by the next pass.
const FAILURES_REMEMBERED: usize = 1 << 16;
/// A command may save something new each time, and yet never get further.
const MOST_PARDONS: u32 = 1000;

#[derive(Default)]
pub struct Doubt {
    /// The unproven workers on which the job has failed.
    suspects: BTreeSet<WorkerId>,
    /// The latest of those failures, until another worker has had its turn.
    pub unconfirmed: Option<Suspicion>,
}

pub struct Suspicion {
    pub worker: WorkerId,
    machine: String,
    cause: Cause,
}

/// A step, a round and a key: unlike a fingerprint, the same in every pass.
type Site = (StepId, u32, Key);

/// An activation that brings down the worker that holds its inputs causes a new pass each time.
/// Were it forgotten with the pass, the run would never end.
#[derive(Default)]
pub struct Setbacks {
    /// For all that was in the batch of a lost worker, how often it was the one to blame.
    losses: FxHashMap<Site, u32>,
    failures: FxHashMap<Site, (Fingerprint, Box<Failure>, LastAttempt)>,
    /// The activations that have taken a checkpoint in their current attempt.
    progressed: FxHashSet<Fingerprint>,
    pardons: FxHashMap<Site, u32>,
}

fn site(at: Address, activation: &Activation) -> Site {
    (at.step, at.round, activation.key.clone())
}

impl Setbacks {
    pub fn count_losses(&mut self, job: &mut Job, more: u32) {
        *self.losses.entry(site(job.ticket.at, &job.activation)).or_default() += more;
        self.brand(job);
    }

    pub fn note_progress(&mut self, fingerprint: Fingerprint) {
        self.progressed.insert(fingerprint);
    }

    /// An activation that gets further each time will end, so its earlier kills do not count.
    pub fn pardon(&mut self, job: &mut Job, attempt: &Attempt) {
        if self.progressed.is_empty() || !self.progressed.remove(&job.activation.fingerprint) {
            return;
        }
        let Err(failure) = &attempt.result else { return };
        let site = site(job.ticket.at, &job.activation);
        let pardons = self.pardons.entry(site.clone()).or_default();
        *pardons += 1;
        if *pardons <= MOST_PARDONS {
            self.losses.remove(&site);
            job.ticket.losses = 0;
            if let Cause::Signal(_) = failure.cause {
                job.ticket.failed_attempts = 0;
            }
        }
    }

    pub fn brand(&self, job: &mut Job) {
        if !self.losses.is_empty()
            && let Some(&losses) = self.losses.get(&site(job.ticket.at, &job.activation))
        {
            (job.ticket.losses, job.ticket.runs_alone) = (losses, true);
        }
    }

    pub fn note_failure(
        &mut self,
        at: Address,
        of: &Activation,
        why: &Failure,
        last: &LastAttempt,
    ) {
        if self.failures.len() < FAILURES_REMEMBERED || why.cause == Cause::WorkerLost {
            self.failures.insert(site(at, of), (of.fingerprint, why.clone().into(), last.clone()));
        }
    }

    pub fn failure_of(&self, at: Address, of: &Activation) -> Option<(Box<Failure>, LastAttempt)> {
        if self.failures.is_empty() {
            return None;
        }
        let (fingerprint, failure, last) = self.failures.get(&site(at, of))?;
        (*fingerprint == of.fingerprint || failure.cause == Cause::WorkerLost)
            .then(|| (failure.clone(), last.clone()))
    }
}

pub fn is_loss(attempt: &Attempt) -> bool {
    attempt.result.as_ref().is_err_and(|failure| failure.cause == Cause::WorkerLost)
}

/// Of two failures that count as one, either may be the step's own, so the more lenient decides.
pub fn cause_to_count(ticket: &mut Ticket, settings: &Settings, cause: Cause) -> Cause {
    let doubt = ticket.doubt.as_mut().filter(|_| cause != Cause::WorkerLost);
    let earlier = doubt.and_then(|doubt| doubt.unconfirmed.take()).map(|it| it.cause);
    let retries = |cause| retrying::retries(settings, cause);
    earlier.filter(|&earlier| retries(earlier) > retries(cause)).unwrap_or(cause)
}

impl Core {
    /// Returns the job unless it is to be tried on another worker.
    pub(crate) fn judge(
        &mut self,
        mut job: Job,
        worker: WorkerId,
        attempt: &Attempt,
    ) -> Option<Job> {
        let step = job.ticket.at.step;
        let cause = match &attempt.result {
            Ok(_) => {
                self.scheduler.roster.note_success(worker, step);
                let suspects = job.ticket.doubt.take().into_iter().flat_map(|it| it.suspects);
                suspects.for_each(|suspect| self.strike(suspect, step));
                return Some(job);
            }
            Err(failure) if failure.cause == Cause::WorkerLost => {
                self.setbacks.count_losses(&mut job, 1);
                return Some(job);
            }
            Err(failure) => failure.cause,
        };
        let roster = &self.scheduler.roster;
        if roster.is_proven(worker, step)
            || Duration::from_nanos(attempt.nanos) >= QUICK_FAILURE
            || matches!(cause, Cause::OutOfMemory | Cause::Timeout)
        {
            job.ticket.doubt.iter_mut().for_each(|doubt| doubt.unconfirmed = None);
            return Some(job);
        }
        let machine = &roster[worker].machine;
        let is_worth_asking = self.scheduler.second_opinion(&job, worker).is_some_and(|other| {
            let says_more =
                |first: &Suspicion| first.machine == *machine && roster[other].machine != *machine;
            roster.is_proven(other, step) || job.ticket.suspicion().is_none_or(says_more)
        });
        let doubt = job.ticket.doubt.get_or_insert_default();
        doubt.suspects.insert(worker);
        if !is_worth_asking {
            return Some(job);
        }
        doubt.unconfirmed = Some(Suspicion { worker, machine: machine.clone(), cause });
        self.scheduler.enqueue(job);
        None
    }

    fn strike(&mut self, suspect: WorkerId, step: StepId) {
        let roster = &mut self.scheduler.roster;
        if !roster.is_proven(suspect, step)
            && roster.strike(suspect)
            && !self.scheduler.depends_on(suspect)
        {
            self.scheduler.leave(suspect);
            self.ledger.effects.push(Effect::SetAside(suspect));
        }
    }
}
