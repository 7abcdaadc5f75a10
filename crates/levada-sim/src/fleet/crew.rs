//! What stands between one core and its workers: their stays, their tasks and their reports.

use super::files::Files;
use super::machine::{self, Made};
use super::{Affair, Epoch, Happening, Link, World};
use crate::Bug;
use crate::home::{is_inline, pass_on};
use levada_core::Event;
use levada_model::fleet::{Offer, WorkerId};
use levada_model::record::{Attempt, Cause, Failure};
use levada_model::{Activation, CARRIED_BYTES, Content, Digest, Errand, PackId, Place};
use levada_model::{Report, Task, TaskId};

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Weak;
use std::time::Duration;

/// A worker gives back what it has not been able to begin for so long.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(400);

#[derive(Default)]
pub struct Crew {
    pub epoch: Epoch,
    /// For the core, oldest first.
    pub news: VecDeque<Event>,
    pub stays: BTreeMap<WorkerId, Stay>,
    joined: u32,
    pub files: Files,
    pub cancelled: BTreeSet<TaskId>,
    /// Counts the reports.
    pub mark: u64,
    pub unsynced: Vec<PackId>,
    pub passing: Vec<Weak<()>>,
}

pub struct Stay {
    pub machine: usize,
    tasks: BTreeMap<TaskId, Task>,
    is_draining: bool,
}

impl Crew {
    pub fn new(epoch: Epoch) -> Self {
        Self { epoch, ..Self::default() }
    }

    pub fn tell(&mut self, event: Event, world: &mut World) {
        self.news.push_back(event);
        self.plan(20, Affair::Turn, world);
    }

    pub fn plan(&self, millis: usize, affair: Affair, world: &mut World) {
        world.soon(millis, Happening::At(self.epoch, affair));
    }

    fn link(&self, worker: WorkerId) -> Link {
        Link { epoch: self.epoch, worker }
    }

    /// The position of the worker's machine, while it can be reached.
    pub fn reach(&self, worker: WorkerId, world: &World) -> Option<usize> {
        let at = self.stays.get(&worker)?.machine;
        (world.machines[at].link == Some(self.link(worker))).then_some(at)
    }

    pub fn admit(&mut self, at: usize, world: &mut World) {
        self.joined += 1;
        let worker = WorkerId(self.joined);
        self.stays.insert(worker, Stay { machine: at, tasks: BTreeMap::new(), is_draining: false });
        let machine = &mut world.machines[at];
        machine.link = Some(self.link(worker));
        let (capacity, site, claims) = (machine.capacity, machine.site.clone(), machine.claims());
        let mut held = std::mem::take(&mut machine.held);
        held.iter_mut().for_each(|content| self.place(content, false, worker, world));
        let kind = if held.is_empty() { "joined" } else { "joined with files" };
        world.note(kind, format_args!("machine {at} as {:?}", self.link(worker)));
        let offer = Offer { machine: at.to_string(), capacity, site, claims, held };
        self.tell(Event::Joined(worker, offer), world);
    }

    /// The worker knows at once, and the coordinator a little later.
    pub fn unlink(&mut self, worker: WorkerId, world: &mut World) {
        if let Some(at) = self.reach(worker, world) {
            (world.machines[at].link, world.machines[at].held) =
                (None, self.files.unkept_on(worker));
            self.plan(3000, Affair::Notice(worker), world);
        }
    }

    /// Leaves the workers to the next coordinator.
    pub fn part(&mut self, world: &mut World) {
        for worker in Vec::from_iter(self.stays.keys().copied()) {
            self.unlink(worker, world);
        }
        (self.stays, self.files, self.news) = Default::default();
    }

    pub fn give_up_on(&mut self, worker: WorkerId, world: &mut World) {
        let Some(stay) = self.stays.remove(&worker) else { return };
        let (digests, any_kept) = self.files.lose(worker, world.home);
        let kind = if digests.is_empty() { "worker lost" } else { "files lost" };
        world.note(
            kind,
            format_args!("{:?}: {}, kept {any_kept}", self.link(worker), digests.len()),
        );
        if !stay.is_draining {
            self.tell(Event::Left(worker), world);
        }
        let is_told = !digests.is_empty() && world.conditions.bug != Some(Bug::SilentLoss);
        let mut loss = is_told.then_some(Event::Lost { digests, any_kept });
        for task in stay.tasks.into_values() {
            self.news.extend(loss.take_if(|_| world.random.one_in(2)));
            let result = Err(Failure::new(Cause::WorkerLost, "simulated"));
            let attempt = Attempt { started: 0, nanos: 0, peak_memory: 0, log: None, result };
            let attempts = Vec::from_iter((task.errand == Errand::Run).then_some(attempt));
            self.report(task, attempts, world);
        }
        loss.into_iter().for_each(|loss| self.tell(loss, world));
    }

    pub fn drain(&mut self, worker: WorkerId, world: &mut World) {
        if let Some(stay) = self.stays.get_mut(&worker).filter(|stay| !stay.is_draining) {
            stay.is_draining = true;
            self.tell(Event::Left(worker), world);
            self.see_off(worker, world);
        }
    }

    fn see_off(&mut self, worker: WorkerId, world: &mut World) {
        let is_done = |stay: &Stay| stay.is_draining && stay.tasks.is_empty();
        if let Some(at) = self.reach(worker, world).filter(|_| is_done(&self.stays[&worker])) {
            self.stays.remove(&worker);
            self.files.bring_home(worker, world.home);
            machine::replace(at, world);
        }
    }

    pub fn start(&mut self, task: Task, world: &mut World) {
        let Some(stay) = self.stays.get_mut(&task.worker) else {
            return self.report(task, Vec::new(), world);
        };
        let affair = Affair::Try(task.worker, task.id, world.agenda.now + PATIENCE);
        stay.tasks.insert(task.id, task);
        self.plan(50, affair, world);
    }

    pub fn try_task(&mut self, worker: WorkerId, id: TaskId, until: Duration, world: &mut World) {
        let Some(at) = self.reach(worker, world) else { return };
        let (task, machine) = (&self.stays[&worker].tasks[&id], &world.machines[at]);
        let now = world.agenda.now;
        let inputs = task.activations.iter().flat_map(Activation::documents);
        let abroad: Vec<_> = inputs.map(|it| it.content.clone()).filter(is_abroad).collect();
        if task.errand == Errand::Collect {
            if let Some(done) = machine.collect(task) {
                let kind = if done.is_empty() { "claim missed" } else { "claim collected" };
                world.note(kind, format_args!("{id:?}"));
                return self.take_report(worker, id, done, world);
            }
        } else if machine.has_room_for(task, now)
            && abroad.iter().all(|input| self.can_fetch(input.digest, world))
        {
            abroad.iter().for_each(|input| self.files.copy(input.digest, worker));
            return machine::begin(
                at,
                self.link(worker),
                task,
                self.cancelled.contains(&id),
                world,
            );
        } else if now >= until {
            world.note("given back", format_args!("{id:?}"));
            return self.take_report(worker, id, Vec::new(), world);
        }
        world.agenda.after(POLL, Happening::At(self.epoch, Affair::Try(worker, id, until)));
    }

    fn can_fetch(&self, digest: Digest, world: &World) -> bool {
        self.files.is_home(digest, world.home)
            || self.files.holders(digest).any(|holder| self.reach(holder, world).is_some())
    }

    pub fn upload(&mut self, digest: Digest, world: &mut World) {
        if self.files.is_awaited(digest, world.home) {
            match self.can_fetch(digest, world) {
                true => _ = world.home.objects.insert(digest),
                false => self.plan(1000, Affair::Upload(digest), world),
            }
        }
    }

    pub fn take_report(
        &mut self,
        worker: WorkerId,
        id: TaskId,
        made: Vec<Made>,
        world: &mut World,
    ) {
        let Some(stay) = self.stays.get_mut(&worker) else { return };
        let (at, Some(task)) = (stay.machine, stay.tasks.remove(&id)) else { return };
        let mut attempts = Vec::new();
        for (activation, (mut attempt, keep)) in task.activations.iter().zip(made) {
            for output in attempt.result.iter_mut().flatten() {
                self.place(&mut output.content, keep, worker, world);
            }
            if let Some(memo) = world.machines[at].memos.get_mut(&activation.fingerprint) {
                memo.reported = Some((self.epoch, self.mark + 1));
            }
            attempts.push(attempt);
        }
        self.report(task, attempts, world);
        self.see_off(worker, world);
    }

    fn report(&mut self, task: Task, attempts: Vec<Attempt>, world: &mut World) {
        self.mark += 1;
        self.tell(Event::Reported(Report { task, attempts, observed: Vec::new() }), world);
        world.troubles.count_report(&mut world.agenda, world.random);
    }

    fn place(&mut self, content: &mut Content, keep: bool, holder: WorkerId, world: &mut World) {
        let is_large = content.size > CARRIED_BYTES;
        content.place = match keep {
            _ if !is_large && is_inline(content) => Place::Inline(Default::default()),
            false => pass_on(&mut self.passing),
            true if is_large => {
                self.plan(3000, Affair::Upload(content.digest), world);
                Place::Object
            }
            true => {
                let pack = world.home.write();
                self.unsynced.push(pack);
                Place::Packed { pack, offset: 0 }
            }
        };
        if is_large {
            self.files.add(content, holder);
        }
    }
}

pub fn is_abroad(content: &Content) -> bool {
    content.may_be_abroad() && content.size > CARRIED_BYTES
}
