//! What a run would do, found with its real inputs and the home's real past. Nothing is changed.

use crate::desk::Desk;
use crate::driver::Message;
use crate::hands::Hands;
use crate::inbox::{self, Outbox};
use crate::preparation::{Purpose, prepare};
use crate::recall::{Indexes, Recall};
use crate::sources::{self, Sources};
use crate::{Checkpoints, Error, Home, Options};
use anyhow::{Context, ensure};
use levada_core::Item;
use levada_forecast::calibration::Calibration;
use levada_forecast::prediction::{
    Graph, MOST_DOCUMENTS, Models, Outlook, Subject, Watcher, Workload, expand,
};
use levada_forecast::risk::Patience;
use levada_journal::Journal;
use levada_model::record::RunId;
use levada_model::{Identity, Plan};
use std::collections::BTreeSet;
use std::sync::Arc;

const TOO_MANY: &str = "the inputs have more than 5,000,000 documents; predict a part of them";

/// All the documents of each of the plan's inputs.
pub fn read_inputs(plan: &Plan, home: &Home, threads: u32) -> Result<Vec<Vec<Item>>, Error> {
    read_some_inputs((MOST_DOCUMENTS, Patience::default()), plan, home, threads)
}

pub fn read_some_inputs(
    (most, patience): (usize, Patience),
    plan: &Plan,
    home: &Home,
    threads: u32,
) -> Result<Vec<Vec<Item>>, Error> {
    let read = || {
        let (listings, past, (outbox, inbox)) =
            (sources::list(plan, home, None)?, home.journal()?, inbox::open());
        let listed = listings.iter().filter_map(|it| it.known_count()).sum::<u64>();
        ensure!(listed < most as u64, TOO_MANY);
        let options = looking(threads);
        let sources = Sources::start(plan, listings, past.as_ref(), home, &options, &outbox)?;
        let mut count = 0;
        let receive = || loop {
            patience.check()?;
            if let Some(message) = inbox.next() {
                return anyhow::Ok(message);
            }
        };
        let read_one = |input| {
            let mut items = Vec::new();
            loop {
                sources.ask(input);
                let Message::Read(_, reading) = receive()? else { continue };
                let reading = reading?;
                count += reading.items.len();
                ensure!(count < most, TOO_MANY);
                items.extend(reading.items);
                if reading.last {
                    return Ok(items);
                }
            }
        };
        plan.input_ids().map(read_one).collect::<anyhow::Result<_>>()
    };
    read().map_err(Error::Invalid)
}

/// `inputs` is what [`read_inputs`] gave. `calibration` is told how many bytes the run will write,
/// and gives that of this machine.
pub fn foresee(
    plan: Plan,
    home: &Home,
    inputs: Vec<Vec<Item>>,
    calibration: impl FnOnce(u64) -> anyhow::Result<Calibration>,
) -> Result<(Workload, Calibration), Error> {
    let plan = Arc::new(plan);
    let Prospect { graph, outlooks, models, .. } =
        Prospect::unfold(&plan, home, &looking(1), inputs, Models::fit, &mut |_, _| Ok(()))?;
    let written = graph.bytes(graph.jobs.iter().flat_map(|job| job.writes.clone()));
    let calibration = calibration(written).map_err(Error::Fault)?;
    Ok((Workload::new(&plan, graph, outlooks, &models, &calibration), calibration))
}

pub struct Prospect {
    pub graph: Graph,
    pub outlooks: Vec<Outlook>,
    pub models: Models,
    pub identities: Vec<Identity>,
    pub journal: Option<Journal>,
}

impl Prospect {
    /// Of the options, only the choice of steps counts.
    pub fn unfold(
        plan: &Arc<Plan>,
        home: &Home,
        chosen: &Options,
        inputs: Vec<Vec<Item>>,
        learn: fn(Option<&Journal>, &Plan, Subject) -> anyhow::Result<Models>,
        watcher: &mut Watcher,
    ) -> Result<Self, Error> {
        let store = Arc::new(home.store());
        let scratch = tempfile::tempdir().map_err(|error| Error::Fault(error.into()))?;
        let worker = prepare(
            plan,
            home,
            store.clone(),
            scratch.path(),
            None,
            Purpose::Look,
            Outbox::default(),
        )?;
        let identities = worker.identities().to_vec();
        let journal = home.journal().map_err(Error::Invalid)?;
        let models = learn(journal.as_ref(), plan, Subject::Workflow(&identities));
        let models = models.context("cannot read the journal").map_err(Error::Fault)?;
        let (run, options) = (RunId(u32::MAX), looking(1));
        let desk = Desk::open(plan, &identities, home, run, &options, scratch.path())
            .map_err(Error::Fault)?;
        let checkpoints = Checkpoints::open(
            (plan, &identities),
            home,
            &options,
            run,
            |_| true,
            Outbox::default(),
        );
        let mut past = Recall {
            journal: journal.as_ref(),
            run,
            store: &store,
            hands: &Hands::new(worker, None, checkpoints.map_err(Error::Fault)?, Arc::default()),
            desk: desk.as_ref(),
            indexes: &mut Indexes::default(),
            stale_facts: &mut BTreeSet::new(),
            fault: None,
        };
        let expanded = expand(
            (plan, &identities),
            (&chosen.until, &chosen.force),
            inputs,
            &mut past,
            &models,
            &mut |step, it| watcher(step, it),
        );
        past.fault.map_or(Ok(()), |fault| Err(Error::Fault(fault)))?;
        let (graph, outlooks) = expanded.map_err(Error::Invalid)?;
        Ok(Self { graph, outlooks, models, identities, journal })
    }
}

fn looking(threads: u32) -> Options {
    Options { dry_run: true, ..Options::local(threads) }
}
