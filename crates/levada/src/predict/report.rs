//! A forecast, for people and as JSON.

use crate::output::{self, Paint};
use crate::text;
use levada_forecast::prediction::{Basis, Forecast, Limit, Spent, StepLoad, Stretch, Workload};
use serde_json::{Map, Value, json};

/// Whether the forecast says anything: some work is predicted, or there is none.
fn is_informed(workload: &Workload) -> bool {
    workload.unpredicted().next().is_none()
        || workload.steps.iter().any(|step| step.activations > 0 && step.basis.is_some())
}

fn activations(step: &StepLoad) -> Option<u64> {
    let is_unknown = step.outlook.obstacle.is_some() && step.outlook.is_uncounted;
    (!is_unknown).then_some(step.activations)
}

pub fn json(workload: &Workload, forecast: &Forecast, slots: u32) -> Value {
    let known = |seconds: f64| is_informed(workload).then_some(seconds);
    let steps = workload.steps.iter().zip(&forecast.steps);
    let steps = steps.map(|(step, spent)| (step.name.clone(), step_json(workload, step, *spent)));
    let stretch = |it: &Stretch| {
        let name = &workload.steps[it.step.index()].name;
        json!({"step": name, "activations": it.activations, "seconds": it.seconds})
    };
    let unpredicted =
        workload.unpredicted().map(|(step, why)| json!({"step": step, "reason": why}));
    json!({
        "seconds": known(forecast.seconds.expected),
        "low": known(forecast.seconds.low),
        "high": known(forecast.seconds.high),
        "baseline_seconds": known(forecast.baseline_seconds),
        "slots": slots,
        "complete": workload.unpredicted().next().is_none(),
        "unpredicted": Value::from_iter(unpredicted),
        "steps": Map::from_iter(steps),
        "critical_path": Value::from_iter(forecast.critical_path.iter().map(stretch)),
        "bottleneck": forecast.bottleneck.as_ref().map(|it| {
            json!({"step": workload.steps[it.step.index()].name, "limit": it.limit})
        }),
    })
}

fn step_json(workload: &Workload, step: &StepLoad, spent: Spent) -> Value {
    let deviation = step.doubt.over(step.activations as usize);
    let busy = workload.caution.around(spent.total(), deviation);
    let mut figures = json!({
        "busy_seconds": busy.expected, "low": busy.low, "high": busy.high,
        "baseline_busy_seconds": step.plain_seconds,
        "read_seconds": spent.read, "compute_seconds": spent.compute,
        "write_seconds": spent.write, "metadata_seconds": spent.metadata,
        "read_bytes": step.read_bytes, "disk_bytes": step.written_bytes,
        "memory_bytes": step.peak_memory(),
        "observations": step.observations, "basis": step.basis,
    });
    let figures = figures.as_object_mut().map(std::mem::take).unwrap_or_default().into_iter();
    let is_known = step.outlook.obstacle.is_none();
    let counts =
        [("activations", json!(activations(step))), ("reused", json!(step.outlook.reused))];
    let counts = counts.into_iter().map(|(name, count)| (name.to_owned(), count));
    let figures = figures.map(|(name, value)| (name, if is_known { value } else { Value::Null }));
    Value::Object(counts.chain(figures).collect())
}

/// `advice` follows the steps that cannot be predicted.
pub fn describe(workload: &Workload, forecast: &Forecast, slots: u32, advice: &str) -> String {
    let headings = [
        "step", ">due", ">reused", ">busy", ">read", ">compute", ">write", ">memory", ">disk",
        "from",
    ];
    let rows = workload.steps.iter().zip(&forecast.steps).map(|(step, spent)| {
        let mut row = row(step, *spent);
        row.resize(headings.len(), String::new());
        row
    });
    let mut report = output::table(&headings, rows.collect(), Paint::stdout());
    for (step, why) in workload.unpredicted() {
        report += &format!("{step} cannot be predicted: {}\n", text::line(why));
    }
    let (name, is_whole) = (text::line(&workload.name), workload.unpredicted().next().is_none());
    if !is_whole {
        report += advice;
    }
    if !is_informed(workload) {
        return format!("{report}No prediction for {name}\n");
    }
    report += &limits(workload, forecast);
    let [expected, low, high, baseline] = [
        forecast.seconds.expected,
        forecast.seconds.low,
        forecast.seconds.high,
        forecast.baseline_seconds,
    ]
    .map(text::seconds);
    let (slots, part) =
        (text::count(slots.into(), "slot"), if is_whole { "" } else { ", without those steps" });
    format!(
        "{report}By the simple model of phases: {baseline}\n\
         Prediction for {name} on {slots}{part}: {expected} (90% range {low} to {high})\n"
    )
}

fn row(step: &StepLoad, spent: Spent) -> Vec<String> {
    let due = activations(step).map_or("?".to_owned(), text::number);
    let mut row = vec![step.name.clone(), due, text::number(step.outlook.reused)];
    match step.basis {
        _ if step.outlook.obstacle.is_some() => row.push("?".to_owned()),
        Some(basis) if step.activations > 0 => {
            let times = [spent.total(), spent.read + spent.metadata, spent.compute, spent.write];
            row.extend(times.map(text::seconds));
            row.push(step.peak_memory().map_or("?".to_owned(), text::size));
            row.push(text::size(step.written_bytes));
            let of = match basis {
                Basis::SameStep => "",
                Basis::EarlierVersion => " of an earlier version",
                Basis::Namesake => " of that name",
            };
            row.push(text::count(step.observations as u64, "activation") + of);
        }
        _ => {}
    }
    row
}

fn limits(workload: &Workload, forecast: &Forecast) -> String {
    let Some(bottleneck) = &forecast.bottleneck else { return String::new() };
    // The rounds of a loop would repeat its steps' names.
    let mut names = Vec::new();
    for stretch in &forecast.critical_path {
        let name = workload.steps[stretch.step.index()].name.as_str();
        names.extend((!names.contains(&name)).then_some(name));
    }
    let length = text::seconds(forecast.critical_path.iter().map(|it| it.seconds).sum());
    let limit = match bottleneck.limit {
        Limit::Slots => "for want of slots",
        Limit::CriticalPath => "on the critical path, which more slots do not shorten",
        Limit::Storage => "waiting for storage",
        Limit::Memory => "for want of memory",
    };
    let step = &workload.steps[bottleneck.step.index()].name;
    format!("Critical path, {length}: {}\nBottleneck: {step}, {limit}\n", names.join(" > "))
}
