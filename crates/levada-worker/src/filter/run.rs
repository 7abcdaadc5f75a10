//! Runs a task: in batches while all is well, and call by call to find what ends the process.

use super::answer::Answer;
use super::facts::Facts;
use super::host::OUTBOX;
use super::instance::{Instance, Mishaps};
use super::prints::Prints;
use super::process::{Deadline, Link, Process};
use super::request::Stager;
use super::{Job, Stop, Takes};
use crate::checkpoint::Terms;
use crate::log::redact_text;
use crate::slot::Slot;
use anyhow::Result;
use levada_filter::protocol::{Frame, Reply};
use levada_model::record::{Attempt, Failure, Outputs};
use levada_model::{Activation, Fact, Task};
use std::collections::BTreeSet;
use std::time::{Duration, Instant, UNIX_EPOCH};

/// Importing a step's code does not count against its `timeout`, unless it takes longer than this.
const IMPORT_TIME: Duration = Duration::from_secs(60);

pub fn run(
    job: Job,
    facts: &Facts,
    slot: &Slot,
    process: &mut Option<Process>,
    task: &Task,
    checkpoints: Option<Terms>,
) -> Result<(Vec<Attempt>, Vec<Fact>)> {
    let began = Instant::now();
    let (attempts, observed, mishaps) = Default::default();
    let mut run = Run { job, slot, task, checkpoints, attempts, observed, mishaps };
    // Up to here, one of the activations is known to end the process.
    let mut suspects = 0;
    process.take_if(|process| !process.is_alive());
    while run.attempts.len() < task.activations.len() && !slot.is_cancelled() {
        let done = run.attempts.len();
        if done > 0 && done >= suspects && began.elapsed() >= task.budget {
            break;
        }
        let mut session = match process {
            Some(process) => Session::new(job, facts, process),
            None => match job.host.start(job.context, task.cpus, &task.gpus) {
                Ok(started) => Session::new(job, facts, process.insert(started)),
                Err(Stop::Failed(failure)) => {
                    run.attempts.push(attempt_since(Instant::now(), Err(failure)));
                    continue;
                }
                Err(Stop::Cancelled) => break,
                Err(Stop::Fatal(error)) => return Err(error),
            },
        };
        let loss = run.serve(&mut session, began, suspects)?;
        if let Some(loss) = loss {
            suspects = run.attempts.len() + loss.suspects;
        }
        if loss.is_some() || slot.is_cancelled() {
            *process = None;
        }
    }
    for attempt in &mut run.attempts {
        if let Err(failure) = &mut attempt.result {
            failure.message = redact_text(&failure.message, &job.host.environment.secret_values);
        }
    }
    Ok((run.attempts, run.observed.into_iter().collect()))
}

struct Run<'a> {
    job: Job<'a>,
    slot: &'a Slot,
    task: &'a Task,
    checkpoints: Option<Terms<'a>>,
    attempts: Vec<Attempt>,
    observed: BTreeSet<Fact>,
    mishaps: Mishaps,
}

/// The process is of no further use.
#[derive(Clone, Copy)]
struct Loss {
    /// How many of the next activations might have caused it; none if the one has been found.
    suspects: usize,
}

impl<'a> Run<'a> {
    /// Goes on for as long as the process and the budget last.
    fn serve(
        &mut self,
        session: &mut Session<'a, '_>,
        began: Instant,
        suspects: usize,
    ) -> Result<Option<Loss>> {
        let _watch = self.slot.watch(session.process.child.group());
        let first = self.attempts.len();
        let mut loss = None;
        while let (None, rest @ [_, ..]) = (loss, &self.task.activations[self.attempts.len()..]) {
            let budget = self.task.budget.saturating_sub(began.elapsed());
            let is_suspect = self.attempts.len() < suspects;
            if budget.is_zero() && !is_suspect && self.attempts.len() > first {
                break;
            }
            loss = self.next(session, rest, budget, is_suspect)?;
        }
        let peak_memory = session.process.take_peak(self.job.id.0).max(session.peak_memory);
        self.attempts[first..].iter_mut().for_each(|attempt| attempt.peak_memory = peak_memory);
        self.observed
            .extend(session.process.facts.get(&self.job.id.0).into_iter().flatten().cloned());
        Ok(loss)
    }

    /// Runs one batch, or one instance of a stateful filter.
    fn next(
        &mut self,
        session: &mut Session<'a, '_>,
        rest: &'a [Activation],
        budget: Duration,
        is_suspect: bool,
    ) -> Result<Option<Loss>> {
        let Job { context, id, step, described, host } = self.job;
        let goes_alone = is_suspect || step.settings.timeout.is_some() || described.start.is_some();
        let batch =
            &rest[..if goes_alone { 1 } else { session.stager.fitting(&described.call, rest) }];
        let mut prints = Prints::new(context, id, &host.environment.secret_values, batch);
        let began = Instant::now();
        let outcome = session.get_ready(&mut prints).and_then(|()| {
            session.deadline = step.settings.timeout.map(Deadline::after);
            match &described.start {
                None => session.request(&described.call, batch, budget, &mut prints).map(Some),
                Some(start) => {
                    let singly = is_suspect || step.settings.timeout.is_some();
                    let saving = (self.checkpoints, &mut self.mishaps);
                    let instance = Instance::new(session, &mut prints, saving, &batch[0]);
                    Ok(instance.run(start, singly)?.map(|attempt| vec![attempt]))
                }
            }
        });
        // What a failed instance has left in globals must not meet the next attempt.
        let is_spent = match &outcome {
            Ok(Some(attempts)) => {
                described.start.is_some() && attempts.iter().any(|it| it.result.is_err())
            }
            Ok(None) | Err(_) => true,
        };
        if is_spent {
            session.bury();
        }
        session.stager.clear()?;
        let (mut attempts, loss) = match outcome {
            Ok(Some(attempts)) => (attempts, is_spent.then_some(Loss { suspects: 0 })),
            Ok(None) => return Ok(Some(Loss { suspects: usize::from(is_suspect) })),
            Err(Stop::Fatal(error)) => return Err(error),
            Err(Stop::Cancelled) => return Ok(Some(Loss { suspects: 0 })),
            Err(_) if self.slot.is_cancelled() => return Ok(Some(Loss { suspects: 0 })),
            Err(_) if std::mem::take(&mut self.mishaps.is_at_checkpoint) => {
                return Ok(Some(Loss { suspects: usize::from(is_suspect) }));
            }
            Err(_) if session.calls_in_flight > 1 => {
                return Ok(Some(Loss { suspects: batch.len() }));
            }
            Err(Stop::Failed(failure)) => {
                (vec![attempt_since(began, Err(failure))], Some(Loss { suspects: 0 }))
            }
        };
        self.mishaps = Mishaps::default();
        prints.finish(&mut attempts)?;
        match self.attempts.is_empty() {
            true => self.attempts = attempts,
            false => self.attempts.append(&mut attempts),
        }
        Ok(loss)
    }
}

/// One task's use of one process.
pub struct Session<'a, 'p> {
    pub job: Job<'a>,
    facts: &'a Facts,
    pub process: &'p mut Process,
    pub stager: Stager<'a>,
    pub deadline: Option<Deadline>,
    calls_in_flight: usize,
    /// As it was when the process was given up.
    peak_memory: u64,
}

impl<'a, 'p> Session<'a, 'p> {
    fn new(job: Job<'a>, facts: &'a Facts, process: &'p mut Process) -> Self {
        let stager = Stager::new(job, process.folder(), false);
        Self { job, facts, process, stager, deadline: None, calls_in_flight: 0, peak_memory: 0 }
    }

    fn get_ready(&mut self, prints: &mut Prints) -> Result<(), Stop> {
        self.calls_in_flight = 0;
        if !std::mem::replace(&mut self.process.is_loaded, true) {
            let load = self.job.host.load(self.process.folder(), false)?;
            Link::new(self.process, prints, None).send(&load)?;
        }
        if let Some(limit) = self.job.step.settings.timeout
            && self.process.warmed.insert(self.job.id.0)
        {
            self.deadline = Some(Deadline::after(limit.max(IMPORT_TIME)));
            self.request(&self.job.described.call, &[], Duration::ZERO, prints)?;
        }
        Ok(())
    }

    /// Ends the process, so that nothing writes to its folder any more.
    fn bury(&mut self) {
        self.peak_memory = self.process.child.sample_memory();
        self.process.child.group().kill();
        let at_exit = self.process.child.wait().map_or(0, |exit| exit.peak_memory);
        self.peak_memory = self.peak_memory.max(at_exit);
    }

    /// Returns an attempt for each of the first calls.
    pub fn request(
        &mut self,
        takes: &'a Takes,
        calls: &'a [Activation],
        budget: Duration,
        prints: &mut Prints,
    ) -> Result<Vec<Attempt>, Stop> {
        let Job { context, id, step, host, .. } = self.job;
        self.calls_in_flight = calls.len();
        self.process.is_pristine &= calls.is_empty();
        let outbox = self.process.folder().join(OUTBOX);
        let request = self.stager.request(takes, calls, budget, &self.process.held)?;
        let mut answer = Answer::new(context, outbox, step.extension.as_deref());
        let mut link = Link::new(self.process, prints, self.deadline);
        link.send(&request)?;
        drop(request);
        loop {
            let Frame { head, table, payload } = link.receive()?;
            let mut results = match head {
                Reply::Results(results) => results,
                Reply::Fetch { collection, start } => {
                    link.send(&self.stager.members(collection, start)?)?;
                    self.stager.read_ahead();
                    continue;
                }
                Reply::Description(_) => return Err(Stop::breach("it described itself unasked")),
            };
            for observed in results.observed.drain(..) {
                let facts = self.facts.of(host, &observed);
                for step in observed.steps {
                    link.process.facts.entry(step).or_default().extend(facts.iter().cloned());
                }
            }
            let is_last = results.last;
            answer.take(results, &table, payload)?;
            if is_last {
                break;
            }
        }
        link.drain_prints();
        if !(calls.len().min(1)..=calls.len()).contains(&answer.attempts.len()) {
            let (ended, asked) = (answer.attempts.len(), calls.len());
            return Err(Stop::breach(format!("it ended {ended} calls of {asked}")));
        }
        if host.holds_outputs {
            self.process.held.insert(id.0, answer.held);
        }
        Ok(answer.attempts)
    }
}

/// One that has just ended, with no log and no measure of its memory.
pub fn attempt_since(began: Instant, result: Result<Outputs, Box<Failure>>) -> Attempt {
    let time = began.elapsed();
    let started = UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(time).as_micros() as u64;
    Attempt { started, nanos: time.as_nanos() as u64, peak_memory: 0, log: None, result }
}
