//! Times the failure probabilities of three graphs of N activations (default 1,000,000).

use levada_petri::dag::Dag;
use std::time::Instant;

fn main() {
    let size: u32 = std::env::args().nth(1).and_then(|n| n.parse().ok()).unwrap_or(1_000_000);
    let mut random = fastrand::Rng::with_seed(1);
    let (mut diamonds, mut tangle) = (Dag::default(), Dag::default());
    let diamond = |_| {
        let top = diamonds.add([]);
        let sides = [diamonds.add([top]), diamonds.add([top])];
        diamonds.add(sides)
    };
    let joins: Vec<_> = (0..size / 4).map(diamond).collect();
    diamonds.add(joins);
    for node in 0..size {
        tangle.add((0..node.min(3)).map(|_| random.u32(node.saturating_sub(10_000)..node)));
    }
    for (name, dag, one_in) in [
        ("diamonds and a gather, all risky", &diamonds, 1),
        ("three random parents, 1 in 500 risky", &tangle, 500),
        ("three random parents, all risky", &tangle, 1),
    ] {
        let own: Vec<_> =
            (0..dag.len()).map(|at| if at % one_in == 0 { 1e-6 } else { 0.0 }).collect();
        let start = Instant::now();
        let risks = dag.risks(&own);
        let how = if risks.is_exact { "exact" } else { "estimated" };
        println!(
            "{name}: {:.2?}, {how}; the run fails with {:.4}",
            start.elapsed(),
            risks.run_fails()
        );
    }
}
