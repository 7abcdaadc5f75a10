//! The thread that coordinates one run for as long as this server holds its lease.

use super::{Server, setback};
use crate::client::{Choices, Submitted};
use crate::link;
use crate::registry::Start;
use anyhow::Result;
use levada_engine::{Error, Home, Observer, Options, Tenure};
use levada_journal::{Group, Journal, Lease, Progress, Submission};
use levada_model::Plan;
use levada_model::record::{Problem, RunStatus, Tally};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// A run follows its work to another site once all of it has been there for so long.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// A run that had workers and has had none for so long may be cut off from them.
const STARVING_TIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Holding {
    pub lease: Lease,
    was_unheld: bool,
    interrupted: Arc<AtomicBool>,
    hand_over: Arc<AtomicBool>,
    signs: Arc<Mutex<Signs>>,
    ending: Arc<OnceLock<Ending>>,
}

/// What its progress says of where the run should be.
#[derive(Default)]
struct Signs {
    /// The one site that all its due work is at, and since when.
    site: Option<(String, Instant)>,
    has_run_any: bool,
    /// Since when work has been queued and none has run.
    starving: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Over,
    /// Only for people, events or a time, so no server need hold it.
    Waiting,
    /// It could not be woken, and is tried again after so long.
    Postponed(Duration),
    /// To whichever server takes it.
    Left,
    /// This server could not do it, but another might.
    Declined,
}

impl Holding {
    pub fn start(
        server: Arc<Server>,
        lease: Lease,
        submission: &Submission,
        may_decline: bool,
    ) -> Result<Self> {
        let (hand_over, signs, ending) = Default::default();
        let (interrupted, was_unheld) =
            (Arc::new(submission.is_cancelled.into()), submission.holder.is_none());
        let holding = Self { lease, was_unheld, interrupted, hand_over, signs, ending };
        let own = holding.clone();
        link::spawn("run", move || {
            let mut parked = None;
            let (ending, how) = match own.coordinate(&server, &mut parked) {
                Ok(RunStatus::Running) => (Ending::Left, "handed over".into()),
                Ok(RunStatus::Waiting | RunStatus::Continued) => {
                    (Ending::Waiting, "waiting".into())
                }
                Ok(RunStatus::Interrupted) => (Ending::Over, "cancelled".into()),
                Ok(RunStatus::Failed) => (Ending::Over, "failed".into()),
                Ok(RunStatus::Done) => (Ending::Over, "done".into()),
                Err(error) => {
                    (own.after(&error, &server, parked, may_decline), format!("{error:#}"))
                }
            };
            server.log(&format!("run {}: {how}", lease.run.0));
            own.ending.get_or_init(|| ending);
            server.nudge();
        })?;
        Ok(holding)
    }

    fn after(
        &self,
        error: &anyhow::Error,
        server: &Server,
        parked: Option<Progress>,
        may_decline: bool,
    ) -> Ending {
        let is_set = |flag: &AtomicBool| flag.load(Ordering::SeqCst);
        if levada_journal::is_fenced(error) || is_set(&self.hand_over) || is_set(&server.stop) {
            return Ending::Left;
        }
        let is_wanted = !is_set(&self.interrupted);
        let record = || {
            let mut journal = self.journal(&server.home)?;
            // If the fault came before it was read, it is still as it was.
            let now =
                journal.progress(self.lease.run)?.filter(|it| it.status == RunStatus::Waiting);
            let pause = match parked.or(now).filter(|_| is_wanted) {
                Some(parked) => setback::record(&mut journal, self.lease.run, parked, error)?,
                None => None,
            };
            match pause {
                _ if is_wanted && (may_decline || error.is::<Unseen>()) => Ok(Ending::Declined),
                Some(pause) => Ok(Ending::Postponed(pause)),
                None => {
                    self.end(&mut journal, RunStatus::Failed, Some(error)).map(|()| Ending::Over)
                }
            }
        };
        record().unwrap_or(Ending::Declined)
    }

    pub fn cancel(&self) {
        self.interrupted.store(true, Ordering::SeqCst);
    }

    pub fn hand_over(&self) {
        self.hand_over.store(true, Ordering::SeqCst);
        self.cancel();
    }

    pub fn settled_site(&self) -> Option<String> {
        let site = self.signs.lock().site.clone();
        site.filter(|(_, since)| since.elapsed() > SETTLING_TIME).map(|it| it.0)
    }

    pub fn has_lost_its_workers(&self) -> bool {
        let signs = self.signs.lock();
        signs.has_run_any && signs.starving.is_some_and(|since| since.elapsed() > STARVING_TIME)
    }

    /// Once the thread has ended.
    pub fn ending(&self) -> Option<Ending> {
        self.ending.get().copied()
    }

    fn journal(&self, home: &Home) -> Result<Journal> {
        let mut journal = home.journal_to_write()?;
        journal.fence(self.lease);
        Ok(journal)
    }

    fn load(
        &self,
        Server { home, desk, .. }: &Server,
        journal: Journal,
    ) -> Result<(Plan, Choices)> {
        let run = self.lease.run;
        let parcel = journal.parcel(run)?;
        if journal.summary(run)?.is_some_and(|it| it.version.is_some()) {
            let start: Start = serde_json::from_slice(&parcel)?;
            let plan = desk.edition(&journal, &start)?.plan(&start)?;
            let (priority, force) = (start.priority, start.forced(&plan)?);
            return Ok((plan, Choices { priority, force, ..Choices::default() }));
        }
        let submitted: Submitted = postcard::from_bytes(&parcel)?;
        Ok((settle(&submitted, home)?, submitted.choices))
    }

    /// Leaves in `parked` how the run stood, if it was waiting.
    fn coordinate(&self, server: &Server, parked: &mut Option<Progress>) -> Result<RunStatus> {
        let mut journal = self.journal(&server.home)?;
        let progress = journal.progress(self.lease.run)?;
        *parked = progress.clone().filter(|it| it.status == RunStatus::Waiting);
        let is_idle = |it: Progress| self.lease.epoch == 1 || it.status == RunStatus::Waiting;
        let is_cancelled = journal.submission(self.lease.run)?.is_some_and(|it| it.is_cancelled);
        // No worker has anything of it, so there is nothing to load it for.
        if is_cancelled && progress.is_some_and(is_idle) {
            self.end(&mut journal, RunStatus::Interrupted, None)?;
            return Ok(RunStatus::Interrupted);
        }
        let (plan, Choices { priority, until, force, fail_fast }) = self.load(server, journal)?;
        let options = Options {
            jobs: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
            until,
            force,
            dry_run: false,
            stays: false,
            arrived: None,
            fail_fast,
            skip_risky: None,
            memory_tier: server.options.memory_tier,
            fleet: Some(server.hub.clone()),
            tenure: Some(Tenure { lease: self.lease, priority, was_unheld: self.was_unheld }),
            hand_over: self.hand_over.clone(),
        };
        let sites = plan.steps.iter().map(|step| step.settings.site.clone()).collect();
        let mut watcher = Watcher { server, holding: self, sites };
        let progress =
            levada_engine::run(plan, &server.home, &options, &mut watcher, &self.interrupted)
                .map_err(|(Error::Invalid(error) | Error::Fault(error))| error)?
                .progress;
        if matches!(progress.status, RunStatus::Interrupted | RunStatus::Failed) {
            self.end(&mut self.journal(&server.home)?, progress.status, None)?;
        }
        Ok(progress.status)
    }

    /// For a run that will not be finished: withdraws its tasks, and records how it ended.
    fn end(
        &self,
        journal: &mut Journal,
        status: RunStatus,
        error: Option<&anyhow::Error>,
    ) -> Result<()> {
        let run = self.lease.run;
        journal.stop_awaiting(run)?;
        let Some(mut progress) = journal.progress(run)? else { return Ok(()) };
        (progress.status, progress.error) = (status, error.map(|error| format!("{error:#}")));
        (progress.running, progress.workers, progress.waits) = Default::default();
        progress.tallies.iter_mut().for_each(|tally| (tally.running, tally.waiting) = (0, 0));
        journal.commit(run, &Group::default(), &progress)
    }
}

/// The plan of a submission, with its code as it was when it was submitted.
pub fn settle(Submitted { parcel, .. }: &Submitted, home: &Home) -> Result<Plan> {
    if let Some(folder) = parcel.unseen_folder() {
        anyhow::bail!(Unseen(folder.to_owned()));
    }
    match parcel.is_in_place() {
        true => parcel.plan(),
        false => parcel.unpack(&home.cache(), &mut home.store().reader()),
    }
}

/// The run waits for a server that does see it.
#[derive(Debug, thiserror::Error)]
#[error("this server does not see {}, which has the inputs", .0.display())]
struct Unseen(std::path::PathBuf);

struct Watcher<'a> {
    server: &'a Server,
    holding: &'a Holding,
    /// For each step.
    sites: Vec<Option<String>>,
}

impl Observer for Watcher<'_> {
    fn warn(&mut self, warning: &str) {
        self.note(&format!("warning: {warning}"));
    }

    fn note(&mut self, note: &str) {
        self.server.log(&format!("run {}: {note}", self.holding.lease.run.0));
    }

    fn progress(&mut self, tallies: &[Tally]) {
        let due = self.sites.iter().zip(tallies).filter(|(_, it)| it.queued + it.running > 0);
        let mut sites = due.filter_map(|(site, _)| site.as_ref());
        let only = sites.next().filter(|&first| sites.all(|site| site == first));
        let mut signs = self.holding.signs.lock();
        if signs.site.as_ref().map(|(site, _)| site) != only {
            signs.site = only.map(|site| (site.clone(), Instant::now()));
        }
        let is_running = tallies.iter().any(|tally| tally.running > 0);
        let is_starving = !is_running && only.is_none() && tallies.iter().any(|it| it.queued > 0);
        signs.has_run_any |= is_running;
        signs.starving = signs.starving.or(Some(Instant::now())).filter(|_| is_starving);
    }

    fn problem(&mut self, _: &Problem, _: &str) {}
}
