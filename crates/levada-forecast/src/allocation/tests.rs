use super::*;

fn phases(jobs: &[(u64, f64)], most_nodes: u32) -> Vec<Phase> {
    let phase = |&(jobs, seconds)| Phase::in_waves(String::new(), jobs, seconds, 1, most_nodes);
    jobs.iter().map(phase).collect()
}

#[test]
fn a_node_is_kept_where_that_costs_no_more_than_starting_it_again() {
    let phases = phases(&[(3, 100.0), (1, 50.0), (3, 100.0)], 3);
    let price = |boot, granularity, minimum| {
        let it = Billing { boot, granularity, minimum }.price(&phases, vec![3, 1, 3]);
        (it.held[1], it.seconds, it.billed_seconds)
    };
    assert_eq!(price(0.0, 0.0, 0.0), (1, 250.0, 650.0));
    assert_eq!(price(40.0, 0.0, 0.0), (1, 290.0, 290.0 + 4.0 * 140.0));
    assert_eq!(price(60.0, 0.0, 0.0), (3, 310.0, 930.0));
    assert_eq!(price(0.0, 3600.0, 0.0), (3, 250.0, 10_800.0));
    assert_eq!(price(0.0, 0.0, 200.0), (3, 250.0, 750.0));
}

/// Tries every count for every phase, and every choice of keeping each node in each phase.
fn by_brute_force(phases: &[Phase], billing: &Billing, most: u32, deadline: f64) -> Option<f64> {
    let count = phases.len() as u32;
    let bill = |code: u32| {
        let nodes = Vec::from_iter((0..count).map(|at| 1 + code / most.pow(at) % most));
        let times = Vec::from_iter(phases.iter().zip(&nodes).map(|(it, &nodes)| it.on(nodes)));
        let of_node = |node: u32| {
            let present = |mask: u32| Vec::from_iter((0..count).map(|at| mask >> at & 1 == 1));
            let suffices = |it: &Vec<bool>| nodes.iter().zip(it).all(|(&n, &is)| is || n < node);
            let bill = |present: Vec<bool>| {
                let pairs = Vec::from_iter(present.into_iter().zip(&times));
                let leases = pairs.split(|(is, _)| !is).filter(|lease| !lease.is_empty());
                let lengths = leases.map(|lease| lease.iter().map(|it| it.1).sum::<f64>());
                lengths.map(|length| billing.billed(billing.boot + length)).sum::<f64>()
            };
            (0..1 << count).map(present).filter(suffices).map(bill).fold(f64::INFINITY, f64::min)
        };
        let is_in_time = billing.boot + times.iter().sum::<f64>() <= deadline;
        is_in_time.then(|| (1..=most).map(of_node).sum::<f64>())
    };
    (0..most.pow(count)).filter_map(bill).reduce(f64::min)
}

#[test]
fn the_search_finds_what_brute_force_does() {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..60 {
        let jobs = (0..4).map(|_| (random.u64(1..12), f64::from(random.u32(1..200))));
        let phases = phases(&Vec::from_iter(jobs), 4);
        let mut any = |choices: [f64; 3]| choices[random.usize(..3)];
        let (boot, granularity) = (any([0.0, 20.0, 90.0]), any([0.0, 60.0, 600.0]));
        let billing = Billing { boot, granularity, minimum: any([0.0, 0.0, 300.0]) };
        let deadline = billing.price_fixed(&phases, 2).seconds * any([0.6, 0.9, 1.3]);
        let (curve, goal) = (by_phase(&phases, &billing), Goal::Deadline(deadline));
        let outcome =
            |at: usize| Outcome { seconds: curve[at].seconds, cost: curve[at].billed_seconds };
        let chosen = choose(curve.len(), goal, outcome).map(outcome).filter(|&it| goal.is_met(it));
        assert_eq!(chosen.map(|it| it.cost), by_brute_force(&phases, &billing, 4, deadline));
    }
}

#[test]
fn a_large_search_is_never_worse_than_a_fixed_size() {
    let jobs = Vec::from_iter((0..12).map(|at| (if at % 2 == 0 { 9000 + at } else { 1 }, 50.0)));
    let (phases, billing) =
        (phases(&jobs, 500), Billing { boot: 30.0, granularity: 60.0, minimum: 0.0 });
    let curve = by_phase(&phases, &billing);
    assert_eq!(curve[0].seconds, billing.price_fixed(&phases, 500).seconds);
    for fixed in fixed_sizes(&phases, &billing) {
        let beats = |it: &Allocation| {
            it.seconds <= fixed.seconds && it.billed_seconds <= fixed.billed_seconds
        };
        assert!(curve.iter().any(beats));
    }
}
