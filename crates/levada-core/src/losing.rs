//! Workers that come and go, and documents that are lost with them.
//!
//! A job whose inputs are lost is stranded, and the rest of the pass goes on. The next pass finds
//! the lost documents dropped and rebuilds them by lineage. All else that was not kept, but is still
//! held somewhere, is carried over to it.

use crate::queue::Job;
use crate::{Core, rebuilding};
use levada_model::fleet::{Offer, WorkerId};
use levada_model::record::Outputs;
use levada_model::{Content, Digest, Document};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::{Arc, Weak};

#[derive(Default)]
pub struct Losses {
    lost: FxHashSet<Digest>,
    /// The documents of this pass that are not kept.
    unkept: Vec<Weak<Document>>,
    /// For the next pass: what stranded jobs were given.
    salvage: Vec<Arc<Document>>,
    /// Bytes that are still there although their records say that they were dropped.
    survivors: FxHashMap<Digest, Content>,
}

fn is_among(lost: &FxHashSet<Digest>, content: &Content) -> bool {
    content.files().any(|file| lost.contains(&file.digest) && file.may_be_abroad())
}

impl Losses {
    pub fn watch(&mut self, document: &Arc<Document>) {
        if document.content.is_passing() || document.content.is_dropped() {
            if self.unkept.len() == self.unkept.capacity() {
                self.unkept.retain(|document| document.strong_count() > 0);
                self.unkept.reserve(self.unkept.len());
            }
            self.unkept.push(Arc::downgrade(document));
        }
    }

    /// Call while the pass still holds its documents.
    pub fn end_pass(&mut self) {
        let Self { lost, unkept, salvage, mut survivors } = std::mem::take(self);
        let alive = unkept.iter().filter_map(Weak::upgrade).chain(salvage.iter().cloned());
        let contents =
            alive.map(|it| rebuilding::rebuilt(&it.content).unwrap_or(it.content.clone()));
        let present = contents.filter(|it| it.is_passing() && !is_among(&lost, it));
        survivors.extend(present.map(|content| (content.digest, content)));
        self.survivors = survivors;
    }

    /// No further pass will come.
    pub fn release(&mut self) {
        self.survivors.clear();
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
        if !self.is_complete() || self.has_lacks() {
            self.losses.survivors.extend(offer.held.into_iter().map(|held| (held.digest, held)));
        }
    }

    pub(crate) fn lose(&mut self, digests: Vec<Digest>, any_kept: bool) {
        let lost = digests.into_iter().collect();
        self.losses.survivors.retain(|_, survivor| !is_among(&lost, survivor));
        self.losses.lost.extend(lost);
        // A run does not end before the home holds all that is kept.
        self.rebuilds.found_stale |= any_kept;
    }

    /// Takes out the jobs that cannot start for lack of their inputs.
    pub(crate) fn sift(&mut self, batch: Vec<Job>) -> Vec<Job> {
        let mut ready = Vec::with_capacity(batch.len());
        for job in batch {
            let lost = &self.losses.lost;
            if !lost.is_empty() && job.activation.documents().any(|it| is_among(lost, &it.content))
            {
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
        if self.scheduler.is_fleet() {
            self.losses.salvage.extend(job.activation.documents());
        }
    }
}
