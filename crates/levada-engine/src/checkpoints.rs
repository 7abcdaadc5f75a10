//! A run's checkpoints, where it is coordinated: keeping them, and dropping those that are spent.

use crate::driver::Message;
use crate::inbox::Outbox;
use crate::{Home, Observer, Options};
use anyhow::{Result, bail};
use levada_core::{Core, Event};
use levada_model::checkpoint::{Happened, Manifest, Name, Notice, Schedule};
use levada_model::record::{Cause, RunId};
use levada_model::{Activation, Content, Fingerprint, Identity, Key, Plan, Report, StepId, Task};
use levada_store::{Damaged, Draft, Vault};
use levada_worker::checkpoint::{Keeper, Pace, Periods, unpack};
use parking_lot::{Condvar, Mutex};
use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

/// How long an interrupted run waits for them.
pub const LAST_CHECKPOINTS: Duration = Duration::from_secs(10);
/// A step says no more than so many different things about its checkpoints.
const TROUBLES_TOLD: usize = 5;

pub struct Checkpoints {
    vault: Vault,
    run: RunId,
    plan: Arc<Plan>,
    outbox: Outbox,
    periods: Periods,
    state: Mutex<State>,
    save_ended: Condvar,
    /// Whether any step takes them.
    is_in_use: bool,
    has_inherited: bool,
    /// The steps that are forced or not cached, and so resume only from this run's checkpoints.
    unreusable: BTreeSet<String>,
}

#[derive(Default)]
struct State {
    /// So that an activation with no checkpoint costs no look at the vault.
    stored: BTreeSet<Name>,
    /// Those of activations that have succeeded, and of these the ones whose records the journal
    /// has been given.
    spent: Vec<Name>,
    submitted: Vec<Name>,
    /// Those of activations that were found on record, which may yet have to be rebuilt.
    outlived: Vec<Name>,
    /// A worker that was taken for lost may still be saving when the next one starts.
    being_saved: BTreeSet<Name>,
    has_told_of_wait: bool,
    troubles: BTreeSet<(String, String)>,
}

impl Checkpoints {
    /// `--force` starts its steps afresh, though not again when another server takes over.
    pub(crate) fn open(
        (plan, identities): (&Arc<Plan>, &[Identity]),
        home: &Home,
        options: &Options,
        run: RunId,
        may_reuse: impl Fn(StepId) -> bool,
        outbox: Outbox,
    ) -> Result<Arc<Self>> {
        let (vault, mut state) = (home.vault(), State::default());
        let mut steps = plan.steps.iter().zip(identities);
        let is_in_use = steps.any(|(step, identity)| Schedule::of(step, identity).is_some());
        if is_in_use && !options.dry_run {
            state.stored = vault.sizes()?.into_keys().collect();
        }
        let has_inherited = !state.stored.is_empty();
        let unreusable = plan.step_ids().filter(|&step| is_in_use && !may_reuse(step));
        let unreusable = unreusable.map(|step| plan[step].name.clone()).collect();
        let (plan, periods, state) = (plan.clone(), Periods::default(), Mutex::new(state));
        let checkpoints = Self {
            vault,
            run,
            plan,
            outbox,
            periods,
            state,
            save_ended: Condvar::new(),
            is_in_use,
            has_inherited,
            unreusable,
        };
        if !options.force.is_empty() {
            let stored = checkpoints.state.lock().stored.clone();
            let manifests = stored.into_iter().filter_map(|name| checkpoints.read(name).ok()?);
            let doomed = manifests.filter(|manifest| !checkpoints.may_resume(manifest));
            doomed.for_each(|manifest| checkpoints.discard(manifest.name));
        }
        Ok(Arc::new(checkpoints))
    }

    /// The checkpoints that a task's activations have, each with the activation's position.
    pub fn names_in<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = (usize, Name)> + 'a {
        let (step, has_any) = (&self.plan[task.step], !self.state.lock().stored.is_empty());
        let activations = if has_any { &task.activations[..] } else { &[] };
        let may_have = move |it: &(_, &Activation)| {
            step.settings.checkpoint.is_some() || !it.1.feed.is_empty()
        };
        let names = activations
            .iter()
            .enumerate()
            .filter(may_have)
            .map(move |(at, it)| (at, Name::of(step, it.fingerprint, &it.key)));
        names.filter(|(_, name)| self.has(*name))
    }

    fn may_resume(&self, manifest: &Manifest) -> bool {
        manifest.run == self.run || !self.unreusable.contains(&manifest.step)
    }

    fn read(&self, name: Name) -> Result<Option<Manifest>> {
        self.save_ended.wait_while(&mut self.state.lock(), |it| it.being_saved.contains(&name));
        if self.has(name) { self.unless_damaged(name, self.vault.manifest(name)) } else { Ok(None) }
    }

    fn has(&self, name: Name) -> bool {
        self.state.lock().stored.contains(&name)
    }

    /// One of a checkpoint's files.
    pub fn open_file(&self, name: Name, content: &Content) -> Result<File> {
        let opened = self.vault.open(name, content);
        let has_it = |manifest: Manifest| manifest.files().any(|it| it.1.digest == content.digest);
        if opened.is_err() && !self.find(name)?.is_some_and(has_it) {
            bail!("it was replaced while it was being read");
        }
        self.unless_damaged(name, opened)
    }

    /// `fill` adds the files that the draft lacks.
    pub fn store(
        &self,
        mut manifest: Manifest,
        fill: impl FnOnce(&mut Draft) -> Result<()>,
    ) -> Result<()> {
        manifest.run = self.run;
        let (name, mut state) = (manifest.name, self.state.lock());
        self.save_ended.wait_while(&mut state, |state| !state.being_saved.insert(name));
        state.stored.insert(name);
        drop(state);
        let stored = self.vault.draft(&manifest).and_then(|mut draft| {
            fill(&mut draft)?;
            draft.commit()
        });
        self.state.lock().being_saved.remove(&name);
        self.save_ended.notify_all();
        stored
    }

    /// A damaged file would pass for the same file of the next checkpoint, so it has to go.
    fn unless_damaged<T>(&self, name: Name, read: Result<T>) -> Result<T> {
        if read.as_ref().is_err_and(|error| error.is::<Damaged>()) {
            self.discard(name);
        }
        read
    }

    /// What cannot be removed is left to `gc`.
    fn discard(&self, name: Name) {
        self.state.lock().stored.remove(&name);
        let _ = self.vault.remove(name);
    }

    pub(crate) fn set_pace(&self, step: StepId, pace: Pace) {
        self.periods.set(&self.plan[step].name, pace);
    }

    pub(crate) fn heed(&self, notice: &Notice, core: &mut Core, observer: &mut dyn Observer) {
        let Notice { step, key, fingerprint, what } = notice;
        let of_key = if key.as_str().is_empty() { String::new() } else { format!(" on `{key}`") };
        match what {
            Happened::Saved { is_progress: true, .. } => {
                core.handle(Event::Checkpointed(*fingerprint))
            }
            Happened::Saved { .. } => {}
            Happened::Restored { .. } => {
                observer.note(&format!("step `{step}`{of_key} resumes from a checkpoint"))
            }
            Happened::Trouble(text) => {
                let told = &mut self.state.lock().troubles;
                let has_room = told.iter().filter(|it| it.0 == *step).count() < TROUBLES_TOLD;
                if has_room && told.insert((step.clone(), text.clone())) {
                    observer.warn(&format!("step `{step}`{of_key} {text}"));
                }
            }
        }
    }

    /// The run is interrupted, and something still runs.
    pub(crate) fn tell_of_wait(&self, observer: &mut dyn Observer) {
        if self.is_in_use && !std::mem::replace(&mut self.state.lock().has_told_of_wait, true) {
            let seconds = LAST_CHECKPOINTS.as_secs();
            observer.note(&format!("waiting up to {seconds} s for last checkpoints"));
        }
    }

    /// What led to outputs that `check:` refused would lead to them again.
    pub(crate) fn note_report(&self, Report { task, attempts, .. }: &Report) {
        for (at, name) in self.names_in(task).filter(|(at, _)| *at < attempts.len()) {
            match &attempts[at].result {
                Ok(_) => self.state.lock().spent.push(name),
                Err(failure) if failure.cause == Cause::Rejected => self.discard(name),
                Err(_) => {}
            }
        }
    }

    /// A run that is killed just after a commit leaves the checkpoints of what it had finished.
    pub(crate) fn note_on_record(&self, step: StepId, fingerprint: Fingerprint, key: &Key) {
        if self.has_inherited {
            let name = Name::of(&self.plan[step], fingerprint, key);
            let state = &mut *self.state.lock();
            state.outlived.extend(state.stored.get(&name));
        }
    }

    /// The run has ended, and all of it is durable.
    pub(crate) fn close(&self, is_done: bool) {
        self.note_durable();
        let outlived = std::mem::take(&mut self.state.lock().outlived);
        outlived.into_iter().filter(|_| is_done).for_each(|name| self.discard(name));
    }

    /// The journal has been given the records of all reports so far.
    pub(crate) fn note_submitted(&self) {
        let state = &mut *self.state.lock();
        state.submitted.append(&mut state.spent);
    }

    /// All that the journal has been given is durable.
    pub(crate) fn note_durable(&self) {
        let submitted = std::mem::take(&mut self.state.lock().submitted);
        submitted.into_iter().for_each(|name| self.discard(name));
    }
}

impl Keeper for Checkpoints {
    fn find(&self, name: Name) -> Result<Option<Manifest>> {
        Ok(self.read(name)?.filter(|manifest| self.may_resume(manifest)))
    }

    fn fetch(&self, manifest: &Manifest, folder: &Path) -> Result<()> {
        unpack(manifest, folder, |content, target| {
            Ok(std::io::copy(&mut self.open_file(manifest.name, content)?, target).map(drop)?)
        })
    }

    fn save(&self, manifest: Manifest, folder: &Path) -> Result<()> {
        self.store(manifest, |draft| {
            draft.lacking.clone().into_iter().try_for_each(|(path, content)| {
                let mut source = fs_err::File::open(folder.join(path))?;
                draft.add(content, |target| Ok(std::io::copy(source.file_mut(), target).map(drop)?))
            })
        })
    }

    fn tell(&self, notice: Notice) {
        self.outbox.send(Message::Checkpoint(notice));
    }

    fn periods(&self) -> &Periods {
        &self.periods
    }
}
