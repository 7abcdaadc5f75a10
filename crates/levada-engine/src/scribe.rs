//! The thread that makes a run durable behind it: first the bytes, then the records that name them.

use crate::fleet::{Crew, Mark};
use anyhow::{Context, Result, anyhow};
use levada_journal::{Group, Journal, Progress};
use levada_model::record::RunId;
use levada_store::Store;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

pub struct Scribe {
    groups: SyncSender<(Group, Progress, Mark)>,
    unwritten: Arc<AtomicUsize>,
    thread: JoinHandle<(Journal, Result<()>)>,
}

impl Scribe {
    pub fn start(
        mut journal: Journal,
        store: Arc<Store>,
        crew: Option<Arc<dyn Crew>>,
        run: RunId,
    ) -> Result<Self> {
        let (groups, received) = sync_channel::<(Group, Progress, Mark)>(1);
        let unwritten = Arc::new(AtomicUsize::new(0));
        let count = unwritten.clone();
        let thread = std::thread::Builder::new().name("journal".into()).spawn(move || {
            let result = received.into_iter().try_for_each(|(mut group, progress, mark)| {
                if let Some(crew) = &crew {
                    group.mark_lost(&crew.secure(mark))?;
                }
                store.sync()?;
                journal.commit(run, &group, &progress).context("cannot write the journal")?;
                crew.iter().for_each(|crew| crew.acknowledge(mark));
                count.fetch_sub(1, Ordering::Release);
                Ok(())
            });
            (journal, result)
        })?;
        Ok(Self { groups, unwritten, thread })
    }

    pub fn is_busy(&self) -> bool {
        self.unwritten.load(Ordering::Acquire) > 0
    }

    /// Then [`Scribe::finish`] says why.
    pub fn has_failed(&self) -> bool {
        self.thread.is_finished()
    }

    /// Waits only if another group is already waiting.
    pub fn submit(&self, group: Group, progress: Progress, mark: Mark) {
        self.unwritten.fetch_add(1, Ordering::Relaxed);
        let _ = self.groups.send((group, progress, mark));
    }

    /// Waits for all that was submitted.
    pub fn finish(self) -> Result<(Journal, Result<()>)> {
        drop(self.groups);
        self.thread.join().map_err(|_| anyhow!("the journal's thread panicked"))
    }
}
