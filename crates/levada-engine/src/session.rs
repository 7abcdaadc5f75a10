//! A run from start to end: what is checked and opened first, and what is made durable last.

use crate::driver::{Driver, Harvest, Message, Unsent};
use crate::home::Lock;
use crate::preparation::{capacity, prepare, warnings};
use crate::scribe::Scribe;
use crate::sources::{self, Listing, Sources};
use crate::{Error, Home, Observer, Options, Outcome, ResultChanges, results};
use anyhow::{Context as _, Result};
use levada_core::{Core, Setup};
use levada_journal::{Group, Journal, Progress};
use levada_model::Plan;
use levada_model::record::{RunId, RunStatus};
use levada_store::Store;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::{Instant, SystemTime};

/// Runs a plan, reusing whatever the home has on record.
pub fn run(
    plan: Plan,
    home: &Home,
    options: &Options,
    observer: &mut dyn Observer,
    interrupted: &AtomicBool,
) -> Result<Outcome, Error> {
    let session = Session { plan: Arc::new(plan), home, options, started: Instant::now() };
    let (plan, wall_clock) = (&session.plan, SystemTime::now());
    let capacity = capacity(plan, options).map_err(Error::Invalid)?;
    let Claim { _hold, turn, past, listings } = session.claim(observer, interrupted)?;
    let Opened { journal, past, run, store, scratch } = session.open(past).map_err(Error::Fault)?;

    let (outbox, inbox) = channel();
    let sources = Sources::start(plan, listings, past.as_ref(), options.jobs, &outbox)
        .map_err(Error::Fault)?;
    let worker =
        prepare(plan, home, store.clone(), scratch.path(), options.dry_run, outbox.clone())?;
    warnings(plan, &worker, capacity.memory).iter().for_each(|warning| observer.warn(warning));
    let identities = worker.identities().to_vec();
    let core = Core::new(Setup {
        run,
        plan: plan.clone(),
        identities: identities.clone(),
        capacity,
        until: options.until.clone(),
        force: options.force.clone(),
        dry_run: options.dry_run,
        fail_fast: options.fail_fast,
    });
    let progress = Progress::new(core.tallies(), options.force.clone());
    let begin = |mut journal: Journal| {
        let micros = wall_clock.duration_since(SystemTime::UNIX_EPOCH)?.as_micros() as u64;
        let begun =
            journal.begin_run(run, micros, &home.name_of(&plan.file), plan, &identities, &progress);
        begun.context("cannot write the journal")?;
        Scribe::start(journal, store.clone(), run)
    };
    let scribe = journal.map(begin).transpose().map_err(Error::Fault)?;
    drop(turn);

    let mut driver = Driver {
        core,
        run,
        first_unseen: run,
        started: session.started,
        worker,
        sources,
        inbox,
        store: &store,
        past,
        scribe: scribe.as_ref(),
        observer,
        interrupted,
        progress,
        harvest: Harvest { delivered: vec![Vec::new(); plan.outputs.len()], ..Harvest::default() },
        unsent: Unsent::default(),
    };
    session.drive_passes(&mut driver, &outbox);
    let (core, mut progress, mut harvest) = driver.into_parts();
    progress.status = match () {
        _ if interrupted.load(Ordering::Relaxed) && !core.is_complete() => RunStatus::Interrupted,
        _ if core.has_failed() || !(core.is_complete() || options.dry_run) => RunStatus::Failed,
        _ => RunStatus::Done,
    };
    let results = match scribe {
        Some(scribe) => session.conclude(run, scribe, &store, &core, &mut progress, &mut harvest),
        None => ResultChanges { folder: results::folder(plan), ..ResultChanges::default() },
    };
    if let Some(error) = harvest.error {
        return Err(error);
    }
    let empty_streams = core.empty_streams().filter(|_| core.is_complete() && !core.has_failed());
    Ok(Outcome {
        run: (!options.dry_run).then_some(run),
        progress,
        identities,
        stale_facts: harvest.stale_facts.into_iter().collect(),
        due: harvest.due,
        rebuilds: core.awaited_rebuilds(),
        allowed_failures: core.allowed_failures(),
        empty_streams: empty_streams.map(|stream| plan[stream].name.clone()).collect(),
        results,
    })
}

struct Session<'a> {
    plan: Arc<Plan>,
    home: &'a Home,
    options: &'a Options,
    started: Instant,
}

struct Claim {
    /// Both are `None` in a dry run.
    _hold: Option<Lock>,
    turn: Option<Lock>,
    past: Option<Journal>,
    listings: Vec<Listing>,
}

struct Opened {
    /// `None` in a dry run.
    journal: Option<Journal>,
    /// `None` when there is no earlier run.
    past: Option<Journal>,
    run: RunId,
    store: Arc<Store>,
    scratch: tempfile::TempDir,
}

impl Session<'_> {
    /// Takes the home and finds the inputs. A mistake in them makes no home where there was none.
    fn claim(&self, observer: &mut dyn Observer, interrupted: &AtomicBool) -> Result<Claim, Error> {
        let list = || sources::list(&self.plan, self.home).map_err(Error::Invalid);
        let past = self.home.journal().map_err(Error::Invalid)?;
        if self.options.dry_run {
            return Ok(Claim { _hold: None, turn: None, past, listings: list()? });
        }
        let early = past.is_none().then(list).transpose()?;
        let hold = self.home.hold(&self.plan.file).map_err(Error::Invalid)?;
        let say = || observer.warn("waiting for `levada gc` or `levada verify` to end");
        let turn = self.home.upkeep_turn_or(say, interrupted).map_err(Error::Fault)?;
        Ok(Claim { _hold: Some(hold), turn, past, listings: early.map_or_else(list, Ok)? })
    }

    fn open(&self, past: Option<Journal>) -> Result<Opened> {
        let home = self.home;
        if self.options.dry_run {
            let (store, scratch) = (Arc::new(home.store()), tempfile::tempdir()?);
            return Ok(Opened { journal: None, past, run: RunId(u32::MAX), store, scratch });
        }
        let journal = Journal::open_to_write(&home.journal_path())?;
        let run = journal.next_run()?;
        let past = if past.is_some() || run == RunId(1) { past } else { home.journal()? };
        let store = Arc::new(Store::for_run(&home.store_path(), run, self.options.memory_tier)?);
        Ok(Opened { journal: Some(journal), past, run, store, scratch: home.fresh_scratch()? })
    }

    /// Each pass that finds something stale stores it, so there are at most as many as the workflow
    /// is deep.
    fn drive_passes(&self, driver: &mut Driver, outbox: &Sender<Message>) {
        driver.drive();
        while driver.core.is_stale() {
            driver.scribe.into_iter().for_each(Scribe::catch_up);
            let reopen = || {
                let (past, listings) =
                    (self.home.journal()?, sources::list(&self.plan, self.home)?);
                let sources =
                    Sources::start(&self.plan, listings, past.as_ref(), self.options.jobs, outbox)?;
                anyhow::Ok((past, sources))
            };
            match reopen() {
                Ok((past, sources)) => driver.start_over(past, sources),
                Err(error) => driver.abort(Error::Fault(error)),
            }
            driver.drive();
        }
    }

    /// Waits until all work is durable, writes the results, and only then says how the run ended.
    fn conclude(
        &self,
        run: RunId,
        scribe: Scribe,
        store: &Store,
        core: &Core,
        progress: &mut Progress,
        harvest: &mut Harvest,
    ) -> ResultChanges {
        let mut changes =
            ResultChanges { folder: results::folder(&self.plan), ..ResultChanges::default() };
        let ended = scribe.finish().and_then(|(mut journal, mut written)| {
            if written.is_ok()
                && progress.status != RunStatus::Interrupted
                && harvest.error.is_none()
            {
                let is_whole = |stream| core.is_complete() && core.is_whole(stream);
                let is_final = progress.status == RunStatus::Done && self.options.until.is_empty();
                let (plan, home, journal) = (&*self.plan, self.home, &journal);
                let delivery = results::Delivery { plan, home, store, journal, is_final };
                written =
                    delivery.write(std::mem::take(&mut harvest.delivered), is_whole, &mut changes);
            }
            harvest.error = harvest.error.take().or(written.err().map(Error::Fault));
            if let Some(Error::Fault(error) | Error::Invalid(error)) = &harvest.error {
                (progress.status, progress.error) = (RunStatus::Failed, Some(format!("{error:#}")));
            }
            progress.seconds = self.started.elapsed().as_secs_f64();
            journal.commit(run, &Group::default(), progress).context("cannot write the journal")
        });
        harvest.error = harvest.error.take().or(ended.err().map(Error::Fault));
        changes
    }
}
