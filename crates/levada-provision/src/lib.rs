//! Asks Slurm and Kubernetes for workers.
//!
//! `pace` turns queues into a number of slots, and `policy` packs those into workers. `book` has
//! what is known of each job. `steward` acts on all three through a `Cluster`, which is `slurm` or
//! `kubernetes`. Only those two touch the world.

mod book;
mod cluster;
mod command;
mod kubernetes;
mod pace;
mod policy;
mod slurm;
mod steward;
mod terms;

use anyhow::{Result, bail};
use cluster::Cluster;
use levada_model::fleet::{Capacity, Demand};
use levada_model::schedule::Schedule;
use levada_settings::{Profile, System};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use steward::{Steward, View};
use terms::Terms;

const TICK: Duration = Duration::from_millis(50);
const WAIT_FOR_EXPLANATION: Duration = Duration::from_secs(3);

pub struct Order {
    pub profile: Profile,
    pub schedule: Option<Schedule>,
    /// Hexadecimal, and the same for every run in one home.
    pub label: String,
    pub join_file: PathBuf,
    /// The folder for the workers' own messages.
    pub logs: PathBuf,
    pub tell: Box<dyn Fn(Notice) + Send + Sync>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Notice {
    Note(String),
    Warning(String),
    /// No more workers are asked for until the present demands are gone.
    Fatal(String),
}

#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub demands: Vec<Demand>,
    /// The job of each worker that has joined and is not draining.
    pub joined: Vec<String>,
    /// Those of them that have no task.
    pub idle: Vec<String>,
    /// The host names of the machines that were set aside.
    pub bad_machines: Vec<String>,
}

pub struct Provisioner {
    largest: Capacity,
    site: Option<String>,
    shared: Arc<Shared>,
    ending: command::Ending,
    thread: Mutex<Option<JoinHandle<()>>>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    situation: Situation,
    /// Since the steward last looked, which may be long ago if a command hangs.
    seen: BTreeSet<String>,
    /// The jobs that someone waits to have explained.
    asked: Vec<String>,
    endings: BTreeMap<String, Option<String>>,
    surplus: Vec<String>,
    /// The workers that had joined when those were chosen.
    surplus_among: Vec<String>,
    hand_over: Option<bool>,
}

impl Provisioner {
    /// Fails if the system does not answer, or refuses the profile.
    pub fn start(order: Order) -> Result<Self> {
        let Order { mut profile, schedule, label, join_file, logs, tell } = order;
        // Room for a node that is leaving beside each that takes its place.
        let planned =
            schedule.as_ref().and_then(|it| NonZeroU32::new((2 * it.most_nodes()).max(10)));
        profile.max_workers = profile.max_workers.or(planned);
        let planned_cpus = schedule.as_ref().map(|schedule| schedule.cpus);
        let (site, ending) = (profile.site.clone(), command::Ending::default());
        let terms =
            Terms { name: format!("levada-{label:.32}"), profile, join_file, logs, planned_cpus };
        let cluster: Box<dyn Cluster> = match terms.profile.system {
            Some(System::Slurm) => Box::new(slurm::Slurm::open(terms, ending.clone())?),
            Some(System::Kubernetes) => {
                Box::new(kubernetes::Kubernetes::open(terms, ending.clone())?)
            }
            None => bail!("the profile names no system"),
        };
        let largest = cluster.limits().largest();
        let mut steward = Steward::start(cluster, tell, Instant::now())?;
        schedule.map(|schedule| steward.follow(schedule, Instant::now())).transpose()?;
        let shared = Arc::new(Shared::default());
        let thread = std::thread::Builder::new().name("provisioner".into()).spawn({
            let shared = shared.clone();
            move || shared.serve(steward)
        })?;
        Ok(Self { largest, site, shared, ending, thread: Mutex::new(Some(thread)) })
    }

    /// The most of each resource that one worker can have.
    pub fn largest(&self) -> Capacity {
        self.largest
    }

    pub fn site(&self) -> Option<String> {
        self.site.clone()
    }

    /// Returns the jobs whose workers should leave.
    pub fn update(&self, situation: Situation) -> Vec<String> {
        let mut state = self.shared.state.lock();
        state.seen.extend(situation.joined.iter().cloned());
        state.situation = situation;
        // It was chosen from what was known before, which may have had more workers.
        let surplus = std::mem::take(&mut state.surplus);
        if state.surplus_among == state.situation.joined { surplus } else { Vec::new() }
    }

    /// Why a job ended, unless it ended well or the system does not say within three seconds.
    pub fn explain(&self, job: &str) -> Option<String> {
        let mut state = self.shared.state.lock();
        state.asked.push(job.to_owned());
        let is_open = |it: &mut State| it.hand_over.is_none() && !it.endings.contains_key(job);
        self.shared.changed.wait_while_for(&mut state, is_open, WAIT_FOR_EXPLANATION);
        if let Some(at) = state.asked.iter().position(|asked| asked == job) {
            state.asked.swap_remove(at);
        }
        state.endings.get(job).cloned().flatten()
    }

    /// Cancels every job of the label, unless they are handed over. Only the first call counts.
    pub fn finish(&self, hand_over: bool) {
        let mut thread = self.thread.lock();
        self.shared.state.lock().hand_over.get_or_insert(hand_over);
        self.ending.begin();
        self.shared.changed.notify_all();
        // The thread itself gets here if `tell` drops the last owner.
        let other = thread.take().filter(|it| it.thread().id() != std::thread::current().id());
        if let Some(Err(panic)) = other.map(JoinHandle::join) {
            std::panic::resume_unwind(panic);
        }
    }
}

impl Drop for Provisioner {
    fn drop(&mut self) {
        self.finish(false);
    }
}

impl Shared {
    fn serve(&self, mut steward: Steward) {
        let mut state = self.state.lock();
        while state.hand_over.is_none() {
            let (situation, seen) = (state.situation.clone(), std::mem::take(&mut state.seen));
            let view = View { situation, seen, asked: state.asked.clone() };
            let endings = MutexGuard::unlocked(&mut state, || steward.tick(&view, Instant::now()));
            state.surplus_among = view.situation.joined;
            state.surplus = std::mem::take(&mut steward.surplus);
            if !endings.is_empty() {
                state.endings.extend(endings);
                self.changed.notify_all();
            }
            if state.hand_over.is_none() {
                self.changed.wait_for(&mut state, TICK);
            }
        }
        let hand_over = state.hand_over == Some(true);
        drop(state);
        if !hand_over {
            steward.cancel_all();
        }
    }
}
