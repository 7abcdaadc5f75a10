//! Passing what the runs want to Slurm or Kubernetes, and back what those say.

use super::Hub;
use super::state::State;
use crate::wire::ToWorker;
use anyhow::{Result, anyhow};
use levada_engine::fleet::News;
use levada_model::schedule::Schedule;
use levada_provision::{Notice, Order, Provisioner, Situation};
use levada_settings::Profile;
use std::path::Path;

impl Hub {
    /// The home must have its join file.
    pub fn supply_from(
        &self,
        profile: Profile,
        schedule: Option<Schedule>,
        label: String,
        home: &Path,
    ) -> Result<()> {
        let (join_file, logs, hub) = (home.join("join"), home.join("jobs"), self.me.clone());
        fs_err::create_dir_all(&logs)?;
        let tell = Box::new(move |notice: Notice| {
            let crews = hub.upgrade().map(|hub| hub.crews.lock().clone()).unwrap_or_default();
            for crew in crews.values() {
                crew.tell(match &notice {
                    Notice::Note(note) => News::Note(note.clone()),
                    Notice::Warning(warning) => News::Warning(warning.clone()),
                    // Of a server's runs, those that have the workers that they need go on.
                    Notice::Fatal(why)
                        if crew.posting.epoch > 0 && is_served(&crew.state.lock()) =>
                    {
                        News::Warning(why.clone())
                    }
                    Notice::Fatal(why) => News::Fault(anyhow!(why.clone())),
                });
            }
        });
        let provisioner =
            Provisioner::start(Order { profile, schedule, label, join_file, logs, tell })?;
        self.provisioner.set(provisioner).map_err(|_| anyhow!("there is a profile already"))
    }

    pub(super) fn ask_for_workers(&self) {
        let Some(provisioner) = self.provisioner.get() else { return };
        let (demands, joined, bad_machines) = Default::default();
        let mut situation = Situation { demands, joined, bad_machines };
        let crews = self.crews.lock().clone();
        for crew in crews.values() {
            let state = crew.state.lock();
            situation
                .demands
                .extend(state.demands.iter().chain(&state.wanted_for_a_question).cloned());
            let staying = state.sessions.values().filter(|session| !session.is_leaving);
            situation.joined.extend(staying.filter_map(|session| session.worker.job.clone()));
            situation.bad_machines.extend(state.bad_machines.iter().cloned());
        }
        situation.joined.sort_unstable();
        situation.joined.dedup();
        let surplus = provisioner.update(situation);
        for crew in crews.values().filter(|_| !surplus.is_empty()) {
            for session in crew.state.lock().sessions.values().filter(|it| it.takes_work()) {
                if session.worker.job.as_ref().is_some_and(|job| surplus.contains(job)) {
                    session.send(ToWorker::Leave);
                }
            }
        }
    }

    /// Whether workers for this site are asked for, rather than started by hand.
    pub(super) fn supplies(&self, site: Option<&str>) -> bool {
        self.provisioner.get().is_some_and(|it| site.is_none() || it.site().as_deref() == site)
    }

    pub(super) fn explain(&self, job: &str) -> Option<String> {
        self.provisioner.get()?.explain(job)
    }
}

fn is_served(state: &State) -> bool {
    state.demands.iter().all(|demand| {
        let mut present = state.sessions.values().filter(|session| session.could_serve(demand));
        present.any(|session| session.worker.capacity.covers(demand.needs))
    })
}
