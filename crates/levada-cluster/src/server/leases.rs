//! Which server holds which run. All decide alike from the journal, which settles any race.

use super::Server;
use super::holding::Holding;
use crate::link;
use anyhow::Result;
use levada_journal::{Journal, Lease, ServerEntry, Submission};
use levada_model::record::RunId;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A server that has been silent for so long, by the database's clock, has lost its runs.
pub const LEASE: Duration = Duration::from_millis(2500);
/// One that is silent for so long is no longer listed.
const FORGOTTEN: Duration = Duration::from_secs(24 * 3600);

pub struct Keeper {
    server: Arc<Server>,
    journal: Journal,
    held: BTreeMap<RunId, Holding>,
    /// Since when the journal has answered without a break.
    in_touch_since: Option<Instant>,
    /// The addresses of the others, as the join file and the lobby have them.
    announced: Option<Vec<Vec<String>>>,
}

impl Keeper {
    pub fn new(server: Arc<Server>, journal: Journal) -> Self {
        let in_touch_since = Some(Instant::now());
        Self { server, journal, held: BTreeMap::new(), in_touch_since, announced: None }
    }

    pub fn round(&mut self) {
        let began = Instant::now();
        match self.try_round() {
            // A round that hung is a break too.
            Ok(()) if began.elapsed() > LEASE / 2 => self.in_touch_since = Some(Instant::now()),
            Ok(()) if self.in_touch_since.is_none() => {
                self.server.log("the journal answers again");
                self.in_touch_since = Some(began);
            }
            Err(error) if self.in_touch_since.take().is_some() => {
                self.server.log(&format!("the journal does not answer, so runs pause: {error:#}"))
            }
            _ => {}
        }
    }

    /// Shows that this server lives, and returns all that there are.
    pub fn announce(&mut self) -> Result<Vec<ServerEntry>> {
        let Server { name, addresses, options, home, hub, credentials, .. } = &*self.server;
        self.journal.heartbeat(name, addresses, options.site.as_deref())?;
        let servers = self.journal.servers()?;
        let others = servers.iter().filter(|other| other.name != *name && other.silent_for < LEASE);
        let others: Vec<_> = others.map(|other| other.addresses.clone()).collect();
        if self.announced.as_ref() != Some(&others) {
            let all = [addresses].into_iter().chain(&others).flatten().cloned().collect();
            link::write_private(&home.root().join("join"), &credentials.invitation(all))?;
            hub.lobby.change(|notice| notice.servers = others.clone());
            self.announced = Some(others);
        }
        Ok(servers)
    }

    fn try_round(&mut self) -> Result<()> {
        let began = Instant::now();
        let mut servers = self.announce()?;
        self.settle_ended()?;
        let submissions = self.journal.submissions()?;
        for gone in servers.iter().filter(|server| server.silent_for > FORGOTTEN) {
            self.journal.retire(&gone.name)?;
        }
        // While the journal was away, nobody could show that they live.
        let may_judge = self.in_touch_since.is_some_and(|since| since.elapsed() > LEASE)
            && began.elapsed() < LEASE / 2;
        let known: Vec<_> = servers.iter().map(|server| server.name.clone()).collect();
        servers.retain(|server| server.silent_for < LEASE);
        let load_of = |server: &ServerEntry| {
            submissions.iter().filter(|it| it.holder.as_ref() == Some(&server.name)).count()
        };
        let mut loads: BTreeMap<_, _> =
            servers.iter().map(|it| (it.name.as_str(), load_of(it))).collect();

        for (run, holding) in &self.held {
            match submissions.iter().find(|it| it.run == *run && it.epoch == holding.lease.epoch) {
                Some(submission) => self.mind(holding, submission, &servers)?,
                None => holding.hand_over(),
            }
        }
        for submission in &submissions {
            let holder = submission.holder.as_deref();
            let is_free = match holder {
                _ if self.held.contains_key(&submission.run) => false,
                // What this server held before it was started again.
                Some(holder) if holder == self.server.name => true,
                Some(holder) => {
                    !loads.contains_key(holder)
                        && (may_judge || !known.iter().any(|it| it == holder))
                }
                None => true,
            };
            let is_alive = |name: &&str| loads.contains_key(name);
            let chosen =
                holder.filter(is_alive).or(submission.wanted_by.as_deref().filter(is_alive));
            let least_busy = || loads.iter().min_by_key(|(_, load)| **load).map(|(&name, _)| name);
            let Some(taker) = chosen.or_else(least_busy).filter(|_| is_free) else { continue };
            loads.entry(taker).and_modify(|load| *load += 1);
            if taker == self.server.name
                && let Some(lease) =
                    self.journal.acquire(submission.run, submission.epoch, taker)?
            {
                self.take(lease, submission)?;
            }
        }
        Ok(())
    }

    fn take(&mut self, lease: Lease, submission: &Submission) -> Result<()> {
        let from = submission.holder.as_ref().map(|holder| format!(" from {holder}"));
        self.server.log(&format!("run {}: taken{}", lease.run.0, from.unwrap_or_default()));
        let holding = Holding::start(self.server.clone(), lease, submission.is_cancelled)?;
        self.held.insert(lease.run, holding);
        Ok(())
    }

    fn mind(
        &self,
        holding: &Holding,
        submission: &Submission,
        alive: &[ServerEntry],
    ) -> Result<()> {
        let Server { name, options, .. } = &*self.server;
        let others = || alive.iter().filter(|server| server.name != *name);
        if submission.is_cancelled {
            holding.cancel();
        } else if others().any(|server| submission.wanted_by.as_ref() == Some(&server.name)) {
            holding.hand_over();
        } else if let Some(site) = holding.settled_site().filter(|_| !submission.is_pinned)
            && options.site.as_ref() != Some(&site)
            && let Some(there) = others().find(|server| server.site.as_ref() == Some(&site))
        {
            self.server.log(&format!("run {}: its work is at the site `{site}`", submission.run.0));
            self.journal.request_move(submission.run, &there.name, false)?;
        }
        Ok(())
    }

    fn settle_ended(&mut self) -> Result<()> {
        while let Some((lease, is_over)) =
            self.held.values().find_map(|it| Some((it.lease, it.ending()?)))
        {
            if is_over {
                self.journal.close(lease)?
            } else {
                self.journal.release(lease)?
            };
            self.held.remove(&lease.run);
        }
        Ok(())
    }

    /// Gives up all runs, so that others need not wait for the leases to end.
    pub fn retire(mut self) {
        self.held.values().for_each(Holding::hand_over);
        levada_journal::stop_waiting();
        let began = Instant::now();
        while !self.held.is_empty()
            && began.elapsed() < link::SILENCE
            && self.settle_ended().is_ok()
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        let _ = self.journal.retire(&self.server.name);
    }
}
