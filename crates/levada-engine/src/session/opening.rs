//! Taking what a run needs before it starts: the home, its inputs, the journal and its workers.

use super::Session;
use crate::driver::Message;
use crate::fleet::{Assignment, Crew};
use crate::home::Lock;
use crate::inbox::Outbox;
use crate::sources::{self, Listing};
use crate::{Error, Observer, results};
use anyhow::Result;
use levada_journal::{Journal, Progress, RunSummary};
use levada_model::Identity;
use levada_model::record::{RunId, RunStatus, WriterId};
use levada_store::Store;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, UNIX_EPOCH};

pub struct Claim {
    /// Both are `None` in a dry run, and on a server, which holds its home itself.
    pub _hold: Option<(Lock, Option<Lock>)>,
    pub turn: Option<Lock>,
    pub past: Option<Journal>,
    pub listings: Vec<Listing>,
}

pub struct Opened {
    /// `None` in a dry run.
    pub journal: Option<Journal>,
    /// `None` when there is no earlier run.
    pub past: Option<Journal>,
    pub run: RunId,
    pub taken_over: Option<u32>,
    pub store: Arc<Store>,
    pub scratch: tempfile::TempDir,
}

impl Session<'_> {
    /// Takes the home and finds the inputs. A mistake in them makes no home where there was none.
    pub(super) fn claim(
        &self,
        observer: &mut dyn Observer,
        interrupted: &AtomicBool,
    ) -> Result<Claim, Error> {
        results::ResultsCopy::check(&self.plan, self.home).map_err(Error::Invalid)?;
        let list = || self.list_inputs().map_err(Error::Invalid);
        let past = self.home.journal().map_err(Error::Invalid)?;
        if self.options.dry_run || self.options.tenure.is_some() {
            return Ok(Claim { _hold: None, turn: None, past, listings: list()? });
        }
        let early = past.is_none().then(list).transpose()?;
        let purpose = format!("running {}", self.plan.file.display());
        let hold = self.home.hold(&purpose).map_err(Error::Invalid)?;
        let fleet = self.options.fleet.as_ref().map(|_| self.home.hold_for_workers(&purpose, true));
        let hold = (hold, fleet.transpose().map_err(Error::Invalid)?);
        let say = || observer.warn("waiting for `levada gc` or `levada verify` to end");
        let turn = self.home.upkeep_turn_or(say, interrupted).map_err(Error::Fault)?;
        Ok(Claim { _hold: Some(hold), turn, past, listings: early.map_or_else(list, Ok)? })
    }

    pub(super) fn list_inputs(&self) -> Result<Vec<Listing>> {
        sources::list(&self.plan, self.home, self.options.arrived.as_deref())
    }

    pub(super) fn open(&self, past: Option<Journal>) -> Result<Opened> {
        let home = self.home;
        if self.options.dry_run {
            let (store, scratch) = (Arc::new(home.store()), tempfile::tempdir()?);
            return Ok(Opened {
                journal: None,
                past,
                run: RunId(u32::MAX),
                taken_over: None,
                store,
                scratch,
            });
        }
        let mut journal = home.journal_to_write()?;
        let (run, writer, taken_over) = match self.options.tenure {
            Some(tenure) => {
                let run = tenure.lease.run;
                journal.fence(tenure.lease);
                (run, journal.new_writer(run)?, Some(journal.batches_of(run)?))
            }
            None => {
                home.clear_scratch();
                journal.next_run().map(|run| (run, WriterId(run.0), None))?
            }
        };
        let past = if past.is_some() || run == RunId(1) { past } else { home.journal()? };
        let store = Arc::new(home.store_to_write(writer, self.options.memory_tier)?);
        let scratch = home.new_scratch()?;
        Ok(Opened { journal: Some(journal), past, run, taken_over, store, scratch })
    }

    /// That of the run itself if it is taken over, or else that of the one before.
    pub(super) fn earlier_progress(
        &self,
        past: Option<&Journal>,
        run: RunId,
    ) -> Result<Option<Progress>> {
        let Some(past) = past.filter(|_| self.options.fleet.is_some()) else { return Ok(None) };
        let earlier = if self.options.tenure.is_some() { Some(run) } else { past.run_before(run)? };
        let Some(RunSummary { mut progress, started, .. }) =
            earlier.map(|earlier| past.summary(earlier)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        // Its time went on while it was unloaded.
        if progress.status == RunStatus::Waiting {
            let elapsed = (UNIX_EPOCH + Duration::from_micros(started)).elapsed();
            progress.seconds = progress.seconds.max(elapsed.unwrap_or_default().as_secs_f64());
        }
        Ok(Some(progress))
    }

    pub(super) fn enlist(
        &self,
        run: RunId,
        identities: &[Identity],
        (store, checkpoints): (&Arc<Store>, &Arc<crate::Checkpoints>),
        scratch: &std::path::Path,
        progress: &Progress,
        outbox: &Outbox,
    ) -> Result<Option<Arc<dyn Crew>>> {
        let Some(fleet) = &self.options.fleet else { return Ok(None) };
        let (outbox, tenure) = (outbox.clone(), self.options.tenure);
        let assignment = Assignment {
            run,
            epoch: tenure.map_or(0, |tenure| tenure.lease.epoch),
            priority: tenure.map_or(0, |tenure| tenure.priority),
            plan: self.plan.clone(),
            identities: identities.to_vec(),
            store: store.clone(),
            checkpoints: checkpoints.clone(),
            scratch: scratch.to_owned(),
            home: self.home.clone(),
            live_logs: self.home.live_logs(run),
            expected: progress.workers.clone(),
            tell: Box::new(move |news| _ = outbox.send(Message::Fleet(news))),
        };
        fleet.enlist(assignment).map(Some)
    }
}
