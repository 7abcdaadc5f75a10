//! Looking ahead for what is likely to fail, when asked and before a run.

use crate::prospect::{Prospect, read_some_inputs};
use crate::{Error, Home, Observer, Options};
use anyhow::{Context, ensure};
use levada_core::{Core, Event};
use levada_forecast::prediction::{MOST_DOCUMENTS, Models};
use levada_forecast::risk::{Assessment, History, Patience, Upcoming, has_failed_lately};
use levada_journal::Journal;
use levada_model::{Activation, Identity, Key, Plan, StepId};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

/// A larger run would wait too long for its start, and hold too much, to look ahead unasked.
const MOST_UNASKED: usize = 100_000;
/// How long a run may look ahead unasked, unless the variable says otherwise.
const BUDGET: Duration = Duration::from_secs(1);
const BUDGET_VARIABLE: &str = "LEVADA_LOOK_AHEAD_SECONDS";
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
    assess_within((MOST_DOCUMENTS, Patience::default()), plan, home, options, machine)
}

fn assess_within(
    (most, patience): (usize, Patience),
    plan: &Arc<Plan>,
    home: &Home,
    options: &Options,
    machine: Option<String>,
) -> Result<Hazards, Error> {
    let inputs = read_some_inputs((most, patience), plan, home, options.jobs.max(1))?;
    let mut upcoming = Vec::new();
    let mut note = |step, activation: &Activation| {
        ensure!(upcoming.len() < most, "the run has too many activations to look ahead");
        upcoming.push(Upcoming::new(step, activation));
        patience.check()
    };
    let Prospect { graph, outlooks, models, identities, journal } =
        Prospect::unfold(plan, home, options, inputs, Models::unfitted, &mut note)?;
    let enough = HISTORY_DEPTH * most.min(MOST_DOCUMENTS / 5) as u64;
    let history = match upcoming.is_empty() {
        true => Ok(History::unread((plan, &identities), |step| models.has_history(step))),
        false => History::read(journal.as_ref(), (plan, &identities), None, enough, patience),
    };
    let history = history.context("cannot read the journal").map_err(Error::Fault)?;
    let uncounted = plan.step_ids().filter(|step| outlooks[step.index()].is_uncounted).collect();
    Ok(Hazards {
        assessment: Assessment::new(plan, (&graph, &outlooks, upcoming), history, machine),
        uncounted,
    })
}

fn budget() -> anyhow::Result<Duration> {
    let Some(text) = std::env::var_os(BUDGET_VARIABLE).filter(|text| !text.is_empty()) else {
        return Ok(BUDGET);
    };
    let text = text.to_string_lossy();
    let budget = text.trim().parse().ok().and_then(|it| Duration::try_from_secs_f64(it).ok());
    budget.with_context(|| format!("{BUDGET_VARIABLE} must be a number of seconds, not `{text}`"))
}

/// Tells the observer and the core. Gives the assessment if the run may leave something out.
/// `listed` is how many documents the inputs are known to have.
pub fn look_ahead(
    (plan, identities): (&Arc<Plan>, &[Identity]),
    (home, past, listed): (&Home, Option<&Journal>, u64),
    options: &Options,
    core: &mut Core,
    observer: &mut dyn Observer,
    interrupted: &AtomicBool,
) -> Result<Option<Assessment>, Error> {
    let is_plain = !options.dry_run && options.tenure.is_none() && options.arrived.is_none();
    let Some(past) = past.filter(|_| is_plain) else { return Ok(None) };
    let machine = options.fleet.is_none().then(String::new);
    let mut patience = Patience { deadline: None, interrupted: Some(interrupted) };
    let hazards = match options.skip_risky {
        Some(_) => match assess_within((MOST_DOCUMENTS, patience), plan, home, options, machine) {
            // The run ends as any other that is interrupted.
            Err(_) if patience.check().is_err() => None,
            hazards => Some(hazards?),
        },
        None if listed >= MOST_UNASKED as u64 => None,
        // Unasked it only advises, and the run itself will say what is wrong.
        None => {
            patience.deadline = Instant::now().checked_add(budget().map_err(Error::Invalid)?);
            (has_failed_lately(past, (plan, identities), patience).unwrap_or(false))
                .then(|| assess_within((MOST_UNASKED, patience), plan, home, options, machine).ok())
                .flatten()
        }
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
