//! When each machine ran what. All times are in seconds since the run's start.

use super::Visit;
use crate::{App, Caller, Error, Json, Path, Query, Result};
use axum::extract::State;
use levada_inspect::index::{Bar, Row, Window};
use levada_model::StepId;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

const MOST_BUCKETS: usize = 1000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// In seconds since the run's start.
    from: Option<f64>,
    to: Option<f64>,
    /// Into how many parts that time is divided: 200 by default, and at most 1,000.
    buckets: Option<usize>,
}

#[derive(Serialize, ToSchema)]
pub struct TimelineInfo {
    /// When the run's first activation started and its last ended, in seconds since its start.
    first: f64,
    last: f64,
    from: f64,
    to: f64,
    starts_are_estimated: bool,
    rows: Vec<MachineRow>,
}

#[derive(Serialize, ToSchema)]
struct MachineRow {
    /// Empty for the machine of a local run.
    machine: String,
    activations: u64,
    failed: u64,
    busy_seconds: f64,
    load: Vec<StepLoad>,
    /// Empty if the window has more than 3,000 activations.
    bars: Vec<BarInfo>,
}

#[derive(Serialize, ToSchema)]
struct StepLoad {
    step: String,
    /// The mean number of its activations under way in each bucket.
    values: Vec<f64>,
}

#[derive(Serialize, ToSchema)]
struct BarInfo {
    step: String,
    key: String,
    round: u32,
    start: f64,
    end: f64,
    failed: bool,
    /// Bars of one lane do not overlap.
    lane: usize,
}

/// When each machine executed a run's activations
#[utoipa::path(get, path = "/api/runs/{run}/timeline", tag = "inspection",
    params(("run" = u32, Path), Wanted), responses((status = OK, body = TimelineInfo)))]
pub async fn run_timeline(
    State(app): State<App>,
    caller: Caller,
    Path(run): Path<u32>,
    Query(wanted): Query<Wanted>,
) -> Result<Json<TimelineInfo>> {
    app.visit(&caller, run, move |visit| timeline(visit, &wanted)).await
}

fn timeline(visit: &Visit, &Wanted { from, to, buckets }: &Wanted) -> Result<TimelineInfo> {
    let buckets = buckets.unwrap_or(200);
    if !(1..=MOST_BUCKETS).contains(&buckets) {
        return Err(Error::invalid(format!("`buckets` is from 1 to {MOST_BUCKETS}")));
    }
    if from.into_iter().chain(to).any(|it| !it.is_finite())
        || from.zip(to).is_some_and(|(a, b)| a > b)
    {
        return Err(Error::invalid("`from` and `to` are numbers of seconds, in that order"));
    }
    let zero = visit.summary.started;
    let micros = |seconds: f64| zero.saturating_add_signed((seconds * 1e6) as i64);
    let seconds = |micros: u64| (i128::from(micros) - i128::from(zero)) as f64 / 1e6;
    let name = |step: StepId| visit.plan()[step].name.clone();
    let window = Window { from: from.map(micros), to: to.map(micros), buckets };
    let timeline = visit.browser.timeline(window)?;
    let bar = |Bar { step, key, round, start, end, has_failed: failed, lane }| {
        let (start, end) = (seconds(start), seconds(end));
        BarInfo { step: name(step), key: key.to_string(), round, start, end, failed, lane }
    };
    let load = |(step, values): (StepId, Vec<f64>)| StepLoad {
        step: name(step),
        values: values.iter().map(|value| (value * 1e3).round() / 1e3).collect(),
    };
    let row = |(machine, row): (String, Row)| MachineRow {
        machine,
        activations: row.activations,
        failed: row.failed,
        busy_seconds: row.busy_micros as f64 / 1e6,
        load: row.load.into_iter().map(load).collect(),
        bars: row.bars.into_iter().map(bar).collect(),
    };
    let seconds = |micros| if timeline.extent.1 == 0 { 0.0 } else { seconds(micros) };
    Ok(TimelineInfo {
        first: seconds(timeline.extent.0),
        last: seconds(timeline.extent.1),
        from: seconds(timeline.shown.0),
        to: seconds(timeline.shown.1),
        starts_are_estimated: !visit.has_true_starts(),
        rows: timeline.rows.into_iter().map(row).collect(),
    })
}
