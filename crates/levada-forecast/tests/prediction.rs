//! The simple model against known answers, and the simulation against both.

#![allow(clippy::unwrap_used)]

mod known;

use known::{assert_near, known_json, numbers};
use levada_forecast::calibration::{Calibration, Curve};
use levada_forecast::prediction::baseline::{Line, Phase, Platform};
use levada_forecast::prediction::{Basis, Cluster, Graph, Limit, Models, Outlook, StepModel};
use levada_forecast::prediction::{Trend, Workload};
use levada_model::plan::Step;
use levada_model::{Plan, StepId};
use proptest::prelude::*;
use serde_json::Value;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn least_squares_and_its_intervals_are_those_of_statsmodels() {
    let Some(known) = known_json("performance.json") else { return };
    let known = &known["regression"];
    let points: Vec<_> = numbers(&known["x"]).into_iter().zip(numbers(&known["y"])).collect();
    let line = Line::fit(&points).unwrap();
    for (found, name) in [(line.intercept, "a"), (line.slope, "b"), (line.deviation, "s")] {
        assert_near(found, number(&known[name]));
    }
    for prediction in known["predictions"].as_array().unwrap() {
        let found = line.interval(number(&prediction["x"])).unwrap();
        assert_near(found.expected, number(&prediction["mean"]));
        assert_near(found.low, number(&prediction["interval90"][0]));
        assert_near(found.high, number(&prediction["interval90"][1]));
    }
}

#[test]
fn the_published_job_counts_extrapolate() {
    let points = [(12.3e6, 19.0), (93e6, 125.0), (1200e6, 1542.0)];
    assert_eq!(Line::fit(&points).unwrap().at(13.6e9).round(), 17_431.0);
    let trend = Trend::fit(&points.map(|point| vec![point]), 1.0).unwrap();
    assert!((trend.at(13.6e9) / 17_585.0 - 1.0).abs() < 0.01);
}

#[test]
fn few_or_scattered_points_give_their_median() {
    assert_eq!(Line::fit(&[(1.0, 1.0), (2.0, 3.0)]).unwrap().at(9.0), 2.0);
    assert_eq!(Line::fit(&[(1.0, 5.0), (2.0, 1.0), (3.0, 6.0)]).unwrap().at(9.0), 5.0);
}

#[test]
fn phases_take_their_known_times_by_formula_and_in_the_core() {
    let Some(known) = known_json("performance.json") else { return };
    let known = &known["phases"];
    let phase = |it: &Value| Phase {
        jobs: number(&it["J"]) as u64,
        compute: number(&it["nu"]),
        read_bytes: number(&it["S_in"]),
        written_bytes: number(&it["S_out"]),
    };
    let phases: Vec<_> = known["phases"].as_array().unwrap().iter().map(phase).collect();
    for total in known["totals"].as_array().unwrap() {
        let (nodes, cores) = (number(&total["N"]) as u32, number(&known["P"]) as u32);
        let (read_rate, write_rate) = (number(&known["B_read"]), number(&known["B_write"]));
        let platform = Platform { nodes, cores, read_rate, write_rate };
        let seconds: Vec<_> = phases.iter().map(|phase| platform.job_seconds(phase)).collect();
        assert_eq!(seconds, numbers(&known["job_seconds"]));
        assert_near(platform.spread_evenly(&phases), number(&total["baseline"]));
        assert_near(platform.in_whole_waves(&phases), number(&total["whole_waves"]));

        let mut graph = Graph::default();
        let mut barrier = graph.add_existing(0);
        for (phase, step) in phases.iter().zip(0..) {
            let jobs =
                (0..phase.jobs).flat_map(|_| graph.add_job(StepId(step), vec![barrier], [0]));
            let written = jobs.collect();
            barrier = graph.add_collection(written);
        }
        let forecast = workload(graph, &seconds).simulate(&cluster(nodes, cores));
        assert_near(forecast.seconds.expected, number(&total["whole_waves"]));
        assert_near(forecast.baseline_seconds, number(&total["whole_waves"]));
    }
}

/// Each step takes so long, whatever its input.
fn workload(graph: Graph, seconds: &[f64]) -> Workload {
    let model = |&seconds: &f64| {
        Some(StepModel {
            basis: Basis::SameStep,
            observations: 1,
            seconds: Trend::fit(&[vec![(0.0, seconds)]], 0.0)?,
            seconds_by_own_input: None,
            seconds_by_output: None,
            memory: None,
            plain_seconds: Line::fit(&[(0.0, seconds)])?,
            deviation: 0.0,
        })
    };
    let mut models = Models::default();
    models.steps = seconds.iter().map(model).collect();
    let plan = Plan { steps: vec![Step::default(); seconds.len()], ..Plan::default() };
    Workload::new(&plan, graph, vec![Outlook::default(); seconds.len()], &models, &storage())
}

/// Only bytes take time, and only those that are not cached.
fn storage() -> Calibration {
    let free = || Curve::proportional(1e18, 1);
    let (cached_read, cached_write, write, metadata) = (free(), free(), free(), free());
    let cold_read = Curve::proportional(1e6, 1);
    Calibration {
        cold_read,
        cached_read,
        write,
        cached_write,
        metadata,
        ..Calibration::assumed(1, 1 << 30)
    }
}

fn cluster(nodes: u32, cores: u32) -> Cluster {
    let calibration = storage();
    Cluster { nodes, cores, memory: 1 << 40, speed: 1.0, is_local: nodes == 1, calibration }
}

#[test]
fn a_worker_reads_cold_what_it_has_not_written_or_read() {
    let mut graph = Graph::default();
    let input = graph.add_existing(5_000_000);
    let made = graph.add_job(StepId(0), vec![input], [7_000_000]);
    graph.add_job(StepId(1), made.collect(), []);
    let workload = workload(graph, &[1.0, 1.0]);
    let reads = |nodes| {
        let forecast = workload.simulate(&cluster(nodes, 1));
        ([0, 1].map(|step| forecast.steps[step].read.round()), forecast.bottleneck.unwrap().limit)
    };
    assert_eq!(reads(1), ([0.0, 0.0], Limit::CriticalPath));
    assert_eq!(reads(4), ([5.0, 0.0], Limit::Storage));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default()
    })]
    /// Graham's bounds, which hold for any scheduler that leaves no core idle.
    #[test]
    fn a_makespan_lies_between_the_bounds_of_list_scheduling(
        jobs in prop::collection::vec((0_u32..4, prop::collection::vec(0_usize..99, 0..3)), 1..30),
        seconds in prop::collection::vec(0.1..50.0, 4),
        (nodes, cores) in (1_u32..4, 1_u32..4),
    ) {
        let mut graph = Graph::default();
        for (at, (step, parents)) in jobs.iter().enumerate() {
            let reads = parents.iter().filter_map(|parent| parent.checked_rem(at)).collect();
            graph.add_job(StepId(*step), reads, [0]);
        }
        let forecast = workload(graph, &seconds).simulate(&cluster(nodes, cores));
        let work: f64 = jobs.iter().map(|job| seconds[job.0 as usize]).sum();
        let busy: f64 = forecast.steps.iter().map(|step| step.total()).sum();
        prop_assert!((busy - work).abs() < 1e-6);
        let path: f64 = forecast.critical_path.iter().map(|stretch| stretch.seconds).sum();
        let (shared, found) = (work / f64::from(nodes * cores), forecast.seconds);
        prop_assert!((path.max(shared) - 1e-6..path + shared + 1e-6).contains(&found.expected));
        prop_assert!(found.low < found.expected && found.expected < found.high);
    }
}
