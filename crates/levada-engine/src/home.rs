//! The folder that holds a project's journal and store, and the lock of the run that writes to it.

use anyhow::{Context, Result, bail};
use levada_journal::{Journal, RunSummary};
use levada_model::record::RunStatus;
use levada_store::Store;
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

/// The system releases it when the process ends, however that happens.
pub(crate) struct Lock {
    _lock: File,
}

/// Covers a reader's glance at the lock, and a killed holder that is still being torn down.
const PATIENCE: Duration = Duration::from_millis(500);

impl Home {
    /// The home's name within a project's folder.
    pub const DEFAULT_NAME: &str = ".levada";

    pub fn at(root: &Path) -> Result<Self> {
        Ok(Self { root: std::path::absolute(root)? })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub(crate) fn journal_path(&self) -> PathBuf {
        self.root.join("journal.db")
    }

    pub(crate) fn store_path(&self) -> PathBuf {
        self.root.join("store")
    }

    /// Its name also marks the folder as a home.
    fn lock_path(&self) -> PathBuf {
        self.root.join("levada.lock")
    }

    /// A workflow file as the journal names it: relative where it can be, so that a project that is
    /// moved is still known.
    pub fn name_of(&self, workflow: &Path) -> String {
        let project = self.root.parent().unwrap_or(&self.root);
        workflow.strip_prefix(project).unwrap_or(workflow).to_string_lossy().into_owned()
    }

    /// Where activations run. Emptied by each run.
    fn scratch(&self) -> PathBuf {
        self.root.join("work")
    }

    /// Removes what a killed run left.
    pub(crate) fn clear_scratch(&self) {
        for leftover in std::fs::read_dir(self.scratch()).into_iter().flatten().flatten() {
            let _ = std::fs::remove_dir_all(leftover.path());
        }
    }

    /// The new folder has a name of its own, since a killed run's steps may not all be dead yet.
    pub(crate) fn fresh_scratch(&self) -> Result<tempfile::TempDir> {
        self.clear_scratch();
        fs_err::create_dir_all(self.scratch())?;
        Ok(tempfile::Builder::new().prefix("").tempdir_in(self.scratch())?)
    }

    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn live_logs(&self) -> PathBuf {
        self.scratch().join("logs")
    }

    /// For reading; `None` before the first run.
    pub fn journal(&self) -> Result<Option<Journal>> {
        self.store().check_format()?;
        Journal::open_to_read(&self.journal_path())
    }

    /// For reading.
    pub fn store(&self) -> Store {
        Store::read_only(&self.store_path())
    }

    /// Newest first. A run that was killed shows as interrupted.
    pub fn runs(&self, journal: &Journal) -> Result<Vec<RunSummary>> {
        let lock = File::open(self.lock_path());
        let held =
            lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)));
        let mut runs = journal.runs()?;
        for run in runs.iter_mut().skip(usize::from(held)) {
            if run.progress.status == RunStatus::Running {
                run.progress.status = RunStatus::Interrupted;
                run.progress.running.clear();
                run.progress.tallies.iter_mut().for_each(|tally| tally.running = 0);
            }
        }
        Ok(runs)
    }

    /// Held by `gc` and `verify`, and by a run until the journal shows it: so they either see a run
    /// or precede it.
    pub(crate) fn upkeep_turn(&self) -> Result<Option<Lock>> {
        self.upkeep_turn_or(|| {}, &AtomicBool::new(false))
    }

    /// Calls `on_wait` if it takes a while. Gives up when interrupted, for a run that will then stop.
    pub(crate) fn upkeep_turn_or(
        &self,
        on_wait: impl FnOnce(),
        interrupted: &AtomicBool,
    ) -> Result<Option<Lock>> {
        if !self.root.exists() {
            return Ok(None);
        }
        let folder = fs_err::File::open(&self.root)?.into_file();
        let mut on_wait = Some(on_wait);
        while !lock_within(&folder, &self.root)? {
            if interrupted.load(Ordering::Relaxed) {
                return Ok(None);
            }
            on_wait.take().into_iter().for_each(|on_wait| on_wait());
        }
        Ok(Some(Lock { _lock: folder }))
    }

    pub(crate) fn hold(&self, workflow: &Path) -> Result<Lock> {
        let path = self.lock_path();
        if !path.exists() {
            self.create()?;
        }
        let mut lock =
            fs_err::OpenOptions::new().create(true).append(true).open(&path)?.into_file();
        if !lock_within(&lock, &path)? {
            bail!(
                "another run holds {}: {}\nwait for it, or give this run another --home",
                self.root.display(),
                fs_err::read_to_string(&path)?
            );
        }
        if lock.metadata()?.len() > 0 {
            lock.set_len(0)?;
        }
        lock.write_all(
            format!("process {}, running {}", std::process::id(), workflow.display()).as_bytes(),
        )?;
        Ok(Lock { _lock: lock })
    }

    /// A run empties folders of the home, so it must not be a folder that has other uses.
    fn create(&self) -> Result<()> {
        fs_err::create_dir_all(&self.root)?;
        let taken =
            [self.scratch(), self.store_path(), self.cache()].iter().any(|folder| folder.exists());
        if taken && !self.journal_path().exists() {
            bail!(
                "{} has other files in it; choose an empty folder as the home",
                self.root.display()
            );
        }
        if fs_err::read_dir(&self.root)?.next().is_none() {
            fs_err::write(self.root.join(".gitignore"), "*\n")?;
        }
        Ok(())
    }
}

/// Says whether it got the lock before its patience ran out.
fn lock_within(file: &File, path: &Path) -> Result<bool> {
    let asked = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(true),
            Err(TryLockError::WouldBlock) if asked.elapsed() > PATIENCE => return Ok(false),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(2)),
            Err(TryLockError::Error(error)) => {
                return Err(error).with_context(|| format!("cannot lock {}", path.display()));
            }
        }
    }
}
