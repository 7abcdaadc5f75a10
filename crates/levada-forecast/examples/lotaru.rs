//! Task times on the traces of Bader, Lehmann, Thamsen, Leser and Kao's Lotaru.
//!
//! `cargo run -p levada-forecast --example lotaru -- FOLDER`
//!
//! Each task's full-size runs, on every machine, are predicted from one series of its runs on reduced
//! inputs on the machine `local`. The width of the ranges and the machines' speeds come from the
//! other four pipelines.

use anyhow::{Context, Result};
use levada_forecast::prediction::baseline::Line;
use levada_forecast::prediction::{Caution, Estimate, Series, Slowness, TIME_GROWTH};
use levada_forecast::prediction::{Trend, Trial, median};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const HOME: &str = "local";
const OTHERS: [&str; 5] = ["a1", "a2", "n1", "n2", "c2"];
const PIPELINES: [&str; 5] = ["atacseq", "bacass", "chipseq", "eager", "methylseq"];
const FULL_SIZE: &str = "test";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Row {
    label: String,
    task: String,
    realtime: f64,
    task_input_size_uncompressed: f64,
    workflow_input_uncompressed: f64,
}

/// By pipeline, task and label, and then by the size of the workflow's input.
type Runs = BTreeMap<(&'static str, String, String), Series>;

struct Outcome {
    pipeline: &'static str,
    trial: Trial,
    plain: f64,
    textbook: Estimate,
}

fn main() -> Result<()> {
    let folder = PathBuf::from(std::env::args_os().nth(1).context("name the traces' folder")?);
    let home = read_runs(&folder.join(HOME))?;
    report("the same machine", &predict(&home, &home, |_| None));
    let mut elsewhere = Vec::new();
    for machine in OTHERS {
        let runs = read_runs(&folder.join(machine))?;
        let slowness = |pipeline: &str| {
            let reduced = runs.iter().filter(|(it, _)| it.0 != pipeline && it.2 != FULL_SIZE);
            let largest = reduced
                .filter_map(|(key, own)| Some((&*key.1, own.last()?.1, home.get(key)?.last()?.1)));
            Slowness::learn(largest)
        };
        elsewhere.extend(predict(&home, &runs, slowness));
    }
    report("five other machines", &elsewhere);
    Ok(())
}

fn predict(
    home: &Runs,
    target: &Runs,
    slowness: impl Fn(&str) -> Option<Slowness>,
) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for ((pipeline, task, _), series) in home.iter().filter(|(key, _)| key.2 != FULL_SIZE) {
        let runs: Vec<Series> = series.iter().map(|&point| vec![point]).collect();
        let fits = Trend::fit(&runs, TIME_GROWTH).zip(Line::fit(series));
        let Some((trend, line)) = fits else { continue };
        let (factor, carried) = slowness(pipeline)
            .map_or((1.0, 0.0), |slowness| (slowness.factor(task), slowness.deviation()));
        let full_size = target.get(&(*pipeline, task.clone(), FULL_SIZE.to_owned()));
        for &(size, actual) in full_size.into_iter().flatten() {
            let deviation = trend.doubt(size).over(1).hypot(carried);
            let Estimate { expected, low, high } = line.interval(size).unwrap_or_default();
            outcomes.push(Outcome {
                pipeline,
                trial: Trial { predicted: trend.at(size) * factor, deviation, actual },
                plain: line.at(size) * factor,
                textbook: Estimate { expected, low: low * factor, high: high * factor },
            });
        }
    }
    outcomes
}

fn report(title: &str, outcomes: &[Outcome]) {
    let error = |predicted: &dyn Fn(&Outcome) -> f64| {
        let errors = outcomes.iter().map(|it| (predicted(it) / it.trial.actual - 1.0).abs());
        100.0 * median(errors.collect()).unwrap_or(f64::NAN)
    };
    let (ours, plain) = (error(&|it| it.trial.predicted), error(&|it| it.plain));
    let count = outcomes.len();
    println!("{title}, {count} outcomes: median error {ours:.2}%, least squares {plain:.2}%");
    let ranges = |name: &str, range: &dyn Fn(&Outcome) -> Estimate| {
        let holds = |it: &&Outcome| (range(it).low..=range(it).high).contains(&it.trial.actual);
        let held = 100.0 * outcomes.iter().filter(holds).count() as f64 / count as f64;
        let widths = outcomes.iter().map(|it| range(it).high / range(it).low);
        let width = median(widths.collect()).unwrap_or(f64::NAN);
        println!(
            "  {name} ranges hold {held:.1}%, with a median upper over lower bound of {width:.2}"
        );
    };
    let learned = BTreeMap::from(PIPELINES.map(|pipeline| {
        let others = outcomes.iter().filter(|it| it.pipeline != pipeline);
        (pipeline, Caution::learn(&Vec::from_iter(others.map(|it| it.trial))))
    }));
    let around =
        |caution: Caution, it: &Outcome| caution.around(it.trial.predicted, it.trial.deviation);
    ranges("calibrated", &|it| around(learned[it.pipeline], it));
    ranges("uncalibrated", &|it| around(Caution::default(), it));
    ranges("textbook", &|it| it.textbook);
}

fn read_runs(folder: &Path) -> Result<Runs> {
    let mut runs = Runs::new();
    for pipeline in PIPELINES {
        let mut rows: Vec<Row> = read(&folder.join(format!("{pipeline}.csv")))?;
        rows.sort_by(|a, b| {
            a.workflow_input_uncompressed.total_cmp(&b.workflow_input_uncompressed)
        });
        for row in rows {
            let point = (row.task_input_size_uncompressed, row.realtime / 1e3);
            // Nextflow puts the names of the workflows around a task before its own.
            let task = row.task.rsplit(':').next().unwrap_or_default().to_owned();
            runs.entry((pipeline, task, row.label)).or_default().push(point);
        }
    }
    Ok(runs)
}

fn read<T: serde::de::DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let rows = csv::Reader::from_path(path).and_then(|mut rows| rows.deserialize().collect());
    rows.with_context(|| format!("cannot read {}", path.display()))
}
