//! The assumed costs here dwarf the measured ones, so the machine's speed does not matter.

use levada_sim::scale::{Costs, Limit, Outcome, Trial};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const FREE: Duration = Duration::ZERO;
const NO_COSTS: Costs =
    Costs { message: FREE, activation: FREE, latency: FREE, commit: FREE, record: FREE };

/// At best, one activation a second.
fn expect(costs: Costs, expected: f64) -> Limit {
    let Outcome { share, limit, .. } =
        Trial { workers: 5, cores: 2, each: 10 * SECOND, costs }.run();
    assert!((share - expected).abs() < 0.02, "{share} is not {expected}");
    limit
}

#[test]
fn the_share_is_what_the_bottleneck_allows() {
    assert_eq!(expect(Costs { message: 2 * SECOND, ..NO_COSTS }, 0.25), Limit::Coordinator);
    assert_eq!(expect(Costs { record: 2 * SECOND, ..NO_COSTS }, 0.5), Limit::Database);
    assert_eq!(expect(Costs { latency: 5 * SECOND, ..NO_COSTS }, 0.5), Limit::Waiting);
}
