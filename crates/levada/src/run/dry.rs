//! The report of a dry run.

use crate::failure::Pointer;
use crate::inspect::why::Reason;
use crate::output::{self, Paint};
use crate::{standing, text};
use levada_engine::Outcome;
use levada_model::record::Tally;
use levada_model::{Key, Plan};
use serde_json::{Value, json};

/// For each step, in key order.
fn due_keys<'a>(plan: &Plan, outcome: &'a Outcome) -> Vec<Vec<&'a Key>> {
    let mut keys = vec![Vec::new(); plan.steps.len()];
    for (step, key) in &outcome.due {
        keys[step.index()].push(key);
    }
    keys.iter_mut().for_each(|keys| keys.sort_unstable());
    keys
}

pub fn describe(plan: &Plan, outcome: &Outcome, reasons: &[Vec<Reason>]) -> String {
    let tallies = &outcome.progress.tallies;
    let total = standing::total(tallies);
    // With nothing due, a step is incomplete only because `--until` left it out.
    let open = |tally: &Tally| !tally.complete && total.queued > 0;
    let steps = plan.steps.iter().zip(tallies).zip(due_keys(plan, outcome));
    let rows = steps.map(|((step, tally), keys)| {
        let due =
            text::number(tally.queued) + if open(tally) && keys.is_empty() { "+" } else { "" };
        let keys = match keys.as_slice() {
            [only] if only.is_empty() => String::new(),
            [] => String::new(),
            _ => text::some_of(keys.into_iter().map(text::key), tally.queued),
        };
        vec![step.name.clone(), due, text::number(tally.reused), text::number(tally.skipped), keys]
    });
    let rows: Vec<_> = rows.collect();
    let awaits = rows.iter().any(|row| row[1].ends_with('+'));
    let headings = ["step", ">due", ">reused", ">skipped", "due keys"];
    let verdict = match total.queued {
        0 => "nothing is due".to_owned(),
        due if awaits => {
            format!(
                "{} due; their results decide the steps marked +",
                text::count(due, "activation")
            )
        }
        due => format!("{} due", text::count(due, "activation")),
    };
    let mut report = output::table(&headings, rows, Paint::stdout());
    for (step, reasons) in plan.steps.iter().zip(reasons).filter(|(_, own)| !own.is_empty()) {
        report += &format!("{} is due, because\n{}", step.name, Reason::list(reasons));
    }
    format!("{report}Dry run of {}: {verdict}\n", text::line(&plan.name))
}

pub fn json(plan: &Plan, outcome: &Outcome, reasons: &[Vec<Reason>], pointer: &Pointer) -> Value {
    let mut report = standing::json(None, plan, &outcome.progress, pointer);
    report["dry_run"] = true.into();
    let steps = plan.steps.iter().zip(&outcome.progress.tallies);
    for (((step, tally), keys), reasons) in steps.zip(due_keys(plan, outcome)).zip(reasons) {
        let step = &mut report["steps"][&step.name];
        step["due"] = tally.queued.into();
        step["due_keys"] = json!(keys);
        step["reasons"] = json!(reasons);
        step["complete"] = tally.complete.into();
    }
    report
}
