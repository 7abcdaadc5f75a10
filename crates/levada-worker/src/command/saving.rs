//! A command's checkpoints: its directory, the requests to save, and its word that it has.

use super::{Bench, Command, Stop};
use crate::checkpoint::{RESUMED, Saver, Terms};
use crate::environment::Variables;
use crate::log::Log;
use crate::staging::remove_by_force;
use anyhow::Result;
use levada_model::checkpoint::Schedule;
use levada_model::record::{Cause, Failure, Outputs};
use levada_model::{Activation, Stamp};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::{Duration, Instant, UNIX_EPOCH};

const VARIABLE: &str = "checkpoint";
/// Has the same value, and marks the command's processes. A container's shell sets it, since the
/// runtime's own processes must not have it.
const MARK: &str = "LEVADA_CHECKPOINT";
/// How often the command's word is looked for, and how often while it is awaited.
const GLANCE: Duration = Duration::from_millis(50);
const KEEN_GLANCE: Duration = Duration::from_millis(5);
/// How often a process that handles the signal is looked for, while there is none.
const SEARCH: Duration = Duration::from_millis(500);
/// A request that is not answered is repeated, since a signal can be missed.
const REPETITION: Duration = Duration::from_secs(300);
/// A command that has never saved is warned of when a request is so many periods old, within these
/// bounds. The least is longer while it runs, since it may still be starting.
const PATIENCE: u32 = 5;
const LEAST_PATIENCE: Duration = Duration::from_secs(1);
const LEAST_WHILE_IT_RUNS: Duration = Duration::from_secs(60);
const MOST_PATIENCE: Duration = Duration::from_secs(600);
/// A large directory is looked over only so many times as seldom as that takes long.
const REST_PER_LOOK: u32 = 20;

/// The files through which the command and the worker talk. All lie in `root`.
pub struct Desk {
    pub root: PathBuf,
    pub directory: PathBuf,
    wanted: PathBuf,
    saved: PathBuf,
}

impl Desk {
    /// It lies beside the command's working directory.
    pub fn beside(work: &Path) -> Self {
        let root = work.with_file_name("saving");
        let [directory, wanted, saved] =
            ["checkpoint", "checkpoint.wanted", "checkpoint.saved"].map(|name| root.join(name));
        Self { root, directory, wanted, saved }
    }
}

impl Command {
    pub(super) fn desk(&self, work: &Path) -> Option<Desk> {
        let schedule = self.step.settings.checkpoint;
        schedule.filter(|&it| it != Schedule::Off).map(|_| Desk::beside(work))
    }

    /// Gives the command an empty directory, if it takes checkpoints.
    pub(super) fn set_up_desk(&self, work: &Path, variables: &mut Variables) -> Result<(), Stop> {
        let Some(Desk { directory, .. }) = self.desk(work) else { return Ok(()) };
        fs_err::create_dir_all(&directory)?;
        let is_taken = self.step.params.contains_key(VARIABLE)
            || self.step.settings.env.contains_key(VARIABLE)
            || self.step.bindings.iter().any(|binding| binding.name == VARIABLE);
        let names = [(!is_taken).then_some(VARIABLE), self.image.is_none().then_some(MARK)];
        for name in names.into_iter().flatten() {
            variables.set(name, directory.as_os_str().as_bytes())?;
        }
        Ok(())
    }

    /// An attempt that starts from the last checkpoint. A thread takes the new ones, so that the
    /// command's output is still read and its `timeout` still holds while one is stored.
    pub(super) fn attempt_saving(
        &self,
        terms: Terms,
        bench: &mut Bench,
        activation: &Activation,
        log: &mut Log,
        peak_memory: &mut u64,
    ) -> Result<Outputs, Stop> {
        let (desk, mut saver) = (
            Desk::beside(&bench.folder.path),
            Saver::new(terms, activation, &self.environment.secret_values),
        );
        let resumed = saver.fetch(&desk.directory);
        if let Some(manifest) = &resumed {
            saver.note_restored(manifest);
            log.push(RESUMED);
        }
        let mut warden = Warden { desk: &desk, saver, request: None, has_warned: false };
        let mut outcome = std::thread::scope(|scope| {
            let (running, ended) = channel::<()>();
            let builder = std::thread::Builder::new().name("checkpoints".into());
            builder.spawn_scoped(scope, || warden.watch(ended))?;
            let _running = running;
            self.attempt(bench, activation, log, peak_memory)
        });
        if let Err(Stop::Failed(failure)) = &mut outcome {
            warden.take_if_saved();
            resumed.inspect(|_| self.hint_at_checkpoint(failure));
        }
        if outcome.is_ok() {
            warden.warn_if_silent(LEAST_PATIENCE);
        }
        remove_by_force(&desk.root)?;
        outcome
    }

    fn hint_at_checkpoint(&self, failure: &mut Failure) {
        if let Cause::Exit(_) = failure.cause {
            failure.message += &format!(
                "\nhint: it had resumed from a checkpoint; `--force {}` starts it afresh",
                self.step.name
            );
        }
    }
}

struct Warden<'a> {
    desk: &'a Desk,
    saver: Saver<'a>,
    request: Option<Request>,
    has_warned: bool,
}

struct Request {
    /// When the command first had it.
    made: Instant,
    /// When it was written, in nanoseconds since 1970 by the clock of the directory's file system.
    written: i64,
    is_signalled: bool,
    next_signal: Instant,
    /// When the command left its work and began to save.
    first_change: Option<Instant>,
    next_look: Instant,
}

impl Request {
    fn write(wanted: &Path) -> Self {
        let file = std::fs::write(wanted, "").and_then(|()| std::fs::metadata(wanted));
        let (written, now) = (file.map_or(0, |it| Stamp::from(&it).changed_ns), Instant::now());
        Self {
            made: now,
            written,
            is_signalled: false,
            next_signal: now,
            first_change: None,
            next_look: now,
        }
    }

    /// A file's stamp tells only of its last write, so this cannot wait for the command's word.
    fn look_for_change(&mut self, directory: &Path) {
        if self.first_change.is_some() {
            return;
        }
        let began = Instant::now();
        let entries = walkdir::WalkDir::new(directory).into_iter().flatten();
        let changes = entries.filter_map(|it| Some(Stamp::from(&it.metadata().ok()?).changed_ns));
        self.first_change = changes.filter(|&it| it >= self.written).min().map(|changed| {
            let changed = UNIX_EPOCH + Duration::from_nanos(changed.unsigned_abs());
            let age = changed.elapsed().unwrap_or_default();
            Instant::now().checked_sub(age).unwrap_or(self.made)
        });
        self.next_look = Instant::now() + began.elapsed() * REST_PER_LOOK;
    }
}

impl Warden<'_> {
    fn watch(&mut self, ended: Receiver<()>) {
        let mut pause = KEEN_GLANCE;
        while ended.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
            if self.take_if_saved() && self.saver.stops_here() {
                return;
            }
            if self.saver.time_until_due().is_zero() {
                self.ask();
            }
            self.await_answer();
            let is_awaited = self.request.as_ref().is_some_and(|it| it.made.elapsed() < SEARCH);
            pause = if is_awaited { KEEN_GLANCE } else { GLANCE };
        }
    }

    fn await_answer(&mut self) {
        let Some(request) = &mut self.request else { return };
        if Instant::now() >= request.next_look {
            request.look_for_change(&self.desk.directory);
        }
        let has_begun = request.first_change.is_some();
        self.warn_if_silent(if has_begun { MOST_PATIENCE } else { LEAST_WHILE_IT_RUNS });
    }

    fn warn_if_silent(&mut self, least: Duration) {
        let patience = self.saver.period().saturating_mul(PATIENCE).clamp(least, MOST_PATIENCE);
        if self.request.as_ref().is_some_and(|request| request.made.elapsed() > patience)
            && !self.desk.saved.exists()
            && self.saver.has_none()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            self.saver.note_silence();
        }
    }

    fn ask(&mut self) {
        let request = self.request.get_or_insert_with(|| Request::write(&self.desk.wanted));
        let now = Instant::now();
        if now < request.next_signal {
            return;
        }
        let mark = [MARK.as_bytes(), self.desk.directory.as_os_str().as_bytes()].join(&b'=');
        if levada_sys::ask_to_save(&mark) {
            if !std::mem::replace(&mut request.is_signalled, true) {
                request.made = now;
            }
            request.next_signal = now + REPETITION;
        } else {
            request.next_signal = now + (now - request.made).clamp(GLANCE, SEARCH * 4);
        }
    }

    /// Says whether the command had given its word. That is taken away once all is stored.
    fn take_if_saved(&mut self) -> bool {
        let Desk { directory, wanted, saved, .. } = self.desk;
        let Ok(word) = std::fs::symlink_metadata(saved) else { return false };
        let began = self.request.take().and_then(|mut request| {
            request.look_for_change(directory);
            Some(request.first_change?.max(request.made))
        });
        let began = began.unwrap_or_else(Instant::now);
        let _ = std::fs::remove_file(wanted);
        let surveyed = self.saver.survey(directory, Some(Stamp::from(&word).changed_ns));
        let stored = surveyed.and_then(|it| self.saver.save((directory, it), 0, Vec::new(), began));
        if let Err(error) = stored {
            self.saver.cannot_save(&format!("{error:#}"));
        }
        let _ = remove_by_force(saved);
        true
    }
}
