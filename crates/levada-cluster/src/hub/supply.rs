//! Passing what the runs want to Slurm or Kubernetes, and back what those say.

use super::Hub;
use super::state::State;
use crate::wire::ToWorker;
use anyhow::{Result, anyhow};
use levada_engine::fleet::News;
use levada_model::schedule::Schedule;
use levada_provision::{Notice, Order, Provisioner, Situation};
use levada_settings::Profile;
use std::collections::BTreeSet;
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
        let mut situation = Situation::default();
        let crews = self.crews.lock().clone();
        for crew in crews.values() {
            let state = crew.state.lock();
            situation
                .demands
                .extend(state.demands.iter().chain(&state.wanted_for_a_question).cloned());
            let staying = state.sessions.values().filter(|session| session.stays());
            situation.joined.extend(staying.filter_map(|session| session.worker.job.clone()));
            situation.idle.extend(idle_jobs(&state));
            situation.bad_machines.extend(state.bad_machines.iter().cloned());
        }
        situation.joined.sort_unstable();
        situation.joined.dedup();
        let surplus = provisioner.update(situation);
        for crew in crews.values().filter(|_| !surplus.is_empty()) {
            send_away(&mut crew.state.lock(), &surplus);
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

/// The jobs of the workers that stay and have no task.
fn idle_jobs(state: &State) -> Vec<String> {
    let busy = BTreeSet::from_iter(state.tasks.values().map(|it| it.task.worker));
    let idle = state.sessions.iter().filter(|(id, it)| it.unpacked == 0 && !busy.contains(id));
    idle.filter(|(_, it)| it.stays()).filter_map(|(_, it)| it.worker.job.clone()).collect()
}

/// A busy worker would be paid for until its task ends. So one that has been given a task since it
/// was chosen is spared, if an idle one can be chosen next time.
fn send_away(state: &mut State, surplus: &[String]) {
    let idle = idle_jobs(state);
    let has_other = idle.iter().any(|job| !surplus.contains(job));
    let goes = |job: &String| surplus.contains(job) && (idle.contains(job) || !has_other);
    for session in state.sessions.values_mut().filter(|it| it.takes_work() && it.stays()) {
        if session.worker.job.as_ref().is_some_and(goes) {
            session.is_sent_away = true;
            session.send(ToWorker::Leave);
        }
    }
}
