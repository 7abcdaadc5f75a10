//! Which runs a worker is in: joining, leaving, and what becomes of work without a coordinator.

use super::Floor;
use crate::link;
use crate::node::lobbies::Lobbies;
use crate::node::shift::Shift;
use crate::node::{ShiftId, session};
use crate::wire::{Posting, Ready, ToHub};
use std::time::{Duration, Instant};

const REJOIN: Duration = Duration::from_millis(200);
/// A run that no server has posted for so long has ended without a word to this worker.
const UNPOSTED: Duration = Duration::from_secs(60);
/// How long a worker that is leaving waits for a new coordinator to ask for what it claimed.
const COLLECTION_TIME: Duration = Duration::from_secs(5);
const REMEMBERED_RUNS: usize = 10_000;

pub struct Attendance {
    /// The highest that was seen: a holder that was replaced may still post the run.
    epoch: u32,
    state: State,
    last_posted: Instant,
    /// Its own. Each makes it stay away longer, but it may pass, as when room is made on its disk.
    faults: u32,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Preparing,
    Present,
    Absent { until: Instant },
    Over,
}

impl Floor {
    pub fn is_preparing(&self) -> bool {
        self.attendance.values().any(|it| it.state == State::Preparing)
    }

    /// Joins each run that it is not in yet.
    pub fn take_up(&mut self, lobbies: &Lobbies) {
        let now = Instant::now();
        for (posting, invitation) in lobbies.postings() {
            let absent = Attendance {
                epoch: posting.epoch,
                state: State::Absent { until: now },
                last_posted: now,
                faults: 0,
            };
            let is_new =
                self.attendance.get(&posting.run).is_none_or(|it| it.epoch < posting.epoch);
            if is_new {
                self.attendance.insert(posting.run, absent);
                let is_replaced = |it: &&mut Shift| it.is_open() && it.posting.run == posting.run;
                for shift in self.shifts.values_mut().filter(is_replaced) {
                    shift.hang_up();
                    shift.close();
                    self.orphans.adopt_all_of(shift);
                }
            }
            let known = self.attendance.get_mut(&posting.run);
            let Some(known) = known.filter(|known| known.epoch == posting.epoch) else { continue };
            known.last_posted = now;
            // One that is draining only comes to hand over what it runs.
            let has_cause = !self.is_draining || !self.shifts.values().all(Shift::is_open);
            if has_cause && matches!(known.state, State::Absent { until } if now >= until) {
                self.last_shift += 1;
                let (node, id, way) =
                    (self.node.clone(), ShiftId(self.last_shift), invitation.clone());
                if link::spawn("session", move || session::attend(node, id, posting, way)).is_ok() {
                    known.state = State::Preparing;
                }
            }
        }
        self.abandon_unposted(lobbies.is_in_touch());
    }

    fn abandon_unposted(&mut self, is_in_touch: bool) {
        for shift in self.shifts.values_mut().filter(|it| !it.is_open() && it.posting.epoch > 0) {
            match self.attendance.get_mut(&shift.posting.run) {
                Some(known) if !is_in_touch => known.last_posted = Instant::now(),
                Some(known) if known.last_posted.elapsed() < UNPOSTED => {}
                _ => shift.dismiss(&self.node.depot),
            }
        }
        if self.attendance.len() > REMEMBERED_RUNS {
            self.attendance.retain(|_, known| known.last_posted.elapsed() < UNPOSTED);
        }
    }

    fn change(&mut self, posting: Posting, change: impl FnOnce(&mut Attendance)) {
        self.attendance.get_mut(&posting.run).filter(|it| it.epoch == posting.epoch).map(change);
    }

    pub(super) fn begin(&mut self, id: ShiftId, mut shift: Shift) {
        if self.attendance.get(&shift.posting.run).is_some_and(|it| it.epoch > shift.posting.epoch)
        {
            return shift.hang_up();
        }
        self.change(shift.posting, |known| known.state = State::Present);
        let signatures = &shift.prepared.signatures;
        let (mut claims, held) = self.orphans.offer(signatures);
        for old in self.shifts.values().filter(|old| !old.is_open() && !old.is_dismissed) {
            for (&task, running) in &old.running {
                if signatures.contains(&running.signature) {
                    claims.extend(&running.fingerprints);
                } else if old.posting.epoch == 0 || old.posting.run == shift.posting.run {
                    old.prepared.worker.cancel(running.slot, task);
                }
            }
        }
        let (differences, listed) =
            (shift.prepared.differences.clone(), held.iter().map(|pin| **pin).collect());
        held.into_iter().for_each(|pin| shift.lend(pin));
        shift.send(ToHub::Ready(Ready { differences, claims, held: listed }));
        shift.leaves_at = self.is_draining.then(|| Instant::now() + COLLECTION_TIME);
        shift.share.keep_up_with(self.leader);
        let (run, name) = (shift.posting.run.0, &shift.prepared.plan.name);
        (self.node.log)(&format!("working on run {run} of {name}"));
        self.shifts.insert(id, shift);
        self.tell_vitals();
    }

    pub(super) fn end(&mut self, id: ShiftId, posting: Posting, refusal: Option<Refusal>) {
        let mut is_over = false;
        if let Some(shift) = self.shifts.get_mut(&id) {
            shift.close();
            is_over = shift.is_dismissed;
            if !is_over {
                self.orphans.adopt_all_of(shift);
            }
        }
        if let Some(Refusal { why, may_pass }) = refusal {
            let why = format!("this worker cannot work on run {}: {why}", posting.run.0);
            is_over |= !may_pass || posting.epoch == 0;
            self.change(posting, |known| known.faults += 1);
            if posting.epoch == 0 {
                self.refusal = Some(why);
                self.drain("it cannot do the work");
            } else {
                (self.node.log)(&why);
            }
        }
        self.change(posting, |known| {
            let until = Instant::now() + REJOIN * 4_u32.pow(known.faults.min(5));
            known.state = if is_over { State::Over } else { State::Absent { until } };
        });
    }

    /// For a fault of this machine, such as a full disk. The hub then ends the session.
    pub(super) fn break_down(&mut self, id: ShiftId, why: String) {
        let Some(mut shift) = self.shifts.remove(&id) else { return };
        (self.node.log)(&format!("run {}: {why}", shift.posting.run.0));
        shift.send(ToHub::Refusal(why));
        self.free_gpus.extend(shift.running.values_mut().flat_map(|it| it.gpus.drain(..)));
        self.change(shift.posting, |known| known.faults += 1);
        drop(shift);
        self.collect_parked();
    }
}

pub struct Refusal {
    pub why: String,
    /// It was not set aside, so a server's run is worth another try.
    pub may_pass: bool,
}
