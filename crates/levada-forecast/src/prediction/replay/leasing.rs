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
    /// Oldest first. The first `joined` of them have booted.
    staying: Vec<usize>,
    joined: usize,
    leaving: Vec<usize>,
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
    /// Asks for nodes and sends them away. Says whether the core has been told of any.
    pub(super) fn staff(&mut self) -> bool {
        let Some(leasing) = &mut self.leasing else { return false };
        let (demands, now, mut is_news) = (self.core.demands(), self.now, false);
        let wanted = leasing.follower.nodes(&demands, now) as usize;
        leasing.has_work = !demands.is_empty();
        while leasing.staying.len() < wanted && leasing.has_work {
            leasing.staying.push(self.nodes.len());
            leasing.leases.push((now, None));
            self.nodes.push(Node::new(self.cluster, &self.workload.graph));
        }
        for node in leasing.staying.split_off(wanted.min(leasing.staying.len())) {
            self.core.handle(Event::Left(WorkerId(node as u32)));
            leasing.leaving.push(node);
            is_news = true;
        }
        leasing.joined = leasing.joined.min(leasing.staying.len());
        while leasing.next_boot().is_some_and(|due| due <= now) {
            let (node, capacity) = (leasing.staying[leasing.joined], self.cluster.capacity());
            let offer = Offer { machine: node.to_string(), capacity, ..Offer::default() };
            self.core.handle(Event::Joined(WorkerId(node as u32), offer));
            (leasing.joined, is_news) = (leasing.joined + 1, true);
        }
        is_news
    }

    /// Ends the leases of the nodes that were sent away, and have done what they were given.
    pub(super) fn release_idle(&mut self) {
        let Some(leasing) = &mut self.leasing else { return };
        let is_idle = |node: &mut usize| self.nodes[*node].running == 0;
        for node in leasing.leaving.extract_if(.., is_idle) {
            leasing.leases[node].1 = Some(self.now);
        }
    }
}
