//! One activation's checkpoints: whether the last can be used, when the next is due, and taking it.

use super::{Keeper, links};
use crate::log::redact_text;
use crate::slot::Slot;
use crate::staging::remove_by_force;
use anyhow::{Result, ensure};
use levada_model::checkpoint::{FIRST_PERIOD, Happened, Manifest, Name, Notice, Schedule};
use levada_model::plan::Step;
use levada_model::record::RunId;
use levada_model::{Activation, Content, Digest, Fact, Place, Stamp};
use levada_sys::LONGEST_TICK;
use rustc_hash::FxHashMap;
use std::path::Path;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// Until the run has chosen a period, `auto` works at least so many times as long as it saves.
const WORK_PER_COST: u32 = 20;
const FETCH_TRIES: u32 = 3;
const FETCH_PAUSE: Duration = Duration::from_millis(200);

/// What the checkpoints of a task's activations share.
#[derive(Clone, Copy)]
pub struct Terms<'a> {
    pub keeper: &'a dyn Keeper,
    pub slot: &'a Slot,
    pub step: &'a Step,
    pub schedule: Schedule,
    pub signature: Digest,
    pub holds: &'a (dyn Fn(&Fact) -> bool + Sync),
    /// The facts of the files that the step's text names, as of now.
    pub named_files: &'a (dyn Fn() -> Vec<Fact> + Sync),
}

/// While it lives, a task that is suspended is left time to save.
pub struct Saver<'a> {
    terms: Terms<'a>,
    activation: &'a Activation,
    secrets: &'a [Vec<u8>],
    name: Name,
    working_since: Instant,
    last_cost: Duration,
    /// The position and directory of the latest checkpoint.
    latest: Option<(u64, Digest)>,
    digests: FxHashMap<Stamp, Digest>,
}

impl<'a> Saver<'a> {
    pub fn new(terms: Terms<'a>, activation: &'a Activation, secrets: &'a [Vec<u8>]) -> Self {
        terms.slot.set_able_to_save(true);
        Self {
            terms,
            activation,
            secrets,
            name: Name::of(terms.step, activation.fingerprint, &activation.key),
            working_since: Instant::now(),
            last_cost: Duration::ZERO,
            latest: None,
            digests: FxHashMap::default(),
        }
    }

    /// Makes `folder` the last checkpoint, if there is one that was taken with all the same.
    pub fn fetch(&mut self, folder: &Path) -> Option<Manifest> {
        let mut fetched = self.try_to_fetch(folder);
        for _ in 1..FETCH_TRIES {
            let Err(error) = &fetched else { break };
            if error.is::<levada_store::Damaged>() {
                break;
            }
            std::thread::sleep(FETCH_PAUSE);
            match self.try_to_fetch(folder) {
                // The first error says why it is gone.
                Ok(None) => break,
                again => fetched = again,
            }
        }
        let manifest = fetched.unwrap_or_else(|error| {
            self.cannot_resume(&format!("{error:#}"));
            let _ = remove_by_force(folder);
            None
        })?;
        self.latest = Some((manifest.position, manifest.directory.digest));
        Some(manifest)
    }

    fn try_to_fetch(&self, folder: &Path) -> Result<Option<Manifest>> {
        let Terms { keeper, signature, holds, .. } = self.terms;
        let Some(manifest) = keeper.find(self.name)? else { return Ok(None) };
        if manifest.signature != signature {
            self.cannot_resume("it was taken on a machine with other programs or packages");
        } else if let Some(stale) = manifest.facts.iter().find(|fact| !holds(fact)) {
            self.cannot_resume(&format!("{} has changed", stale.name));
        } else {
            remove_by_force(folder)?;
            fs_err::create_dir_all(folder)?;
            keeper.fetch(&manifest, folder)?;
            return Ok(Some(manifest));
        }
        Ok(None)
    }

    pub fn note_restored(&mut self, manifest: &Manifest) {
        let seconds = std::mem::replace(&mut self.working_since, Instant::now()).elapsed();
        let (seconds, bytes) = (seconds.as_secs_f64(), manifest.directory.size);
        self.tell(Happened::Restored { seconds, bytes });
    }

    pub fn cannot_resume(&self, why: &str) {
        let why = redact_text(why, self.secrets);
        self.tell(Happened::Trouble(format!("starts afresh, not from its checkpoint: {why}")));
    }

    /// The next try comes after another period.
    pub fn cannot_save(&mut self, why: &str) {
        let why = redact_text(why, self.secrets);
        self.working_since = Instant::now();
        self.tell(Happened::Trouble(format!("goes on without a new checkpoint: {why}")));
    }

    /// It was asked for long, and never saved.
    pub fn note_silence(&self) {
        self.tell(Happened::Trouble(
            "keeps being asked for a checkpoint and has saved none; it has to heed SIGUSR1 (which a \
             wrapper such as `xargs` may take) or `$checkpoint.wanted`, and then make \
             `$checkpoint.saved`; if it cannot, say `checkpoint: off`"
                .to_owned(),
        ));
    }

    /// Whether it has neither resumed nor saved.
    pub fn has_none(&self) -> bool {
        self.latest.is_none()
    }

    pub fn period(&self) -> Duration {
        let Terms { keeper, step, schedule, .. } = self.terms;
        match (keeper.periods().get(&step.name).period, schedule) {
            (Some(period), _) | (None, Schedule::Every(period)) => period,
            (None, _) => FIRST_PERIOD.max(self.last_cost * WORK_PER_COST),
        }
    }

    /// Zero once the task is to save and stop.
    pub fn time_until_due(&self) -> Duration {
        if self.terms.slot.is_suspended() {
            return Duration::ZERO;
        }
        self.period().saturating_sub(self.working_since.elapsed())
    }

    /// Cancels the task if it was only waiting for a checkpoint, and says so.
    pub fn stops_here(&self) -> bool {
        let is_suspended = self.terms.slot.is_suspended();
        if is_suspended {
            self.terms.slot.cancel(None);
        }
        is_suspended
    }

    /// Describes a folder. A command's has `whole_at`, in nanoseconds since 1970: nothing may be
    /// newer, and its links are kept.
    pub fn survey(&mut self, folder: &Path, whole_at: Option<i64>) -> Result<Content> {
        let settled = UNIX_EPOCH.elapsed()?.saturating_sub(LONGEST_TICK).as_nanos() as i64;
        let known = std::mem::take(&mut self.digests);
        let describe = |path: &Path| {
            let file = levada_store::hash_file(path.into(), |stamp| known.get(stamp).copied())?;
            if let Place::Source { file: source, .. } = &file.place
                && source.stamp.changed_ns < settled
            {
                self.digests.insert(source.stamp, file.digest);
            }
            Ok(file.moved(Place::Object))
        };
        let Some(whole_at) = whole_at else { return levada_store::walk_tree(folder, describe) };
        let directory = links::walk(folder, describe)?;
        // Only afterwards does this say that the bytes that were read belong together.
        for entry in walkdir::WalkDir::new(folder) {
            let entry = entry?;
            let linked = entry.path_is_symlink().then(|| entry.path().metadata().ok()).flatten();
            let mut both = linked.into_iter().chain([entry.metadata()?]);
            let is_whole = both.all(|it| Stamp::from(&it).changed_ns <= whole_at);
            ensure!(is_whole, "its files changed after it said that it had saved");
        }
        Ok(directory)
    }

    /// Stores a `folder` that has been surveyed. The cost counts from `began`.
    pub fn save(
        &mut self,
        (folder, directory): (&Path, Content),
        position: u64,
        mut facts: Vec<Fact>,
        began: Instant,
    ) -> Result<()> {
        let Terms { keeper, step, signature, named_files, .. } = self.terms;
        let (bytes, latest) = (directory.size, Some((position, directory.digest)));
        facts.extend(named_files());
        let manifest = Manifest {
            name: self.name,
            step: step.name.clone(),
            key: self.activation.key.clone(),
            run: RunId::default(),
            taken: UNIX_EPOCH.elapsed()?.as_micros() as u64,
            signature,
            facts,
            position,
            directory,
        };
        keeper.save(manifest, folder)?;
        let is_progress = std::mem::replace(&mut self.latest, latest) != latest;
        self.last_cost = began.elapsed();
        self.tell(Happened::Saved { seconds: self.last_cost.as_secs_f64(), bytes, is_progress });
        self.working_since = Instant::now();
        Ok(())
    }

    fn tell(&self, what: Happened) {
        let (step, key) = (self.terms.step.name.clone(), self.activation.key.clone());
        self.terms.keeper.tell(Notice {
            step,
            key,
            fingerprint: self.activation.fingerprint,
            what,
        });
    }
}

impl Drop for Saver<'_> {
    fn drop(&mut self) {
        self.terms.slot.set_able_to_save(false);
    }
}
