//! An assessment, for people and as JSON.

use crate::output::{self, JsonList, Paint, Stdout};
use crate::text;
use anyhow::Result;
use levada_engine::Hazards;
use levada_forecast::risk::{Assessment, Culprit};
use levada_model::advice::Cautions;
use levada_model::{Key, Plan, StepId};
use serde::Serialize;
use serde_json::{Map, json};
use std::io::Write;

const CAUSES_LISTED: usize = 100;
const CAUSES_SHOWN: usize = 10;
/// Less likely root causes are not listed.
const LEAST_LISTED: f64 = 1e-3;

pub struct Report<'a> {
    plan: &'a Plan,
    assessment: &'a Assessment,
    uncounted: &'a [StepId],
    cautions: Cautions,
    threshold: f64,
    steps: Vec<StepSums>,
}

#[derive(Clone, Default, Serialize)]
struct StepSums {
    activations: u64,
    expected_failures: f64,
    expected_blocked: f64,
    highest_own: f64,
    has_history: bool,
}

#[derive(Serialize)]
struct Chances<'a> {
    step: &'a str,
    key: &'a Key,
    own: f64,
    inherited: f64,
    total: f64,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    flagged: bool,
}

impl<'a> Report<'a> {
    pub fn new(plan: &'a Plan, hazards: &'a Hazards, threshold: f64) -> Self {
        let Hazards { assessment, uncounted } = hazards;
        let new =
            |step| StepSums { has_history: assessment.history.has_run(step), ..Default::default() };
        let mut steps = Vec::from_iter(plan.step_ids().map(new));
        for (at, upcoming) in assessment.upcoming.iter().enumerate() {
            let sums = &mut steps[upcoming.step.index()];
            sums.activations += 1;
            sums.expected_failures += assessment.root_cause(at);
            sums.expected_blocked += assessment.inherited(at);
            sums.highest_own = sums.highest_own.max(assessment.own(at));
        }
        let cautions = assessment.cautions(Some(threshold));
        Self { plan, assessment, uncounted, cautions, threshold, steps }
    }

    fn chances(&self, at: usize) -> Chances<'_> {
        let (assessment, upcoming) = (self.assessment, &self.assessment.upcoming[at]);
        let own = assessment.own(at);
        let is_withheld =
            || self.cautions.withheld.contains_key(&(upcoming.step, upcoming.key.clone()));
        Chances {
            step: &self.plan[upcoming.step].name,
            key: &upcoming.key,
            own,
            inherited: assessment.inherited(at),
            total: assessment.total(at),
            flagged: own > self.threshold && is_withheld(),
        }
    }

    /// The activations are written one at a time, since there may be millions.
    pub fn write_json(&self, stdout: &mut Stdout) -> Result<()> {
        let cause = |Culprit { activation, evidence }| {
            let mut cause = json!(self.chances(activation));
            cause["root_cause"] = self.assessment.root_cause(activation).into();
            cause["evidence"] = evidence.to_string().into();
            cause["retry"] = json!(evidence.cure());
            (cause["failures"], cause["tries"]) = (evidence.failures.into(), evidence.tries.into());
            cause
        };
        let causes = self.assessment.culprits(CAUSES_LISTED, LEAST_LISTED).into_iter().map(cause);
        let names = self.plan.steps.iter().map(|step| step.name.clone());
        let steps: Map<_, _> = names.zip(self.steps.iter().map(|sums| json!(sums))).collect();
        let head = json!({
            "run_fails": self.assessment.run_fails,
            "exact": self.assessment.is_exact(),
            "causes": Vec::from_iter(causes),
            "steps": steps,
            "uncounted": Vec::from_iter(self.uncounted.iter().map(|&step| &self.plan[step].name)),
        });
        let head = head.to_string();
        write!(stdout, "{},\"activations\":", &head[..head.len() - 1])?;
        let mut list = JsonList::default();
        (0..self.assessment.upcoming.len())
            .try_for_each(|at| list.push(stdout, &self.chances(at)))?;
        list.end(stdout)?;
        Ok(stdout.write_all(b"}\n")?)
    }

    pub fn describe(&self) -> String {
        if self.assessment.upcoming.is_empty() && self.uncounted.is_empty() {
            return "Nothing would be executed, so nothing can fail.\n".into();
        }
        let due = || self.plan.steps.iter().zip(&self.steps).filter(|it| it.1.activations > 0);
        let row = |(step, sums): (&levada_model::plan::Step, &StepSums)| {
            let own = if sums.has_history { percent(sums.highest_own) } else { "never run".into() };
            let expected =
                [sums.expected_failures, sums.expected_blocked].map(|it| format!("{it:.2}"));
            [step.name.clone(), text::number(sums.activations), own]
                .into_iter()
                .chain(expected)
                .collect()
        };
        let headings = ["step", ">to execute", ">highest risk", ">will fail", ">will be blocked"];
        let mut report = output::table(&headings, due().map(row).collect(), Paint::stdout());
        let causes = causes(self.plan, self.assessment, CAUSES_SHOWN, LEAST_LISTED);
        if !causes.is_empty() {
            report += &format!("\nLikeliest root causes:\n{}\n", causes.join("\n"));
        }
        report += &format!(
            "\nThe chance that the run fails is {}.\n",
            percent(self.assessment.run_fails)
        );
        if due().any(|(_, sums)| !sums.has_history) {
            report += "Steps that have never run count as safe.\n";
        }
        if !self.uncounted.is_empty() {
            let names = self.uncounted.iter().map(|&step| &self.plan[step].name);
            let names = text::some_of(names, self.uncounted.len() as u64);
            report += &format!("How many activations these have is not known yet: {names}.\n");
        }
        if !self.cautions.withheld.is_empty() {
            let count = text::count(self.cautions.withheld.len() as u64, "activation");
            let command = format!("levada run --skip-risky {}", self.threshold);
            report += &format!("`{command}` would leave out {count} and what needs them.\n");
        }
        report
    }
}

/// A line for each, or for all of a step that have the same evidence.
pub fn causes(plan: &Plan, assessment: &Assessment, most: usize, least: f64) -> Vec<String> {
    let mut groups = Vec::<(Culprit, Vec<&Key>)>::new();
    let culprits = assessment.culprits(CAUSES_LISTED, least);
    let is_cut = culprits.len() == CAUSES_LISTED;
    for culprit in culprits {
        let upcoming = &assessment.upcoming[culprit.activation];
        let is_alike = |first: &Culprit| {
            assessment.upcoming[first.activation].step == upcoming.step
                && first.evidence == culprit.evidence
        };
        match groups.iter_mut().find(|group| is_alike(&group.0)) {
            Some((_, keys)) => keys.push(&upcoming.key),
            None => groups.push((culprit, vec![&upcoming.key])),
        }
    }
    let has_more = is_cut || groups.len() > most;
    let line = |(Culprit { activation, evidence }, mut keys): (Culprit, Vec<&Key>)| {
        keys.sort();
        let step = &plan[assessment.upcoming[activation].step].name;
        let name = match keys[..] {
            [key] => text::keyed(step, key),
            _ => format!(
                "{step} [{}]",
                text::some_of(keys.iter().map(|it| text::key(it)), keys.len() as u64)
            ),
        };
        let evidence = evidence.to_string();
        let (chance, evidence) =
            (percent(assessment.root_cause(activation)), text::line(&evidence));
        format!("  {chance:>5}  {name}: {}", text::clip(&evidence, 300))
    };
    groups.into_iter().take(most).map(line).chain(has_more.then(|| "  and more".into())).collect()
}

/// Never rounded to a certainty.
pub fn percent(chance: f64) -> String {
    match chance * 100.0 {
        0.0 => "0%".into(),
        ..0.05 => "<0.1%".into(),
        99.5.. => ">99%".into(),
        share @ ..9.95 => format!("{share:.1}%"),
        share => format!("{share:.0}%"),
    }
}
