//! The story of one seed: runs that meet faults, runs that do not, and what must hold between them.

use crate::conditions::{Conditions, Fault};
use crate::home::Home;
use crate::log::Log;
use crate::random::Random;
use crate::reference::{self, Choices, summary, values};
use crate::workflow::Workflow;
use crate::{Bug, Trace, driver, fleet, generating};
use levada_core::Capacity;
use levada_model::record::{Fate, RunId};
use levada_model::{Key, StepId};
use std::collections::{BTreeMap, BTreeSet};

struct Scenario<'a> {
    workflow: Workflow,
    home: Home,
    random: Random,
    trace: &'a mut Trace,
    bug: Option<Bug>,
    runs: u32,
    /// How many messages a run might take.
    span: usize,
    is_on_fleet: bool,
}

pub fn play(seed: u64, bug: Option<Bug>, trace: &mut Trace) -> Result<(), String> {
    let mut random = Random::new(seed);
    let workflow = generating::workflow(&mut random);
    let rows: usize = workflow.inputs.iter().map(Vec::len).sum();
    trace.note(
        if rows > 1000 { "crowded workflow" } else { "workflow" },
        format_args!("\n{workflow}"),
    );
    let span = 4 + reference::interpret(&workflow, &Choices::default()).made.len().min(300);
    let (home, is_on_fleet) = (Home::default(), seed.is_multiple_of(2));
    let mut scenario = Scenario { workflow, home, random, trace, bug, runs: 0, span, is_on_fleet };
    for _ in 0..if rows > 1000 { 1 } else { 2 } {
        for _ in 0..scenario.random.below(4) {
            scenario.run_into_fault()?;
            scenario.meddle();
        }
        scenario.recover()?;
        scenario.meddle();
    }
    Ok(())
}

impl Scenario<'_> {
    fn run(&mut self, conditions: Conditions) -> Result<Log, String> {
        self.runs += 1;
        let conditions = Conditions { run: RunId(self.runs), bug: self.bug, ..conditions };
        let chosen = self.home.winners.clone();
        let Self { workflow, home, random, trace, span, runs, .. } = self;
        let log = match self.is_on_fleet && !(conditions.dry_run || conditions.frozen) {
            true => fleet::run(workflow, conditions, *span, runs, home, random, trace)?,
            false => driver::run(workflow, conditions, home, random, trace)?,
        };
        // A winner that has to be made again, or that came out different, runs a new race.
        let is_cut_short = log.disturbed || log.changed_hands;
        let may_differ = log.restarts > 0
            || is_cut_short && log.met_dropped && self.workflow.is_noisy()
            || matches!(conditions.fault, Some((Fault::Outage, _)));
        if may_differ || log.met_lost || log.was_wronged || !self.is_cached() {
            self.home.winners.clear();
        } else if let Some((site, _)) =
            log.winners.iter().find(|(site, won)| chosen.get(site).is_some_and(|it| it != *won))
        {
            return Err(format!("`first` changed its choice at {site:?}"));
        }
        if !(log.disturbed || log.was_wronged || conditions.dry_run || conditions.frozen) {
            self.check_results(&log)?;
        }
        Ok(log)
    }

    fn is_cached(&self) -> bool {
        self.workflow.plan.steps.iter().all(|step| step.settings.cache)
    }

    /// Whether its work is the same in whatever order things arrive.
    fn is_foreseeable(&self, step: StepId) -> bool {
        !self.workflow.only_races(step) && !self.workflow.hangs_on_order(step)
    }

    fn run_into_fault(&mut self) -> Result<(), String> {
        use Fault::{Crash, Interrupted, Outage, TierLost};
        let fault = self.random.pick(&[Crash, Crash, Crash, TierLost, Interrupted, Outage]);
        let span = 1 + self.random.below(2 * self.span);
        let fail_fast = fault == Outage && self.random.one_in(3);
        let conditions = Conditions {
            fault: Some((fault, self.random.below(span))),
            fail_fast,
            ..Conditions::default()
        };
        self.run(conditions).map(drop)
    }

    /// What may happen to a home and a workflow between runs, in any combination.
    fn meddle(&mut self) {
        for kind in ["collected", "lost", "edited"] {
            if self.random.one_in(4) {
                self.trace.note(kind, format_args!("after run {}", self.runs));
                match kind {
                    "edited" => self.workflow.edit(&mut self.random),
                    _ => self.home.damage(&mut self.random, kind == "collected"),
                }
                // A collected result is made again, and a noisy winner may then yield nothing.
                if kind != "collected" || self.workflow.is_noisy() {
                    self.home.winners.clear();
                }
            }
        }
    }

    /// A dry run, a run with no fault, and the same again.
    fn recover(&mut self) -> Result<(), String> {
        let due = self.check_dry_run()?;
        let log = self.run(Conditions::default())?;
        let started: BTreeSet<_> = log.started.iter().collect();
        let mut idle = due.iter().filter(|due| !started.contains(due));
        let is_direct = log.restarts == 0 && !log.changed_hands && !log.was_wronged;
        if let Some(idle) = idle.find(|due| is_direct && self.is_foreseeable(due.0)) {
            return Err(format!("the dry run names {idle:?}, which the run never starts"));
        }
        let dry = self.run(Conditions { dry_run: true, ..Conditions::default() })?;
        let again = self.run(Conditions::default())?;
        let tried_in_vain = |(_, fate): &(_, Fate)| matches!(fate, Fate::Failed { .. });
        // A key that borrows its twin's record follows when the twin is made anew, a run later.
        let may_borrow = log.met_lost && self.workflow.is_noisy() && self.workflow.has_twins();
        if self.is_cached()
            && !log.was_wronged
            && !may_borrow
            && !log.entries.iter().any(tried_in_vain)
        {
            self.trace.note("idle rerun", format_args!("run {}", self.runs));
            if let Some(started) = again.started.first().or(dry.due.first()) {
                return Err(format!("an immediate rerun executes {started:?}"));
            }
        }
        Ok(())
    }

    /// Compares what is said to be due with what a run starts, given room for all of it at once.
    fn check_dry_run(&mut self) -> Result<Vec<(StepId, Key)>, String> {
        let dry = self.run(Conditions { dry_run: true, ..Conditions::default() })?;
        if dry.due.len() > 100 {
            return Ok(dry.due);
        }
        let room = 4 * (dry.due.len() as u32 + 1);
        let ample = Capacity { cpus: room, memory: 1 << 50, gpus: room };
        let capacity = std::mem::replace(&mut self.workflow.capacity, ample);
        let frozen = self.run(Conditions { frozen: true, ..Conditions::default() })?;
        self.workflow.capacity = capacity;
        let certain = |work: &[(StepId, Key)]| -> BTreeSet<_> {
            work.iter().filter(|(step, _)| self.is_foreseeable(*step)).cloned().collect()
        };
        let (due, started) = (certain(&dry.due), certain(&frozen.started));
        // What needs dropped bytes is due, but starts only once they are rebuilt.
        let waits = |work| dry.met_dropped && due.contains(work);
        match due.symmetric_difference(&started).find(|&work| !waits(work)) {
            Some(work) => Err(format!("the dry run and the run disagree on {work:?}")),
            None => Ok(dry.due),
        }
    }

    /// The reference is given the one version of each document, and the one winner of each race,
    /// that the lineage names. Results that mix versions cannot equal its own.
    fn check_results(&self, log: &Log) -> Result<(), String> {
        let mut choices = Choices { winners: log.winners.clone(), ..Choices::default() };
        let mut made = BTreeMap::<_, BTreeSet<_>>::new();
        for (site, fate) in &log.entries {
            let id = if let Fate::Failed { record, .. } = fate { *record } else { fate.success() };
            let Some(id) = id else { continue };
            let record = self.home.record(id).ok_or(format!("{site:?} names no record"))?;
            choices.noise.insert(site.clone(), record.attempt.started);
            if let (Some(_), Ok(outputs)) = (fate.success(), &record.attempt.result) {
                made.entry(site).or_default().insert(values(outputs));
            }
        }
        let expected = reference::interpret(&self.workflow, &choices);
        let made =
            made.into_iter().flat_map(|(site, all)| all.into_iter().map(|v| (site.clone(), v)));
        let made: BTreeSet<_> = made.collect();
        if let Some((site, _)) = made.difference(&expected.made).next() {
            return Err(format!("{site:?} yields what the reference does not"));
        }
        let mut lacking = expected.made.difference(&made);
        if let Some((site, _)) = lacking.find(|(site, _)| !self.workflow.only_races(site.0)) {
            return Err(format!("{site:?} lacks what the reference yields"));
        }
        for (output, (documents, expected)) in
            log.delivered.iter().zip(&expected.delivered).enumerate()
        {
            let mut found: Vec<_> = documents.iter().map(|document| summary(document)).collect();
            found.sort_by(|a, b| a.0.cmp(&b.0));
            if found != *expected {
                let name = &self.workflow.plan.outputs[output].name;
                return Err(format!("`{name}` is {found:?}, but the reference has {expected:?}"));
            }
        }
        let has_withdrawn = log.entries.iter().any(|(_, fate)| *fate == Fate::Withdrawn);
        if log.failed != expected.failed && !(has_withdrawn && expected.failed) {
            return Err(format!("failed: {}, but the reference says otherwise", log.failed));
        }
        Ok(())
    }
}
