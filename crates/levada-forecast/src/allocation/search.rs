//! The allocations that no other beats in both time and cost.

use super::{Allocation, Billing, Outcome, Phase};

/// About so many phases are priced in a search. Within that, it tries every allocation.
const EFFORT: usize = 400_000;
const MOST_COUNTS: usize = 64;
const LEAST_KEPT: usize = 8;

/// The fastest first. Paid time carries over between phases, so whole allocations are priced.
pub fn by_phase(phases: &[Phase], billing: &Billing) -> Vec<Allocation> {
    let share = EFFORT / phases.len().max(1).pow(2);
    let mut partial = vec![Allocation::default()];
    for phase in phases {
        let counts = thinned(useful_counts(phase), MOST_COUNTS);
        let room = (share / counts.len()).max(LEAST_KEPT);
        if partial.len() > room {
            partial = thinned(unbeaten(partial, outcome), room);
        }
        let extended = |before: &Allocation, count| [&before.nodes[..], &[count]].concat();
        let all =
            partial.iter().flat_map(|it| counts.iter().map(move |&count| extended(it, count)));
        partial = all.map(|nodes| billing.price(phases, nodes)).collect();
    }
    partial.extend(fixed_sizes(phases, billing));
    unbeaten(partial, outcome)
}

/// The same, of those that keep one number of nodes throughout.
pub fn fixed_sizes(phases: &[Phase], billing: &Billing) -> Vec<Allocation> {
    let mut counts = Vec::from_iter(phases.iter().flat_map(useful_counts));
    counts.sort_unstable();
    counts.dedup();
    unbeaten(counts.into_iter().map(|count| billing.price_fixed(phases, count)).collect(), outcome)
}

fn outcome(allocation: &Allocation) -> Outcome {
    Outcome { seconds: allocation.seconds, cost: allocation.billed_seconds }
}

/// The fastest first, and each cheaper than all before it. Of equals, the first stays.
pub fn unbeaten<T>(mut all: Vec<T>, outcome: impl Fn(&T) -> Outcome) -> Vec<T> {
    all.sort_by(|a, b| {
        let (a, b) = (outcome(a), outcome(b));
        a.seconds.total_cmp(&b.seconds).then(a.cost.total_cmp(&b.cost))
    });
    let mut least = f64::INFINITY;
    all.retain(|it| {
        let cost = outcome(it).cost;
        // Not for a difference that only rounding has made.
        let is_cheaper = cost < least * (1.0 - 1e-9);
        least = if is_cheaper { cost } else { least };
        is_cheaper
    });
    all
}

/// Those that make the phase shorter than any smaller count does.
fn useful_counts(phase: &Phase) -> Vec<u32> {
    let mut shortest = f64::INFINITY;
    let mut is_shorter = |seconds: f64| {
        let is_shorter = seconds < shortest * (1.0 - 1e-6);
        shortest = if is_shorter { seconds } else { shortest };
        is_shorter
    };
    (1..).zip(&phase.seconds).filter(|&(_, &it)| is_shorter(it)).map(|(count, _)| count).collect()
}

/// With both ends, and denser toward the start: a node more matters most where there are few.
fn thinned<T>(all: Vec<T>, most: usize) -> Vec<T> {
    if all.len() <= most {
        return all;
    }
    let last = all.len() - 1;
    let place = |at: usize| at + (last + 1 - most) * at * at / ((most - 1) * (most - 1));
    let mut places = (0..most).map(place).peekable();
    let kept = all.into_iter().enumerate().filter(|(at, _)| places.next_if_eq(at).is_some());
    kept.map(|(_, it)| it).collect()
}
