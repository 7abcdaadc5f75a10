//! Which worker a job should wait for, so that few bytes move and no work is repeated.

use crate::queue::{GroupId, Job, Lane, Queue};
use crate::roster::Roster;
use levada_model::fleet::WorkerId;
use levada_model::plan::Mode;
use levada_model::{Activation, CARRIED_BYTES, Digest, Document, Fingerprint, Plan, Report};
use levada_model::{GroupBy, StepId, Task, value_text};
use rustc_hash::{FxHashMap, FxHasher};
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

/// The whereabouts of at least so many of the latest documents are remembered.
const REMEMBERED: usize = 1 << 16;
/// A job waits for the worker that it is near about as long as moving its inputs would take.
const LEAST_WAIT: Duration = Duration::from_millis(50);
const BYTES_PER_SECOND: f64 = 25e6;

pub struct Placement {
    pub claims: FxHashMap<Fingerprint, WorkerId>,
    /// The newer half first.
    whereabouts: [FxHashMap<Digest, WorkerId>; 2],
    /// For each step, which bindings differ from one activation to the next.
    firing: Vec<Vec<bool>>,
    /// For each step, the meta fields by which a later one takes its documents together.
    grouped_by: Vec<Option<GroupBy>>,
    /// A group belongs to the first worker that had room for some of it.
    owners: FxHashMap<GroupId, WorkerId>,
}

impl Placement {
    pub fn new(plan: &Plan) -> Self {
        let mut grouped_by = vec![None; plan.steps.len()];
        for step in plan.step_ids().rev() {
            let field = plan[step].by.clone().or_else(|| grouped_by[step.index()].clone());
            let keyed = plan[step].bindings.iter().filter(|binding| binding.mode.fires());
            for source in keyed.flat_map(|it| &it.streams).filter_map(|&it| plan.producer_of(it)) {
                let own = &mut grouped_by[source.index()];
                *own = own.take().or_else(|| field.clone());
            }
        }
        let is_own = |mode: &Mode| !matches!(mode, Mode::With | Mode::All);
        let firing = plan.steps.iter().map(|it| it.bindings.iter().map(|it| is_own(&it.mode)));
        Self {
            claims: FxHashMap::default(),
            whereabouts: Default::default(),
            firing: firing.map(Iterator::collect).collect(),
            grouped_by,
            owners: FxHashMap::default(),
        }
    }

    pub fn give(&mut self, group: GroupId, worker: WorkerId) {
        if self.owners.len() >= REMEMBERED {
            self.owners.clear();
        }
        self.owners.insert(group, worker);
    }

    pub fn note_outputs(&mut self, report: &Report) {
        let outputs = report.attempts.iter().flat_map(|attempt| attempt.result.iter().flatten());
        for output in outputs.filter(|output| output.content.size > CARRIED_BYTES) {
            self.note(output.content.digest, report.task.worker);
        }
    }

    /// A task that is given back has had its inputs fetched.
    pub fn note_inputs(&mut self, task: &Task) {
        for activation in &task.activations {
            let large =
                Vec::from_iter(self.large(task.step, activation).map(|it| it.content.digest));
            large.into_iter().for_each(|digest| self.note(digest, task.worker));
        }
    }

    pub fn note(&mut self, digest: Digest, worker: WorkerId) {
        if self.whereabouts[0].len() >= REMEMBERED {
            self.whereabouts[1] = std::mem::take(&mut self.whereabouts[0]);
        }
        self.whereabouts[0].insert(digest, worker);
    }

    fn holder(&self, document: &Document) -> Option<WorkerId> {
        self.whereabouts.iter().find_map(|half| half.get(&document.content.digest)).copied()
    }

    /// What all activations share is left out: every worker gets that once.
    fn large<'a>(
        &'a self,
        step: StepId,
        of: &'a Activation,
    ) -> impl Iterator<Item = Arc<Document>> {
        let firing = &self.firing[step.index()];
        let fires_once = !firing.contains(&true);
        let args = of.feed.iter().chain([of]).flat_map(move |call| call.args.iter().zip(firing));
        let own = args.filter(move |(_, fires)| **fires || fires_once);
        let documents = own.flat_map(|(arg, _)| arg.documents());
        documents.filter(|document| document.content.size > CARRIED_BYTES)
    }

    pub fn bytes_to_fetch(&self, job: &Job, worker: WorkerId) -> u64 {
        let large = self.large(job.ticket.at.step, &job.activation);
        large.filter(|it| self.holder(it) != Some(worker)).map(|it| it.content.size).sum()
    }

    pub fn lane_for(&self, job: &mut Job, queue: &Queue, roster: &Roster, now: Duration) -> Lane {
        if let Some(&worker) = self.claims.get(&job.activation.fingerprint) {
            return Lane::Claimed(worker);
        }
        if let Some(suspicion) = job.ticket.suspicion().filter(|it| roster.is_open(it.worker))
            && let Some(other) = second_opinion(job, suspicion.worker, queue, roster)
        {
            return Lane::SecondOpinion(other);
        }
        if job.ticket.more_memory.is_some() {
            return Lane::Large;
        }
        let can_take = |worker| roster.is_open(worker) && queue.suits(&roster[worker], &job.ticket);
        let (worker, bytes) = match (self.nearest(job, can_take), self.group_of(job)) {
            (Some(nearest), _) => nearest,
            (None, None) => return Lane::Any,
            (None, Some(group)) => match self.owners.get(&group) {
                Some(&owner) if can_take(owner) => (owner, job.activation.input_size()),
                Some(&owner) if roster.is_open(owner) => return Lane::Any,
                _ => return Lane::Group(group),
            },
        };
        let wait = LEAST_WAIT + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
        let free_at = *job.ticket.free_at.get_or_insert(now + wait);
        if job.ticket.was_refused && free_at <= now { Lane::Any } else { Lane::Near(worker) }
    }

    /// The worker that holds the most of a job's inputs, and how much that is.
    fn nearest(&self, job: &Job, can_take: impl Fn(WorkerId) -> bool) -> Option<(WorkerId, u64)> {
        let mut held = BTreeMap::<_, u64>::new();
        for document in self.large(job.ticket.at.step, &job.activation) {
            if let Some(worker) = self.holder(&document) {
                *held.entry(worker).or_default() += document.content.size;
            }
        }
        held.into_iter().filter(|&(worker, _)| can_take(worker)).max_by_key(|&(_, bytes)| bytes)
    }

    fn group_of(&self, job: &Job) -> Option<GroupId> {
        let by = self.grouped_by[job.ticket.at.step.index()].as_ref()?;
        let mut hasher = FxHasher::default();
        for field in by.fields() {
            value_text(job.activation.meta.get(field)?).hash(&mut hasher);
        }
        Some(GroupId(hasher.finish()))
    }
}

/// The worker best placed to show whether a failure was the suspect's fault.
pub fn second_opinion(
    job: &Job,
    suspect: WorkerId,
    queue: &Queue,
    roster: &Roster,
) -> Option<WorkerId> {
    let others = roster.open().filter(|&(id, it)| id != suspect && queue.suits(it, &job.ticket));
    let best = others.min_by_key(|&(id, member)| {
        let waiting = queue.lane(Lane::SecondOpinion(id)).map_or(0, |jobs| jobs.len());
        let is_unproven = !member.proven.contains(&job.ticket.at.step);
        let is_beside = member.machine == roster[suspect].machine;
        let turns = waiting / member.capacity.cpus.max(1) as usize;
        (is_unproven, is_beside, !member.is_willing, turns, waiting as i64 - member.free_cpus, id)
    });
    best.map(|(id, _)| id)
}
