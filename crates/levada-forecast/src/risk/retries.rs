//! The attempts that came before an activation's last. The journal knows them by fingerprint only.

use anyhow::Result;
use levada_journal::Journal;
use levada_model::Fingerprint;
use levada_model::plan::Settings;
use levada_model::record::{Attempt, Record, RecordId, RunId};
use rustc_hash::{FxHashMap, FxHashSet};

/// Those of one run, the latest first.
pub struct Retries(FxHashMap<Fingerprint, Vec<Attempt>>);

impl Retries {
    /// `lasts` are the records that the run's entries name.
    pub fn of(
        journal: &Journal,
        run: RunId,
        lasts: impl Iterator<Item = RecordId>,
    ) -> Result<Self> {
        let failed = journal.failed_attempts(run)?;
        let mut unnamed: FxHashSet<_> = failed.iter().map(|(id, _)| *id).collect();
        lasts.for_each(|last| _ = unnamed.remove(&last));
        let mut retried = FxHashMap::<_, Vec<_>>::default();
        for (_, record) in failed.into_iter().rev().filter(|(id, _)| unnamed.contains(id)) {
            retried.entry(record.fingerprint).or_default().push(record.attempt);
        }
        Ok(Self(retried))
    }

    /// Activations may share a fingerprint, so each takes no more than its step's settings allowed.
    pub fn take_before(&mut self, last: &Record, settings: &Settings) -> Vec<Attempt> {
        let mut attempts = Vec::new();
        if let Some(failures) = self.0.get_mut(&last.fingerprint) {
            while let Some(failure) = failures.pop_if(|it| is_retried(it, attempts.len(), settings))
            {
                attempts.push(failure);
            }
        }
        attempts
    }
}

fn is_retried(attempt: &Attempt, number: usize, settings: &Settings) -> bool {
    let failure = attempt.result.as_ref().err();
    failure.is_some_and(|failure| number < levada_core::retries(settings, failure.cause) as usize)
}
