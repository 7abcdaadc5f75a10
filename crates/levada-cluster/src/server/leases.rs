//! Which server holds which run. All decide alike from the journal, which settles any race.

use super::Server;
use super::holding::{Ending, Holding};
use crate::link;
use anyhow::Result;
use levada_journal::{Journal, Lease, ServerEntry, Submission};
use levada_model::record::RunId;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A server that has been silent for so long, by the database's clock, has lost its runs.
pub const LEASE: Duration = Duration::from_millis(2500);
/// Each run takes memory and two connections to the database. Further ones wait their turn.
const MOST_RUNS: usize = 16;
/// How long a server leaves a run alone that it could not start.
const DECLINED: Duration = Duration::from_secs(3);

pub struct Keeper {
    server: Arc<Server>,
    journal: Journal,
    held: BTreeMap<RunId, Holding>,
    declined: BTreeMap<RunId, Instant>,
}

impl Keeper {
    pub fn new(server: Arc<Server>) -> Result<Self> {
        let (journal, (held, declined)) = (server.impatient_journal()?, Default::default());
        Ok(Self { server, journal, held, declined })
    }

    pub fn round(&mut self) -> Result<()> {
        let (began, touch) = (Instant::now(), *self.server.touch.lock());
        let (alive, silent): (Vec<_>, Vec<_>) =
            self.journal.servers()?.into_iter().partition(|server| server.silent_for < LEASE);
        self.settle_ended(&alive)?;
        let mut submissions = self.journal.submissions()?;
        let most = (MOST_RUNS * alive.len().max(1) + self.declined.len()) as u32;
        submissions.extend(self.journal.due_submissions(most)?);
        // One that was released between the two reads is in both.
        submissions.sort_by_key(|it| it.run);
        submissions.dedup_by_key(|it| it.run);
        self.declined.retain(|run, _| submissions.iter().any(|it| it.run == *run));
        for (run, holding) in &self.held {
            match submissions.iter().find(|it| it.run == *run && it.epoch == holding.lease.epoch) {
                Some(submission) => self.mind(holding, submission, &alive)?,
                None => holding.hand_over(),
            }
        }

        // While the journal was away, nobody could show that they live.
        let may_judge =
            touch.is_unbroken() && touch.since.elapsed() > LEASE && began.elapsed() < LEASE / 2;
        let load_of = |server: &ServerEntry| {
            submissions.iter().filter(|it| it.holder.as_ref() == Some(&server.name)).count()
        };
        let mut loads: BTreeMap<_, _> =
            alive.iter().map(|it| (it.name.as_str(), load_of(it))).collect();
        // Those that were under way come first.
        submissions.sort_by_key(|it| (it.epoch == 0, Reverse(it.priority), it.run));
        for submission in &submissions {
            let holder = submission.holder.as_deref();
            let is_free = match holder {
                _ if self.held.contains_key(&submission.run) => false,
                // What this server held before it was started again.
                Some(holder) if holder == self.server.name => true,
                Some(holder) if silent.iter().any(|it| it.name == holder) => may_judge,
                Some(holder) => !loads.contains_key(holder),
                None => true,
            };
            let is_alive = |name: &&str| loads.contains_key(name);
            let chosen =
                holder.filter(is_alive).or(submission.wanted_by.as_deref().filter(is_alive));
            let least_busy = loads.iter().min_by_key(|(_, load)| **load);
            let with_room =
                least_busy.filter(|(_, load)| **load < MOST_RUNS || submission.is_cancelled);
            let taker = chosen.or(with_room.map(|(&name, _)| name));
            let Some(taker) = taker.filter(|_| is_free) else { continue };
            loads.entry(taker).and_modify(|load| *load += 1);
            if taker == self.server.name {
                self.take(submission, alive.len() > 1)?;
            }
        }
        Ok(())
    }

    fn take(&mut self, submission: &Submission, has_others: bool) -> Result<()> {
        let Submission { run, epoch, is_cancelled, .. } = *submission;
        let declined = self.declined.get(&run);
        if declined.is_some_and(|when| when.elapsed() < DECLINED) && !is_cancelled {
            return Ok(());
        }
        let Some(lease) = self.journal.acquire(run, epoch, &self.server.name)? else {
            return Ok(());
        };
        let from = submission.holder.as_ref().map(|holder| format!(" from {holder}"));
        self.server.log(&format!("run {}: taken{}", run.0, from.unwrap_or_default()));
        let may_decline = has_others && declined.is_none();
        self.held.insert(run, Holding::start(self.server.clone(), lease, submission, may_decline)?);
        Ok(())
    }

    fn mind(
        &self,
        holding: &Holding,
        submission: &Submission,
        alive: &[ServerEntry],
    ) -> Result<()> {
        let (Server { name, options, .. }, run) = (&*self.server, submission.run);
        let others = || alive.iter().filter(|server| server.name != *name);
        if submission.is_cancelled {
            holding.cancel();
        } else if others().any(|server| submission.wanted_by.as_ref() == Some(&server.name)) {
            holding.hand_over();
        } else if let Some(site) = holding.settled_site().filter(|_| !submission.is_pinned)
            && options.site.as_ref() != Some(&site)
            && let Some(there) = others().find(|server| server.site.as_ref() == Some(&site))
        {
            self.server.log(&format!("run {}: its work is at the site `{site}`", run.0));
            self.journal.request_move(run, &there.name, false)?;
        } else if let Some(next) = self
            .next_of(alive)
            .filter(|_| options.profile.is_none() && holding.has_lost_its_workers())
        {
            self.server.log(&format!("run {}: its workers are gone, and may reach {next}", run.0));
            self.journal.request_move(run, next, false)?;
        }
        Ok(())
    }

    /// The server after this one, in a ring.
    fn next_of<'a>(&self, alive: &'a [ServerEntry]) -> Option<&'a str> {
        let others = alive.iter().map(|it| it.name.as_str()).filter(|it| *it != self.server.name);
        others.min_by_key(|name| (*name < self.server.name.as_str(), *name))
    }

    fn settle_ended(&mut self, alive: &[ServerEntry]) -> Result<()> {
        while let Some((lease, ending)) =
            self.held.values().find_map(|it| Some((it.lease, it.ending()?)))
        {
            if ending == Ending::Declined {
                self.declined.insert(lease.run, Instant::now());
                if let Some(next) = self.next_of(alive) {
                    self.journal.request_move(lease.run, next, false)?;
                }
            }
            match ending {
                Ending::Over => self.close(lease)?,
                Ending::Waiting => self.journal.park(lease)?,
                Ending::Postponed(pause) => self.journal.postpone(lease, pause)?,
                Ending::Left | Ending::Declined => self.journal.release(lease)?,
            }
            self.held.remove(&lease.run);
        }
        Ok(())
    }

    fn close(&self, lease: Lease) -> Result<()> {
        let webhook = self.server.options.webhook.as_ref();
        let run = webhook.map(|_| self.journal.summary(lease.run)).transpose()?.flatten();
        self.journal.close(lease, run.as_ref().map(super::webhook::of_ended_run).as_deref())
    }

    /// Gives up all runs, so that others need not wait for the leases to end.
    pub fn retire(mut self) {
        self.held.values().for_each(Holding::hand_over);
        levada_journal::stop_waiting();
        let began = Instant::now();
        while !self.held.is_empty()
            && began.elapsed() < link::SILENCE
            && self.settle_ended(&[]).is_ok()
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        let _ = self.journal.retire(&self.server.name);
    }
}
