//! One run of a workload through the real core, on a virtual clock.

mod leasing;
mod nodes;
mod readiness;
pub(super) mod surrogate;

pub use nodes::Cluster;
pub use readiness::Followers;

use super::workload::Workload;
use crate::calibration::{Clients, Io};
use crate::live::longest_path_first;
use leasing::Leasing;
use levada_core::{Core, Effect, Event, Machines, NoPast};
use levada_model::fleet::{Offer, WorkerId};
use levada_model::record::{Attempt, Output};
use levada_model::schedule::Schedule;
use levada_model::{InputId, Report, Task};
use nodes::Node;
use readiness::Readiness;
use std::collections::BTreeMap;
use std::time::Duration;

/// Keeps the clock from overflowing, whatever the models say.
const LONGEST_JOB: f64 = 1e10;

/// One way in which the models may be off.
pub struct Draw {
    /// For each step, the factor on all that it does.
    pub factors: Vec<f64>,
    /// Without one, no activation differs from its model.
    pub noise_seed: Option<u64>,
}

/// In seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spent {
    pub read: f64,
    pub compute: f64,
    pub write: f64,
    pub metadata: f64,
}

impl Spent {
    pub fn total(self) -> f64 {
        self.read + self.compute + self.write + self.metadata
    }
}

impl std::ops::AddAssign for Spent {
    fn add_assign(&mut self, more: Self) {
        self.read += more.read;
        self.compute += more.compute;
        self.write += more.write;
        self.metadata += more.metadata;
    }
}

pub struct Replayed {
    pub seconds: f64,
    /// The part of that in which all activations have ended, and the store and results are written.
    pub storing_seconds: f64,
    /// One for each job.
    pub spent: Vec<Spent>,
    /// Under a schedule, the seconds from asking for each node until it left.
    pub leases: Vec<f64>,
}

pub struct Replay<'a> {
    workload: &'a Workload,
    cluster: &'a Cluster,
    followers: &'a Followers,
    draw: &'a Draw,
    noise: Option<fastrand::Rng>,
    core: Core,
    now: Duration,
    nodes: Vec<Node>,
    leasing: Option<Leasing>,
    running: u32,
    /// By when they arrive.
    reports: BTreeMap<(Duration, u64), Report>,
    readiness: Readiness,
    /// For each step, how many jobs the core has yet to hear of.
    unreleased: Vec<u64>,
    /// When the store has synced all that was written so far.
    synced_at: f64,
    spent: Vec<Spent>,
}

impl<'a> Replay<'a> {
    pub fn run(
        workload: &'a Workload,
        cluster: &'a Cluster,
        followers: &'a Followers,
        draw: &'a Draw,
    ) -> Replayed {
        Self::follow(workload, cluster, followers, draw, None)
    }

    /// A schedule takes the place of the cluster's number of nodes.
    pub fn follow(
        workload: &'a Workload,
        cluster: &'a Cluster,
        followers: &'a Followers,
        draw: &'a Draw,
        schedule: Option<&Schedule>,
    ) -> Replayed {
        let capacity = cluster.capacity();
        let (machines, count) = match cluster.is_local {
            true => (Machines::Local(capacity), 1),
            false => (Machines::Fleet { largest: Some(capacity) }, cluster.nodes),
        };
        let count = if schedule.is_some() { 0 } else { count };
        let (readiness, ready) = followers.start();
        let mut replay = Self {
            workload,
            cluster,
            followers,
            draw,
            noise: draw.noise_seed.map(fastrand::Rng::with_seed),
            core: Core::new(surrogate::setup(workload, machines)),
            now: Duration::ZERO,
            nodes: (0..count).map(|_| Node::new(cluster, &workload.graph)).collect(),
            leasing: schedule.map(Leasing::new),
            running: 0,
            reports: BTreeMap::new(),
            readiness,
            unreleased: workload.steps.iter().map(|step| step.activations).collect(),
            synced_at: 0.0,
            spent: vec![Spent::default(); workload.graph.jobs.len()],
        };
        for node in (0..count).filter(|_| !cluster.is_local) {
            let offer = Offer { machine: node.to_string(), capacity, ..Offer::default() };
            replay.core.handle(Event::Joined(WorkerId(node), offer));
        }
        replay.advise();
        replay.release(ready);
        while replay.proceed() {}
        replay.conclude()
    }

    /// As a run does that has the same history.
    fn advise(&mut self) {
        let Workload { plan, steps, .. } = self.workload;
        for (step, load) in plan.step_ids().zip(steps) {
            if let Some(need) = load.memory_need {
                self.core.handle(Event::Learned(step, need));
            }
        }
        // Where time does not grow with size, the order of sizes makes no difference.
        let times = steps.iter().map(|it| (it.seconds / it.activations.max(1) as f64, true));
        let priorities = longest_path_first(plan, &Vec::from_iter(times));
        if let Some(priorities) =
            priorities.filter(|_| !self.cluster.is_local || self.cluster.cores > 1)
        {
            self.core.prioritise_as(plan, &priorities);
        }
    }

    /// Goes on to the next happening, if there is one.
    fn proceed(&mut self) -> bool {
        while self.core.advance(&mut NoPast) || self.staff() {}
        let started = self.core.effects().filter_map(|effect| match effect {
            Effect::Start(task) => Some(task),
            _ => None,
        });
        let mut nodes = Vec::new();
        for task in started {
            nodes.push(task.worker.0 as usize);
            self.nodes[task.worker.0 as usize].waiting.push_back(task);
        }
        self.start_waiting(&nodes);
        self.release_idle();
        let next_node = self.leasing.as_ref().and_then(|it| it.next_alarm(self.now));
        let alarm = next_node.into_iter().chain(self.core.next_alarm());
        let next_report = self.reports.keys().next().map(|&(time, _)| time);
        let Some(next) = next_report.into_iter().chain(alarm).min() else {
            return false;
        };
        self.now = self.now.max(next);
        self.core.handle(Event::Time(self.now));
        while let Some(due) = self.reports.first_entry().filter(|it| it.key().0 <= self.now) {
            let report = due.remove();
            self.finish(report);
        }
        true
    }

    /// What starts together is counted first, so that each of it meets the others at the store.
    fn start_waiting(&mut self, nodes: &[usize]) {
        let (mut starting, cores) = (Vec::new(), self.cluster.cores);
        for &at in nodes {
            let node = &mut self.nodes[at];
            while let Some(task) =
                node.waiting.pop_front_if(|it| node.busy_cores + it.cpus <= cores)
            {
                (node.busy_cores, node.running) = (node.busy_cores + task.cpus, node.running + 1);
                starting.push(task);
            }
        }
        self.running += starting.len() as u32;
        starting.into_iter().for_each(|task| self.start(task));
    }

    fn start(&mut self, task: Task) {
        let (mut attempts, mut seconds) = (Vec::new(), 0.0);
        for activation in &task.activations {
            if !attempts.is_empty() && seconds >= task.budget.as_secs_f64() {
                break;
            }
            let job = surrogate::job_of(activation);
            self.spent[job] = self.execute(job, task.worker.0 as usize);
            let own = self.spent[job].total().min(LONGEST_JOB);
            let written = self.workload.costs[job].io.written_bytes as u64;
            let result = Ok([Output::new("", surrogate::content(job, written))].into());
            let nanos = (own * 1e9) as u64;
            attempts.push(Attempt { started: 0, nanos, peak_memory: 0, log: None, result });
            seconds += own;
        }
        let seconds = Duration::from_secs_f64(seconds + self.workload.overhead.handover(task.step));
        let due = (self.now + seconds, task.id.0);
        self.reports.insert(due, Report { task, attempts, observed: Vec::new() });
    }

    fn execute(&mut self, at: usize, node: usize) -> Spent {
        let (Workload { graph, costs, steps, .. }, calibration) =
            (self.workload, &self.cluster.calibration);
        let (job, cost, node) = (&graph.jobs[at], costs[at], &mut self.nodes[node]);
        let cached: f64 = job.reads.iter().map(|&file| node.touch(graph, file) as f64).sum();
        job.writes.clone().for_each(|file| _ = node.touch(graph, file));
        // Writers wait for the disk only once they are far ahead of it.
        let unsynced =
            (self.synced_at - self.now.as_secs_f64()).max(0.0) * calibration.write.peak();
        let io = Io {
            cached_share: cached / cost.io.read_bytes.max(1.0),
            flushed_share: calibration.flushed_share(unsynced + cost.io.written_bytes),
            ..cost.io
        };
        let clients = Clients { on_node: node.running.into(), in_all: self.running.into() };
        let io = calibration.io_time(io, clients);
        let deviation = steps[job.step.index()].doubt.own;
        let noise = |random: &mut _| (deviation * normal(random) - deviation.powi(2) / 2.0).exp();
        let factor = self.draw.factors[job.step.index()] * self.noise.as_mut().map_or(1.0, noise);
        let share = cost.io_share * factor;
        Spent {
            read: io.read * share,
            compute: cost.compute * factor / self.cluster.speed,
            write: io.write * share,
            metadata: io.metadata * share,
        }
    }

    fn finish(&mut self, report: Report) {
        let (graph, at) = (&self.workload.graph, report.task.worker.0 as usize);
        self.nodes[at].busy_cores -= report.task.cpus;
        self.nodes[at].running -= 1;
        self.running -= 1;
        let (mut ready, mut written) = (Vec::new(), 0.0);
        for job in report.task.activations[..report.attempts.len()].iter().map(surrogate::job_of) {
            for file in graph.jobs[job].writes.clone() {
                self.followers.complete(file, &mut self.readiness, &mut ready);
            }
            written += self.workload.costs[job].io.written_bytes;
        }
        if self.workload.steps[report.task.step.index()].is_kept {
            self.sync(written * self.draw.factors[report.task.step.index()]);
        }
        self.core.handle(Event::Reported(report));
        self.release(ready);
        self.start_waiting(&[at]);
    }

    fn sync(&mut self, bytes: f64) {
        let calibration = &self.cluster.calibration;
        let rate =
            calibration.write.peak() * calibration.store_machines.min(self.nodes.len() as f64);
        self.synced_at = self.synced_at.max(self.now.as_secs_f64()) + bytes / rate;
    }

    fn release(&mut self, mut jobs: Vec<usize>) {
        let step = |job: &usize| self.workload.graph.jobs[*job].step;
        jobs.sort_by_key(step);
        for jobs in jobs.chunk_by(|a, b| step(a) == step(b)) {
            let items = jobs.iter().map(|&job| surrogate::ticket(self.workload, job)).collect();
            let (step, count) = (step(&jobs[0]), jobs.len() as u64);
            self.unreleased[step.index()] -= count;
            let last = self.unreleased[step.index()] == 0;
            self.core.handle(Event::Read { input: InputId(step.0), items, last });
        }
    }

    fn conclude(self) -> Replayed {
        let Workload { overhead, graph, .. } = self.workload;
        let coordinating = overhead.per_activation * graph.jobs.len() as f64;
        let working = self.now.as_secs_f64().max(coordinating);
        let delivery = Io {
            read_bytes: graph.delivered_bytes as f64,
            cached_share: 1.0,
            written_bytes: graph.delivered_bytes as f64,
            ..Io::default()
        };
        let storing_seconds = (self.synced_at - working).max(0.0)
            + self.cluster.calibration.io_time(delivery, Clients::ALONE).total();
        let seconds = overhead.fixed + working + storing_seconds;
        let leases = self.leasing.map(|it| it.lengths(seconds)).unwrap_or_default();
        Replayed { seconds, storing_seconds, spent: self.spent, leases }
    }
}

/// By the method of Box and Muller.
pub fn normal(random: &mut fastrand::Rng) -> f64 {
    (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos()
}
