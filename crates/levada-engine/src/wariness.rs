//! Looking ahead for what is likely to fail, when asked and before a run.

use crate::prospect::{Prospect, read_some_inputs};
use crate::{Error, Home, Observer, Options};
use anyhow::{Context, ensure};
use levada_core::{Core, Event};
use levada_forecast::prediction::MOST_DOCUMENTS;
use levada_forecast::risk::{Assessment, History, Upcoming, has_failed_lately};
use levada_journal::Journal;
use levada_model::{Activation, Identity, Key, Plan, StepId};
use std::sync::Arc;

/// A larger run would wait too long for its start, and hold too much, to look ahead unasked.
const MOST_UNASKED: usize = 100_000;
/// How many of a step's past activations are read for each that the run may have.
const HISTORY_DEPTH: u64 = 2;

pub struct Hazards {
    pub assessment: Assessment,
    /// The steps whose activations cannot be counted yet.
    pub uncounted: Vec<StepId>,
}

/// What `--skip-risky` came to.
#[derive(Debug, Default)]
pub struct LeftOut {
    /// Each with the evidence.
    pub risky: Vec<(StepId, Key, String)>,
    /// As far as they could be foreseen.
    pub dependants: Vec<(StepId, Key)>,
}

/// For a run with these options on the machine of that name, which is empty for this one.
pub fn assess(
    plan: &Arc<Plan>,
    home: &Home,
    options: &Options,
    machine: Option<String>,
) -> Result<Hazards, Error> {
    assess_within(MOST_DOCUMENTS, plan, home, options, machine)
}

fn assess_within(
    most: usize,
    plan: &Arc<Plan>,
    home: &Home,
    options: &Options,
    machine: Option<String>,
) -> Result<Hazards, Error> {
    let inputs = read_some_inputs(most, plan, home, options.jobs.max(1))?;
    let mut upcoming = Vec::new();
    let mut note = |step, activation: &Activation| {
        ensure!(upcoming.len() < most, "the run has too many activations to look ahead");
        upcoming.push(Upcoming::new(step, activation));
        Ok(())
    };
    let Prospect { graph, outlooks, identities, journal, .. } =
        Prospect::unfold(plan, home, options, inputs, &mut note)?;
    let enough = HISTORY_DEPTH * most.min(MOST_DOCUMENTS / 5) as u64;
    let history = History::read(journal.as_ref(), (plan, &identities), None, enough);
    let history = history.context("cannot read the journal").map_err(Error::Fault)?;
    let uncounted = plan.step_ids().filter(|step| outlooks[step.index()].is_uncounted).collect();
    Ok(Hazards {
        assessment: Assessment::new(plan, (&graph, upcoming), history, machine),
        uncounted,
    })
}

/// Tells the observer and the core. Gives the assessment if the run may leave something out.
pub fn look_ahead(
    (plan, identities): (&Arc<Plan>, &[Identity]),
    (home, past): (&Home, Option<&Journal>),
    options: &Options,
    core: &mut Core,
    observer: &mut dyn Observer,
) -> Result<Option<Assessment>, Error> {
    let is_plain = !options.dry_run && options.tenure.is_none() && options.arrived.is_none();
    let Some(past) = past.filter(|_| is_plain) else { return Ok(None) };
    let machine = options.fleet.is_none().then(String::new);
    let hazards = match options.skip_risky {
        Some(_) => Some(assess(plan, home, options, machine)?),
        // Unasked it only advises, and the run itself will say what is wrong.
        None => (has_failed_lately(past, plan, identities).unwrap_or(false))
            .then(|| assess_within(MOST_UNASKED, plan, home, options, machine).ok())
            .flatten(),
    };
    let Some(Hazards { assessment, .. }) = hazards else { return Ok(None) };
    let mut cautions = assessment.cautions(options.skip_risky);
    if assessment.upcoming.len() > MOST_UNASKED {
        cautions.ranks.clear();
    }
    observer.risks(&assessment);
    let withholds = !cautions.withheld.is_empty();
    core.handle(Event::Cautioned(cautions));
    Ok(withholds.then_some(assessment))
}

impl LeftOut {
    pub(crate) fn of(core: &Core, assessment: Option<Assessment>) -> Self {
        let mut risky = core.left_out().to_vec();
        risky.sort();
        let names = risky.iter().map(|(step, key, _)| (*step, key.clone()));
        let mut dependants = assessment.map(|it| it.dependants(names)).unwrap_or_default();
        dependants.sort();
        dependants.dedup();
        Self { risky, dependants }
    }
}
