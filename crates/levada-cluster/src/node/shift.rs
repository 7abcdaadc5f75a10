//! What a worker has in hand for one run.

use super::depot::{Depot, Pin};
use super::session::Prepared;
use super::sharing::Share;
use crate::wire::{self, CARRIED_IN_ALL, Outcome, Posting, ToHub};
use anyhow::Result;
use levada_model::fleet::Capacity;
use levada_model::{CARRIED_BYTES, Content, Digest, Fingerprint, Place, Report, Task, TaskId};
use levada_store::PACKED_BYTES;
use rustc_hash::FxHashMap;
use serde_bytes::ByteBuf;
use std::collections::{BTreeMap, VecDeque};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

/// So much of the end of a running activation's log is shown on the coordinator.
const LIVE_LOG_BYTES: usize = 64 << 10;

pub struct Shift {
    pub posting: Posting,
    pub prepared: Prepared,
    /// `None` once the session has ended. What still runs is then for the next coordinator.
    outbox: Option<Sender<ToHub>>,
    socket: Arc<TcpStream>,
    /// The run is over, so nobody will want what still runs.
    pub is_dismissed: bool,
    /// When it tells the hub that it leaves, if it joined while draining.
    pub leaves_at: Option<Instant>,
    pub share: Share,
    pub waiting: VecDeque<Waiting>,
    /// Tasks to collect whose first activation still runs.
    pub parked: Vec<Task>,
    pub running: BTreeMap<TaskId, Running>,
    pub idle_slots: Vec<usize>,
    pub undurable: VecDeque<Done>,
    /// The files that are not kept, with how often the hub has been told of each.
    pub lent: FxHashMap<Digest, (Pin, usize)>,
    live_logs: Vec<(String, ByteBuf)>,
}

pub struct Waiting {
    pub task: Task,
    /// `None` while they are being fetched.
    pub inputs: Option<Vec<Pin>>,
    pub since: Instant,
}

pub struct Running {
    pub step: levada_model::StepId,
    pub slot: usize,
    pub signature: Digest,
    pub fingerprints: Vec<Fingerprint>,
    pub needs: Capacity,
    pub gpus: Vec<u32>,
    pub since: Instant,
    pub _inputs: Vec<Pin>,
}

/// The first activations of a task, which have ended.
pub struct Done {
    pub signature: Digest,
    pub fingerprints: Vec<Fingerprint>,
    pub outcome: Arc<Outcome>,
    pub pins: Vec<Pin>,
    /// The bytes of its outputs in memory, and on disk.
    pub weight: (u64, u64),
}

/// A report, ready to travel.
pub struct Finished {
    pub task: TaskId,
    pub keep: bool,
    pub outcome: Outcome,
    pub pins: Vec<Pin>,
}

impl Finished {
    /// A kept file that fits in a pack has to go to the coordinator anyway, so it goes at once.
    pub fn new(Report { task, mut attempts, observed }: Report, depot: &Depot) -> Result<Self> {
        let (mut reader, mut pins, mut room) = (depot.store.reader(), Vec::new(), CARRIED_IN_ALL);
        let most = if task.keep { PACKED_BYTES } else { CARRIED_BYTES };
        for attempt in &mut attempts {
            for output in attempt.result.iter_mut().flatten() {
                output.content = output.content.map_files(|file| {
                    // A CWL step may pass on an input file, which the coordinator has.
                    if let Place::Inline(_) | Place::Source { .. } = file.place {
                        return anyhow::Ok(file.clone());
                    }
                    let is_carried = file.size <= most.min(room);
                    if !is_carried || file.size > CARRIED_BYTES {
                        pins.push(depot.take_in(file)?);
                    }
                    room -= if is_carried { file.size } else { 0 };
                    Ok(file.moved(if is_carried {
                        Place::Inline(reader.read(file)?.into())
                    } else {
                        Place::Object
                    }))
                })?;
            }
            if let Some(log) = &mut attempt.log {
                **log = Content::inline(reader.read(log)?);
            }
        }
        Ok(Self { task: task.id, keep: task.keep, outcome: Outcome { attempts, observed }, pins })
    }
}

impl Done {
    pub fn new(
        signature: Digest,
        fingerprints: Vec<Fingerprint>,
        outcome: Outcome,
        pins: Vec<Pin>,
    ) -> Self {
        let carried = wire::output_files(&outcome.attempts).filter(|it| it.place != Place::Object);
        let weight = (carried.map(|file| file.size).sum(), pins.iter().map(|pin| pin.1).sum());
        Self { signature, fingerprints, outcome: Arc::new(outcome), pins, weight }
    }
}

impl Shift {
    pub fn new(
        posting: Posting,
        priority: i32,
        prepared: Prepared,
        outbox: Sender<ToHub>,
        socket: Arc<TcpStream>,
    ) -> Self {
        Self {
            posting,
            prepared,
            outbox: Some(outbox),
            socket,
            is_dismissed: false,
            leaves_at: None,
            share: Share::new(priority),
            waiting: VecDeque::new(),
            parked: Vec::new(),
            running: BTreeMap::new(),
            idle_slots: Vec::new(),
            undurable: VecDeque::new(),
            lent: FxHashMap::default(),
            live_logs: Vec::new(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.outbox.is_some()
    }

    pub fn send(&self, message: ToHub) {
        self.outbox
            .iter()
            .zip(Some(message))
            .for_each(|(outbox, message)| _ = outbox.send(message));
    }

    /// What was sent before still goes out.
    pub fn close(&mut self) {
        (self.outbox, self.waiting, self.parked) = Default::default();
    }

    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    pub fn lend(&mut self, pin: Pin) {
        self.lent.entry(pin.0).or_insert((pin, 0)).1 += 1;
    }

    pub fn release(&mut self, digest: Digest, depot: &Depot) {
        if let Some((_, count)) = self.lent.get_mut(&digest) {
            *count -= 1;
            if *count == 0 {
                self.lent.remove(&digest);
                depot.give_up(digest);
            }
        }
    }

    pub fn report(&mut self, task: TaskId, keep: bool, done: Done, depot: &Depot) {
        let held = wire::output_files(&done.outcome.attempts)
            .filter(|it| !keep && it.place == Place::Object);
        held.filter_map(|file| depot.pin(file.digest)).for_each(|pin| self.lend(pin));
        self.send(ToHub::Outcome(task, done.outcome.clone()));
        self.undurable.push_back(done);
    }

    pub fn give_back(&mut self, task: TaskId, depot: &Depot) {
        let nothing = Done::new(Digest::default(), Vec::new(), Outcome::default(), Vec::new());
        self.report(task, true, nothing, depot);
    }

    /// Gives back the tasks that have not started and that `is_chosen`.
    pub fn give_back_waiting(&mut self, depot: &Depot, is_chosen: impl Fn(&Waiting) -> bool) {
        while let Some(at) = self.waiting.iter().position(&is_chosen) {
            self.waiting.remove(at).into_iter().for_each(|it| self.give_back(it.task.id, depot));
        }
    }

    pub fn dismiss(&mut self, depot: &Depot) {
        self.is_dismissed = true;
        self.cancel_running();
        self.lent.drain().for_each(|(digest, _)| depot.give_up(digest));
    }

    pub fn cancel_running(&self) {
        self.running
            .iter()
            .for_each(|(&id, running)| self.prepared.worker.cancel(running.slot, id));
    }

    pub fn suspend_savers(&self, grace: Duration) {
        let worker = &self.prepared.worker;
        let savers =
            self.running.iter().filter(|(_, running)| worker.is_able_to_save(running.slot));
        savers.for_each(|(&id, running)| worker.suspend(running.slot, id, grace));
    }

    /// The names of the steps that run and can take a checkpoint.
    pub fn saving_steps(&self) -> impl Iterator<Item = &str> {
        let prepared = &self.prepared;
        let savers = self.running.values().filter(|it| prepared.worker.is_able_to_save(it.slot));
        savers.map(|running| prepared.plan[running.step].name.as_str())
    }

    pub fn suspend_running(&self, grace: Duration) {
        let worker = &self.prepared.worker;
        self.running.iter().for_each(|(&id, running)| worker.suspend(running.slot, id, grace));
    }

    pub fn forward_live_logs(&mut self) {
        let files =
            std::fs::read_dir(self.prepared.scratch.path().join("logs")).into_iter().flatten();
        let read = |file: std::fs::DirEntry| {
            let name = file.file_name().into_string().ok().filter(|name| name.ends_with(".log"))?;
            let mut text = std::fs::read(file.path()).ok()?;
            Some((name, ByteBuf::from(text.split_off(text.len().saturating_sub(LIVE_LOG_BYTES)))))
        };
        let logs: Vec<_> = files.flatten().filter_map(read).collect();
        if logs != self.live_logs {
            self.send(ToHub::LiveLogs(logs.clone()));
            self.live_logs = logs;
        }
    }
}
