//! Where one coordinator and one database stop keeping workers busy.

mod trial;
mod workload;

use std::time::Duration;

pub use trial::{Limit, Outcome, Trial};

const WORKERS: [u32; 4] = [10, 100, 1_000, 10_000];
const CORES: u32 = 16;
const MILLIS: [u64; 6] = [1, 10, 100, 1_000, 10_000, 100_000];

/// What is assumed. The time that the core itself takes is measured.
#[derive(Clone, Copy, Debug)]
pub struct Costs {
    /// The coordinator's time to send one task, or to receive one report.
    pub message: Duration,
    /// Its time to encode, decode and journal one activation.
    pub activation: Duration,
    /// From the coordinator to a worker, or back.
    pub latency: Duration,
    /// The database's time for a commit, and for each record in it.
    pub commit: Duration,
    pub record: Duration,
}

impl Default for Costs {
    fn default() -> Self {
        let [message, activation, latency, commit, record] =
            [10, 3, 200, 5_000, 1].map(Duration::from_micros);
        Self { message, activation, latency, commit, record }
    }
}

/// The lines of a Markdown table, each worked out when it is asked for.
pub fn table(costs: Costs) -> impl Iterator<Item = String> {
    let Costs { message, activation, latency, commit, record } = costs;
    let head = [
        format!(
            "Share of the ideal rate with workers of {CORES} cores, and below 95% the activations \
             a second and what limits them."
        ),
        format!(
            "Assumed: {message:?} a message, {activation:?} an activation, {latency:?} each way, \
             {commit:?} a commit and {record:?} a record.\n"
        ),
        format!("| activation | {} |", WORKERS.map(|it| format!("{it} workers")).join(" | ")),
        format!("| ---: |{}", " ---: |".repeat(WORKERS.len())),
    ];
    head.into_iter().chain(MILLIS.into_iter().map(move |millis| {
        let each = Duration::from_millis(millis);
        let cells = WORKERS.map(|workers| cell(Trial { workers, cores: CORES, each, costs }.run()));
        format!("| {each:?} | {} |", cells.join(" | "))
    }))
}

fn cell(Outcome { share, rate, limit }: Outcome) -> String {
    let percent = format!("{:.*}%", usize::from(share < 0.095), share * 100.0);
    let limit = match limit {
        _ if share >= 0.95 => return percent,
        Limit::Coordinator => "coordinator",
        Limit::Database => "database",
        Limit::Waiting => "waiting",
    };
    format!("{percent} ({:.0}k, {limit})", rate / 1e3)
}
