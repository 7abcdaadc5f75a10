//! What `levada run` says of risks, before it starts and when it has left something out.

use super::report::{causes, percent};
use crate::text;
use levada_engine::LeftOut;
use levada_forecast::risk::Assessment;
use levada_model::{Key, Plan, StepId};
use serde_json::{Value, json};

const WORTH_A_WARNING: f64 = 0.05;
const CAUSES_SHOWN: usize = 3;
const LEAST_SHOWN: f64 = 0.01;
const LEFT_OUT_SHOWN: usize = 20;

pub fn warning(plan: &Plan, assessment: &Assessment) -> Option<String> {
    (assessment.repeats_a_failure && assessment.run_fails >= WORTH_A_WARNING).then(|| {
        let chance = percent(assessment.run_fails);
        let head = format!(
            "by earlier runs, the chance that this one fails is {chance}; see `levada risk`"
        );
        let lines = [head].into_iter().chain(causes(plan, assessment, CAUSES_SHOWN, LEAST_SHOWN));
        Vec::from_iter(lines).join("\n")
    })
}

pub fn describe(plan: &Plan, LeftOut { risky, dependants }: &LeftOut) -> Vec<String> {
    let name = |step: &StepId, key: &Key| text::keyed(&plan[*step].name, key);
    let line =
        |(step, key, why): &(_, _, String)| format!("{}: {}", name(step, key), text::line(why));
    let mut lines = Vec::from_iter(risky.iter().take(LEFT_OUT_SHOWN).map(line));
    if risky.len() > LEFT_OUT_SHOWN {
        let more = text::number((risky.len() - LEFT_OUT_SHOWN) as u64);
        lines.push(format!("{more} more, which --json lists"));
    }
    if !dependants.is_empty() {
        let names = dependants.iter().map(|(step, key)| name(step, key));
        lines.push(format!("what needs them: {}", text::some_of(names, dependants.len() as u64)));
    }
    lines
}

pub fn json(plan: &Plan, LeftOut { risky, dependants }: &LeftOut) -> Value {
    let own = |(step, key, why): &(StepId, _, _)| json!({"step": plan[*step].name, "key": key, "evidence": why});
    let dependant = |(step, key): &(StepId, _)| json!({"step": plan[*step].name, "key": key});
    json!({
        "risky": Vec::from_iter(risky.iter().map(own)),
        "dependants": Vec::from_iter(dependants.iter().map(dependant)),
    })
}
