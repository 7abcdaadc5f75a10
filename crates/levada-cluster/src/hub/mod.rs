//! Where workers join: one listener for all the runs of a process.

mod checkpoints;
mod crew;
mod depot;
mod files;
mod lobby;
mod packing;
mod session;
mod state;
mod supply;

use crate::link::{self, Credentials, Link};
use crate::wire::{Posting, Purpose};
use anyhow::Result;
use crew::RunCrew;
use levada_engine::fleet::{Assignment, Crew, Fleet};
use levada_model::fleet::Capacity;
use levada_model::record::RunId;
use levada_provision::Provisioner;
use lobby::Lobby;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::net::TcpListener;
use std::sync::{Arc, OnceLock, Weak};

type Requests = Box<dyn Fn(Link) + Send + Sync>;

pub struct Hub {
    me: Weak<Hub>,
    pub lobby: Lobby,
    crews: Mutex<BTreeMap<RunId, Arc<RunCrew>>>,
    provisioner: OnceLock<Provisioner>,
    /// Whether the last run to end left its workers at work; `None` until one has ended.
    handed_over: Mutex<Option<bool>>,
    /// A server's answer to clients.
    pub requests: OnceLock<Requests>,
}

impl Hub {
    pub fn open(listener: TcpListener, credentials: &Credentials) -> Result<Arc<Self>> {
        let (lobby, crews, provisioner, handed_over, requests) = Default::default();
        let hub = Arc::new_cyclic(|me| Self {
            me: me.clone(),
            lobby,
            crews,
            provisioner,
            handed_over,
            requests,
        });
        let (served, token) = (hub.clone(), credentials.token.clone());
        let serve = move |purpose, link| _ = served.serve(purpose, link);
        link::listen(listener, &credentials.certified, token, serve)?;
        Ok(hub)
    }

    fn serve(&self, purpose: Purpose, link: Link) -> Option<()> {
        let crew = |run| self.crews.lock().get(&run).cloned();
        match purpose {
            Purpose::Lobby => self.lobby.serve(link),
            Purpose::Session(posting) => {
                session::serve(&crew(posting.run).filter(|crew| crew.posting == posting)?, link)
            }
            Purpose::Fetch(run) => files::serve_fetch(&*crew(run)?, link).ok()?,
            Purpose::Push(run, worker) => files::take_pushes(&*crew(run)?, worker, link),
            Purpose::Checkpoints(run) => {
                checkpoints::serve(&crew(run)?.assignment.checkpoints, link).ok()?
            }
            Purpose::Request => self.requests.get()?(link),
        }
        Some(())
    }

    fn withdraw(&self, posting: Posting, hand_over: bool) {
        self.crews.lock().retain(|_, crew| crew.posting != posting);
        self.lobby.change(|notice| notice.postings.retain(|&posted| posted != posting));
        *self.handed_over.lock() = Some(hand_over);
        self.ask_for_workers();
    }

    /// Whether a run has come to its end here, so that nobody will need its workers.
    pub fn has_ended_a_run(&self) -> bool {
        *self.handed_over.lock() == Some(false)
    }

    /// Unless they are to stay, the workers leave and their jobs are cancelled.
    pub fn close(&self, workers_stay: bool) {
        if !workers_stay {
            self.lobby.close();
        }
        self.provisioner.get().into_iter().for_each(|it| it.finish(workers_stay));
    }
}

impl Fleet for Hub {
    fn open(&self) -> Result<Option<Capacity>> {
        Ok(self.provisioner.get().map(Provisioner::largest))
    }

    fn enlist(&self, assignment: Assignment) -> Result<Arc<dyn Crew>> {
        let crew = Arc::new(RunCrew::new(self.me.clone(), assignment)?);
        self.crews.lock().insert(crew.posting.run, crew.clone());
        // Many of a server's runs are loaded only to ask or to take an answer, and need no worker.
        if crew.posting.epoch == 0 || !crew.assignment.expected.is_empty() {
            crew.post(&mut crew.state.lock(), self);
        }
        Ok(crew)
    }
}
