//! `levada check`.

use crate::args::{CheckArgs, HomeArg};
use crate::output::{self, Paint, Tone};
use crate::workflow::{self, Mistakes};
use crate::{exit, text};
use anyhow::Result;
use levada_model::{InputId, Plan};
use serde_json::{Map, json};

pub fn check(args: &CheckArgs, home: &HomeArg) -> Result<()> {
    let checked = workflow::compile(&args.workflow).and_then(|plan| {
        let inputs = levada_engine::check(plan.clone(), &home.locate()?);
        Ok((plan, inputs.map_err(exit::from_engine)?.documents))
    });
    match (checked, args.format.json) {
        (Ok((plan, inputs)), false) => output::tell(&describe(&plan, &inputs)),
        (Ok((plan, inputs)), true) => {
            let inputs: Map<_, _> =
                inputs.iter().map(|&(id, count)| (plan[id].name.clone(), count.into())).collect();
            let steps: Vec<_> = plan.steps.iter().map(|step| &step.name).collect();
            output::print_json(&json!({
                "valid": true, "workflow": plan.name, "params": plan.params,
                "inputs": inputs, "steps": steps, "errors": [],
            }))?;
        }
        (Err(error), false) => return Err(error),
        (Err(error), true) => {
            let errors = match error.downcast_ref::<Mistakes>() {
                Some(mistakes) => mistakes.json.clone(),
                None => json!([{"message": format!("{error:#}")}]),
            };
            // The mistake decides the exit status, even if nobody reads of it.
            let _ = output::print_json(&json!({"valid": false, "errors": errors}));
            return Err(error);
        }
    }
    Ok(())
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
