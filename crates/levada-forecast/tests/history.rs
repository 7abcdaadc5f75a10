//! The estimators and periods against values from statsmodels, SciPy and mpmath, and by property.

#![allow(clippy::unwrap_used)]

mod known;

use known::{assert_near, known, known_json, numbers};
use levada_forecast::history::arma::Arma;
use levada_forecast::history::mtbf::{self, Exposure, Spread};
use levada_forecast::history::{Analysis, exponential_mean, mean, weighted_mean};
use levada_forecast::period::Costs;
use levada_model::history::{Observation, Ring, Unit};
use serde_json::Value;

#[track_caller]
fn assert_is(found: impl Into<Option<f64>>, expected: &Value) {
    let found = found.into();
    assert_eq!(found.is_none(), expected.is_null(), "{found:?} is not {expected}");
    found.into_iter().for_each(|found| assert_near(found, expected.as_f64().unwrap()));
}

fn ended(value: f64) -> Observation {
    Observation { time: 0, value, censored: false }
}

fn censored(value: f64) -> Observation {
    Observation { censored: true, ..ended(value) }
}

fn ring_of(unit: Unit, size: usize, all: impl IntoIterator<Item = Observation>) -> Ring {
    let mut ring = Ring::new(unit, size);
    all.into_iter().for_each(|it| ring.push(it));
    ring
}

/// Exponential, with the mean 1.
fn draws(mut seed: u64) -> impl Iterator<Item = f64> {
    std::iter::repeat_with(move || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        -(((seed >> 11) + 1) as f64 / (1_u64 << 53) as f64).ln()
    })
    .skip(2)
}

#[test]
fn the_known_ring_and_means() {
    let Some(known) = known_json("history.json") else { return };
    let known = &known["ring"];
    let size = known["N"].as_u64().unwrap() as usize;
    let ring = ring_of(Unit::Number, size, numbers(&known["appended"]).into_iter().map(ended));
    let slots = Vec::from_iter(ring.slots().iter().map(|it| it.value));
    assert_eq!(slots, numbers(&known["slots_1_to_N"]));
    assert_eq!(known["last"], ring.last());
    let values = ring.values();
    assert_eq!(values, numbers(&known["oldest_first"]));
    assert_is(mean(&values), &known["mean"]);
    assert_is(weighted_mean(&values), &known["weighted_mean_linear"]);
    let rho = known["rho"].as_f64().unwrap();
    assert_is(exponential_mean(&values, rho), &known["weighted_mean_exponential"]);
}

#[test]
fn the_known_mtbfs() {
    let Some(known) = known_json("history.json") else { return };
    for case in known["mtbf"].as_array().unwrap() {
        let failed = numbers(&case["ended_by_failure"]).into_iter().map(ended);
        let all = failed.chain(numbers(&case["censored"]).into_iter().map(censored));
        let analysis = Analysis::of(&ring_of(Unit::Uptime, 16, all), &Analysis::default());
        assert_is(analysis.mtbf, &case["mtbf"]);
        assert_is(analysis.mtbf_low, &case["ci90"][0]);
        assert_is(analysis.mtbf_high, &case["ci90"][1]);
        let prior = case["prior_mtbf"].as_f64().unwrap();
        assert_is(analysis.exposure.unwrap().mtbf_with_prior(prior), &case["mtbf_with_prior"]);
    }
    let job = &known["job_mtbf"];
    assert_is(mtbf::of_job(numbers(&job["node_mtbf"])), &job["job_mtbf"]);
}

#[test]
fn the_known_arma_models() {
    let Some(known) = known_json("arma.json") else { return };
    for case in known.as_array().unwrap() {
        let (series, mle) = (numbers(&case["series"]), &case["mle"]);
        let given: Arma = serde_json::from_value(mle.clone()).unwrap();
        let likelihood = given.log_likelihood(&series);
        assert_is(likelihood, &mle["loglik"]);
        for (at, (next, error)) in given.forecast(&series, 5).into_iter().enumerate() {
            assert_is(next, &mle["forecast"][at]);
            assert_is(error, &mle["forecast_se"][at]);
        }
        let fitted = Arma::fit(&series, given.phi.len(), given.theta.len()).unwrap();
        assert!((fitted.log_likelihood(&series) - likelihood).abs() < 1e-3, "{fitted:?}");
        let parameters = |it: &Arma| [&[it.mu, it.sigma2][..], &it.phi, &it.theta].concat();
        let mut pairs = parameters(&fitted).into_iter().zip(parameters(&given));
        assert!(pairs.all(|(a, b)| (a - b).abs() < 1e-2), "{fitted:?} is not {given:?}");
        let half_aic = |it: &Arma| parameters(it).len() as f64 - it.log_likelihood(&series);
        assert!(half_aic(&Arma::best(&series).unwrap()) <= half_aic(&fitted));

        let Some(squares) = case.get("least_squares") else { continue };
        let (intercept, model) = Arma::least_squares(&series, given.phi.len()).unwrap();
        assert_is(intercept, &squares["intercept"]);
        model.phi.iter().enumerate().for_each(|(at, &it)| assert_is(it, &squares["phi"][at]));
        for (at, (next, _)) in model.forecast(&series, 5).into_iter().enumerate() {
            assert_is(next, &squares["forecast"][at]);
        }
    }
}

#[test]
fn the_known_periods() {
    let Some(known) = known("young-daly.csv") else { return };
    for line in known.lines().skip(1) {
        let row = Vec::from_iter(line.split(',').map(|cell| cell.parse::<f64>().unwrap()));
        let costs = Costs { checkpoint: row[0], mtbf: row[1], restart: row[2] };
        for (at, period) in [costs.young(), costs.daly(), costs.exact()].into_iter().enumerate() {
            assert_near(period, row[3 + at]);
            assert_near(costs.waste(period), row[6 + at]);
        }
        assert_near(costs.wall_time(360_000.0, costs.daly()), row[9]);
    }
}

#[test]
fn a_ring_holds_the_newest_in_order() {
    for (size, count) in (1..7_u32).flat_map(|size| (0..20).map(move |count| (size, count))) {
        let ring = ring_of(Unit::Number, size as usize, (0..count).map(f64::from).map(ended));
        let newest = (u32::saturating_sub(count, size)..count).map(f64::from);
        assert_eq!(ring.values(), Vec::from_iter(newest));
        assert_eq!(ring.slots().get(ring.last().wrapping_sub(1)), ring.newest());
    }
}

#[test]
fn quiet_times_push_out_no_failure() {
    let ring = ring_of(Unit::Uptime, 2, [ended(5.0)].into_iter().chain([censored(1.0); 100]));
    assert_eq!(Exposure::of(ring.slots()), Exposure { uptime: 105.0, failures: 1 });
}

#[test]
fn dalys_period_wastes_hardly_more_than_the_best() {
    for (checkpoint, mtbf) in draws(1).zip(draws(2)).take(300) {
        let costs = Costs { checkpoint, restart: checkpoint, mtbf: 1.0 + mtbf.powi(4) * 100.0 };
        let best = costs.waste(costs.exact());
        assert!((best - 1e-12..best + 0.002).contains(&costs.waste(costs.daly())), "{costs:?}");
    }
}

#[test]
fn few_or_constant_values_are_forecast_by_their_weighted_mean() {
    let forecast = |values: Vec<f64>| {
        Analysis::of(
            &ring_of(Unit::Seconds, 64, values.into_iter().map(ended)),
            &Default::default(),
        )
    };
    assert_eq!(forecast(vec![1.0, 4.0]).forecast, Some(3.0));
    let constant = forecast(vec![0.1; 40]);
    assert_near(constant.forecast.unwrap(), 0.1);
    assert_eq!(constant.arma, None);
    let seesaw = draws(3).enumerate().map(|(at, noise)| (at % 2 * 20) as f64 + noise).take(40);
    assert!(forecast(seesaw.collect()).forecast.unwrap() < 5.0);
}

#[test]
fn a_cost_that_jumps_is_soon_followed() {
    let mut ring = ring_of(Unit::Seconds, 256, draws(4).take(40).map(|it| ended(10.0 + it)));
    let mut analysis = Analysis::of(&ring, &Analysis::default());
    for noise in draws(5).take(4) {
        ring.push(ended(100.0 + noise));
        analysis = Analysis::of(&ring, &analysis);
    }
    assert!((70.0..130.0).contains(&analysis.forecast.unwrap()), "{analysis:?}");
}

#[test]
fn a_steady_rate_is_seldom_taken_to_have_changed_and_a_shift_is_followed() {
    let mut false_alarms = 0;
    for seed in 0..100 {
        let steady = Vec::from_iter(draws(seed).take(200).map(|it| ended(it * 1000.0)));
        false_alarms += u32::from(mtbf::current(&steady, 1000.0).has_changed);
        for after in [100.0, 10_000.0] {
            let shifted = draws(seed + 1000).take(50).map(|it| ended(it * after));
            let all = Vec::from_iter(steady.iter().copied().chain(shifted));
            let ratio = mtbf::current(&all, 1000.0).mtbf / after;
            assert!((0.33..3.0).contains(&ratio), "seed {seed}: {ratio}");
        }
    }
    assert!(false_alarms <= 5, "{false_alarms}");
}

#[test]
fn a_wrong_prior_is_set_aside_and_a_burst_is_not_a_rise() {
    assert_eq!(mtbf::current(&[], 500.0).mtbf, 500.0);
    assert_eq!(mtbf::current(&[ended(2.0); 3], mtbf::PRIOR).mtbf, 2.0);
    let burst = draws(5).take(50).map(|it| ended(it * 1000.0)).chain([ended(0.01); 6]);
    assert!(!mtbf::current(&Vec::from_iter(burst), 1000.0).has_changed);
}

#[test]
fn machines_count_as_different_only_if_their_pasts_say_so() {
    let past = |failures| Exposure { uptime: 100.0, failures };
    let alike = Spread::among([1, 2, 3, 2].map(past).into_iter());
    assert_eq!(alike.frailty(past(3)), 1.0);
    let unlike = Spread::among([0, 0, 0, 20].map(past).into_iter());
    assert!(unlike.frailty(past(0)) < 0.2 && unlike.frailty(past(20)) > 3.0);
}
