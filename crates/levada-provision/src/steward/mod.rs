//! Keeps the jobs in step with the demand. It has no clock or thread of its own.

mod asking;
mod following;
#[cfg(test)]
mod tests;
mod watching;

use crate::book::Book;
use crate::cluster::Cluster;
use crate::pace::Pace;
use crate::policy::Limits;
use crate::{Notice, Situation};
use anyhow::{Context, Result};
use following::Following;
use levada_model::schedule::Schedule;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

const SECOND: Duration = Duration::from_secs(1);
/// So many failures in a row are not chance.
const STRIKES: u32 = 3;

#[derive(Default)]
pub struct View {
    pub situation: Situation,
    /// The jobs whose workers were there at any time since the last view.
    pub seen: BTreeSet<String>,
    /// The jobs that someone waits to have explained.
    pub asked: Vec<String>,
}

/// A job, and the sentence that says why it ended unless it ended well.
pub type Ending = (String, Option<String>);

pub struct Steward {
    cluster: Box<dyn Cluster>,
    tell: Box<dyn Fn(Notice) + Send + Sync>,
    limits: Limits,
    pace: Pace,
    following: Option<Following>,
    /// The jobs whose workers a plan has no more use for.
    pub surplus: Vec<String>,
    book: Book,
    endings: Vec<Ending>,
    has_given_up: bool,
    has_had_jobs: bool,
    /// The jobs that were there at the start, until there is a run to be told of them.
    adopted: Vec<String>,

    listed_at: Instant,
    period: Duration,
    /// The book may lack a job, so nothing is asked for until the next listing.
    is_stale: bool,
    away_since: Option<Instant>,

    short_since: Option<Instant>,
    paused_until: Instant,
    /// Requests in a row that gave no id, and those of them without a known cause.
    rebuffs: u32,
    unclear: u32,
    /// Rounds of jobs in a row that ended before their workers joined.
    failures: u32,
    /// The nodes on which they did.
    suspects: Vec<String>,
}

impl Steward {
    pub fn start(
        mut cluster: Box<dyn Cluster>,
        tell: Box<dyn Fn(Notice) + Send + Sync>,
        now: Instant,
    ) -> Result<Self> {
        let name = cluster.name();
        let listing = cluster.list().with_context(|| format!("cannot list the jobs on {name}"))?;
        let mut steward = Self {
            limits: cluster.limits(),
            cluster,
            tell,
            pace: Pace::default(),
            following: None,
            surplus: Vec::new(),
            book: Book::default(),
            endings: Vec::new(),
            has_given_up: false,
            has_had_jobs: false,
            adopted: Vec::new(),
            listed_at: now,
            period: SECOND,
            is_stale: false,
            away_since: None,
            short_since: None,
            paused_until: now,
            rebuffs: 0,
            unclear: 0,
            failures: 0,
            suspects: Vec::new(),
        };
        steward.read(listing, &[], now);
        steward.adopted.extend(steward.book.jobs.iter().filter_map(|job| job.id.clone()));
        Ok(steward)
    }

    pub fn follow(&mut self, schedule: Schedule, now: Instant) -> Result<()> {
        self.following = Some(Following::new(schedule, &self.limits, now)?);
        Ok(())
    }

    pub fn tick(&mut self, view: &View, now: Instant) -> Vec<Ending> {
        let has_run = !view.situation.demands.is_empty();
        if has_run && !self.adopted.is_empty() {
            let (name, ids) = (self.cluster.name(), std::mem::take(&mut self.adopted).join(", "));
            (self.tell)(Notice::Note(format!("took over {name} jobs of an earlier run: {ids}")));
        }
        // A server's next run gets a new try.
        if self.has_given_up && !has_run {
            (self.has_given_up, self.failures, self.unclear) = (false, 0, 0);
            self.book.jobs.iter_mut().for_each(|job| job.round = job.round.and(Some(0)));
            self.suspects.clear();
        }
        self.watch(view, now);
        if !self.has_given_up && self.away_since.is_none() && !self.is_stale {
            self.adjust(&view.situation, now);
        }
        std::mem::take(&mut self.endings)
    }

    pub fn cancel_all(&mut self) {
        if !self.has_had_jobs {
            return;
        }
        if let Err(error) = self.cluster.cancel_all() {
            let command = self.cluster.cancel_command();
            self.warn(format!(
                "cannot cancel the run's jobs: {error:#}\n\
                 Their workers leave within five minutes; `{command}` ends them sooner"
            ));
        }
    }

    fn title(&self, id: &str) -> String {
        format!("{} job {id}", self.cluster.name())
    }

    fn warn(&self, text: String) {
        (self.tell)(Notice::Warning(text));
    }

    fn give_up(&mut self, text: String) {
        if !std::mem::replace(&mut self.has_given_up, true) {
            (self.tell)(Notice::Fatal(text));
        }
    }

    /// Something is about to change, so the next listings come soon.
    fn quicken(&mut self, now: Instant) {
        (self.listed_at, self.period) = (now, SECOND);
    }

    /// The pause doubles with each setback, up to about eight minutes.
    fn pause(&mut self, setbacks: u32, now: Instant) {
        self.paused_until = now + SECOND / 2 * (1 << setbacks.min(10));
    }
}
