//! `levada check`.

use crate::args::{CheckArgs, HomeArg};
use crate::output::{self, Paint, Tone};
use crate::prove::findings::Analysis;
use crate::{exit, text, workflow};
use anyhow::Result;
use levada_model::{InputId, Plan, StepId};
use serde_json::{Map, json};

pub fn check(args: &CheckArgs, home: &HomeArg) -> Result<()> {
    let plan = workflow::compile(&args.workflow)?;
    let mut checked =
        levada_engine::check(plan.clone(), &home.locate()?).map_err(exit::from_engine)?;
    let is_stateful = |step: StepId| checked.identities[step.index()].stateful;
    checked.warnings.extend(Analysis::of(&plan, &is_stateful).findings);
    checked.warnings.iter().for_each(|warning| output::warn(warning));
    if !args.format.json {
        output::tell(&describe(&plan, &checked.documents));
        return Ok(());
    }
    let inputs: Map<_, _> = (checked.documents.iter())
        .map(|&(id, count)| (plan[id].name.clone(), count.into()))
        .collect();
    let steps: Vec<_> = plan.steps.iter().map(|step| &step.name).collect();
    output::print_json(&json!({
        "valid": true, "workflow": plan.name, "params": plan.params,
        "inputs": inputs, "steps": steps, "errors": [], "warnings": checked.warnings,
    }))
}

fn describe(plan: &Plan, inputs: &[(InputId, u64)]) -> String {
    let mut report = format!(
        "{} {}: {}, {}\n",
        text::path(&plan.file),
        Paint::stderr().apply(Tone::Good, "is valid"),
        text::count(plan.steps.len() as u64, "step"),
        text::count(plan.outputs.len() as u64, "output"),
    );
    for &(input, documents) in inputs {
        report += &format!("  {}: {}\n", plan[input].name, text::count(documents, "document"));
    }
    report
}
