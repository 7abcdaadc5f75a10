//! Finds out what became of the jobs.

use super::{SECOND, STRIKES, Steward, View};
use crate::book::Job;
use crate::cluster::{End, Listed, Phase};
use crate::{Notice, terms};
use levada_model::fleet::Capacity;
use std::time::{Duration, Instant};

/// A job that waits, or runs without joining, for this long is worth a word.
const SLOW: Duration = Duration::from_secs(30);
/// Twice a worker's own patience: the job hangs before the worker has started.
const TIME_TO_JOIN: Duration = Duration::from_secs(600);
const LONGEST_ABSENCE: Duration = Duration::from_secs(3600);

impl Steward {
    pub(super) fn watch(&mut self, view: &View, now: Instant) {
        let proven = |jobs: &[Job]| jobs.iter().filter(|job| job.has_joined).count();
        let before = proven(&self.book.jobs);
        if self.book.note_workers(&view.situation.joined, &view.seen) {
            self.period = SECOND;
        }
        if proven(&self.book.jobs) > before {
            (self.failures, self.paused_until) = (0, now);
        }

        let is_asked = |job: &Job| job.id.as_ref().is_some_and(|id| view.asked.contains(id));
        let is_urgent = self.book.jobs.iter().any(is_asked);
        let is_needed = self.is_stale || self.away_since.is_some() || self.book.is_undecided();
        let waited = now - self.listed_at;
        if is_urgent && waited >= SECOND / 2 || is_needed && waited >= self.period {
            self.poll(&view.asked, now);
        }
    }

    fn poll(&mut self, asked: &[String], now: Instant) {
        self.listed_at = now;
        self.period = (self.period * 3 / 2).min(self.limits.poll);
        let name = self.cluster.name();
        match (self.cluster.list(), self.away_since) {
            (Ok(listing), _) => {
                (self.away_since, self.is_stale) = (None, false);
                self.read(listing, asked, now);
            }
            (Err(error), None) => {
                self.away_since = Some(now);
                self.warn(format!("{name} does not answer; waiting for it: {error:#}"));
            }
            (Err(error), Some(since)) => {
                if now - since > LONGEST_ABSENCE && !self.book.has_workers() {
                    let time = terms::time(LONGEST_ABSENCE);
                    self.give_up(format!("{name} has not answered for {time}: {error:#}"));
                }
            }
        }
    }

    pub(super) fn read(&mut self, listing: Vec<Listed>, asked: &[String], now: Instant) {
        let usual = self.limits.size_for(Capacity { cpus: 1, ..Capacity::default() }, 1);
        let mut over = self.book.note_listing(listing, usual, now);
        self.has_had_jobs |= !self.book.jobs.is_empty();
        let is_silent = |job: &Job| job.phase == Phase::Running && !job.has_joined;
        let hangs = |job: &mut Job| is_silent(job) && now - job.since > TIME_TO_JOIN;
        over.extend(self.book.jobs.extract_if(.., |job| job.round.is_some() && hangs(job)));

        let live = over.iter().filter(|job| !matches!(job.phase, Phase::Ended(_)));
        self.cancel(&Vec::from_iter(live.filter_map(|job| job.id.clone())), false);
        over.into_iter().for_each(|job| self.close(job, asked, now));
        self.report_delays(now);
    }

    fn close(&mut self, job: Job, asked: &[String], now: Instant) {
        let id = job.id.unwrap_or_default();
        let end = match job.phase {
            Phase::Ended(end) => end,
            Phase::Stuck(reason) => End::by(format!("cannot start: {reason}")),
            _ => End::by(format!("ran for {} without joining", terms::time(TIME_TO_JOIN))),
        };
        let title = self.title(&id);
        if end.lacked_memory {
            self.limits.least_memory = self.limits.least_memory.max(2 * job.tag.size.memory);
        }
        // Jobs that were asked for together fail together, which counts once.
        if !job.has_joined && job.round.is_some_and(|round| round >= self.failures) {
            let mut cause = format!("{title} {}", end.how.as_deref().unwrap_or("ended"));
            let tail = self.cluster.log_tail(&id).unwrap_or(end.last_words);
            cause.extend(tail.trim().lines().map(|line| format!("\n  {line}")));
            self.suspects.extend(job.node.filter(|node| !self.suspects.contains(node)));
            self.note_failure(&cause, now);
        }
        let cause = end.how.map(|how| format!("{title} {how}"));
        // A worker that is warned in time leaves in good order, and then nobody asks why.
        if let Some(cause) = cause.clone().filter(|_| job.has_joined && !asked.contains(&id)) {
            self.warn(cause);
        }
        self.endings.push((id, cause));
    }

    fn note_failure(&mut self, cause: &str, now: Instant) {
        self.failures += 1;
        self.pause(self.failures, now);
        if self.failures >= STRIKES && !self.book.has_workers() {
            let count = self.failures;
            self.give_up(format!("{count} times in a row, no worker joined the run: {cause}"));
        } else if self.failures == 1 {
            self.warn(format!("a worker did not join the run; trying again: {cause}"));
        }
    }

    /// One message stands for all the jobs that are slow at the same time.
    fn report_delays(&mut self, now: Instant) {
        let is_slow = |job: &Job| !job.has_joined && !job.is_reported && now - job.since >= SLOW;
        let Some(job) = self.book.jobs.iter().find(|job| is_slow(job)) else { return };
        let title = self.title(job.id.as_deref().unwrap_or_default());
        let phase = std::mem::discriminant(&job.phase);
        match &job.phase {
            Phase::Waiting(reason) if job.id.is_some() => {
                (self.tell)(Notice::Note(format!("{title} is waiting: {reason}")));
            }
            Phase::Running if job.round.is_some() => self.warn(format!(
                "{title} runs, but its worker has not joined yet. \
                 If it cannot reach this machine, set `advertise` in the profile"
            )),
            _ => {}
        }
        for job in &mut self.book.jobs {
            job.is_reported |= std::mem::discriminant(&job.phase) == phase;
        }
    }
}
