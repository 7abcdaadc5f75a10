use fastrand::Rng;
use levada_petri::dag::Dag;
use std::collections::BTreeSet;

/// With each node's chance of failing, and of inheriting a failure.
fn random_dag(seed: u64, size: u32, scale: f64) -> (Dag, Vec<f64>, Vec<f64>) {
    let (mut random, mut dag) = (Rng::with_seed(seed), Dag::default());
    let (mut own, mut inherited, mut sets) =
        (Vec::<f64>::new(), Vec::new(), Vec::<BTreeSet<u32>>::new());
    for node in 0..size {
        let parents: Vec<_> = (0..random.u32(..=node.min(3)))
            .map(|_| random.u32(node.saturating_sub(30)..node))
            .collect();
        let above = parents.iter().flat_map(|&up| sets[up as usize].iter().copied().chain([up]));
        let above: BTreeSet<_> = above.collect();
        inherited.push(1.0 - above.iter().map(|&up| 1.0 - own[up as usize]).product::<f64>());
        own.push(if random.u8(..4) == 0 { 0.0 } else { (random.f64() * scale).min(1.0) });
        sets.push(above);
        dag.add(parents);
    }
    (dag, own, inherited)
}

#[test]
fn both_exact_methods_count_each_ancestor_once() {
    for seed in 0..30 {
        let (dag, own, inherited) = random_dag(seed, 150, [0.02, 1.05][seed as usize % 2]);
        assert!(dag.risks(&own).is_exact);
        for risks in [dag.risks(&own), dag.risks_within(&own, 400)].iter().filter(|it| it.is_exact)
        {
            for (node, at) in (0..150).zip(0..) {
                assert!((risks.inherited(node) - inherited[at]).abs() < 1e-12, "{seed}");
                assert!((risks.root_cause(node) - (1.0 - inherited[at]) * own[at]).abs() < 1e-12);
                assert!((risks.total(node) - risks.root_cause(node) - inherited[at]).abs() < 1e-12);
            }
            let succeeds: f64 = own.iter().map(|chance| 1.0 - chance).product();
            assert!((risks.run_fails() - (1.0 - succeeds)).abs() < 1e-12);
        }
    }
}

#[test]
fn the_sketch_is_near() {
    let (dag, own, inherited) = random_dag(1, 1000, 0.001);
    let risks = dag.risks_within(&own, 0);
    let errors = (0..)
        .zip(&inherited)
        .map(|(node, exact)| (risks.inherited(node) - exact).abs() / exact.max(1e-9));
    assert!(!risks.is_exact && errors.fold(0.0, f64::max) < 0.3);
}

#[test]
fn many_diamonds_under_one_gather_are_exact() {
    let mut dag = Dag::default();
    let diamond = |_| {
        let top = dag.add([]);
        let sides = [dag.add([top]), dag.add([top])];
        dag.add(sides)
    };
    let joins: Vec<_> = (0..50_000).map(diamond).collect();
    let last = dag.add(joins.clone());
    let risks = dag.risks(&vec![1e-6; dag.len()]);
    assert!(risks.is_exact);
    assert!((risks.inherited(joins[7]) - (1.0 - (1.0 - 1e-6_f64).powi(3))).abs() < 1e-14);
    assert!((risks.total(last) - risks.run_fails()).abs() < 1e-9);
}
