//! What is known of each job that has not ended.

use crate::cluster::{End, Listed, Phase, Tag};
use crate::policy::{Standing, Worker};
use levada_model::fleet::Capacity;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// A request without an answer may still be in the controller's queue. It is looked for so often.
const SEARCHES: u32 = 4;
/// An adopted worker that takes longer to come back is taken to be draining.
const TIME_TO_COME_BACK: Duration = Duration::from_secs(20);

pub struct Job {
    /// Nothing while it is unclear whether the system took the request.
    pub id: Option<String>,
    pub tag: Tag,
    pub node: Option<String>,
    pub phase: Phase,
    /// When it was asked for, or was first seen running.
    pub since: Instant,
    /// How many failures had been counted when it was asked for. Nothing if it was adopted.
    pub round: Option<u32>,
    pub has_joined: bool,
    pub is_joined: bool,
    pub spare_since: Option<Instant>,
    /// Whether the user has heard that it takes long.
    pub is_reported: bool,
    searches: u32,
}

impl Job {
    pub fn new(id: Option<String>, tag: Tag, round: Option<u32>, now: Instant) -> Self {
        Self {
            id,
            tag,
            node: None,
            phase: Phase::Waiting(String::new()),
            since: now,
            round,
            has_joined: false,
            is_joined: false,
            spare_since: None,
            is_reported: false,
            searches: 0,
        }
    }

    pub fn worker(&self, now: Instant) -> Worker {
        let is_overdue = self.round.is_none() && now - self.since > TIME_TO_COME_BACK;
        let standing = match self.phase {
            _ if self.is_joined => Standing::Joined,
            _ if self.has_joined => Standing::Leaving,
            Phase::Waiting(_) => Standing::Waiting,
            Phase::Running if !is_overdue => Standing::Starting,
            _ => Standing::Leaving,
        };
        Worker { size: self.tag.size, standing }
    }
}

/// Oldest first.
#[derive(Default)]
pub struct Book {
    pub jobs: Vec<Job>,
}

impl Book {
    /// Says whether a worker has just left.
    pub fn note_workers(&mut self, joined: &[String], seen: &BTreeSet<String>) -> bool {
        let mut has_left = false;
        for job in &mut self.jobs {
            let Some(id) = &job.id else { continue };
            let is_joined = joined.contains(id);
            has_left |= job.is_joined && !is_joined;
            job.is_joined = is_joined;
            job.has_joined |= is_joined || seen.contains(id);
        }
        has_left
    }

    /// Adopts the live jobs that are new, at `usual` size if they have lost their tag. Takes out
    /// and returns those that are over.
    pub fn note_listing(
        &mut self,
        listing: Vec<Listed>,
        usual: Capacity,
        now: Instant,
    ) -> Vec<Job> {
        self.jobs.iter_mut().for_each(|job| job.searches += 1);
        for Listed { id, tag, node, phase } in listing {
            let is_it = |job: &Job| job.id.as_ref().map_or(Some(job.tag) == tag, |it| *it == id);
            let at = match self.jobs.iter().position(is_it) {
                Some(at) => at,
                None if matches!(phase, Phase::Closing | Phase::Ended(_)) => continue,
                None => {
                    let tag = tag.unwrap_or(Tag { nonce: 0, size: usual });
                    self.jobs.push(Job::new(None, tag, None, now));
                    self.jobs.len() - 1
                }
            };
            let job = &mut self.jobs[at];
            if std::mem::discriminant(&job.phase) != std::mem::discriminant(&phase) {
                (job.since, job.is_reported) = (now, false);
            }
            (job.id, job.phase, job.searches) = (Some(id), phase, 0);
            job.node = node.or(job.node.take());
        }
        self.jobs.retain(|job| job.id.is_some() || job.searches < SEARCHES);
        for job in self.jobs.iter_mut().filter(|job| job.id.is_some() && job.searches > 0) {
            job.phase = Phase::Ended(End::by("has gone from the list of jobs"));
        }
        let is_over = |job: &mut Job| matches!(job.phase, Phase::Ended(_) | Phase::Stuck(_));
        self.jobs.extract_if(.., is_over).collect()
    }

    /// A worker that has joined shows that its job runs, so nobody need ask about it.
    pub fn is_undecided(&self) -> bool {
        self.jobs.iter().any(|job| !job.is_joined)
    }

    pub fn has_workers(&self) -> bool {
        self.jobs.iter().any(|job| job.is_joined)
    }

    pub fn has_unanswered(&self) -> bool {
        self.jobs.iter().any(|job| job.id.is_none())
    }
}
