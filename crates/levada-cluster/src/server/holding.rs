//! The thread that coordinates one run for as long as this server holds its lease.

use super::Server;
use crate::client::{Choices, Submitted};
use crate::link;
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

#[derive(Clone)]
pub struct Holding {
    pub lease: Lease,
    interrupted: Arc<AtomicBool>,
    hand_over: Arc<AtomicBool>,
    /// The one site that all its due work is at, and since when.
    site: Arc<Mutex<Option<(String, Instant)>>>,
    ending: Arc<OnceLock<bool>>,
}

impl Holding {
    pub fn start(server: Arc<Server>, lease: Lease, is_cancelled: bool) -> Result<Self> {
        let (hand_over, site, ending) = Default::default();
        let holding =
            Self { lease, interrupted: Arc::new(is_cancelled.into()), hand_over, site, ending };
        let own = holding.clone();
        link::spawn("run", move || {
            let (is_over, how) = match own.coordinate(&server) {
                Ok(RunStatus::Running) => (false, "handed over".into()),
                Ok(RunStatus::Interrupted) => (true, "cancelled".into()),
                Ok(RunStatus::Failed) => (true, "failed".into()),
                Ok(RunStatus::Done) => (true, "done".into()),
                Err(error) if levada_journal::is_fenced(&error) => {
                    (false, "taken by another server".into())
                }
                Err(error) => {
                    let is_recorded = !own.hand_over.load(Ordering::Relaxed)
                        && own.record_failure(&server.home, &error).is_ok();
                    (is_recorded, format!("{error:#}"))
                }
            };
            server.log(&format!("run {}: {how}", lease.run.0));
            own.ending.get_or_init(|| is_over);
            server.nudge();
        })?;
        Ok(holding)
    }

    pub fn cancel(&self) {
        self.interrupted.store(true, Ordering::SeqCst);
    }

    pub fn hand_over(&self) {
        self.hand_over.store(true, Ordering::SeqCst);
        self.cancel();
    }

    pub fn settled_site(&self) -> Option<String> {
        self.site.lock().clone().filter(|(_, since)| since.elapsed() > SETTLING_TIME).map(|it| it.0)
    }

    /// Once the thread has ended: whether the run is over, rather than left to another holder.
    pub fn ending(&self) -> Option<bool> {
        self.ending.get().copied()
    }

    fn coordinate(&self, server: &Server) -> Result<RunStatus> {
        let parcel = server.home.journal_to_write()?.parcel(self.lease.run)?;
        let submitted: Submitted = postcard::from_bytes(&parcel)?;
        let plan = settle(&submitted, &server.home)?;
        let Choices { priority, until, force, fail_fast } = submitted.choices;
        drop((parcel, submitted.parcel));
        let options = Options {
            jobs: std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32),
            until,
            force,
            dry_run: false,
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
        progress.running.clear();
        journal.commit(run, &Group::default(), &progress)
    }
}

/// The plan of a submission, with its code as it was when it was submitted.
pub fn settle(Submitted { parcel, .. }: &Submitted, home: &Home) -> Result<Plan> {
    match parcel.is_in_place() {
        true => parcel.plan(),
        false => parcel.unpack(&home.cache(), &mut home.store().reader()),
    }
}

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
        let mut known = self.holding.site.lock();
        if known.as_ref().map(|(site, _)| site) != only {
            *known = only.map(|site| (site.clone(), Instant::now()));
        }
    }

    fn problem(&mut self, _: &Problem, _: &str) {}
}
