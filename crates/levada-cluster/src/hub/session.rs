//! One worker's stay in one run.

use super::crew::RunCrew;
use super::packing::{self, Packer};
use super::state::{Outgoing, Outstanding, Session};
use crate::link::{self, Inlet, Link, Outlet};
use crate::wire::{Brief, Introduction, Outcome, Ready, ToHub, ToWorker};
use anyhow::{Result, anyhow};
use levada_core::Event;
use levada_engine::fleet::{FOREIGN, News};
use levada_engine::supervisor::Vitals;
use levada_model::fleet::{Offer, WorkerId};
use levada_model::record::{Attempt, Cause, Failure};
use levada_model::{Content, Errand, Fact, Place, Task, TaskId};
use levada_store::PACKED_BYTES;
use serde_bytes::ByteBuf;
use std::convert::Infallible;
use std::net::Shutdown;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::channel;

/// When workers have given up on the workflow so many times in a row, and none is left, it fails.
const REFUSALS: u32 = 3;

struct Stay<'a> {
    crew: &'a RunCrew,
    id: WorkerId,
    worker: Introduction,
    live_logs: Vec<PathBuf>,
    was_preempted: bool,
}

pub fn serve(crew: &Arc<RunCrew>, Link { mut inlet, mut outlet }: Link) {
    let Ok(worker) = inlet.receive::<Introduction>() else { return };
    let (outbox, outgoing) = channel();
    let mut state = crew.state.lock();
    if state.has_parted {
        return;
    }
    state.last_worker += 1;
    state.expected.retain(|name| *name != worker.name);
    let id = WorkerId(state.last_worker);
    let session = Session {
        worker: worker.clone(),
        outbox,
        socket: inlet.socket.clone(),
        differences: None,
        is_leaving: false,
        is_sent_away: false,
        unpacked: 0,
        is_set_aside: false,
        is_dismissed: false,
        may_deposit: true,
        answer: None,
    };
    state.sessions.insert(id, session);
    drop(state);

    let mut stay = Stay { crew, id, worker, live_logs: Vec::new(), was_preempted: false };
    let writer = crew.clone();
    let briefed = stay.brief().and_then(|brief| outlet.send(&brief));
    let mut packer = Packer::default();
    let write = move |outlet: &mut Outlet, item| match item {
        Outgoing::Message(message) => outlet.send(&message),
        Outgoing::Task(task) => order(&writer, &mut packer, outlet, task),
    };
    let writing = link::spawn("orders", move || outlet.relay(outgoing, write));
    let ended = briefed.and(writing).and_then(|()| stay.listen(&mut inlet));
    let _ = inlet.socket.shutdown(Shutdown::Both);
    stay.end(ended);
}

fn order(crew: &RunCrew, packer: &mut Packer, outlet: &mut Outlet, task: Task) -> Result<()> {
    // Reading inputs from a slow disk or from S3 takes a while.
    let packed = outlet.pulse_during(|| packer.pack(crew, &task));
    let mut state = crew.state.lock();
    state.sessions.entry(task.worker).and_modify(|session| session.unpacked -= 1);
    let is_there = state.sessions.get(&task.worker).is_some_and(|session| !session.is_dismissed);
    match packed.map_err(|error| crew.tell(News::Fault(error))) {
        Ok((mut order, files)) if is_there => {
            packing::add_holders(&mut order, &files.news, &state);
            state.tasks.insert(task.id, Outstanding { task, files });
            drop(state);
            outlet.send(&ToWorker::Order(order))
        }
        _ => {
            crew.report(&mut state, task, Vec::new(), Vec::new());
            Ok(())
        }
    }
}

impl Stay<'_> {
    fn brief(&self) -> Result<Brief> {
        let RunCrew { assignment, parcel, store_mark, .. } = self.crew;
        let store_mark = store_mark.as_ref().map(|mark| mark.to_path_buf());
        Ok(Brief {
            worker: self.id,
            priority: assignment.priority,
            parcel: parcel.clone(),
            identities: serde_json::to_string(&assignment.identities)?,
            store: assignment.home.store_folder().zip(store_mark),
            cache: (assignment.home.cache(), assignment.scratch.clone()),
        })
    }

    /// Returns the worker's refusal, or fails when the link does.
    fn listen(&mut self, inlet: &mut Inlet) -> Result<String> {
        loop {
            match inlet.receive()? {
                ToHub::Ready(ready) => self.welcome(ready),
                ToHub::Outcome(task, outcome) => {
                    self.take_outcome(task, Arc::into_inner(outcome).unwrap_or_default())
                }
                ToHub::Answer(answer) => self.change(|session| session.answer = Some(answer)),
                ToHub::LiveLogs(logs) => self.show_logs(logs),
                ToHub::Leaving => self.change(|session| {
                    session.is_leaving = true;
                    self.crew.tell(News::Event(Event::Left(self.id)));
                }),
                ToHub::Alive(load) => {
                    let machine = self.worker.machine.clone();
                    self.crew.tell(News::Vitals(Vitals::Alive(self.id, machine, load)));
                }
                ToHub::Preempted => self.was_preempted = true,
                ToHub::Refusal(why) => return Ok(why),
            }
        }
    }

    fn change(&self, change: impl FnOnce(&mut Session)) {
        self.crew.state.lock().sessions.get_mut(&self.id).map(change);
        self.crew.changed.notify_all();
    }

    fn welcome(&self, Ready { differences, claims, held }: Ready) {
        let (crew, Introduction { name, machine, capacity, site, .. }) =
            (self.crew, self.worker.clone());
        let mut state = crew.state.lock();
        let Some(session) = state.sessions.get_mut(&self.id) else { return };
        session.differences = Some(differences);
        session.send(crew.periods());
        let held = held.into_iter().map(|(digest, size)| Content {
            digest,
            size,
            executable: false,
            place: crew.abroad(&mut state, digest, self.id),
        });
        let offer = Offer { machine, capacity, site, claims, held: held.collect() };
        crew.tell(News::Event(Event::Joined(self.id, offer)));
        crew.tell(News::Note(format!("worker {name} has joined (cpus: {})", capacity.cpus)));
        crew.settle(&mut state);
    }

    fn take_outcome(&self, id: TaskId, Outcome { mut attempts, mut observed }: Outcome) {
        let (crew, store) = (self.crew, &*self.crew.assignment.store);
        let Some(keep) = crew.state.lock().tasks.get(&id).map(|it| it.task.keep) else { return };
        let stored =
            packing::store_carried(&mut attempts, if keep { store } else { &crew.passing }, store);
        let state = &mut *crew.state.lock();
        let Some(Outstanding { task, files }) = state.tasks.remove(&id) else { return };
        if let Err(error) = stored {
            crew.tell(News::Fault(error));
            return crew.report(state, task, Vec::new(), Vec::new());
        }
        if attempts.iter().any(|attempt| attempt.result.is_ok()) {
            state.refusals = 0;
        }
        let mark = state.mark + 1;
        for attempt in &mut attempts {
            if let (Err(failure), Some(limits)) = (&mut attempt.result, &self.worker.limits)
                && failure.cause == Cause::OutOfMemory
            {
                failure.message += &format!("\nit ran in {limits}");
            }
            let outputs = attempt.result.iter_mut().flatten().map(|output| &mut output.content);
            for content in outputs.filter(|it| it.files().any(|file| file.place == Place::Object)) {
                let Ok(placed) = content.map_files(|file| {
                    let place = match file.place {
                        Place::Object if !keep => crew.abroad(state, file.digest, self.id),
                        Place::Object => {
                            let promise = state.depot.promise(file.digest, self.id);
                            state.promises.push_back((mark, file.digest, promise));
                            Place::Object
                        }
                        _ => file.place.clone(),
                    };
                    Ok::<_, Infallible>(file.moved(place))
                });
                *content = placed;
            }
        }
        for file in
            files.news.values().filter(|file| file.size > PACKED_BYTES && !attempts.is_empty())
        {
            state.depot.note_copy(file.digest, self.id);
        }
        let differences = state.sessions.get(&self.id).and_then(|it| it.differences.as_ref());
        let foreign = |fact: &Fact| Fact {
            name: format!("{FOREIGN}{}", fact.name),
            value: fact.value.clone(),
        };
        observed
            .extend(differences.into_iter().flat_map(|all| &all[task.step.index()]).map(foreign));
        state.unacknowledged.push_back((mark, self.id));
        crew.report(state, task, attempts, observed);
        state.run_errands(&crew.assignment.tell);
    }

    fn show_logs(&mut self, logs: Vec<(String, ByteBuf)>) {
        let (folder, before) =
            (&self.crew.assignment.live_logs, std::mem::take(&mut self.live_logs));
        for (name, text) in logs.into_iter().filter(|(name, _)| !name.contains('/')) {
            let _ = std::fs::create_dir_all(folder)
                .and_then(|()| std::fs::write(folder.join(&name), text));
            self.live_logs.push(folder.join(name));
        }
        let ended = before.iter().filter(|log| !self.live_logs.contains(log));
        ended.for_each(|log| _ = std::fs::remove_file(log));
    }

    fn end(mut self, ended: Result<String>) {
        self.show_logs(Vec::new());
        let (crew, name) = (self.crew, &self.worker.name);
        let mut state = crew.state.lock();
        let Some(session) = state.sessions.remove(&self.id) else { return };
        crew.tell(News::Event(Event::Left(self.id)));
        let has_failed = self.was_preempted || (ended.is_err() && !session.is_dismissed);
        crew.tell(News::Vitals(Vitals::Gone { worker: self.id, has_failed }));
        let super::state::State { depot, sessions, .. } = &mut *state;
        depot.lose(self.id, |worker| sessions.contains_key(&worker));
        let tasks = state.tasks.extract_if(|_, it| it.task.worker == self.id);
        let mut tasks: Vec<_> = tasks.map(|(_, outstanding)| outstanding.task).collect();
        tasks.sort_by_key(|task| task.id);
        crew.settle(&mut state);
        if session.is_dismissed && tasks.is_empty() {
            return;
        }
        state.refusals += u32::from(ended.is_ok());
        let is_hopeless =
            state.refusals >= REFUSALS && state.sessions.values().all(|it| !it.takes_work());
        drop(state);

        let why = match &ended {
            Ok(refusal) => format!("worker {name} cannot run this workflow: {refusal}"),
            Err(error) => {
                let job = self.worker.job.as_ref().zip(crew.hub.upgrade());
                let explained = job.and_then(|(job, hub)| hub.explain(job));
                format!("worker {name} was lost: {}", explained.unwrap_or(format!("{error:#}")))
            }
        };
        crew.tell(if is_hopeless {
            News::Fault(anyhow!(why.clone()))
        } else {
            News::Warning(why.clone())
        });
        let started = levada_model::clock::now();
        for task in tasks {
            let result = Err(Failure::new(Cause::WorkerLost, why.clone()));
            let attempt = Attempt { started, nanos: 0, peak_memory: 0, log: None, result };
            let attempts = Vec::from_iter((task.errand == Errand::Run).then_some(attempt));
            crew.report(&mut crew.state.lock(), task, attempts, Vec::new());
        }
    }
}
