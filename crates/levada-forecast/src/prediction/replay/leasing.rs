//! Nodes that come and go by a schedule, as they would on a cluster.

use super::Replay;
use super::nodes::Node;
use levada_core::Event;
use levada_model::fleet::{Offer, WorkerId};
use levada_model::schedule::{Follower, Schedule};
use std::time::Duration;

/// Nodes are named by their positions in the replay's list.
pub struct Leasing {
    follower: Follower,
    boot: Duration,
    /// For each node, when it was asked for and when it left.
    leases: Vec<(Duration, Option<Duration>)>,
    /// The first `joined` of them have booted, and the rest follow in the order in which they will.
    staying: Vec<usize>,
    joined: usize,
    leaving: Vec<usize>,
    wanted: usize,
    has_work: bool,
}

impl Leasing {
    pub fn new(schedule: &Schedule) -> Self {
        Self {
            boot: Duration::try_from_secs_f64(schedule.boot_seconds).unwrap_or_default(),
            follower: Follower::new(schedule.clone()),
            leases: Vec::new(),
            staying: Vec::new(),
            joined: 0,
            leaving: Vec::new(),
            wanted: 0,
            has_work: false,
        }
    }

    fn next_boot(&self) -> Option<Duration> {
        self.staying.get(self.joined).map(|&node| self.leases[node].0 + self.boot)
    }

    pub fn next_alarm(&self, now: Duration) -> Option<Duration> {
        let alarms = self.next_boot().into_iter().chain(self.follower.next_alarm(now));
        alarms.min().filter(|_| self.has_work)
    }

    /// In seconds, for a run that ends then.
    pub fn lengths(&self, end: f64) -> Vec<f64> {
        let length = |&(asked, left): &(Duration, Option<Duration>)| {
            left.map_or(end, |left| left.as_secs_f64()) - asked.as_secs_f64()
        };
        self.leases.iter().map(length).collect()
    }
}

impl Replay<'_> {
    /// Asks for nodes, and says whether any has joined.
    pub(super) fn staff(&mut self) -> bool {
        let Some(leasing) = &mut self.leasing else { return false };
        let (demands, now, mut is_news) = (self.core.demands(), self.now, false);
        leasing.wanted = leasing.follower.nodes(&demands, now) as usize;
        leasing.has_work = !demands.is_empty();
        while leasing.staying.len() < leasing.wanted && leasing.has_work {
            leasing.staying.push(self.nodes.len());
            leasing.leases.push((now, None));
            self.nodes.push(Node::new(self.cluster, &self.workload.graph));
        }
        while leasing.next_boot().is_some_and(|due| due <= now) {
            let (node, capacity) = (leasing.staying[leasing.joined], self.cluster.capacity());
            let offer = Offer { machine: node.to_string(), capacity, ..Offer::default() };
            self.core.handle(Event::Joined(WorkerId(node as u32), offer));
            (leasing.joined, is_news) = (leasing.joined + 1, true);
        }
        is_news
    }

    /// Sends away the nodes that are too many, idle ones first. Each ends what it was given.
    pub(super) fn release_idle(&mut self) {
        let Some(leasing) = &mut self.leasing else { return };
        if leasing.staying.len() > leasing.wanted {
            leasing.staying[..leasing.joined].sort_by_key(|&node| self.nodes[node].running == 0);
            for node in leasing.staying.split_off(leasing.wanted) {
                self.core.handle(Event::Left(WorkerId(node as u32)));
                leasing.leaving.push(node);
            }
            leasing.joined = leasing.joined.min(leasing.wanted);
        }
        let is_idle = |node: &mut usize| self.nodes[*node].running == 0;
        for node in leasing.leaving.extract_if(.., is_idle) {
            leasing.leases[node].1 = Some(self.now);
        }
    }
}
