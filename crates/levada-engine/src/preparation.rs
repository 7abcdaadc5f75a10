//! Readying a plan's steps for this machine: for a run, for a check, or for trying one by hand.

use crate::driver::Message;
use crate::inbox::Outbox;
use crate::sources::{self, Listing};
use crate::{Checked, Error, Home, Options};
use anyhow::{Result, bail};
use levada_core::{Capacity, Machines};
use levada_model::plan::Step;
use levada_model::record::RunId;
use levada_model::{Activation, Identity, Plan, StepId};
use levada_store::Store;
use levada_worker::{Context, Worker};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Finds all that would stop a run before it starts.
pub fn check(plan: Plan, home: &Home) -> Result<Checked, Error> {
    home.journal().map_err(Error::Invalid)?;
    crate::results::ResultsCopy::check(&plan, home).map_err(Error::Invalid)?;
    let listings = sources::list(&plan, home, None).map_err(Error::Invalid)?;
    let counts: Result<Vec<_>> = listings.iter().map(Listing::count).collect();
    let inputs = plan.input_ids();
    let (identities, warnings) = identify(plan, home)?;
    Ok(Checked {
        documents: inputs.zip(counts.map_err(Error::Invalid)?).collect(),
        warnings,
        identities,
    })
}

/// The quick part of [`check`]: that the inputs are there.
pub fn check_inputs(plan: &Plan, home: &Home) -> Result<()> {
    sources::list(plan, home, None).map(drop)
}

/// The steps' identities on this machine, and what is likely a mistake in them.
pub fn identify(plan: Plan, home: &Home) -> Result<(Vec<Identity>, Vec<String>), Error> {
    let (plan, scratch) =
        (Arc::new(plan), tempfile::tempdir().map_err(|it| Error::Fault(it.into()))?);
    let worker = prepare(
        &plan,
        home,
        Arc::new(home.store()),
        scratch.path(),
        None,
        Purpose::Look,
        Outbox::default(),
    )?;
    Ok((worker.identities().to_vec(), warnings(&plan, &worker, levada_sys::total_memory())))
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
    let worker = prepare(
        &Arc::new(plan),
        home,
        Arc::new(home.store()),
        scratch.path(),
        None,
        Purpose::Run,
        Outbox::default(),
    )?;
    worker.stage_by_hand(step, activation, folder).map_err(Error::Fault)
}

pub fn machines(plan: &Plan, options: &Options) -> Result<Machines> {
    if let Some(fleet) = &options.fleet {
        let largest = fleet.open()?;
        let lacks = |step: &&Step| largest.is_some_and(|it| it.gpus < step.settings.gpus);
        if let Some(Step { name, settings, .. }) = plan.steps.iter().find(lacks) {
            let gpus = settings.gpus;
            bail!("step `{name}` has `gpus: {gpus}`; give the profile at least as many `gpus`");
        }
        return Ok(Machines::Fleet { largest });
    }
    let gpus = gpus_for(plan).len() as u32;
    let runs_all = options.until.is_empty() && !options.dry_run;
    if let Some(step) = plan.steps.iter().find(|step| runs_all && step.settings.gpus > gpus) {
        bail!(
            "step `{}` has `gpus: {}`, but this machine has {gpus}",
            step.name,
            step.settings.gpus
        );
    }
    let (cpus, memory) = (options.jobs.max(1), levada_sys::total_memory());
    Ok(Machines::Local(Capacity { cpus, memory, gpus }))
}

fn gpus_for(plan: &Plan) -> Vec<String> {
    if plan.steps.iter().any(|step| step.settings.gpus > 0) {
        levada_sys::gpus()
    } else {
        Vec::new()
    }
}

pub fn warnings(plan: &Plan, worker: &Worker, memory: u64) -> Vec<String> {
    let too_large =
        plan.steps.iter().filter(|step| step.settings.memory > Some(memory)).map(|step| {
            format!(
                "step `{}` asks for more memory than this machine's {} MiB; it gets all of that",
                step.name,
                memory >> 20
            )
        });
    worker.warnings().iter().cloned().chain(too_large).collect()
}

/// What a worker is prepared for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Look,
    Run,
    Coordinate,
}

pub fn prepare(
    plan: &Arc<Plan>,
    home: &Home,
    store: Arc<Store>,
    scratch: &Path,
    run: Option<RunId>,
    purpose: Purpose,
    outbox: Outbox,
) -> Result<Worker, Error> {
    let (cache, live_logs, gpus) =
        (home.cache(), home.live_logs(run.unwrap_or_default()), gpus_for(plan));
    let look_only = purpose == Purpose::Look;
    let context = Context { store, scratch: scratch.to_owned(), cache, live_logs, gpus, look_only };
    // A fault may come from the driver's own attempt to start a task.
    let on_report = move |report| match report {
        Ok(_) => outbox.send_and_help(Message::Reported(report)),
        Err(_) => _ = outbox.send(Message::Reported(report)),
    };
    let prepare = if purpose == Purpose::Coordinate {
        Worker::prepare_to_coordinate
    } else {
        Worker::prepare
    };
    prepare(plan.clone(), context, Box::new(on_report)).map_err(Error::Invalid)
}
