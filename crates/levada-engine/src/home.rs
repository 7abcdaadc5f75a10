//! The folder that holds a project's journal and store, and the lock of the run that writes to it.

use anyhow::{Context, Result, bail};
use levada_journal::{Journal, Location, RunQuery, RunSummary};
use levada_model::record::{RunId, RunStatus, WriterId};
use levada_s3::S3;
use levada_settings::Settings;
use levada_store::{Backing, Store};
use std::fs::{File, TryLockError};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

#[derive(Clone)]
pub struct Home {
    root: PathBuf,
    journal: Location,
    store: PathBuf,
    /// If there is one, the store's folder only has copies of what lies there.
    backing: Option<Arc<dyn Backing>>,
    s3: S3,
    results_copy: Option<String>,
    settings_file: Option<PathBuf>,
    prior_mtbf: Option<Duration>,
}

/// The system releases it when the process ends, however that happens.
pub struct Lock {
    _lock: File,
}

impl Lock {
    /// Waits for it.
    pub(crate) fn on_folder(folder: &Path) -> std::io::Result<Self> {
        let folder = File::open(folder)?;
        folder.lock()?;
        Ok(Self { _lock: folder })
    }
}

const SERVER_LOCK: &str = "server.lock";

/// Covers a reader's glance at the lock, and a killed holder that is still being torn down.
const PATIENCE: Duration = Duration::from_millis(500);

impl Home {
    /// The home's name within a project's folder.
    pub const DEFAULT_NAME: &str = ".levada";

    pub fn at(root: &Path, settings: &Settings) -> Result<Self> {
        let (root, s3) = (std::path::absolute(root)?, S3::new(settings.s3.clone()));
        let (store, backing) = match settings.store.as_deref() {
            Some(url) if url.contains("://") => (root.join("store"), Some(s3.backing(url)?)),
            Some(folder) => (std::path::absolute(folder)?, None),
            None => (root.join("store"), None),
        };
        let journal = Location::File(root.join("journal.db"));
        Ok(Self {
            root,
            journal,
            store,
            backing,
            s3,
            results_copy: settings.results.clone(),
            settings_file: settings.file.clone(),
            prior_mtbf: settings.mtbf,
        })
    }

    /// With the journal in a database that servers share.
    pub fn sharing(self, database: &str) -> Self {
        Self { journal: Location::Postgres(database.to_owned()), ..self }
    }

    pub(crate) fn s3(&self) -> &S3 {
        &self.s3
    }

    /// It may hold passwords.
    pub fn settings_file(&self) -> Option<&Path> {
        self.settings_file.as_deref()
    }

    /// The `s3://` prefix that gets a copy of the results.
    pub(crate) fn results_copy(&self) -> Option<&str> {
        self.results_copy.as_deref()
    }

    /// One worker's, in seconds, before any has been seen to fail.
    pub(crate) fn prior_mtbf(&self) -> f64 {
        self.prior_mtbf.map_or(levada_forecast::history::mtbf::PRIOR, |it| it.as_secs_f64())
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The folder in which what is written is stored for good, if it is one.
    pub fn store_folder(&self) -> Option<PathBuf> {
        self.backing.is_none().then(|| self.store.clone())
    }

    /// Where what is written is stored for good, if that is no folder.
    pub fn backing(&self) -> Option<&dyn Backing> {
        self.backing.as_deref()
    }

    /// Readies the home for writing, and creates or migrates its journal.
    pub fn journal_to_write(&self) -> Result<Journal> {
        let journal = Journal::open_to_write(&self.journal)?;
        self.claim_store(&journal)?;
        Ok(journal)
    }

    /// Refuses a store outside the home that is another journal's.
    pub(crate) fn claim_store(&self, journal: &Journal) -> Result<()> {
        if self.has_store_apart() {
            self.store().belong_to(&journal.name()?)?;
        }
        Ok(())
    }

    pub(crate) fn has_store_apart(&self) -> bool {
        self.backing.is_some() || !self.store.starts_with(&self.root)
    }

    /// Of the journal.
    pub fn location(&self) -> &Location {
        &self.journal
    }

    pub fn store_to_write(&self, writer: WriterId, memory_tier: u64) -> Result<Store> {
        Store::backed_for_run(&self.store, self.backing.clone(), writer, memory_tier)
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

    /// Removes what a killed run left, unless a server is at work there. Needs the upkeep turn.
    pub fn clear_scratch(&self) {
        if !is_locked(&self.root.join(SERVER_LOCK)) {
            self.empty_scratch();
        }
    }

    fn empty_scratch(&self) {
        for leftover in std::fs::read_dir(self.scratch()).into_iter().flatten().flatten() {
            let _ = std::fs::remove_dir_all(leftover.path());
        }
    }

    /// The new folder has a name of its own, since a killed run's steps may not all be dead yet.
    pub fn new_scratch(&self) -> Result<tempfile::TempDir> {
        fs_err::create_dir_all(self.scratch())?;
        Ok(tempfile::Builder::new().prefix("").tempdir_in(self.scratch())?)
    }

    pub fn cache(&self) -> PathBuf {
        self.root.join("cache")
    }

    pub fn live_logs(&self, run: RunId) -> PathBuf {
        self.scratch().join(format!("logs-{}", run.0))
    }

    /// For reading; `None` before the first run.
    pub fn journal(&self) -> Result<Option<Journal>> {
        self.store().check_format()?;
        Journal::open_to_read(&self.journal)
    }

    /// For reading.
    pub fn store(&self) -> Store {
        Store::backed_read_only(&self.store, self.backing.clone())
    }

    pub(crate) fn vault(&self) -> levada_store::Vault {
        levada_store::Vault::new(&self.store, self.backing.clone())
    }

    /// By a run, or by a server whose journal lies elsewhere.
    pub fn is_held(&self) -> bool {
        is_locked(&self.lock_path())
    }

    /// Newest first. A run that was killed shows as interrupted, here and below.
    pub fn runs(&self, journal: &Journal) -> Result<Vec<RunSummary>> {
        self.latest_runs(journal, &RunQuery::default())
    }

    pub fn latest_runs(&self, journal: &Journal, query: &RunQuery) -> Result<Vec<RunSummary>> {
        let was_held = self.is_held();
        journal.runs_back(*query).map(|run| as_it_is_now(run?, was_held, journal)).collect()
    }

    pub fn summary(&self, journal: &Journal, run: RunId) -> Result<Option<RunSummary>> {
        let was_held = self.is_held();
        journal.summary(run)?.map(|run| as_it_is_now(run, was_held, journal)).transpose()
    }

    /// Held by `gc` and `verify`, and by a run until the journal shows it: so they either see a run
    /// or precede it.
    pub fn upkeep_turn(&self) -> Result<Option<Lock>> {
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

    /// `purpose` is what another process is told that this one is doing.
    pub fn hold(&self, purpose: &str) -> Result<Lock> {
        if !self.lock_path().exists() {
            self.create()?;
        }
        self.lock(self.lock_path(), purpose)
    }

    /// The right to the join file, which a server or a run with workers needs. It takes the upkeep
    /// turn for a moment. `is_held` says whether the caller also holds the home.
    pub fn hold_for_workers(&self, purpose: &str, is_held: bool) -> Result<Lock> {
        if !self.lock_path().exists() {
            self.create()?;
            fs_err::OpenOptions::new().create(true).append(true).open(self.lock_path())?;
        }
        let _turn = self.upkeep_turn()?;
        let lock = self.lock(self.root.join(SERVER_LOCK), purpose)?;
        if is_held || !self.is_held() {
            self.empty_scratch();
        }
        Ok(lock)
    }

    pub fn shares_its_journal(&self) -> bool {
        matches!(self.journal, Location::Postgres(_))
    }

    fn lock(&self, path: PathBuf, purpose: &str) -> Result<Lock> {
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
        lock.write_all(format!("process {}, {purpose}", std::process::id()).as_bytes())?;
        Ok(Lock { _lock: lock })
    }

    /// A run empties folders of the home, so it must not be a folder that has other uses.
    pub fn create(&self) -> Result<()> {
        fs_err::create_dir_all(&self.root)?;
        let has = |name: &str| self.root.join(name).exists();
        if ["work", "store", "cache"].into_iter().any(has) && !has("journal.db") {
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

fn as_it_is_now(mut run: RunSummary, is_held: bool, journal: &Journal) -> Result<RunSummary> {
    if run.progress.status == RunStatus::Running
        && run.holder.is_none()
        && !(is_held && journal.is_latest_local_run(run.id)?)
    {
        run.progress.status = RunStatus::Interrupted;
        run.progress.running.clear();
        run.progress.tallies.iter_mut().for_each(|tally| tally.running = 0);
    } else if run.progress.status == RunStatus::Waiting
        && run.holder.is_none()
        && !journal.awaits_anything(run.id)?
        && !journal.is_latest_local_run(run.id)?
    {
        run.progress.status = RunStatus::Continued;
    }
    Ok(run)
}

fn is_locked(path: &Path) -> bool {
    let lock = File::open(path);
    lock.is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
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
