//! Finished work whose coordinator went away before it was durable.

use super::depot::Pin;
use super::shift::{Done, Shift};
use crate::wire::Outcome;
use levada_model::{Digest, Fingerprint, Task};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// For so long after a coordinator has come that does not ask for it, such work is kept.
const KEPT_FOR: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Orphans {
    /// Each with its position.
    attempts: FxHashMap<Fingerprint, (Arc<Done>, usize)>,
    /// Files that were not kept, with the signatures of the run that they belong to.
    files: Vec<(Vec<Digest>, Vec<Pin>)>,
    offered: Option<Instant>,
}

impl Orphans {
    /// A failure is not worth handing on: its cause may be why the coordinator was stopped.
    pub fn adopt(&mut self, done: Done) {
        let done = Arc::new(done);
        for (at, attempt) in done.outcome.attempts.iter().enumerate() {
            self.attempts.extend(
                attempt.result.is_ok().then(|| (done.fingerprints[at], (done.clone(), at))),
            );
        }
        self.offered = None;
    }

    pub fn adopt_all_of(&mut self, shift: &mut Shift) {
        shift.undurable.drain(..).for_each(|done| self.adopt(done));
        let pins = shift.lent.drain().map(|(_, (pin, _))| pin).collect();
        self.files.push((shift.prepared.signatures.clone(), pins));
        self.offered = None;
    }

    /// What a run with these signatures could collect, and the files that it may need.
    pub fn offer(&mut self, signatures: &[Digest]) -> (Vec<Fingerprint>, Vec<Pin>) {
        self.offered = Some(Instant::now());
        let claims =
            self.attempts.iter().filter(|(_, (done, _))| signatures.contains(&done.signature));
        let related =
            self.files.extract_if(.., |(own, _)| own.iter().any(|it| signatures.contains(it)));
        (claims.map(|(&claim, _)| claim).collect(), related.flat_map(|(_, pins)| pins).collect())
    }

    /// As many of the task's first activations as ended together and still hold.
    pub fn collect(&mut self, task: &Task, shift: &Shift) -> Option<Done> {
        let (source, _) = self.attempts.get(&task.activations.first()?.fingerprint)?.clone();
        let observed = source.outcome.observed.clone();
        let (mut fingerprints, mut attempts, mut pins) = (Vec::new(), Vec::new(), Vec::new());
        let mut last = None;
        for fingerprint in task.activations.iter().map(|activation| activation.fingerprint) {
            let fits = |(done, _): &&(Arc<Done>, _)| done.outcome.observed == observed;
            let Some((done, at)) = self.attempts.get(&fingerprint).filter(fits).cloned() else {
                break;
            };
            self.attempts.remove(&fingerprint);
            fingerprints.push(fingerprint);
            attempts.push(done.outcome.attempts[at].clone());
            if last.replace(Arc::as_ptr(&done)) != Some(Arc::as_ptr(&done)) {
                pins.extend_from_slice(&done.pins);
            }
        }
        let holds = observed.iter().all(|fact| shift.prepared.worker.holds(task.step, fact));
        holds.then(|| {
            Done::new(source.signature, fingerprints, Outcome { attempts, observed }, pins)
        })
    }

    pub fn expire(&mut self) {
        if self.offered.is_some_and(|offered| offered.elapsed() > KEPT_FOR) {
            *self = Self::default();
        }
    }
}
