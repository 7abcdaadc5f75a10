//! A worker process. One thread makes all its decisions; others wait for links, files and steps.

mod checkpoints;
mod depot;
mod fetching;
mod floor;
mod lifetime;
mod lobbies;
mod orphans;
mod own;
mod session;
mod sharing;
mod shift;

pub use own::OwnWorker;

use crate::link::{self, Certified, Contact, Invitation, Refused};
use crate::wire::{Introduction, Notice, Posting, ToWorker};
use anyhow::Result;
use depot::{Depot, Pin};
use floor::Floor;
use levada_model::fleet::Capacity;
use levada_model::{Task, TaskId};
use lifetime::Lifetime;
use lobbies::Lobbies;
use parking_lot::Mutex;
use serde::Serialize;
use shift::{Finished, Shift};
use std::collections::BTreeMap;
use std::net::{IpAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(25);

pub struct WorkerOptions {
    pub join: PathBuf,
    /// Where it keeps its files; by default, among the system's temporary ones.
    pub home: Option<PathBuf>,
    pub cpus: u32,
    pub memory: Option<u64>,
    pub site: Option<String>,
    /// How many bytes of outputs may wait in memory for the coordinator to store them.
    pub memory_tier: u64,
    /// How many bytes of files it keeps in case they are needed again.
    pub disk: Option<u64>,
    pub time_limit: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    /// How long it waits for a coordinator.
    pub patience: Duration,
    pub job: Option<String>,
    pub limits: Option<String>,
}

/// The bytes of files that were too large to go with a task or a report.
#[derive(Default, Serialize)]
pub struct Traffic {
    pub from_workers: AtomicU64,
    pub from_coordinator: AtomicU64,
    pub from_shared_store: AtomicU64,
    pub to_coordinator: AtomicU64,
    pub to_shared_store: AtomicU64,
}

/// What all of a worker's threads share.
struct Node {
    name: String,
    machine: String,
    options: WorkerOptions,
    capacity: Capacity,
    gpus: Vec<String>,
    /// Removed when the worker ends.
    folder: PathBuf,
    cache: PathBuf,
    depot: Depot,
    couriers: checkpoints::Couriers,
    traffic: Arc<Traffic>,
    certified: Certified,
    /// Where it serves its files, for each of its addresses and tokens.
    doors: Mutex<BTreeMap<(IpAddr, String), Contact>>,
    events: Sender<Event>,
    log: Box<dyn Fn(&str) + Send + Sync>,
}

/// One of this worker's sessions.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ShiftId(u64);

enum Event {
    /// From a lobby, which is named by the addresses that were tried for it.
    Notice(Vec<String>, Invitation, Notice),
    LobbyClosed(Vec<String>, anyhow::Error),
    Prepared(ShiftId, Box<Shift>),
    /// With the holds on its inputs, unless some are still being fetched.
    Task(ShiftId, Task, Option<Vec<Pin>>),
    /// With nothing if they could not be had.
    Fetched(ShiftId, TaskId, Result<Option<Vec<Pin>>>),
    Told(ShiftId, ToWorker),
    Finished(ShiftId, Result<Finished>),
    /// With the reason if the worker cannot do the run's work.
    Ended(ShiftId, Posting, Option<floor::Refusal>),
}

impl Node {
    fn tell(&self, event: Event) {
        let _ = self.events.send(event);
    }

    /// It listens only on the address by which it reaches the coordinator.
    fn introduce(self: &Arc<Self>, own: IpAddr, token: &str) -> Result<Introduction> {
        let mut doors = self.doors.lock();
        let door = (own, token.to_owned());
        if !doors.contains_key(&door) {
            let (listener, node) = (TcpListener::bind((own, 0))?, self.clone());
            let (address, certificate) =
                (listener.local_addr()?.to_string(), self.certified.certificate.clone());
            let serve = move |_, link| _ = fetching::serve_peer(&node, link);
            link::listen(listener, &self.certified, token.to_owned(), serve)?;
            doors.insert(door.clone(), Contact { address, certificate });
        }
        let WorkerOptions { job, limits, site, .. } = &self.options;
        Ok(Introduction {
            name: self.name.clone(),
            machine: self.machine.clone(),
            job: job.clone(),
            limits: limits.clone(),
            capacity: self.capacity,
            site: site.clone(),
            contact: doors[&door].clone(),
        })
    }
}

/// Works until the run is over, a limit is reached or `stop` is set.
pub fn work(
    options: WorkerOptions,
    stop: &AtomicBool,
    log: Box<dyn Fn(&str) + Send + Sync>,
) -> Result<Arc<Traffic>> {
    let (folder, _lock) = own::folder(options.home.as_deref())?;
    let (machine, gpus, (events, inbox)) = (levada_sys::host_name(), levada_sys::gpus(), channel());
    let memory = options.memory.unwrap_or_else(levada_sys::total_memory);
    let disk =
        options.disk.map_or_else(|| levada_sys::free_space(folder.path()).map(|it| it / 4), Ok)?;
    let cache =
        std::path::absolute(options.home.as_deref().unwrap_or(folder.path()))?.join("cache");
    let node = Arc::new(Node {
        name: format!("{machine}-{}", &link::random_hex()?[..6]),
        machine,
        capacity: Capacity { cpus: options.cpus, memory, gpus: gpus.len() as u32 },
        gpus,
        folder: folder.path().canonicalize()?,
        cache,
        depot: Depot::new(&folder.path().join("store"), options.memory_tier, disk)?,
        couriers: Default::default(),
        traffic: Arc::default(),
        certified: Certified::new()?,
        doors: Mutex::default(),
        events,
        log,
        options,
    });
    let (mut floor, mut lobbies) = (Floor::new(node.clone()), Lobbies::new(node.clone()));
    let (mut lifetime, mut last_tick) = (Lifetime::new(&node.options), Instant::now() - TICK);
    loop {
        if last_tick.elapsed() >= TICK {
            last_tick = Instant::now();
            floor.tick();
            if lifetime.is_over(&mut floor, &lobbies, stop.load(Ordering::Relaxed))? {
                return floor
                    .refusal()
                    .map_or(Ok(node.traffic.clone()), |why| Err(Refused(why).into()));
            }
            lobbies.keep_up();
            floor.take_up(&lobbies);
        }
        match inbox.recv_timeout(TICK) {
            Ok(Event::Notice(lobby, invitation, notice)) => {
                lobbies.note(lobby, invitation, notice);
                floor.take_up(&lobbies);
            }
            Ok(Event::LobbyClosed(lobby, error)) => lobbies.lose(&lobby, error)?,
            Ok(event) => floor.handle(event),
            Err(_) => {}
        }
        floor.dispatch();
    }
}
