//! A run's forecast in words and as JSON: the time left, and afterwards predicted beside actual.

use crate::output::{self, Paint};
use crate::text;
use levada_journal::{Forecast, Progress};
use levada_model::Plan;
use levada_model::record::RunStatus;
use serde_json::Value;

/// Nobody plans for a shorter run, and its times are mostly noise.
const WORTH_COMPARING: f64 = 1.0;

/// `about 3 min 20 s left`.
pub fn time_left(forecast: &Forecast) -> Option<String> {
    let seconds = forecast.seconds_left?.round();
    let word = if forecast.is_lower_bound { "at least" } else { "about" };
    let time = if seconds < 60.0 { format!("{seconds} s") } else { text::seconds(seconds) };
    (seconds >= 1.0).then(|| format!("{word} {time} left"))
}

/// For `status`: a line while the run lasts, and the comparison once it is done.
pub fn describe(plan: &Plan, progress: &Progress, paint: Paint) -> String {
    match progress.status {
        RunStatus::Running => time_left(&progress.forecast).map_or(String::new(), |it| it + "\n"),
        RunStatus::Done if progress.seconds >= WORTH_COMPARING => comparison(plan, progress, paint),
        _ => String::new(),
    }
}

fn comparison(plan: &Plan, progress: &Progress, paint: Paint) -> String {
    let row = |name: String, predicted: Option<f64>, actual: f64| {
        let predicted = predicted.filter(|_| actual > 0.0)?;
        let error = format!("{:+.0}%", 100.0 * (predicted - actual) / actual);
        Some(vec![name, text::seconds(predicted), text::seconds(actual), error])
    };
    let Forecast { steps, predicted_seconds, .. } = &progress.forecast;
    let steps = (plan.steps.iter().zip(steps))
        .map(|(step, it)| row(step.name.clone(), it.predicted_busy_seconds, it.busy_seconds));
    let whole = row("(whole run)".into(), *predicted_seconds, progress.seconds);
    let rows = Vec::from_iter(steps.chain([whole]).flatten());
    let headings = ["time", ">predicted", ">actual", ">error"];
    if rows.is_empty() { String::new() } else { output::table(&headings, rows, paint) }
}

pub fn add_json(report: &mut Value, plan: &Plan, progress: &Progress) {
    let forecast = &progress.forecast;
    let left = forecast.seconds_left.filter(|_| progress.status == RunStatus::Running);
    report["seconds_left"] = left.into();
    report["seconds_left_is_lower_bound"] = (left.is_some() && forecast.is_lower_bound).into();
    report["predicted_seconds"] = forecast.predicted_seconds.into();
    let steps = plan.steps.iter().zip(&forecast.steps);
    let times = steps.map(|(step, times)| (step.name.clone(), serde_json::json!(times)));
    report["step_times"] = Value::Object(times.collect());
}
