//! A run from start to end: what is checked and opened first, and what is made durable last.

use crate::driver::{Driver, Harvest, Message, Unsent};
use crate::scribe::Scribe;
use crate::sources::{self, Listing, Sources};
use crate::{Error, Home, Observer, Options, Outcome, ResultChanges, results};
use anyhow::{Context as _, Result, anyhow};
use levada_core::{Capacity, Core, Setup};
use levada_journal::{Group, Journal, Progress};
use levada_model::record::{RunId, RunStatus};
use levada_model::{Activation, InputId, Plan, StepId};
use levada_store::Store;
use levada_worker::{Context, Worker};
use std::path::{Path, PathBuf};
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
    let (started, wall_clock) = (Instant::now(), SystemTime::now());
    let plan = Arc::new(plan);
    let capacity = capacity(&plan, options).map_err(Error::Invalid)?;
    let turn = if options.dry_run { None } else { home.upkeep_turn().map_err(Error::Fault)? };
    let past = home.journal().map_err(Error::Invalid)?;
    let listings = sources::list(&plan, home).map_err(Error::Invalid)?;
    let _hold =
        (!options.dry_run).then(|| home.hold(&plan.file)).transpose().map_err(Error::Invalid)?;
    let Opened { journal, past, run, store, scratch } =
        open(home, options, past).map_err(Error::Fault)?;

    let (outbox, inbox) = channel();
    let sources = Sources::start(&plan, listings, past.as_ref(), options.jobs, &outbox)
        .map_err(Error::Fault)?;
    let worker =
        prepare(&plan, home, store.clone(), scratch.path(), options.dry_run, outbox.clone())?;
    let core = Core::new(Setup {
        run,
        plan: plan.clone(),
        identities: worker.identities().to_vec(),
        capacity,
        until: options.until.clone(),
        force: options.force.clone(),
        dry_run: options.dry_run,
        fail_fast: options.fail_fast,
    });
    let progress = Progress {
        status: RunStatus::Running,
        seconds: 0.0,
        tallies: core.tallies(),
        problems: Vec::new(),
        running: Vec::new(),
        error: None,
        forced: options.force.clone(),
        bookmarks: Default::default(),
    };
    let begin = |mut journal: Journal| {
        let micros = wall_clock.duration_since(SystemTime::UNIX_EPOCH)?.as_micros() as u64;
        journal
            .begin_run(run, micros, &plan, worker.identities(), &progress)
            .context("cannot write the journal")?;
        Scribe::start(journal, store.clone(), run)
    };
    let scribe = journal.map(begin).transpose().map_err(Error::Fault)?;
    drop(turn);

    let mut driver = Driver {
        core,
        run,
        first_unseen: run,
        started,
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
    driver.drive();
    while driver.core.is_stale() {
        scribe.iter().for_each(Scribe::catch_up);
        let reopen = || {
            let past = home.journal()?;
            let sources = Sources::start(
                &plan,
                sources::list(&plan, home)?,
                past.as_ref(),
                options.jobs,
                &outbox,
            )?;
            anyhow::Ok((past, sources))
        };
        match reopen() {
            Ok((past, sources)) => driver.start_over(past, sources),
            Err(error) => driver.abort(Error::Fault(error)),
        }
        driver.drive();
    }
    let (core, mut progress, mut harvest) = driver.into_parts();
    progress.status = match () {
        _ if interrupted.load(Ordering::Relaxed) && !core.is_complete() => RunStatus::Interrupted,
        _ if core.has_failed() || !(core.is_complete() || options.dry_run) => RunStatus::Failed,
        _ => RunStatus::Done,
    };

    let mut changes = ResultChanges { folder: results::folder(&plan), ..ResultChanges::default() };
    if let Some(scribe) = scribe {
        let (mut journal, written) = scribe.finish().map_err(Error::Fault)?;
        let delivered = written.and_then(|()| {
            if progress.status == RunStatus::Interrupted || harvest.error.is_some() {
                return Ok(());
            }
            let is_whole = |stream| core.is_complete() && core.is_whole(stream);
            let is_final = progress.status == RunStatus::Done && options.until.is_empty();
            let delivery =
                results::Delivery { plan: &plan, home, store: &store, journal: &journal, is_final };
            delivery.write(std::mem::take(&mut harvest.delivered), is_whole, &mut changes)
        });
        harvest.error = harvest.error.or(delivered.err().map(Error::Fault));
        if let Some(Error::Fault(error) | Error::Invalid(error)) = &harvest.error {
            (progress.status, progress.error) = (RunStatus::Failed, Some(format!("{error:#}")));
        }
        progress.seconds = started.elapsed().as_secs_f64();
        let ended =
            journal.commit(run, &Group::default(), &progress).context("cannot write the journal");
        harvest.error = harvest.error.or(ended.err().map(Error::Fault));
    }
    if let Some(error) = harvest.error {
        return Err(error);
    }
    let empty_streams = core.empty_streams().filter(|_| core.is_complete() && !core.has_failed());
    Ok(Outcome {
        run: (!options.dry_run).then_some(run),
        progress,
        due: harvest.due,
        allowed_failures: core.allowed_failures(),
        empty_streams: empty_streams.map(|stream| plan[stream].name.clone()).collect(),
        results: changes,
    })
}

/// Finds all that would stop a run before it starts, and counts each input's documents.
pub fn check(plan: Plan, home: &Home) -> Result<Vec<(InputId, u64)>, Error> {
    home.journal().map_err(Error::Invalid)?;
    let plan = Arc::new(plan);
    let listings = sources::list(&plan, home).map_err(Error::Invalid)?;
    let counts: Result<Vec<_>> = listings.iter().map(Listing::count).collect();
    let scratch = tempfile::tempdir().map_err(|error| Error::Fault(error.into()))?;
    prepare(&plan, home, Arc::new(home.store()), scratch.path(), true, channel().0)?;
    Ok(plan.input_ids().zip(counts.map_err(Error::Invalid)?).collect())
}

/// Fills a folder with an activation's inputs and a script that repeats it, and returns the script.
pub fn stage_by_hand(
    plan: Plan,
    home: &Home,
    step: StepId,
    activation: &Activation,
    folder: &Path,
) -> Result<PathBuf, Error> {
    let scratch = tempfile::tempdir().map_err(|error| Error::Fault(error.into()))?;
    let worker =
        prepare(&Arc::new(plan), home, Arc::new(home.store()), scratch.path(), false, channel().0)?;
    worker.stage_by_hand(step, activation, folder).map_err(Error::Fault)
}

fn capacity(plan: &Plan, options: &Options) -> Result<Capacity> {
    let most_gpus =
        plan.steps.iter().max_by_key(|step| step.settings.gpus).filter(|s| s.settings.gpus > 0);
    let gpus = most_gpus.map_or(0, |_| levada_sys::gpus().len() as u32);
    if let Some(step) = most_gpus
        .filter(|step| step.settings.gpus > gpus && options.until.is_empty() && !options.dry_run)
    {
        return Err(anyhow!(
            "step `{}` has `gpus: {}`, but this machine has {gpus}",
            step.name,
            step.settings.gpus
        ));
    }
    Ok(Capacity { cpus: options.jobs.max(1), memory: levada_sys::total_memory(), gpus })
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

fn open(home: &Home, options: &Options, past: Option<Journal>) -> Result<Opened> {
    if options.dry_run {
        let store = Arc::new(home.store());
        return Ok(Opened {
            journal: None,
            past,
            run: RunId(u32::MAX),
            store,
            scratch: tempfile::tempdir()?,
        });
    }
    let journal = Journal::open_to_write(&home.journal_path())?;
    let run = journal.next_run()?;
    let past = if past.is_some() || run == RunId(1) { past } else { home.journal()? };
    let store = Arc::new(Store::for_run(&home.store_path(), run, options.memory_tier)?);
    Ok(Opened { journal: Some(journal), past, run, store, scratch: home.fresh_scratch()? })
}

fn prepare(
    plan: &Arc<Plan>,
    home: &Home,
    store: Arc<Store>,
    scratch: &Path,
    look_only: bool,
    outbox: Sender<Message>,
) -> Result<Worker, Error> {
    let wants_gpus = plan.steps.iter().any(|step| step.settings.gpus > 0);
    let context = Context {
        store,
        scratch: scratch.to_owned(),
        cache: home.cache(),
        live_logs: home.live_logs(),
        gpus: if wants_gpus { levada_sys::gpus() } else { Vec::new() },
        look_only,
    };
    let on_report = move |report| _ = outbox.send(Message::Reported(report));
    Worker::prepare(plan.clone(), context, Box::new(on_report)).map_err(Error::Invalid)
}
