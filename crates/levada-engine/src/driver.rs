//! The loop that feeds events to the core and carries out its effects.

use crate::desk::Desk;
use crate::fleet::{Mark, News};
use crate::foresight::Foresight;
use crate::hands::Hands;
use crate::recall::{Indexes, Recall};
use crate::scribe::Scribe;
use crate::sources::{Reading, Sources};
use crate::supervisor::Supervisor;
use crate::{Error, Observer};
use anyhow::Result;
use levada_core::{Core, Effect, Event};
use levada_journal::{Group, Journal, LineageWriter, Progress};
use levada_model::record::{Problem, RunId};
use levada_model::{Arg, Document, Fact, InputId, Key, Report, StepId};
use levada_store::Store;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

/// How often progress is shown, and finished work is handed to the journal.
const TICK: Duration = Duration::from_millis(100);
/// How soon an interruption is noticed.
const LONGEST_WAIT: Duration = Duration::from_millis(25);
/// The run waits for the journal rather than let a group grow past this.
const GROUP_BYTES: usize = 16 << 20;
/// Every commit has the list.
const RUNNING_LISTED: usize = 1000;
/// How long an interrupted run waits for its workers' files.
const LAST_UPLOADS: Duration = Duration::from_secs(5);
const LOG_TAIL_LINES: usize = 15;
const LOG_TAIL_BYTES: usize = 4000;

pub enum Message {
    Read(InputId, Result<Reading>),
    Reported(Result<Report>),
    Fleet(News),
    Checkpoint(levada_model::checkpoint::Notice),
}

pub struct Driver<'a> {
    pub core: Core,
    pub run: RunId,
    /// The past is what runs before this one recorded.
    pub first_unseen: RunId,
    pub started: Instant,
    pub hands: Hands,
    pub supervisor: &'a mut Supervisor,
    pub desk: Option<Desk>,
    pub stays: bool,
    pub sources: Sources,
    pub inbox: Receiver<Message>,
    pub store: &'a Store,
    pub past: Option<Journal>,
    /// `None` in a dry run.
    pub scribe: Option<&'a Scribe>,
    pub observer: &'a mut dyn Observer,
    pub interrupted: &'a AtomicBool,
    pub hand_over: &'a AtomicBool,
    pub progress: Progress,
    pub foresight: &'a mut Foresight,
    pub harvest: Harvest,
    pub unsent: Unsent,
}

/// What the run leaves for its caller.
#[derive(Default)]
pub struct Harvest {
    /// For each of the plan's outputs.
    pub delivered: Vec<Vec<Arc<Document>>>,
    pub stale_facts: BTreeSet<(StepId, Fact)>,
    pub due: Vec<(StepId, Key)>,
    pub lessons: Option<levada_forecast::live::Lessons>,
    /// What stopped the run, other than its steps or the user.
    pub error: Option<Error>,
}

/// What the journal has not been given yet.
#[derive(Default)]
pub struct Unsent {
    group: Group,
    lineage: LineageWriter,
    /// The progress has changed.
    is_news: bool,
    /// That of the fleet's latest report.
    mark: Mark,
}

impl Unsent {
    pub fn new(voids_lineage: bool) -> Self {
        let mut unsent = Self::default();
        unsent.group.voids_lineage = voids_lineage;
        unsent
    }
}

impl Driver<'_> {
    /// Lets the last coordinator's workers say what they have, before any of it is asked of others.
    pub fn await_workers(&mut self) {
        let Some(crew) = self.hands.crew().cloned() else { return };
        while crew.expects_workers() && !self.interrupted.load(Ordering::Relaxed) {
            if let Ok(message) = self.inbox.recv_timeout(LONGEST_WAIT) {
                self.take(message);
            }
        }
        self.take_waiting();
    }

    fn heed_interruption(&mut self) {
        let cannot_record = self.scribe.is_some_and(Scribe::has_failed);
        if cannot_record || self.interrupted.load(Ordering::Relaxed) {
            self.core.handle(Event::Stop);
            // What cannot be recorded here, the next coordinator can collect.
            let hands_over = cannot_record || self.hand_over.load(Ordering::Relaxed);
            if hands_over && self.hands.hand_over() {
                self.core.handle(Event::Abandon);
            }
        }
    }

    fn take_waiting(&mut self) {
        while let Ok(message) = self.inbox.try_recv() {
            self.take(message);
        }
    }

    /// Runs until the core awaits nothing, and hands all that is left to the journal.
    pub fn drive(&mut self) {
        let mut indexes = Indexes::default();
        let mut last_tick = Instant::now();
        let mut uncalled = self.hands.crew().cloned();
        loop {
            self.supervisor.steer(&mut self.core, &self.hands, self.observer);
            self.heed_interruption();
            self.core.handle(Event::Time(self.started.elapsed()));
            let has_more = self.advance(&mut indexes);
            if let Err(error) = self.carry_out_effects() {
                self.abort(Error::Fault(error));
            }
            // Its first work should not wait for a tick to call for workers.
            if let Some(crew) = uncalled.take_if(|_| !self.core.demands().is_empty()) {
                crew.want(self.core.demands());
            }
            let is_over = !has_more && self.core.is_over();
            let is_due = last_tick.elapsed() >= TICK;
            let stays = self.stays && self.core.is_waiting() && !self.core.has_lacks();
            if is_over && !stays {
                if self.take_last_replies() { continue } else { break }
            }
            if is_due {
                last_tick = Instant::now();
                let has_replies = !has_more && self.take_replies();
                self.tick();
                if has_replies {
                    continue;
                }
            }
            if !has_more && let Ok(message) = self.inbox.recv_timeout(LONGEST_WAIT) {
                self.take(message);
            }
        }
        self.refresh_progress();
        self.observer.progress(&self.progress.tallies);
        self.unsent.lineage.flush(&mut self.unsent.group);
        self.submit();
    }

    /// Says whether there were any. The journal must have all that it was given.
    fn take_replies(&mut self) -> bool {
        let can_ask = self.core.is_waiting() && self.scribe.is_some_and(|it| !it.is_busy());
        let Some(desk) = self.desk.as_mut().filter(|_| can_ask) else { return false };
        match desk.replies(&self.core, self.store, &self.unsent.group.tasks) {
            Ok(replies) => {
                let has_replies = !replies.is_empty();
                replies.into_iter().for_each(|reply| self.core.handle(Event::Replied(reply)));
                has_replies
            }
            Err(error) => {
                self.abort(Error::Fault(error));
                false
            }
        }
    }

    /// When nothing else is left to do: posts all questions, since some may have their answers.
    fn take_last_replies(&mut self) -> bool {
        if !self.core.is_waiting() {
            return false;
        }
        if !self.unsent.group.tasks.is_empty() {
            self.refresh_progress();
            self.submit();
        }
        self.await_journal();
        self.core.is_waiting() && self.take_replies()
    }

    fn await_journal(&mut self) {
        let began = Instant::now();
        while self.scribe.is_some_and(|scribe| scribe.is_busy() && !scribe.has_failed()) {
            self.heed_interruption();
            if self.interrupted.load(Ordering::Relaxed) && began.elapsed() > LAST_UPLOADS {
                self.hands.crew().into_iter().for_each(|crew| crew.part(false));
                self.core.handle(Event::Lost { digests: Vec::new(), any_kept: true });
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Waits until all is durable, and says whether the run needs another pass.
    pub fn is_stale(&mut self) -> bool {
        if self.core.is_stale() || self.hands.crew().is_some() {
            self.await_journal();
            self.take_waiting();
        }
        self.core.is_stale()
    }

    /// Readies another pass, which sees all that this run has recorded so far.
    pub fn start_over(&mut self, past: Option<Journal>, sources: Sources) {
        (self.past, self.sources) = (past, sources);
        self.unsent = Unsent { mark: self.unsent.mark, ..Unsent::new(true) };
        self.harvest.delivered.iter_mut().for_each(Vec::clear);
        self.progress.problems.clear();
        self.first_unseen = RunId(self.first_unseen.0.max(self.run.0 + 1));
        self.core.start_over();
    }

    /// Ends the workers' processes, unless they were handed over.
    pub fn into_parts(self) -> (Core, Progress, Harvest) {
        (self.core, self.progress, self.harvest)
    }

    fn advance(&mut self, indexes: &mut Indexes) -> bool {
        let (journal, run, store, hands) =
            (self.past.as_ref(), self.first_unseen, self.store, &self.hands);
        let stale_facts = &mut self.harvest.stale_facts;
        let desk = self.desk.as_ref();
        let mut recall =
            Recall { journal, run, store, hands, desk, indexes, stale_facts, fault: None };
        let has_more = self.core.advance(&mut recall);
        if let Some(fault) = recall.fault {
            self.abort(Error::Fault(fault));
        }
        has_more
    }

    fn take(&mut self, message: Message) {
        // The wait before a retry counts from now, not from before the wait for this message.
        self.core.handle(Event::Time(self.started.elapsed()));
        self.foresight.heed(&message, &mut self.core);
        match message {
            Message::Read(
                input,
                Ok(Reading { items, stamps, bookmark: (name, bookmark), last }),
            ) => {
                match bookmark.filter(|_| !last) {
                    Some(bookmark) => self.progress.bookmarks.insert(name, bookmark),
                    None => self.progress.bookmarks.remove(&name),
                };
                self.unsent.group.stamps.extend(stamps);
                self.core.handle(Event::Read { input, items, last });
            }
            Message::Read(_, Err(error)) => self.abort(Error::Invalid(error)),
            Message::Reported(Ok(report)) => {
                self.release_inputs(&report);
                self.take_report(report);
            }
            Message::Reported(Err(error)) => {
                self.abort(Error::Fault(error));
                self.core.handle(Event::Abandon);
            }
            Message::Fleet(News::Reported(mut report, mark)) => {
                self.hands.mark_foreign_facts(&mut report);
                (self.unsent.mark, self.unsent.is_news) = (mark, true);
                self.take_report(report);
            }
            Message::Checkpoint(notice) => {
                self.supervisor.note_checkpoint(&notice);
                self.hands.checkpoints.heed(&notice, &mut self.core, self.observer);
            }
            Message::Fleet(News::Event(event)) => self.core.handle(event),
            Message::Fleet(News::Vitals(vitals)) => self.supervisor.note_vitals(vitals),
            Message::Fleet(News::Note(note)) => self.observer.note(&note),
            Message::Fleet(News::Warning(warning)) => self.observer.warn(&warning),
            Message::Fleet(News::Fault(error)) => self.abort(Error::Fault(error)),
        }
    }

    fn take_report(&mut self, mut report: Report) {
        self.hands.checkpoints.note_report(&report);
        self.supervisor.note_report(&report);
        match crate::discretion::store_short_outputs(self.core.plan(), self.store, &mut report) {
            Ok(()) => self.core.handle(Event::Reported(report)),
            Err(error) => {
                self.abort(Error::Fault(error));
                self.core.handle(Event::Abandon);
            }
        }
    }

    /// A document that only an ended activation still refers to has had its last use.
    fn release_inputs(&self, report: &Report) {
        let ended =
            &report.task.activations[..report.attempts.len().min(report.task.activations.len())];
        for arg in ended.iter().flat_map(|activation| &activation.args) {
            match arg {
                Arg::Document(document) if Arc::strong_count(document) == 1 => {
                    self.store.release(&document.content)
                }
                _ => {}
            }
        }
    }

    pub fn abort(&mut self, error: Error) {
        self.harvest.error.get_or_insert(error);
        self.core.handle(Event::Stop);
    }

    fn carry_out_effects(&mut self) -> Result<()> {
        let mut result = Ok(());
        let Unsent { group, lineage, .. } = &mut self.unsent;
        let journalled = self.scribe.is_some();
        for effect in self.core.effects() {
            match effect {
                Effect::Read(input) => self.sources.ask(input),
                Effect::Start(task) => {
                    self.foresight.note_start(&task);
                    self.hands.start(task)
                }
                Effect::Cancel { worker, slot, task } => self.hands.cancel(worker, slot, task),
                Effect::SetAside(worker) => {
                    self.hands.crew().into_iter().for_each(|it| it.set_aside(worker))
                }
                Effect::Due(step, key) => self.harvest.due.push((step, key)),
                Effect::Problem(problem) => {
                    self.observer.problem(&problem, &log_tail(self.store, &problem));
                    self.progress.problems.push(problem);
                }
                _ if !journalled => {}
                Effect::Ask(asked) => {
                    if let Some(desk) = &mut self.desk {
                        desk.ask(asked, &mut group.tasks);
                    }
                }
                Effect::Taken(question, record) => {
                    if let Some(desk) = &mut self.desk {
                        desk.note_taken(question, record, &mut group.tasks);
                    }
                }
                Effect::Withdraw(question) => group.tasks.withdrawn.push(question),
                Effect::Deliver(output, document) => self.harvest.delivered[output].push(document),
                Effect::Record(batch) => result = result.and(group.add_batch(&batch)),
                Effect::Entry(step, entry) => {
                    result = result.and(lineage.add_entry(group, step, &entry))
                }
                Effect::Arrival(arrival) => {
                    result = result.and(lineage.add_arrival(group, arrival))
                }
            }
        }
        if let Some(note) = self.foresight.crowding_note(&self.core) {
            self.observer.note(&note);
        }
        if group.bytes() >= GROUP_BYTES {
            self.submit();
        }
        result
    }

    fn tick(&mut self) {
        self.supervisor.tick();
        let before = (
            std::mem::take(&mut self.progress.tallies),
            std::mem::take(&mut self.progress.running),
        );
        self.refresh_progress();
        self.unsent.is_news |= self.foresight.update(&self.core, &mut self.progress);
        self.observer.forecast(&self.progress.forecast);
        self.observer.progress(&self.progress.tallies);
        self.unsent.is_news |=
            before.0 != self.progress.tallies || before.1 != self.progress.running;
        if self.interrupted.load(Ordering::Relaxed) && !self.progress.running.is_empty() {
            self.hands.checkpoints.tell_of_wait(self.observer);
        }
        if self.scribe.is_some_and(Scribe::is_busy) {
            return;
        }
        self.hands.checkpoints.note_durable();
        // While all is reused, pages fill up as they did last time, and so take no new space.
        if !self.progress.running.is_empty() {
            self.unsent.lineage.flush(&mut self.unsent.group);
        }
        if self.unsent.is_news || !self.unsent.group.is_empty() {
            self.submit();
        }
    }

    fn refresh_progress(&mut self) {
        self.progress.seconds = self.started.elapsed().as_secs_f64();
        self.progress.tallies = self.core.tallies();
        self.progress.running = self.core.running();
        self.progress.running.truncate(RUNNING_LISTED);
        if let Some(crew) = self.hands.crew() {
            crew.want(self.core.demands());
            let before = std::mem::replace(&mut self.progress.workers, crew.workers());
            let waits_before = std::mem::replace(&mut self.progress.waits, crew.waits());
            self.unsent.is_news |=
                before != self.progress.workers || waits_before != self.progress.waits;
        }
    }

    fn submit(&mut self) {
        self.unsent.is_news = false;
        if let Some(scribe) = self.scribe {
            let group = std::mem::take(&mut self.unsent.group);
            scribe.submit(group, self.progress.clone(), self.unsent.mark);
            self.hands.checkpoints.note_submitted();
        }
    }
}

fn log_tail(store: &Store, problem: &Problem) -> String {
    let mut reader = store.reader();
    let log = problem.log.as_ref().and_then(|log| reader.read(log).ok()).unwrap_or_default();
    let text = String::from_utf8_lossy(&log[log.len().saturating_sub(LOG_TAIL_BYTES)..]);
    let lines: Vec<_> = text.lines().collect();
    lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
}
