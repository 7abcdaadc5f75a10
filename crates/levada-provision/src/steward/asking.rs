//! Asks for jobs, and takes requests back.

use super::{SECOND, STRIKES, Steward};
use crate::book::Job;
use crate::cluster::{Phase, Rebuff, Tag};
use crate::policy::{self, Standing};
use crate::{Notice, Situation, terms};
use levada_model::fleet::Capacity;
use std::time::{Duration, Instant};

/// Lets the queue fill before the first job is sized.
const FIRST_WAIT: Duration = Duration::from_millis(100);
/// A job's place in the queue is kept through a lull this long.
const LULL: Duration = Duration::from_secs(30);

impl Steward {
    pub(super) fn adjust(&mut self, situation: &Situation, now: Instant) {
        // What was only learned is no reason to pay for workers beyond a plan.
        let firm = (self.following.as_ref()).map(|_| {
            Vec::from_iter(situation.demands.iter().map(|it| it.without_learned_memory()))
        });
        let demands = firm.as_ref().unwrap_or(&situation.demands);
        let wants = self.pace.wants(demands, self.limits.site.as_deref(), now);
        let workers = Vec::from_iter(self.book.jobs.iter().map(|job| job.worker(now)));
        let (decision, surplus) = match &mut self.following {
            None => (policy::decide(&wants, &workers, &self.limits), Vec::new()),
            Some(following) => {
                let id = |at: usize| self.book.jobs[at].id.as_ref();
                let is_idle = |at| id(at).is_some_and(|id| situation.idle.contains(id));
                let course = following.steer(
                    &situation.demands,
                    is_idle,
                    &wants,
                    &workers,
                    &self.limits,
                    now,
                );
                course.news.into_iter().for_each(|news| (self.tell)(Notice::Note(news)));
                (course.decision, course.surplus)
            }
        };
        for (at, job) in self.book.jobs.iter_mut().enumerate() {
            job.spare_since = decision.spare.contains(&at).then(|| job.spare_since.unwrap_or(now));
        }
        self.shed(&surplus);
        self.withdraw_spares(now);

        self.short_since = decision.ask.first().map(|_| self.short_since.unwrap_or(now));
        let (Some(&size), Some(since)) = (decision.ask.first(), self.short_since) else { return };
        let any =
            |standings: &[Standing]| workers.iter().any(|it| standings.contains(&it.standing));
        // Workers that are there often clear a new queue before another could start.
        let wait = match self.following {
            Some(_) => Duration::ZERO,
            None if any(&[Standing::Joined]) => SECOND,
            None => FIRST_WAIT,
        };
        // After a failure, one job at a time finds out whether workers can start.
        let is_probing = self.failures > 0
            && self.book.jobs.iter().any(|job| job.round == Some(self.failures) && !job.has_joined);
        let is_held = is_probing || self.is_stale || self.book.has_unanswered();
        if now - since >= wait && now >= self.paused_until && !is_held {
            self.ask(size, &situation.bad_machines, now);
        }
    }

    fn ask(&mut self, size: Capacity, bad_machines: &[String], now: Instant) {
        let (name, tag) = (self.cluster.name(), Tag { nonce: fastrand::u32(..), size });
        let answer = self.cluster.submit(tag, &[bad_machines, &self.suspects].concat());
        let (wanted, round) = (terms::capacity(size), Some(self.failures));
        self.has_had_jobs = true;
        self.quicken(now);
        let words = match answer {
            Ok(id) => {
                (self.tell)(Notice::Note(format!("asked for {} ({wanted})", self.title(&id))));
                (self.rebuffs, self.unclear) = (0, 0);
                return self.book.jobs.push(Job::new(Some(id), tag, round, now));
            }
            // The suspects may be all the nodes there are.
            Err(Rebuff::Refused(_)) if !self.suspects.is_empty() => return self.suspects.clear(),
            Err(Rebuff::Unclear(words)) if self.unclear < STRIKES => {
                self.unclear += 1;
                words
            }
            Err(Rebuff::Refused(words) | Rebuff::Unclear(words)) => {
                let without = match bad_machines {
                    [] => String::new(),
                    bad => format!(" that avoids {}", bad.join(", ")),
                };
                return self.give_up(format!("{name} refused a job ({wanted}){without}: {words}"));
            }
            Err(Rebuff::Busy(words)) => words,
        };
        if self.rebuffs == 0 {
            self.warn(format!("{name} did not confirm a job; looking for it first: {words}"));
        }
        self.rebuffs += 1;
        self.pause(self.rebuffs.min(7), now);
        self.book.jobs.push(Job::new(None, tag, round, now));
    }

    /// A worker that has joined leaves by itself, once it has handed over what it holds.
    fn shed(&mut self, surplus: &[usize]) {
        let ids = |has_joined| {
            let jobs = surplus.iter().map(|&at| &self.book.jobs[at]);
            let jobs = jobs.filter(|job| job.is_joined == has_joined);
            // One that runs may be joining just now, and is sent away when it has.
            let jobs = jobs.filter(|job| job.is_joined || matches!(job.phase, Phase::Waiting(_)));
            Vec::from_iter(jobs.filter_map(|job| job.id.clone()))
        };
        let waiting = ids(false);
        self.surplus = ids(true);
        self.book.jobs.retain(|job| job.id.as_ref().is_none_or(|id| !waiting.contains(id)));
        self.cancel(&waiting, true);
    }

    fn withdraw_spares(&mut self, now: Instant) {
        // Only straight after a listing is it known that they still wait.
        if self.listed_at != now {
            return;
        }
        let is_due = |job: &mut Job| job.spare_since.is_some_and(|since| now - since >= LULL);
        let ids = Vec::from_iter(self.book.jobs.extract_if(.., is_due).filter_map(|job| job.id));
        self.cancel(&ids, true);
    }

    /// The jobs have left the book. One that survives is adopted from the next listing.
    pub(super) fn cancel(&mut self, ids: &[String], only_waiting: bool) {
        if ids.is_empty() {
            return;
        }
        self.is_stale = true;
        if let Err(error) = self.cluster.cancel(ids, only_waiting) {
            self.warn(format!("cannot cancel {}: {error:#}", self.title(&ids.join(", "))));
        }
    }
}
