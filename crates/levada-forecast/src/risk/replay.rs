//! Scoring the odds on a log of jobs. Each is predicted from those that ended before it was submitted.

use super::evidence::is_surely_above;
use super::odds::{Count, Odds};
use super::traits::{Circumstances, hash};
use levada_model::Meta;
use levada_model::record::Cause;
use rustc_hash::FxHashMap;
use serde::Serialize;

const BINS: usize = 10;

pub struct Job<'a> {
    pub step: &'a str,
    /// What was known when it was submitted.
    pub meta: &'a Meta,
    pub submitted: u64,
    pub ended: u64,
    pub core_seconds: f64,
    pub has_failed: bool,
}

#[derive(Default, Serialize)]
pub struct Scores {
    pub all: Score,
    /// By the time of submission.
    pub second_half: Score,
    pub calibration: [Bin; BINS],
    /// The jobs whose chance was above the threshold.
    pub above: Toll,
    /// Those of them that the evidence would have let a run leave out.
    pub surely_above: Toll,
    pub total: Toll,
}

/// Brier scores: the mean squared error of the chances.
#[derive(Default, Serialize)]
pub struct Score {
    pub jobs: u64,
    pub model: f64,
    pub overall_rate: f64,
    /// Of the jobs with the same `user` in their meta.
    pub user_rate: f64,
}

/// The jobs whose chance lay in one tenth.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Bin {
    pub jobs: u64,
    pub predicted: f64,
    pub observed: f64,
}

#[derive(Default, Serialize)]
pub struct Toll {
    pub failed_jobs: u64,
    pub failed_core_hours: f64,
    pub good_jobs: u64,
    pub good_core_hours: f64,
}

impl<'a> Job<'a> {
    fn circumstances(&self, params: &'a Meta) -> Circumstances<'a> {
        Circumstances { params, meta: self.meta, input_size: None, machine: None }
    }

    fn user(&self) -> u64 {
        hash(self.meta.get("user"))
    }
}

pub fn replay(mut jobs: Vec<Job>, threshold: f64) -> Scores {
    jobs.sort_by_key(|job| job.submitted);
    let mut ends = Vec::from_iter(&jobs);
    ends.sort_by_key(|job| job.ended);
    let (mut ends, none) = (ends.into_iter().peekable(), Meta::default());
    let (mut scores, mut steps) = (Scores::default(), FxHashMap::<&str, Odds>::default());
    let (mut overall, mut users) = (Count::default(), FxHashMap::<u64, Count>::default());
    for (at, job) in jobs.iter().enumerate() {
        while let Some(ended) = ends.next_if(|ended| ended.ended < job.submitted) {
            let cause = ended.has_failed.then_some(Cause::Raised);
            steps.entry(ended.step).or_default().learn(&ended.circumstances(&none), cause);
            overall.add(ended.has_failed);
            users.entry(ended.user()).or_default().add(ended.has_failed);
        }
        let (chance, lead) = steps.entry(job.step).or_default().chance(&job.circumstances(&none));
        let usual = overall.rate(0.5);
        let chances = [chance, usual, users.entry(job.user()).or_default().rate(usual)];
        let outcome = f64::from(job.has_failed);
        scores.all.add(chances, outcome);
        if at >= jobs.len() / 2 {
            scores.second_half.add(chances, outcome);
        }
        let bin = &mut scores.calibration[((chance * BINS as f64) as usize).min(BINS - 1)];
        bin.jobs += 1;
        bin.predicted += (chance - bin.predicted) / bin.jobs as f64;
        bin.observed += (outcome - bin.observed) / bin.jobs as f64;
        scores.total.add(job);
        if chance > threshold {
            scores.above.add(job);
            if is_surely_above(lead.count, threshold) {
                scores.surely_above.add(job);
            }
        }
    }
    scores
}

impl Score {
    fn add(&mut self, chances: [f64; 3], outcome: f64) {
        self.jobs += 1;
        let means = [&mut self.model, &mut self.overall_rate, &mut self.user_rate];
        for (mean, chance) in means.into_iter().zip(chances) {
            *mean += ((chance - outcome).powi(2) - *mean) / self.jobs as f64;
        }
    }
}

impl Toll {
    fn add(&mut self, job: &Job) {
        let (jobs, hours) = match job.has_failed {
            true => (&mut self.failed_jobs, &mut self.failed_core_hours),
            false => (&mut self.good_jobs, &mut self.good_core_hours),
        };
        (*jobs, *hours) = (*jobs + 1, *hours + job.core_seconds / 3600.0);
    }
}
