//! What a core must and must not do with its workers, given what it has been told so far.

use super::World;
use super::crew::{Crew, is_abroad};
use crate::bookings::{Bookings, is_provided};
use levada_core::{Capacity, Core, Event};
use levada_model::fleet::WorkerId;
use levada_model::plan::{Mode, Step};
use levada_model::record::Cause;
use levada_model::{Activation, Content, Digest, Errand, Fingerprint, Key, Report, StepId, Task};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// A broken worker is set aside before so many of its failures have succeeded elsewhere.
const MOST_REFUTED: u32 = 5;

type Name = (StepId, Fingerprint, Key);

#[derive(Default)]
pub struct Audit {
    pub pass: u32,
    /// Also those that have left.
    workers: BTreeMap<WorkerId, Member>,
    claims: FxHashMap<Fingerprint, WorkerId>,
    /// Some work may be waiting for one particular worker.
    has_errands: bool,
    /// The pass in which each activation last succeeded, and its outputs.
    made: FxHashMap<Name, (u32, Vec<Digest>)>,
    /// What was lost, and all that it was made from.
    spoiled: FxHashSet<Digest>,
    failed_on_broken: FxHashMap<Name, WorkerId>,
}

#[derive(Default)]
struct Member {
    capacity: Capacity,
    site: Option<String>,
    is_broken: bool,
    is_open: bool,
    bookings: Bookings,
    tasks: usize,
    is_ahead: bool,
    refuted: u32,
}

impl Member {
    fn serves(&self, needs: Capacity, site: &Option<String>) -> bool {
        self.is_open && self.capacity.covers(needs) && (site.is_none() || *site == self.site)
    }
}

fn name(step: StepId, activation: &Activation) -> Name {
    (step, activation.fingerprint, activation.key.clone())
}

impl Audit {
    pub fn start_over(&mut self) {
        self.pass += 1;
        self.failed_on_broken.clear();
    }

    pub fn heed(&mut self, event: &Event, world: &mut World) {
        match event {
            Event::Joined(worker, offer) => {
                let mut machines = world.machines.iter().enumerate();
                let is_broken =
                    machines.any(|(at, it)| it.is_broken && at.to_string() == offer.machine);
                let (capacity, site) = (offer.capacity, offer.site.clone());
                let member =
                    Member { capacity, site, is_broken, is_open: true, ..Member::default() };
                self.workers.insert(*worker, member);
                self.claims.extend(offer.claims.iter().map(|&claim| (claim, *worker)));
                self.has_errands |= !offer.claims.is_empty();
            }
            Event::Left(worker) => {
                self.workers.entry(*worker).and_modify(|member| member.is_open = false);
                self.claims.retain(|_, by| by != worker);
            }
            Event::Lost { digests, .. } => {
                let mut found = digests.clone();
                let mut seen = FxHashSet::default();
                while let Some(digest) = found.pop() {
                    found.extend(
                        world
                            .home
                            .sources
                            .get(&digest)
                            .filter(|_| seen.insert(digest))
                            .into_iter()
                            .flatten(),
                    );
                }
                self.spoiled.extend(seen);
            }
            Event::Reported(report) => self.heed_report(report, world),
            _ => {}
        }
    }

    fn heed_report(&mut self, Report { task, attempts, .. }: &Report, world: &mut World) {
        let causes =
            Vec::from_iter(attempts.iter().map(|it| it.result.as_ref().err().map(|it| it.cause)));
        world.note("report", format_args!("{:?} {causes:?}", task.id));
        let member = self.workers.entry(task.worker).or_default();
        member.bookings.release(task);
        (member.tasks, member.is_ahead) = (member.tasks - 1, false);
        let is_broken = member.is_broken;
        if task.errand == Errand::Collect {
            let asked = task.activations.iter().take(attempts.len().max(1));
            asked.for_each(|activation| _ = self.claims.remove(&activation.fingerprint));
        }
        for (activation, attempt) in task.activations.iter().zip(attempts) {
            let name = name(task.step, activation);
            match &attempt.result {
                Ok(outputs) => {
                    // The only worker for some step stays, however bad it looks.
                    if let Some(broken) = self.failed_on_broken.remove(&name)
                        && self
                            .has_sound(self.workers[&broken].capacity, &self.workers[&broken].site)
                    {
                        self.workers.entry(broken).and_modify(|member| member.refuted += 1);
                    }
                    let outputs = outputs.iter().map(|output| output.content.digest).collect();
                    self.made.insert(name, (self.pass, outputs));
                }
                Err(failure) if failure.cause == Cause::WorkerLost => {}
                Err(_) if is_broken => {
                    self.has_errands = true;
                    let site = &world.workflow.plan[task.step].settings.site;
                    world.log.was_wronged |=
                        !self.has_sound(self.workers[&task.worker].capacity, site);
                    self.failed_on_broken.insert(name, task.worker);
                }
                Err(_) => self.has_errands = true,
            }
        }
    }

    fn has_sound(&self, capacity: Capacity, site: &Option<String>) -> bool {
        self.workers.values().any(|member| !member.is_broken && member.serves(capacity, site))
    }

    pub fn check_start(&mut self, task: &Task, crew: &Crew, world: &World) -> Result<(), String> {
        self.check_worker(task, world)?;
        if task.errand == Errand::Collect {
            return Ok(());
        }
        for activation in &task.activations {
            let (step, key) = (task.step.0, &activation.key);
            if let Some(gone) =
                activation.documents().find(|it| !is_there(&it.content, crew, world))
            {
                return Err(format!("{:?} is given `{}`, whose bytes are gone", task.id, gone.key));
            }
            if let Some(worker) = self.claims.get(&activation.fingerprint) {
                return Err(format!("s{step} `{key}` runs again, though {worker:?} claims it"));
            }
            if let Some((pass, outputs)) = self.made.get(&name(task.step, activation))
                && *pass < self.pass
                && !outputs.iter().any(|output| self.spoiled.contains(output))
                && is_steady(world)
            {
                return Err(format!("s{step} `{key}` runs again, though nothing lost needs it"));
            }
        }
        Ok(())
    }

    fn check_worker(&mut self, task: &Task, world: &World) -> Result<(), String> {
        let (id, settings) = (task.id, &world.workflow.plan[task.step].settings);
        let (cpus, memory, gpus) = (settings.cpus, settings.memory.unwrap_or(0), settings.gpus);
        let asked = Capacity { cpus, memory, gpus };
        let can_be_met = self.workers.values().any(|member| member.serves(asked, &settings.site));
        let member = self.workers.get_mut(&task.worker).filter(|member| member.is_open);
        let member = member.ok_or(format!("{id:?} goes to a worker that takes no work"))?;
        member.tasks += 1;
        match task.errand {
            Errand::Collect => return Ok(()),
            Errand::Run => member.bookings.book(task, member.capacity)?,
            Errand::RunNext if std::mem::replace(&mut member.is_ahead, true) => {
                return Err(format!("{id:?} is the second that its worker is given ahead of time"));
            }
            Errand::RunNext => {}
        }
        if !member.serves(Capacity { cpus: task.cpus, memory: 0, gpus }, &settings.site) {
            return Err(format!("{id:?} goes to a worker that is too small, or at another site"));
        }
        if can_be_met && !is_provided(task, settings, asked) {
            return Err(format!("{id:?} is not given what its step asks for"));
        }
        Ok(())
    }

    /// For when the core has nothing more to do.
    pub fn check_rest(&self, core: &Core) -> Result<(), String> {
        let mut open = self.workers.iter().filter(|(_, member)| member.is_open);
        if let Some((worker, _)) = open.clone().find(|(_, member)| member.refuted >= MOST_REFUTED) {
            return Err(format!("{worker:?} fails everything, and is not set aside"));
        }
        if self.has_errands || core.next_alarm().is_some() {
            return Ok(());
        }
        let demands = core.demands();
        let could_work = |member: &Member| {
            demands.iter().any(|it| it.queued > 0 && member.serves(it.needs, &it.site))
        };
        match open.find(|(_, member)| member.tasks == 0 && could_work(member)) {
            Some((worker, _)) => Err(format!("{worker:?} idles while work waits: {demands:?}")),
            None => Ok(()),
        }
    }
}

/// Or else the news of its loss is on its way to the core.
fn is_there(content: &Content, crew: &Crew, world: &World) -> bool {
    let is_telling = |event: &Event| matches!(event, Event::Lost { digests, .. } if digests.contains(&content.digest));
    match is_abroad(content) {
        false => world.home.has(content),
        true => {
            crew.files.is_home(content.digest, world.home)
                || crew.files.holders(content.digest).next().is_some()
                || crew.news.iter().any(is_telling)
        }
    }
}

/// Whether each pass wants the same work, none of it twice, and each document has bytes of its own.
fn is_steady(world: &World) -> bool {
    let (workflow, plan) = (world.workflow, &world.workflow.plan);
    let races = |step: &Step| step.bindings.iter().any(|binding| binding.mode == Mode::First);
    let repeats = |step: &Step| step.caller.is_some_and(|caller| plan[caller].in_loop.is_some());
    !(world.log.disturbed
        || world.log.was_wronged
        || workflow.is_noisy()
        || workflow.has_twins()
        || plan.steps.iter().any(|step| races(step) || repeats(step)))
}
