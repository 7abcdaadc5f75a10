//! Which worker a job should wait for, so that few bytes move and no work is repeated.

use crate::queue::{Job, Lane, Queue};
use crate::roster::Roster;
use levada_model::fleet::WorkerId;
use levada_model::plan::Mode;
use levada_model::{Arg, CARRIED_BYTES, Digest, Document, Fingerprint, Plan, Report, Task};
use levada_model::{StepId, value_text};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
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
    /// For each step, the meta field by which a later one takes its documents together.
    grouped_by: Vec<Option<String>>,
    groups: FxHashMap<String, WorkerId>,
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
            groups: FxHashMap::default(),
        }
    }

    /// Groups are dealt out anew whenever the workers change.
    pub fn forget_groups(&mut self) {
        self.groups.clear();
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
                Vec::from_iter(self.large(task.step, &activation.args).map(|it| it.content.digest));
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
    fn large<'a>(&'a self, step: StepId, args: &'a [Arg]) -> impl Iterator<Item = &'a Document> {
        let firing = &self.firing[step.index()];
        let fires_once = !firing.contains(&true);
        let own = args.iter().zip(firing).filter(move |(_, fires)| **fires || fires_once);
        let documents = own.flat_map(|(arg, _)| arg.documents()).map(|document| &**document);
        documents.filter(|document| document.content.size > CARRIED_BYTES)
    }

    pub fn bytes_to_fetch(&self, job: &Job, worker: WorkerId) -> u64 {
        let large = self.large(job.ticket.at.step, &job.activation.args);
        large.filter(|it| self.holder(it) != Some(worker)).map(|it| it.content.size).sum()
    }

    pub fn lane_for(
        &mut self,
        job: &mut Job,
        queue: &Queue,
        roster: &Roster,
        now: Duration,
    ) -> Lane {
        let (step, ticket) = (job.ticket.at.step, &job.ticket);
        if let Some(&worker) = self.claims.get(&job.activation.fingerprint) {
            return Lane::Claimed(worker);
        }
        if let Some(suspect) = ticket.suspect.filter(|&suspect| roster.is_open(suspect))
            && let Some(other) = second_opinion(job, suspect, queue, roster)
        {
            return Lane::SecondOpinion(other);
        }
        if ticket.more_memory.is_some() {
            return Lane::Large;
        }
        let mut held = BTreeMap::<_, u64>::new();
        let calls = job.activation.feed.iter().chain([&job.activation]);
        for document in calls.flat_map(|call| self.large(step, &call.args)) {
            if let Some(worker) = self.holder(document) {
                *held.entry(worker).or_default() += document.content.size;
            }
        }
        held.retain(|&worker, _| roster.is_open(worker) && queue.suits(&roster[worker], ticket));
        let nearest = held.into_iter().max_by_key(|&(_, bytes)| bytes);
        let by_group =
            || Some((self.group_worker(job, queue, roster)?, job.activation.input_size()));
        let Some((worker, bytes)) = nearest.or_else(by_group) else { return Lane::Any };
        job.ticket.free_at =
            now + LEAST_WAIT + Duration::from_secs_f64(bytes as f64 / BYTES_PER_SECOND);
        Lane::Near(worker)
    }

    fn group_worker(&mut self, job: &Job, queue: &Queue, roster: &Roster) -> Option<WorkerId> {
        let field = self.grouped_by[job.ticket.at.step.index()].as_ref()?;
        let group = value_text(job.activation.meta.get(field)?);
        let suited = roster.open().filter(|(_, member)| queue.suits(member, &job.ticket));
        if let Some(&worker) = self.groups.get(&*group) {
            return queue.suits(&roster[worker], &job.ticket).then_some(worker);
        }
        let mut workers: Vec<_> = suited.map(|(worker, _)| worker).collect();
        workers.sort_unstable();
        let worker = *workers.get(self.groups.len().checked_rem(workers.len())?)?;
        if self.groups.len() >= REMEMBERED {
            self.groups.clear();
        }
        self.groups.insert(group.into_owned(), worker);
        Some(worker)
    }
}

/// The worker best placed to show whether a failure was the suspect's fault.
pub fn second_opinion(
    job: &Job,
    suspect: WorkerId,
    queue: &Queue,
    roster: &Roster,
) -> Option<WorkerId> {
    let machine = roster.is_open(suspect).then(|| &roster[suspect].machine);
    let others = roster.open().filter(|&(id, it)| id != suspect && queue.suits(it, &job.ticket));
    let best = others.min_by_key(|&(id, member)| {
        let waiting = queue.lane(Lane::SecondOpinion(id)).map_or(0, |jobs| jobs.len());
        (!member.proven.contains(&job.ticket.at.step), Some(&member.machine) == machine, waiting)
    });
    best.map(|(id, _)| id)
}
