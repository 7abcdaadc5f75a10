//! Keeping to a plan's number of nodes, in place of following the queues.

use crate::pace::Want;
use crate::policy::{self, Decision, Limits, Standing, Worker};
use crate::terms;
use anyhow::{Result, ensure};
use levada_model::fleet::{Capacity, Demand};
use levada_model::schedule::{Follower, Schedule};
use std::time::Instant;

pub struct Following {
    follower: Follower,
    node: Capacity,
    began: Instant,
    /// The phase and the number of nodes that the user last heard of.
    told: Option<(usize, u32)>,
}

#[derive(Default)]
pub struct Course {
    pub decision: Decision,
    /// The indices of the workers that are too many: idle ones before busy ones, and then the newest.
    pub surplus: Vec<usize>,
    pub news: Option<String>,
}

impl Following {
    pub fn new(schedule: Schedule, limits: &Limits, now: Instant) -> Result<Self> {
        let (cpus, most) = (schedule.cpus, schedule.most_nodes());
        let usual = limits.size_for(Capacity { cpus, ..Capacity::default() }, 1);
        let node = Capacity { memory: schedule.memory.unwrap_or(usual.memory), ..usual };
        ensure!(
            limits.shapes.iter().any(|shape| shape.covers(node)),
            "the plan's nodes ({}) are larger than the profile's workers can be ({})",
            terms::capacity(node),
            terms::capacity(limits.largest()),
        );
        ensure!(
            most as usize <= limits.max_workers,
            "the plan has {most} nodes, but the profile has `max_workers = {}`",
            limits.max_workers
        );
        Ok(Self { follower: Follower::new(schedule), node, began: now, told: None })
    }

    pub fn steer(
        &mut self,
        demands: &[Demand],
        is_idle: impl Fn(usize) -> bool,
        wants: &[Want],
        workers: &[Worker],
        limits: &Limits,
        now: Instant,
    ) -> Course {
        let wanted = self.follower.nodes(demands, now - self.began);
        let Some(phase) = self.follower.phase() else { return Course::default() };
        let is_node = |at: &usize| workers[*at].size == self.node;
        let stays = |at: &usize| workers[*at].standing != Standing::Leaving;
        let mut nodes = Vec::from_iter((0..workers.len()).filter(is_node).filter(stays));
        nodes.sort_by_key(|&at| (workers[at].standing, is_idle(at)));

        // What the plan's nodes cannot run gets workers as in any run.
        let unfit = Vec::from_iter(wants.iter().filter(|it| !self.node.covers(it.needs)).copied());
        let mut decision = policy::decide(&unfit, workers, limits);
        decision.spare.retain(|at| !is_node(at));
        let room = limits.max_workers.saturating_sub(workers.len() + decision.ask.len());
        let missing = (wanted as usize).saturating_sub(nodes.len()).min(room);
        decision.ask.extend(vec![self.node; if demands.is_empty() { 0 } else { missing }]);

        let news = (self.told.replace((phase, wanted)) != Some((phase, wanted))).then(|| {
            let (phases, plural) =
                (self.follower.schedule.phases.len(), if wanted == 1 { "" } else { "s" });
            format!("phase {} of {phases} of the plan: {wanted} node{plural}", phase + 1)
        });
        Course { decision, surplus: nodes.into_iter().skip(wanted as usize).rev().collect(), news }
    }
}
