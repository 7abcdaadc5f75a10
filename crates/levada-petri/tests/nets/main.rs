//! Seeded comparisons with plain reference computations, and cases with known answers.

#![allow(clippy::unwrap_used)]

mod dags;
mod flows;
mod limits;
mod random_nets;
mod reading;
mod reference;

use levada_petri::{Answer, Net, Prover, Query, Transition, Value};

type Arcs<'a> = &'a [(usize, u32)];

/// Places are `p0`, `p1`, … and transitions `t0`, `t1`, ….
fn net(tokens: &[u32], transitions: &[(f64, Arcs, Arcs)]) -> Net {
    let mut net = Net::new("test");
    tokens.iter().enumerate().for_each(|(at, &tokens)| _ = net.add_place(format!("p{at}"), tokens));
    for (at, &(rate, inputs, outputs)) in transitions.iter().enumerate() {
        net.add_transition(Transition::timed(
            format!("t{at}"),
            rate,
            inputs.to_vec(),
            outputs.to_vec(),
        ));
    }
    net
}

fn ask(net: &Net, query: &str, limit: usize) -> Answer {
    Prover::new(net, limit).answer(&Query::parse(query, net).unwrap())
}

#[track_caller]
fn assert_near(found: Value, expected: f64, context: &str) {
    let Value::Number(found) = found else { panic!("{context}: {found:?} is no number") };
    let is_near = expected.is_finite() && (found - expected).abs() <= 1e-7 * expected + 1e-13;
    assert!(found == expected || is_near, "{context}: {found} is not {expected}");
}
