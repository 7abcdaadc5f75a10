//! The loop that feeds events to the core and carries out its effects.

mod effects;
mod messages;

pub use messages::Message;

use crate::desk::Desk;
use crate::fleet::Mark;
use crate::foresight::Foresight;
use crate::hands::Hands;
use crate::inbox::Inbox;
use crate::recall::{Indexes, Recall};
use crate::results::Delivered;
use crate::scribe::Scribe;
use crate::sources::Sources;
use crate::supervisor::Supervisor;
use crate::{Error, Observer};
use levada_core::{Core, Event};
use levada_journal::{Group, Journal, LineageWriter, Progress};
use levada_model::record::RunId;
use levada_model::{Fact, Key, StepId};
use levada_store::Store;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How often progress is shown, and finished work is handed to the journal.
const TICK: Duration = Duration::from_millis(100);
/// Enough to get from a report to the start of the batch that follows from it.
const ADVANCES: usize = 6;
/// After so many, a slot leaves the rest to the driver and goes on with its own work.
const LENT_TURNS: usize = 4;
/// Every commit has the list.
const RUNNING_LISTED: usize = 1000;
/// How long an interrupted run waits for its workers' files.
const LAST_UPLOADS: Duration = Duration::from_secs(5);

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
    pub inbox: Inbox,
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
    pub delivered: Vec<Delivered>,
    pub stale_facts: BTreeSet<(StepId, Fact)>,
    /// The files that changed while a step used them.
    pub edited: BTreeSet<String>,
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
            if let Some(message) = self.inbox.next() {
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
        while let Some(message) = self.inbox.waiting() {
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
            let has_more = self.turn(&mut indexes);
            // Its first work should not wait for a tick to call for workers.
            if let Some(crew) = uncalled.take_if(|_| self.core.has_work()) {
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
            if !has_more {
                self.await_message(&mut indexes);
            }
        }
        self.refresh_progress();
        self.observer.progress(&self.progress.tallies);
        self.unsent.lineage.flush(&mut self.unsent.group);
        self.submit();
    }

    /// Says whether there is more to do before the next message.
    fn turn(&mut self, indexes: &mut Indexes) -> bool {
        self.heed_interruption();
        self.core.handle(Event::Time(self.started.elapsed()));
        let has_more = self.advance(indexes);
        if let Err(error) = self.carry_out_effects() {
            self.abort(Error::Fault(error));
        }
        has_more
    }

    fn await_message(&mut self, indexes: &mut Indexes) {
        if let Some(message) = self.inbox.waiting() {
            return self.take(message);
        }
        self.inbox.reader().lend(&mut || {
            let mut has_more = false;
            for _ in 0..LENT_TURNS {
                if !has_more {
                    let Some(message) = self.inbox.waiting() else { return self.core.is_over() };
                    self.take(message);
                }
                has_more = self.turn(indexes);
            }
            true
        });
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
        self.harvest.delivered.iter_mut().for_each(Delivered::clear);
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
        let has_more =
            (0..ADVANCES).all(|_| self.core.advance(&mut recall) && recall.fault.is_none());
        if let Some(fault) = recall.fault {
            self.abort(Error::Fault(fault));
        }
        has_more
    }

    pub fn abort(&mut self, error: Error) {
        self.harvest.error.get_or_insert(error);
        self.core.handle(Event::Stop);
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
