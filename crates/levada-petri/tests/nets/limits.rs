//! Nets that are stiff, slow to mix, unbounded or too large.

use crate::{ask, assert_near, net};
use levada_petri::{Bound, Method, Net, Prover, Transition, Value};

const LIMIT: usize = Prover::DEFAULT_LIMIT;

/// Each of `count` switches goes on at rate 1, and off at the given rate.
fn switches(count: usize, off_rate: f64) -> Net {
    let mut net = Net::new("switches");
    for at in 0..count {
        let (off, on) = (net.add_place(format!("off{at}"), 1), net.add_place(format!("on{at}"), 0));
        net.add_transition(Transition::timed(format!("up{at}"), 1.0, [(off, 1)], [(on, 1)]));
        net.add_transition(Transition::timed(format!("down{at}"), off_rate, [(on, 1)], [(off, 1)]));
    }
    net
}

#[test]
fn rates_far_apart_lose_no_digits() {
    let stiff = net(
        &[1, 0, 0, 0],
        &[
            (1e9, &[(0, 1)], &[(1, 1)]),
            (1e9, &[(1, 1)], &[(0, 1)]),
            (1e-9, &[(0, 1)], &[(2, 1)]),
            (3e-9, &[(1, 1)], &[(3, 1)]),
        ],
    );
    assert_near(ask(&stiff, "P(F p2)", LIMIT).value, 0.25, "stiff");
    assert_near(ask(&stiff, "T(dead)", LIMIT).value, 5e8, "stiff");
    assert_eq!(ask(&stiff, "P(F dead) = 1", LIMIT).value, Value::Truth(true));
}

#[test]
fn a_long_random_walk_is_exact() {
    let walk = net(&[0, 20_000], &[(1.0, &[(1, 1)], &[(0, 1)]), (1.0, &[(0, 1)], &[(1, 1)])]);
    assert_near(ask(&walk, "T(p1 = 0)", LIMIT).value, 20_000.0 * 20_001.0 / 2.0, "walk");
}

#[test]
fn a_large_component_is_solved_by_iteration() {
    let all_on: Vec<_> = (0..13).map(|at| format!("on{at}")).collect();
    // By symmetry it is a walk on the number of switches that are on.
    let step = |before: &mut f64, on: i32| {
        *before = (1.0 + f64::from(on) * *before) / f64::from(13 - on);
        Some(*before)
    };
    let found = ask(&switches(13, 1.0), &format!("T({})", all_on.join(" & ")), LIMIT);
    assert_near(found.value, (0..13).scan(0.0, step).sum(), "switches");
}

#[test]
fn a_very_long_time_bound_stops_at_the_limit_value() {
    let race = net(&[1, 0, 0], &[(3.0, &[(0, 1)], &[(1, 1)]), (1.0, &[(0, 1)], &[(2, 1)])]);
    assert_near(ask(&race, "P(F<=1e15 p1)", LIMIT).value, 0.75, "race");
    assert_eq!(ask(&race, "P(F<=0 p1)", LIMIT).value, Value::Number(0.0));
}

#[test]
fn an_endless_queue_is_live_and_has_exact_answers() {
    let queue = net(&[1], &[(1.0, &[], &[(0, 1)]), (2.0, &[(0, 1)], &[])]);
    let found = Prover::new(&queue, LIMIT).properties();
    assert!(matches!(found.bound, Bound::Unbounded { .. }));
    assert_eq!(
        (found.markings, found.deadlock.holds, found.live.holds),
        (None, Some(false), Some(true))
    );
    assert_near(ask(&queue, "T(!p0)", LIMIT).value, 1.0, "the busy period");
    assert_eq!(ask(&queue, "[*] false", 2000).value, Value::Truth(true));
    assert_eq!(ask(&queue, "P(F dead)", 2000).value, Value::Number(0.0));
    assert_eq!(ask(&queue, "T(dead)", 2000).value, Value::Number(f64::INFINITY));
}

#[test]
fn past_the_limit_it_simulates_or_does_not_know() {
    let net = switches(30, 0.0);
    let found = Prover::new(&net, 2000).properties();
    assert_eq!(
        (found.markings, found.deadlock.holds, found.bound),
        (None, None, Bound::AtLeast(1))
    );
    let harmonic: f64 = (1..=30).map(|n| 1.0 / f64::from(n)).sum();
    for (query, truth) in
        [("T(dead)", harmonic), ("P(F<=4 dead)", (1.0 - (-4.0_f64).exp()).powi(30))]
    {
        let answer = ask(&net, query, 2000);
        let (low, high) = answer.interval.unwrap();
        assert!(
            answer.method == Method::Simulated && low < truth && truth < high && high < low * 1.02
        );
    }
    assert_near(ask(&net, "P(<up0> true)", 2000).value, 1.0 / 30.0, "the next firing");
    assert_eq!(ask(&net, "<*> on0", 2000).value, Value::Truth(true));
    assert_eq!(ask(&net, "[*] on0", 2000).value, Value::Unknown);
}
