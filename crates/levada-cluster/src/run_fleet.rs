//! The hub of one `levada run`.

use crate::hub::Hub;
use crate::link::{self, Credentials};
use crate::node::OwnWorker;
use anyhow::{Context, Result};
use levada_engine::fleet::{Assignment, Crew, Fleet, News};
use levada_model::fleet::Capacity;
use levada_model::schedule::Schedule;
use levada_settings::Profile;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

/// Nothing is opened until the run holds its home.
pub struct RunFleet {
    home: PathBuf,
    listen: String,
    advertise: Option<String>,
    profile: Option<Profile>,
    schedule: Option<Schedule>,
    /// This machine's share of the work.
    jobs: u32,
    hub: OnceLock<Arc<Hub>>,
    own_worker: Mutex<Option<OwnWorker>>,
}

/// Kept in the home, so that a join file and the workers that have it outlive a coordinator.
#[derive(Serialize, Deserialize)]
struct Lasting {
    credentials: Credentials,
    port: u16,
}

impl RunFleet {
    pub fn new(
        home: PathBuf,
        listen: Option<String>,
        advertise: Option<String>,
        profile: Option<Profile>,
        jobs: u32,
    ) -> Self {
        let listen = listen.or_else(|| profile.as_ref()?.listen.clone());
        let advertise = advertise.or_else(|| profile.as_ref()?.advertise.clone());
        let (listen, (hub, own_worker)) = (listen.unwrap_or("0.0.0.0".into()), Default::default());
        Self { home, listen, advertise, profile, schedule: None, jobs, hub, own_worker }
    }

    pub fn following(self, schedule: Option<Schedule>) -> Self {
        Self { schedule, ..self }
    }

    /// Unless a run came to its end, the workers wait for the next coordinator.
    pub fn close(&self) {
        let Some(hub) = self.hub.get() else { return };
        if hub.has_ended_a_run() {
            let _ = std::fs::remove_file(self.home.join("join"));
        }
        hub.close(!hub.has_ended_a_run());
        self.own_worker.lock().take().iter().for_each(OwnWorker::stop);
    }
}

impl Fleet for RunFleet {
    fn open(&self) -> Result<Option<Capacity>> {
        // Under `--watch`, one run follows another, and clears the folder of this machine's worker.
        if let Some(hub) = self.hub.get() {
            self.own_worker.lock().take().iter().for_each(OwnWorker::stop);
            return Fleet::open(&**hub);
        }
        let file = self.home.join("credentials");
        let Lasting { credentials, port } = match file.exists() {
            true => serde_json::from_slice(&fs_err::read(&file)?)
                .with_context(|| format!("{} is damaged; delete it", file.display()))?,
            false => Lasting { credentials: Credentials::new()?, port: 0 },
        };
        let listener = link::bind(&self.listen, port)?;
        let bound = listener.local_addr()?;
        if bound.port() != port {
            link::write_private(
                &file,
                &Lasting { credentials: credentials.clone(), port: bound.port() },
            )?;
        }
        let hub = Hub::open(listener, &credentials)?;
        let addresses = link::addresses_of(bound, self.advertise.as_deref())?;
        link::write_private(&self.home.join("join"), &credentials.invitation(addresses))?;
        let hub = self.hub.get_or_init(|| hub);
        if let Some(profile) = &self.profile {
            hub.supply_from(
                profile.clone(),
                self.schedule.clone(),
                credentials.label(),
                &self.home,
            )?;
        }
        Fleet::open(&**hub)
    }

    fn enlist(&self, assignment: Assignment) -> Result<Arc<dyn Crew>> {
        if self.profile.is_none() {
            let join = self.home.join("join");
            let note = format!("start workers with `levada worker --join {}`", join.display());
            (assignment.tell)(News::Note(note));
        }
        if self.jobs > 0 {
            *self.own_worker.lock() = Some(OwnWorker::start(&self.home, self.jobs, None)?);
        }
        self.hub.get().context("the fleet is not open")?.enlist(assignment)
    }
}
