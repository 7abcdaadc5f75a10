//! A run from start to end: what is checked and opened first, and what is made durable last.

mod opening;

use crate::desk::{Desk, resumed_run};
use crate::driver::{Driver, Harvest, Unsent};
use crate::foresight::Foresight;
use crate::hands::Hands;
use crate::home::Lock;
use crate::inbox::{self, Outbox};
use crate::preparation::{Purpose, machines, prepare, warnings};
use crate::scribe::Scribe;
use crate::sources::Sources;
use crate::supervisor::Supervisor;
use crate::wariness::{self, LeftOut};
use crate::{Checkpoints, Error, Home, Observer, Options, Outcome, ResultChanges, results};
use anyhow::{Context as _, Result};
use levada_core::{Core, Machines, Setup};
use levada_journal::{Group, Journal, Progress};
use levada_model::Plan;
use levada_model::record::{RunId, RunStatus};
use levada_store::Store;
use opening::{Claim, Opened};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

/// Runs a plan, reusing whatever the home has on record.
pub fn run(
    plan: Plan,
    home: &Home,
    options: &Options,
    observer: &mut dyn Observer,
    interrupted: &Arc<AtomicBool>,
) -> Result<Outcome, Error> {
    let session = Session { plan: Arc::new(plan), home, options, started: Instant::now() };
    let (plan, wall_clock) = (&session.plan, SystemTime::now());
    let find_machines = || machines(plan, options).map_err(Error::Invalid);
    let local = options.fleet.is_none().then(find_machines).transpose()?;
    let Claim { _hold, turn, past, listings } = session.claim(observer, interrupted)?;
    let machines = local.map_or_else(find_machines, Ok)?;
    let Opened { journal, past, run, taken_over, store, scratch } =
        session.open(past).map_err(Error::Fault)?;

    let mut foresight = Foresight::new(plan, home, past.as_ref(), &listings);
    let listed = listings.iter().filter_map(|listing| listing.known_count()).sum::<u64>();
    let (outbox, inbox) = inbox::open();
    let sources = Sources::start(plan, listings, past.as_ref(), home, options, &outbox)
        .map_err(Error::Fault)?;
    let purpose = match options.fleet {
        _ if options.dry_run => Purpose::Look,
        Some(_) => Purpose::Coordinate,
        None => Purpose::Run,
    };
    let worker =
        prepare(plan, home, store.clone(), scratch.path(), Some(run), purpose, outbox.clone())?;
    let memory = match machines {
        Machines::Local(capacity) => capacity.memory,
        Machines::Fleet { largest } => largest.map_or(u64::MAX, |largest| largest.memory),
    };
    warnings(plan, &worker, memory).iter().for_each(|warning| observer.warn(warning));
    let resumes = resumed_run(plan, home, past.as_ref().filter(|_| options.tenure.is_none()));
    let identities = worker.identities().to_vec();
    let room = crate::spill::room(scratch.path());
    let mut core = Core::new(Setup {
        run,
        plan: plan.clone(),
        identities: identities.clone(),
        machines,
        taken_over,
        resumes: resumes.map_err(Error::Fault)?,
        until: options.until.clone(),
        force: options.force.clone(),
        dry_run: options.dry_run,
        fail_fast: options.fail_fast,
        room: room.clone(),
    });
    foresight.advise(&mut core, &identities, machines);
    let assessment = wariness::look_ahead(
        (plan, &identities),
        (home, past.as_ref(), listed),
        options,
        &mut core,
        observer,
        interrupted,
    )?;
    let mut progress = Progress::new(core.tallies(), options.force.clone());
    progress.is_sample = plan.sample.is_some();
    let earlier = session.earlier_progress(past.as_ref(), run).map_err(Error::Fault)?;
    let earlier_seconds = taken_over.and(earlier.as_ref()).map_or(0.0, |earlier| earlier.seconds);
    progress.workers = earlier.map(|earlier| earlier.workers).unwrap_or_default();
    let may_reuse = |step| core.may_reuse(step);
    let checkpoints =
        Checkpoints::open((plan, &identities), home, options, run, may_reuse, outbox.clone())
            .map_err(Error::Fault)?;
    let kept = (&store, &checkpoints);
    let crew = session.enlist(run, &identities, kept, scratch.path(), &progress, &outbox);
    let hands =
        Hands::new(worker, crew.map_err(Error::Invalid)?, checkpoints.clone(), interrupted.clone());
    let begin = |mut journal: Journal| {
        let micros = wall_clock.duration_since(SystemTime::UNIX_EPOCH)?.as_micros() as u64;
        let begun =
            journal.begin_run(run, micros, &home.name_of(&plan.file), plan, &identities, &progress);
        begun.context("cannot write the journal")?;
        if options.tenure.is_some_and(|tenure| tenure.was_unheld) {
            drop(home.upkeep_turn_or(|| {}, interrupted)?);
            journal.await_upkeep()?;
        }
        Scribe::start(journal, store.clone(), hands.crew().cloned(), run)
    };
    let scribe = journal.map(begin).transpose().map_err(Error::Fault)?;
    drop(turn);
    let desk =
        Desk::open(plan, &identities, home, run, options, scratch.path()).map_err(Error::Fault)?;

    let started = session.started - Duration::from_secs_f64(earlier_seconds);
    let session = Session { started, plan: plan.clone(), ..session };
    let mut supervisor = Supervisor::new((run, plan, &identities), &core, home, options);
    let mut driver = Driver {
        core,
        run,
        first_unseen: RunId(run.0 + u32::from(taken_over.is_some())),
        started: session.started,
        hands,
        supervisor: &mut supervisor,
        desk,
        stays: options.stays,
        sources,
        inbox,
        store: &store,
        past,
        scribe: scribe.as_ref(),
        observer,
        interrupted,
        hand_over: &options.hand_over,
        progress,
        foresight: &mut foresight,
        harvest: Harvest {
            delivered: results::nothing_delivered(plan, &room),
            ..Harvest::default()
        },
        unsent: Unsent::new(taken_over.is_some()),
    };
    session.drive_passes(&mut driver, &outbox);
    let is_handed_over = driver.hands.is_handed_over();
    let desk = driver.desk.take();
    let (core, mut progress, mut harvest) = driver.into_parts();
    supervisor.finish(&core, options.tenure.is_none());
    if !is_handed_over {
        (progress.workers, progress.waits) = Default::default();
    }
    let is_cut_short = !core.is_complete() || core.has_lacks() || is_handed_over;
    progress.status = match () {
        _ if is_handed_over && options.tenure.is_some() => RunStatus::Running,
        _ if interrupted.load(Ordering::Relaxed) && is_cut_short => RunStatus::Interrupted,
        // A server keeps the run for its answers, even if some other part has failed.
        _ if core.is_waiting() && (options.tenure.is_some() || !core.has_failed()) => {
            RunStatus::Waiting
        }
        _ if core.has_failed() || !(core.is_complete() || options.dry_run) => RunStatus::Failed,
        _ => RunStatus::Done,
    };
    harvest.lessons = foresight.conclude(&mut progress);
    let results = match scribe {
        Some(scribe) => session.conclude(run, scribe, &store, &core, &mut progress, &mut harvest),
        None => ResultChanges { folder: results::folder(plan), ..ResultChanges::default() },
    };
    if let Some(error) = harvest.error {
        return Err(error);
    }
    checkpoints.close(progress.status == RunStatus::Done);
    let is_done = progress.status == RunStatus::Done && options.is_whole(plan);
    let next_deadline = desk.filter(|_| !options.dry_run).map(|desk| desk.close(is_done));
    let next_deadline = next_deadline.transpose().map_err(Error::Fault)?.flatten();
    let empty_streams = core.empty_streams().filter(|_| core.is_complete() && !core.has_failed());
    // An empty array or a condition that always holds is nothing to warn of in CWL.
    let empty_streams = empty_streams.filter(|&stream| !plan.is_within_cwl(stream));
    Ok(Outcome {
        run: (!options.dry_run).then_some(run),
        progress,
        identities,
        stale_facts: harvest.stale_facts.into_iter().collect(),
        due: harvest.due,
        rebuilds: core.awaited_rebuilds(),
        left_out: LeftOut::of(&core, assessment),
        allowed_failures: core.allowed_failures(),
        empty_streams: empty_streams.map(|stream| plan[stream].name.clone()).collect(),
        results,
        next_deadline,
    })
}

struct Session<'a> {
    plan: Arc<Plan>,
    home: &'a Home,
    options: &'a Options,
    started: Instant,
}

impl Session<'_> {
    /// Each pass that finds something stale stores it, so there are at most as many as the workflow
    /// is deep, and one more for each worker that is lost.
    fn drive_passes(&self, driver: &mut Driver, outbox: &Outbox) {
        driver.await_workers();
        driver.drive();
        while driver.is_stale() {
            let reopen = || {
                let (past, listings) = (self.home.journal()?, self.list_inputs()?);
                let sources = Sources::start(
                    &self.plan,
                    listings,
                    past.as_ref(),
                    self.home,
                    self.options,
                    outbox,
                )?;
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
                && matches!(
                    progress.status,
                    RunStatus::Done | RunStatus::Failed | RunStatus::Waiting
                )
                && harvest.error.is_none()
            {
                let is_whole = |stream| core.is_closed(stream) && core.is_whole(stream);
                let is_final =
                    progress.status == RunStatus::Done && self.options.is_whole(&self.plan);
                let (plan, home, journal) = (&*self.plan, self.home, &journal);
                // A server may have several runs of one workflow.
                let _turn = self.options.tenure.map(|_| Lock::on_folder(plan.dir()));
                let delivery = results::Delivery { plan, home, store, journal, is_final };
                written =
                    delivery.write(std::mem::take(&mut harvest.delivered), is_whole, &mut changes);
            }
            if written.is_ok() && !core.is_stopped() {
                // Only a whole run shows that the tasks of earlier ones are no longer needed.
                let is_whole = self.options.tenure.is_none() && self.options.is_whole(&self.plan);
                let file = is_whole.then(|| self.home.name_of(&self.plan.file));
                written = journal.keep_awaiting(run, file.as_deref(), |task| core.awaits(task));
            }
            harvest.error = harvest.error.take().or(written.err().map(Error::Fault));
            if let Some(Error::Fault(error) | Error::Invalid(error)) = &harvest.error {
                (progress.status, progress.error) = (RunStatus::Failed, Some(format!("{error:#}")));
                // Its server decides whether this is the end, or another should try.
                if self.options.tenure.is_some() {
                    (progress.status, progress.error) = (RunStatus::Running, None);
                }
            }
            if let Some(lessons) = &harvest.lessons {
                // They only advise, and if the journal is at fault the commit says so.
                let _ = journal.set_lessons(&self.home.name_of(&self.plan.file), lessons);
            }
            progress.seconds = self.started.elapsed().as_secs_f64();
            journal.commit(run, &Group::default(), progress).context("cannot write the journal")
        });
        harvest.error = harvest.error.take().or(ended.err().map(Error::Fault));
        changes
    }
}
