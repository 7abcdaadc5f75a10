//! One instance of a stateful filter: started or restored, fed with checkpoints between, finished.

use super::host::{CHECKPOINT, STATE};
use super::prints::Prints;
use super::run::{Session, attempt_since};
use super::{Stop, Takes};
use crate::checkpoint::{RESUMED, Saver, Segments, Terms, refuse_if_it_holds};
use crate::staging::remove_by_force;
use anyhow::anyhow;
use levada_filter::protocol::{Needs, Part};
use levada_model::record::{Attempt, Cause, Failure, Outputs};
use levada_model::{Activation, checkpoint::Schedule};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// No request lasts much longer, so that a new period or a suspension is soon heeded.
const LONGEST_REQUEST: Duration = Duration::from_millis(250);
/// After so many in a row, saving or restoring is given up.
const MOST_MISHAPS: u32 = 3;

static SAVE: Takes = taking_nothing(Part::Save);
static RESTORE: Takes = taking_nothing(Part::Restore);

const fn taking_nothing(part: Part) -> Takes {
    let needs = Needs { inputs: Vec::new(), params: Vec::new(), key: false, meta: false };
    Takes { part, needs, bindings: Vec::new() }
}

/// What has gone wrong with one activation's checkpoints. It outlasts the filter's process.
#[derive(Default)]
pub struct Mishaps {
    saves: u32,
    restores: u32,
    /// The stored checkpoint has proved useless.
    shuns_checkpoint: bool,
    /// The process is at a checkpoint, so its end now would not be the activation's failure.
    pub is_at_checkpoint: bool,
}

pub struct Instance<'a, 'p, 'l, 'r> {
    session: &'r mut Session<'a, 'p>,
    prints: &'r mut Prints<'l>,
    mishaps: &'r mut Mishaps,
    activation: &'a Activation,
    saver: Option<Saver<'a>>,
    folder: PathBuf,
    segments: Segments,
    outputs: Outputs,
    /// How many documents it has been fed, and how many of these the last checkpoint covers.
    position: usize,
    saved_position: usize,
}

enum Beginning {
    Afresh,
    Restored,
    /// This one has state that is neither the import's nor the checkpoint's.
    InNewProcess,
}

/// The outer error costs the process; the inner one is a call's.
type Ended<T = ()> = Result<Result<T, Box<Failure>>, Stop>;

impl<'a, 'p, 'l, 'r> Instance<'a, 'p, 'l, 'r> {
    pub fn new(
        session: &'r mut Session<'a, 'p>,
        prints: &'r mut Prints<'l>,
        (terms, mishaps): (Option<Terms<'a>>, &'r mut Mishaps),
        activation: &'a Activation,
    ) -> Self {
        session.stager.instance = Some(activation);
        let secrets = &session.job.host.environment.secret_values;
        let mut saver = terms.map(|terms| Saver::new(terms, activation, secrets));
        if let Some(mut unable) = saver.take_if(|_| !session.job.described.saves)
            && let Some(Schedule::Every(_)) = session.job.step.settings.checkpoint
        {
            unable.cannot_save("the filter does not say that it `saves`");
        }
        let folder = session.process.folder().join(CHECKPOINT);
        let (segments, outputs) = (Segments::new(folder.join("outputs")), Outputs::new());
        let (position, saved_position) = (0, 0);
        Self {
            session,
            prints,
            mishaps,
            activation,
            saver,
            folder,
            segments,
            outputs,
            position,
            saved_position,
        }
    }

    /// Its first failure is the whole attempt's. `None` asks for another go in a new process.
    pub fn run(mut self, start: &'a Takes, singly: bool) -> Result<Option<Attempt>, Stop> {
        let began = Instant::now();
        let name = (self.session.job.id.0, self.activation.key.to_string());
        if !self.session.process.instances.insert(name) {
            return Ok(None);
        }
        let is_restored = match self.restore()? {
            Beginning::Afresh => false,
            Beginning::Restored => true,
            Beginning::InNewProcess => return Ok(None),
        };
        let ended = self.go_on((!is_restored).then_some(start), singly)?;
        // It may lack something that was not saved. With `retries`, exceptions are expected.
        let is_in_doubt = is_restored && self.session.job.step.settings.retries == 0;
        if let Err(failure) = &ended
            && failure.cause == Cause::Raised
            && let Some(saver) = self.saver.as_ref().filter(|_| is_in_doubt)
        {
            saver.cannot_resume(&format!("it failed after resuming: {}", gist(failure)));
            self.mishaps.shuns_checkpoint = true;
            return Ok(None);
        }
        let result = ended.map(|()| std::mem::take(&mut self.outputs));
        if self.saved_position > 0 || self.mishaps.saves > 0 {
            self.forget()?;
        }
        Ok(Some(attempt_since(began, result)))
    }

    fn forget(&mut self) -> Result<(), Stop> {
        (self.outputs, self.position, self.saved_position) = Default::default();
        self.segments = Segments::new(self.folder.join("outputs"));
        Ok(remove_by_force(&self.folder)?)
    }

    fn go_on(&mut self, start: Option<&'a Takes>, singly: bool) -> Ended {
        if let Some(start) = start
            && let Err(failure) = self.call_itself(start)?
        {
            return Ok(Err(failure));
        }
        let (described, calls) = (self.session.job.described, &self.activation.feed);
        // What a request leaves uncalled is sent again, so it gets little more than it can take.
        let mut window = if singly { 1 } else { calls.len() };
        while self.position < calls.len() {
            let rest = &calls[self.position..];
            let count =
                self.session.stager.fitting(&described.call, &rest[..window.min(rest.len())]);
            match self.feed(&rest[..count])? {
                Ok(fed) if !singly => {
                    window = if fed < count { 2 * fed } else { window.max(2 * fed) }
                }
                Ok(_) => {}
                Err(failure) => return Ok(Err(failure)),
            }
            if self.position < calls.len() || described.finish.is_some() {
                self.save_if_due()?;
            }
        }
        described.finish.as_ref().map_or(Ok(Ok(())), |finish| self.call_itself(finish))
    }

    fn call_itself(&mut self, takes: &'a Takes) -> Ended {
        let itself = std::slice::from_ref(self.activation);
        let mut ended = self.session.request(takes, itself, Duration::MAX, self.prints)?;
        Ok(ended.swap_remove(0).result.map(|made| self.outputs.extend(made)))
    }

    /// Makes the first of these calls, and says how many.
    fn feed(&mut self, calls: &'a [Activation]) -> Ended<usize> {
        let blame = |call: &Activation, mut failure: Box<Failure>| {
            failure.message = format!("on `{}`: {}", call.key, failure.message);
            failure
        };
        let due = self.saver.as_ref().map(|saver| saver.time_until_due().min(LONGEST_REQUEST));
        let (takes, budget) = (&self.session.job.described.call, due.unwrap_or(Duration::MAX));
        let ended = match self.session.request(takes, calls, budget, self.prints) {
            Err(Stop::Failed(failure)) => return Err(blame(&calls[0], failure).into()),
            ended => ended?,
        };
        let count = ended.len();
        for (attempt, call) in ended.into_iter().zip(calls) {
            match attempt.result {
                Ok(made) => self.outputs.extend(made.into_iter().map(|mut output| {
                    output.call = Some(self.position as u32);
                    output
                })),
                Err(failure) => return Ok(Err(blame(call, failure))),
            }
            self.position += 1;
        }
        Ok(Ok(count))
    }

    /// Has the filter save or restore its state. That time is not counted against its `timeout`,
    /// but has a limit of the same length.
    fn at_checkpoint(&mut self, takes: &'a Takes) -> Result<anyhow::Result<()>, Stop> {
        self.session.deadline.iter_mut().for_each(|deadline| deadline.began = Instant::now());
        self.mishaps.is_at_checkpoint = true;
        let count = self.outputs.len();
        let ended = self.call_itself(takes)?;
        self.outputs.truncate(count);
        self.mishaps.is_at_checkpoint = false;
        Ok(ended.map_err(|failure| anyhow!(gist(&failure).to_owned())))
    }

    fn off_the_clock<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        let (began, deadline) = (Instant::now(), self.session.deadline);
        let done = act(self);
        self.session.deadline = deadline;
        self.session.deadline.iter_mut().for_each(|deadline| deadline.began += began.elapsed());
        done
    }

    fn restore(&mut self) -> Result<Beginning, Stop> {
        self.off_the_clock(|this| {
            let Some(saver) = this.saver.as_mut().filter(|_| !this.mishaps.shuns_checkpoint) else {
                return Ok(Beginning::Afresh);
            };
            if this.mishaps.restores >= MOST_MISHAPS {
                saver.cannot_resume("its process ends when it loads its state");
                this.mishaps.shuns_checkpoint = true;
                return Ok(Beginning::Afresh);
            }
            let Some(manifest) = saver.fetch(&this.folder) else { return Ok(Beginning::Afresh) };
            if !this.session.process.is_pristine {
                return Ok(Beginning::InNewProcess);
            }
            this.mishaps.restores += 1;
            let loaded = this.at_checkpoint(&RESTORE)?;
            this.mishaps.restores = 0;
            let read = loaded.and_then(|()| this.segments.read(&this.session.job.context.store));
            let Some(saver) = &mut this.saver else { return Ok(Beginning::InNewProcess) };
            match read {
                Ok(outputs) => this.outputs = outputs,
                Err(error) => {
                    saver.cannot_resume(&format!("{error:#}"));
                    this.mishaps.shuns_checkpoint = true;
                    return Ok(Beginning::InNewProcess);
                }
            }
            saver.note_restored(&manifest);
            this.prints.push(RESUMED);
            this.position = manifest.position as usize;
            this.saved_position = this.position;
            let step = this.session.job.id.0;
            this.session.process.facts.entry(step).or_default().extend(manifest.facts);
            Ok(Beginning::Restored)
        })
    }

    fn save_if_due(&mut self) -> Result<(), Stop> {
        let Some(saver) = self.saver.as_mut().filter(|it| it.time_until_due().is_zero()) else {
            return Ok(());
        };
        if self.mishaps.saves >= MOST_MISHAPS {
            saver.cannot_save("its state could not be saved three times, so it is not tried again");
            self.saver = None;
            return Ok(());
        }
        let began = Instant::now();
        self.mishaps.saves += 1;
        let saved = self.off_the_clock(|this| this.save(began))?;
        let Some(saver) = &mut self.saver else { return Ok(()) };
        if let Err(error) = saved {
            saver.cannot_save(&format!("{error:#}"));
        }
        if saver.stops_here() { Err(Stop::Cancelled) } else { Ok(()) }
    }

    fn save(&mut self, began: Instant) -> Result<anyhow::Result<()>, Stop> {
        let state = self.folder.join(STATE);
        if let Err(error) = remove_by_force(&state).and_then(|()| fs_err::create_dir_all(&state)) {
            return Ok(Err(error.into()));
        }
        Ok(self.at_checkpoint(&SAVE)?.and_then(|()| self.store(began)))
    }

    fn store(&mut self, began: Instant) -> anyhow::Result<()> {
        let (job, process) = (self.session.job, &*self.session.process);
        let secrets = job.host.environment.secret_values.iter().map(|it| (&it[..], "a secret"));
        let private = (process.folder().as_os_str().as_bytes(), "the path of a temporary file");
        refuse_if_it_holds(&self.folder.join(STATE), &Vec::from_iter(secrets.chain([private])))?;
        if let Err(error) = self.segments.extend(&self.outputs, &job.context.store) {
            self.segments = Segments::new(self.folder.join("outputs"));
            remove_by_force(&self.folder)?;
            return Err(error);
        }
        // From here on, a failure is not of the filter's making, and may pass.
        (self.mishaps.saves, self.saved_position) = (0, self.position);
        let facts = Vec::from_iter(process.facts.get(&job.id.0).into_iter().flatten().cloned());
        let Some(saver) = &mut self.saver else { return Ok(()) };
        let directory = saver.survey(&self.folder, None)?;
        saver.save((&self.folder, directory), self.position as u64, facts, began)?;
        (self.mishaps.shuns_checkpoint, self.mishaps.restores) = (false, 0);
        Ok(())
    }
}

/// The last line of a traceback.
fn gist(failure: &Failure) -> &str {
    failure.message.trim_end().lines().next_back().unwrap_or_default()
}
