use crate::reference::{fire, replay};
use crate::{ask, assert_near};
use fastrand::Rng;
use levada_petri::flow::{Attempt, Condition, Flow, Loop, Need, Step};
use levada_petri::{Method, Prover, Query, Value};

const LIMIT: usize = 100_000;

fn step(name: &str, needs: &[usize], succeeds: f64, fails: f64) -> Step {
    let needs = needs.iter().map(|&step| Need { step, ..Need::default() }).collect();
    Step {
        name: name.into(),
        needs,
        attempts: vec![Attempt { succeeds, fails, quits: 0.0 }],
        ..Step::default()
    }
}

fn random_dag(random: &mut Rng) -> Flow {
    let step = |at: usize| {
        let needs: Vec<_> = (0..at).filter(|_| random.u8(..3) == 0).collect();
        let attempt = |_| {
            let rates = [
                (1.0, 0.0, 0.0),
                (2.0, 1.0, 0.0),
                (0.5, 3.0, 1.0),
                (1.0, 0.25, 0.0),
                (0.0, 1.0, 0.0),
            ];
            let (succeeds, fails, quits) = rates[random.usize(..5)];
            Attempt { succeeds, fails, quits }
        };
        Step {
            attempts: (0..1 + at % 2).map(attempt).collect(),
            ..step(&format!("s{at}"), &needs, 0.0, 0.0)
        }
    };
    Flow { steps: (0..5).map(step).collect(), ..Flow::default() }
}

#[test]
fn closed_forms_agree_with_the_markings() {
    for seed in 0..150 {
        let mut random = Rng::with_seed(seed);
        let flow = random_dag(&mut random).net();
        let (net, prover) = (flow.net(), Prover::new(flow.net(), LIMIT));
        let (closed, explored) = (flow.properties(LIMIT), prover.properties());
        assert_eq!(
            (closed.markings, closed.dead_markings),
            (explored.markings, explored.dead_markings)
        );
        assert_eq!(closed.never_enabled, explored.never_enabled, "{seed}");
        let [a, b, c] = [(); 3].map(|()| &net.places()[random.usize(..net.places().len())].name);
        for (text, is_closed) in [
            ("P(F (done_s4 | failed_s3 & done_s2))".into(), true),
            (format!("P(<*> ({a} & !{b} | {c}))"), true),
            (format!("[*] ({a} -> {b})"), true),
            (format!("P(F ({a} & !{b}))"), false),
            (format!("P(F<=2 {c})"), false),
            ("T(done_s3 | failed_s3 | failed_s0)".into(), false),
        ] {
            let query = Query::parse(&text, net).unwrap();
            let found = flow.answer(&query, LIMIT);
            assert!(!is_closed || found.method == Method::ClosedForm, "{text} in {seed}");
            match prover.answer(&query).value {
                Value::Number(expected) => {
                    assert_near(found.value, expected, &format!("{text} in {seed}"))
                }
                expected => assert_eq!(found.value, expected, "{text} in {seed}"),
            }
        }
        let pair = [(); 2].map(|()| random.usize(..net.transitions().len()));
        let parallel = flow.parallel(pair[0], pair[1], LIMIT);
        assert_eq!(parallel.holds, prover.parallel(pair[0], pair[1]).holds, "{seed}");
        assert!(
            parallel.witness.iter().all(|way| pair.iter().all(|&it| fire(
                net,
                &replay(net, way),
                it
            )
            .is_some()))
        );
    }
}

#[test]
fn every_step_of_any_workflow_ends() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let mut flow = random_dag(&mut random);
        flow.loops.push(Loop { closer: 3, ends: 0.5, most_rounds: 2, within: None });
        flow.loops.push(Loop {
            closer: 1,
            ends: 0.5,
            most_rounds: 1 + seed as u32 % 3,
            within: Some(0),
        });
        for (step, in_loop) in flow.steps.iter_mut().zip([None, Some(1), Some(0), Some(0), None]) {
            (step.in_loop, step.may_fail) = (in_loop, random.bool());
            step.condition =
                if random.u8(..3) == 0 { Condition::Chance(0.5) } else { Condition::Always };
            step.needs
                .iter_mut()
                .for_each(|it| (it.takes_skip, it.takes_failure) = (random.bool(), random.bool()));
        }
        let needs = step("", &[0, 1], 0.0, 0.0).needs;
        flow.steps[2] = Step {
            name: "or".into(),
            needs,
            takes_first: true,
            in_loop: Some(0),
            ..Step::default()
        };
        let flow = flow.net();
        let found = flow.properties(LIMIT);
        assert!(found.markings.is_some() && found.deadlock.holds == Some(false), "{seed}");
        assert_eq!(ask(flow.net(), "P(F dead)", LIMIT).value, Value::Number(1.0), "{seed}");
    }
}

#[test]
fn an_or_join_takes_the_first_success() {
    let either =
        Step { takes_first: true, attempts: Vec::new(), ..step("either", &[0, 1], 0.0, 0.0) };
    let steps =
        vec![step("a", &[], 1.0, 1.0), step("b", &[], 3.0, 1.0), either, step("c", &[2], 1.0, 0.0)];
    let flow = Flow { steps, ..Flow::default() }.net();
    assert_near(ask(flow.net(), "P(F done_c)", LIMIT).value, 1.0 - 0.5 * 0.25, "either");
    let neither = (1.0 - 0.5 * (1.0 - (-2.0_f64).exp())) * (1.0 - 0.75 * (1.0 - (-4.0_f64).exp()));
    assert_near(ask(flow.net(), "P(F<=1 done_either)", LIMIT).value, 1.0 - neither, "in time");
}

#[test]
fn a_loop_repeats_up_to_its_last_round() {
    let steps =
        vec![Step { in_loop: Some(0), ..step("a", &[], 1.8, 0.2) }, step("b", &[0], 1.0, 0.0)];
    let loops = vec![Loop { closer: 0, ends: 0.5, most_rounds: 3, within: None }];
    let flow = Flow { steps, loops, ..Flow::default() }.net();
    let rounds = 1.0 + 0.45 + 0.45 * 0.45;
    assert_near(ask(flow.net(), "P(F done_b)", LIMIT).value, 0.45 * rounds, "loop");
    assert_near(ask(flow.net(), "T(done_a | failed_a)", LIMIT).value, 0.5 * rounds, "loop");
}
