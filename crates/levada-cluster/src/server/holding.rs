//! The thread that coordinates one run for as long as this server holds its lease.

use super::Server;
use crate::client::{Choices, Submitted};
use crate::link;
use crate::registry::Start;
use anyhow::Result;
use levada_engine::{Error, Home, Observer, Options, Tenure};
use levada_journal::{Group, Lease};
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
    /// To whichever server takes it.
    Left,
    /// This server could not do it, but another might.
    Declined,
}

impl Holding {
    pub fn start(
        server: Arc<Server>,
        lease: Lease,
        is_cancelled: bool,
        may_decline: bool,
    ) -> Result<Self> {
        let (hand_over, signs, ending) = Default::default();
        let holding =
            Self { lease, interrupted: Arc::new(is_cancelled.into()), hand_over, signs, ending };
        let own = holding.clone();
        link::spawn("run", move || {
            let (ending, how) = match own.coordinate(&server) {
                Ok(RunStatus::Running) => (Ending::Left, "handed over".into()),
                Ok(RunStatus::Waiting) => (Ending::Left, "waiting".into()),
                Ok(RunStatus::Interrupted) => (Ending::Over, "cancelled".into()),
                Ok(RunStatus::Failed) => (Ending::Over, "failed".into()),
                Ok(RunStatus::Done) => (Ending::Over, "done".into()),
                Err(error) => (own.after(&error, &server, may_decline), format!("{error:#}")),
            };
            server.log(&format!("run {}: {how}", lease.run.0));
            own.ending.get_or_init(|| ending);
            server.nudge();
        })?;
        Ok(holding)
    }

    fn after(&self, error: &anyhow::Error, server: &Server, may_decline: bool) -> Ending {
        let is_set = |flag: &AtomicBool| flag.load(Ordering::SeqCst);
        if levada_journal::is_fenced(error) || is_set(&self.hand_over) || is_set(&server.stop) {
            Ending::Left
        } else if (may_decline || error.is::<Unseen>()) && !is_set(&self.interrupted) {
            Ending::Declined
        } else {
            self.record_failure(&server.home, error).map_or(Ending::Declined, |()| Ending::Over)
        }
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

    fn load(&self, Server { home, desk, .. }: &Server) -> Result<(Plan, Choices)> {
        let (journal, run) = (home.journal_to_write()?, self.lease.run);
        let parcel = journal.parcel(run)?;
        if journal.summary(run)?.is_some_and(|it| it.version.is_some()) {
            let start: Start = serde_json::from_slice(&parcel)?;
            let choices = Choices { priority: start.priority, ..Choices::default() };
            return Ok((desk.edition(&journal, &start)?.plan(&start)?, choices));
        }
        let submitted: Submitted = postcard::from_bytes(&parcel)?;
        Ok((settle(&submitted, home)?, submitted.choices))
    }

    fn coordinate(&self, server: &Server) -> Result<RunStatus> {
        let (plan, Choices { priority, until, force, fail_fast }) = self.load(server)?;
        let options = Options {
            jobs: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
            until,
            force,
            dry_run: false,
            stays: true,
            fail_fast,
            memory_tier: server.options.memory_tier,
            fleet: Some(server.hub.clone()),
            tenure: Some(Tenure { lease: self.lease, priority }),
            hand_over: self.hand_over.clone(),
        };
        let sites = plan.steps.iter().map(|step| step.settings.site.clone()).collect();
        let mut watcher = Watcher { server, holding: self, sites };
        match levada_engine::run(plan, &server.home, &options, &mut watcher, &self.interrupted) {
            Ok(outcome) => Ok(outcome.progress.status),
            Err(Error::Invalid(error) | Error::Fault(error)) => Err(error),
        }
    }

    fn record_failure(&self, home: &Home, error: &anyhow::Error) -> Result<()> {
        let (mut journal, run) = (home.journal_to_write()?, self.lease.run);
        journal.fence(self.lease);
        let Some(mut progress) = journal.progress(run)? else { return Ok(()) };
        (progress.status, progress.error) = (RunStatus::Failed, Some(format!("{error:#}")));
        (progress.running, progress.workers, progress.waits) = Default::default();
        progress.tallies.iter_mut().for_each(|tally| tally.running = 0);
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
#[derive(Debug)]
struct Unseen(std::path::PathBuf);

impl std::fmt::Display for Unseen {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "this server does not see {}, which has the inputs", self.0.display())
    }
}

impl std::error::Error for Unseen {}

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
