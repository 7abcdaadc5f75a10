//! A makespan with its range, from several replays of a workload.

use super::baseline::Platform;
use super::ranges::Estimate;
use super::replay::{Cluster, Draw, Followers, Replay, Replayed, Spent, normal};
use super::workload::Workload;
use levada_model::StepId;

/// Draws are cheap and replays are not. The draws are ranked by a rough makespan, and only some
/// evenly spaced ones are replayed.
const DRAWS: usize = 1000;
const MOST_REPLAYS: usize = 100;
/// With fewer, the ends of the range would be poorly placed, and only those ends are replayed.
const LEAST_REPLAYS: usize = 20;
/// So many jobs are replayed in all, at most, for the sake of the range.
const JOBS_AFFORDED: usize = 20_000;
/// The share of a step's doubt, as a variance, that it has in common with all others.
const IN_COMMON: f64 = 0.5;

pub struct Forecast {
    /// The makespan with every model at its expected value, and the 90% range about that.
    pub seconds: Estimate,
    /// The makespan by the simple model, in whole waves.
    pub baseline_seconds: f64,
    /// For each step, the sum over its activations.
    pub steps: Vec<Spent>,
    /// The longest chain of activations, with neighbours of one step taken together.
    pub critical_path: Vec<Stretch>,
    pub bottleneck: Option<Bottleneck>,
}

pub struct Stretch {
    pub step: StepId,
    pub activations: u64,
    pub seconds: f64,
}

pub struct Bottleneck {
    pub limit: Limit,
    /// The step that has the most part in it.
    pub step: StepId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    /// More slots would help.
    Slots,
    /// A chain of activations would take about as long on any number of slots.
    CriticalPath,
    /// Reading and writing take longer than computing.
    Storage,
    /// Fewer activations fit in memory than there are slots.
    Memory,
}

impl Workload {
    /// The same workload and cluster always give the same forecast.
    pub fn simulate(&self, cluster: &Cluster) -> Forecast {
        let followers = Followers::new(&self.graph);
        let replay = |draw: &Draw| Replay::run(self, cluster, &followers, draw);
        let slots = f64::from(cluster.nodes) * f64::from(cluster.cores);
        let draws = self.draws(slots);
        let (central, mut makespans) = std::thread::scope(|scope| {
            let halves = draws.chunks(draws.len().div_ceil(2));
            let makespans =
                |draws: &[Draw]| Vec::from_iter(draws.iter().map(|it| replay(it).seconds));
            let threads: Vec<_> = halves.map(|half| scope.spawn(move || makespans(half))).collect();
            let central = replay(&Draw { factors: vec![1.0; self.steps.len()], noise_seed: None });
            let ended = threads.into_iter().map(|thread| thread.join());
            let ended =
                ended.flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            (central, Vec::from_iter(ended))
        });
        makespans.sort_by(f64::total_cmp);
        let (tail, expected) = (makespans.len().saturating_sub(1) / 20, central.seconds);
        let (low, high) = (makespans[tail], makespans[makespans.len() - 1 - tail]);

        let mut steps = vec![Spent::default(); self.steps.len()];
        for (job, spent) in self.graph.jobs.iter().zip(&central.spent) {
            steps[job.step.index()] += *spent;
        }
        let critical_path = self.critical_path(&central);
        Forecast {
            seconds: Estimate { expected, low: low.min(expected), high: high.max(expected) },
            baseline_seconds: self.baseline_seconds(cluster),
            bottleneck: self.bottleneck(cluster, &central, &steps, &critical_path),
            steps,
            critical_path,
        }
    }

    /// The quickest first, by a rough makespan.
    pub(super) fn ranked_draws(&self, slots: f64) -> Vec<Draw> {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = |seed| {
            let common = IN_COMMON.sqrt() * normal(&mut random);
            let (mut rough, mut factors) = (0.0, Vec::new());
            for step in &self.steps {
                let off = common + (1.0 - IN_COMMON).sqrt() * normal(&mut random);
                let factor = (off * self.caution.adjust(step.doubt.shared)).exp();
                let side_by_side = (slots / f64::from(step.cpus)).min(step.activations as f64);
                rough += factor * step.seconds / side_by_side.max(1.0);
                factors.push(factor);
            }
            (rough, Draw { factors, noise_seed: Some(seed) })
        };
        let mut draws: Vec<_> = (0..DRAWS as u64).map(&mut draw).collect();
        draws.sort_by(|a, b| a.0.total_cmp(&b.0));
        draws.into_iter().map(|(_, draw)| draw).collect()
    }

    fn draws(&self, slots: f64) -> Vec<Draw> {
        let draws = self.ranked_draws(slots);
        let ranks = match (JOBS_AFFORDED / self.graph.jobs.len().max(1)).min(MOST_REPLAYS) {
            ..LEAST_REPLAYS => vec![DRAWS / 20, DRAWS - 1 - DRAWS / 20],
            count => (0..count).map(|at| (2 * at + 1) * DRAWS / (2 * count)).collect(),
        };
        let chosen = draws.into_iter().enumerate().filter(|(rank, _)| ranks.contains(rank));
        chosen.map(|(_, draw)| draw).collect()
    }

    fn baseline_seconds(&self, cluster: &Cluster) -> f64 {
        let Cluster { nodes, cores, calibration, speed, .. } = cluster;
        let (read_rate, write_rate) = (calibration.cold_read.peak(), calibration.write.peak());
        let platform = Platform { nodes: *nodes, cores: *cores, read_rate, write_rate };
        let phases: Vec<_> = self.plain_phases(*cores).into_iter().map(|it| it.1).collect();
        // The sum of no phases is -0.0.
        platform.in_whole_waves(&phases).abs() / speed
    }

    fn critical_path(&self, replayed: &Replayed) -> Vec<Stretch> {
        let (seconds, step) =
            (|job: usize| replayed.spent[job].total(), |job: usize| self.graph.jobs[job].step);
        let stretch = |jobs: &[usize]| Stretch {
            step: step(jobs[0]),
            activations: jobs.len() as u64,
            seconds: jobs.iter().copied().map(seconds).sum(),
        };
        let path = self.graph.longest_path(seconds);
        path.chunk_by(|&a, &b| step(a) == step(b)).map(stretch).collect()
    }

    fn bottleneck(
        &self,
        cluster: &Cluster,
        replayed: &Replayed,
        spent: &[Spent],
        path: &[Stretch],
    ) -> Option<Bottleneck> {
        // How many of a step's activations one node has cores for, and how many it has memory for.
        let room = |step: usize| {
            let load = &self.steps[step];
            let memory = load.memory().max(1);
            (u64::from(cluster.cores / load.cpus).max(1), (cluster.memory / memory).max(1))
        };
        let crowded = |step: usize| {
            let at_once = room(step).0.min(room(step).1) as f64 * f64::from(cluster.nodes);
            spent[step].total() / at_once
        };
        let crowded: Vec<_> = (0..spent.len()).map(crowded).collect();
        let mut chained = vec![0.0; spent.len()];
        path.iter().for_each(|stretch| chained[stretch.step.index()] += stretch.seconds);
        let sum = |shares: &[f64]| shares.iter().sum::<f64>();
        let is_chain = sum(&chained) >= sum(&crowded);
        let shares = if is_chain { chained } else { crowded };
        let step = (0..shares.len()).max_by(|&a, &b| shares[a].total_cmp(&shares[b]));
        let step = step.filter(|&step| shares[step] > 0.0)?;
        let limit = match () {
            _ if replayed.storing_seconds > sum(&shares) => Limit::Storage,
            _ if 2.0 * spent[step].compute < spent[step].total() => Limit::Storage,
            _ if is_chain => Limit::CriticalPath,
            _ if room(step).1 < room(step).0 => Limit::Memory,
            _ => Limit::Slots,
        };
        Some(Bottleneck { limit, step: StepId(step as u32) })
    }
}
