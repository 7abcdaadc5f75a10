//! A workload as phases for a plan, and the check of that plan in simulation.

use super::replay::{Cluster, Followers, Replay};
use super::workload::{StepLoad, Workload};
use crate::allocation::{Billing, Outcome, Phase};
use crate::calibration::{Clients, Io, cached_share};
use levada_model::fleet::Capacity;
use levada_model::schedule::Schedule;
use std::collections::BTreeMap;

/// Steps whose numbers of activations differ by this factor call for different numbers of nodes.
const WIDER: u64 = 8;
/// So many jobs are replayed for one check, at most, or else only the two draws that it reports.
const JOBS_AFFORDED: usize = 20_000;
const REPLAYS: std::ops::RangeInclusive<usize> = 11..=41;

/// A step's mean job, and how it depends on earlier steps.
#[derive(Clone, Default)]
struct Profile {
    compute: f64,
    longest_compute: f64,
    /// As far as it counts in the job's time.
    io: Io,
    /// Each with whether a job needs a whole collection from it.
    feeders: BTreeMap<usize, bool>,
    phase: usize,
}

impl Workload {
    /// With their times on up to `cluster.nodes` nodes. Steps that hand documents on share a phase.
    pub fn phases(&self, cluster: &Cluster, most: usize) -> Vec<Phase> {
        let mut profiles = self.profiles();
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for step in (0..profiles.len()).filter(|&step| self.steps[step].activations > 0) {
            let after = |(&feeder, &is_collected): (&usize, &bool)| {
                let counts = [feeder, step].map(|at| self.steps[at].activations);
                let (few, many) = (counts[0].min(counts[1]), counts[0].max(counts[1]));
                let is_barrier = is_collected || many >= WIDER * few || few == 1;
                profiles[feeder].phase + usize::from(is_barrier && many > 1)
            };
            let phase = profiles[step].feeders.iter().map(after).max().unwrap_or(0).min(most - 1);
            profiles[step].phase = phase;
            members.entry(phase).or_default().push(step);
        }
        let phase = |steps: Vec<usize>| Phase {
            steps: steps.iter().map(|&step| self.steps[step].name.clone()).collect(),
            activations: steps.iter().map(|&step| self.steps[step].activations).sum(),
            seconds: (1..=cluster.nodes)
                .map(|nodes| self.phase_seconds(&steps, &profiles, cluster, nodes))
                .collect(),
        };
        members.into_values().map(phase).collect()
    }

    fn profiles(&self) -> Vec<Profile> {
        let (graph, mut profiles) = (&self.graph, vec![Profile::default(); self.steps.len()]);
        let mut collections_seen = rustc_hash::FxHashSet::default();
        for (job, cost) in graph.jobs.iter().zip(&self.costs) {
            let (step, profile) = (job.step.index(), &mut profiles[job.step.index()]);
            let share = 1.0 / self.steps[step].activations as f64;
            profile.compute += cost.compute * share;
            profile.longest_compute = profile.longest_compute.max(cost.compute);
            profile.io.read_bytes += cost.io.read_bytes * cost.io_share * share;
            profile.io.written_bytes += cost.io.written_bytes * cost.io_share * share;
            profile.io.operations += cost.io.operations * cost.io_share * share;
            for &read in &job.reads {
                let members = &graph.files[read].members[..];
                let is_new = !members.is_empty() && collections_seen.insert((step, read));
                let files = members.iter().filter(|_| is_new).chain([&read]);
                let makers = files.filter_map(|&file| graph.files[file].maker);
                // What a loop feeds back stays within its phases.
                for feeder in makers.map(|it| graph.jobs[it].step.index()).filter(|&it| it < step) {
                    *profile.feeders.entry(feeder).or_default() |= is_new;
                }
            }
        }
        profiles
    }

    /// The longest of the work spread over all slots, one step's whole waves, and a chain of jobs.
    fn phase_seconds(
        &self,
        steps: &[usize],
        profiles: &[Profile],
        cluster: &Cluster,
        nodes: u32,
    ) -> f64 {
        let (mut work, mut longest, mut chains) = (0.0, 0.0_f64, BTreeMap::new());
        for &step in steps {
            let (load, profile) = (&self.steps[step], &profiles[step]);
            let (slots, io) = io_seconds(load, profile, cluster, nodes);
            let handover = self.overhead.handover(levada_model::StepId(step as u32));
            let each = profile.compute / cluster.speed + io + handover;
            work += load.activations as f64 * each / slots as f64;
            let before = profile.feeders.keys().filter_map(|feeder| chains.get(feeder).copied());
            let chain = before.fold(0.0, f64::max) + each;
            chains.insert(step, chain);
            let waves = load.activations.div_ceil(slots) as f64 * each;
            longest = longest.max(waves).max(chain).max(profile.longest_compute / cluster.speed);
        }
        longest.max(work)
    }

    /// The median and the 90th percentile of a schedule's time, and of its billed seconds.
    pub fn rehearse(
        &self,
        cluster: &Cluster,
        schedule: Schedule,
        billing: &Billing,
    ) -> [Outcome; 2] {
        let followers = Followers::new(&self.graph);
        let draws = self.ranked_draws(f64::from(schedule.most_nodes()) * f64::from(cluster.cores));
        let shares = match (JOBS_AFFORDED / self.graph.jobs.len().max(1)).min(*REPLAYS.end()) {
            count if count < *REPLAYS.start() => vec![0.5, 0.9],
            count => (0..count).map(|at| (at as f64 + 0.5) / count as f64).collect(),
        };
        let outcome = |share: &f64| {
            let draw = &draws[(share * draws.len() as f64) as usize];
            let replayed = Replay::follow(self, cluster, &followers, draw, Some(&schedule));
            (replayed.seconds, replayed.leases.iter().map(|&it| billing.billed(it)).sum::<f64>())
        };
        let (mut times, mut bills): (Vec<_>, Vec<_>) = shares.iter().map(outcome).unzip();
        times.sort_by(f64::total_cmp);
        bills.sort_by(f64::total_cmp);
        [0.5, 0.9].map(|wanted| {
            let at = shares.partition_point(|&share| share < wanted).min(shares.len() - 1);
            Outcome { seconds: times[at], cost: bills[at] }
        })
    }
}

/// The step's slots on so many nodes, and the I/O of one job when all of them are busy.
fn io_seconds(load: &StepLoad, profile: &Profile, cluster: &Cluster, nodes: u32) -> (u64, f64) {
    let memory = load.memory();
    let needs = Capacity { cpus: load.cpus, memory, gpus: 0 };
    let slots = cluster.capacity().room_for(needs).max(1) * u64::from(nodes);
    let (in_all, nodes) = (slots.min(load.activations) as f64, f64::from(nodes));
    let (calibration, jobs) = (&cluster.calibration, load.activations as f64 / nodes);
    // A job goes to where its input was just made. A collection's members lie on all nodes.
    let (locality, passed) = match profile.feeders.values().max() {
        None => (0.0, 0.0),
        Some(false) => (1.0, profile.io.read_bytes * in_all / nodes),
        Some(true) => (1.0 / nodes, profile.io.read_bytes * jobs),
    };
    let io = Io {
        cached_share: cached_share(locality, calibration.cache_bytes as f64, passed),
        flushed_share: calibration.flushed_share(profile.io.written_bytes * jobs),
        ..profile.io
    };
    (slots, calibration.io_time(io, Clients { on_node: (in_all / nodes).ceil(), in_all }).total())
}
