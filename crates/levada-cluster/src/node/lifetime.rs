//! When a worker stops taking work, and when it ends.

use super::WorkerOptions;
use super::floor::Floor;
use super::lobbies::Lobbies;
use anyhow::{Result, bail};
use std::time::{Duration, Instant};

/// What a worker that must go at once still spends on handing over its files.
const LAST_WORDS: Duration = Duration::from_secs(8);
/// How much of that its activations have for last checkpoints.
const LAST_CHECKPOINTS: Duration = Duration::from_secs(6);

pub struct Lifetime<'a> {
    options: &'a WorkerOptions,
    began: Instant,
    last_busy: Instant,
    last_in_touch: Instant,
    ends: Option<Instant>,
    has_asked_to_save: bool,
}

impl<'a> Lifetime<'a> {
    pub fn new(options: &'a WorkerOptions) -> Self {
        let began = Instant::now();
        Self {
            options,
            began,
            last_busy: began,
            last_in_touch: began,
            ends: None,
            has_asked_to_save: false,
        }
    }

    pub fn is_over(
        &mut self,
        floor: &mut Floor,
        lobbies: &Lobbies,
        is_stopped: bool,
    ) -> Result<bool> {
        let (now, WorkerOptions { time_limit, idle_timeout, patience, limits, join, .. }) =
            (Instant::now(), self.options);
        if floor.is_busy() || floor.is_preparing() || !lobbies.is_in_touch() {
            self.last_busy = now;
        }
        if floor.is_busy() || lobbies.is_in_touch() {
            self.last_in_touch = now;
        }
        let of_job = || limits.as_ref().map(|limits| format!(" ({limits})")).unwrap_or_default();
        if let Some(limit) = *time_limit {
            let left = limit.saturating_sub(self.began.elapsed());
            // Work like the longest so far should still end, and its outputs get home.
            let margin =
                floor.longest_task.mul_f64(1.5) + (limit / 4).min(Duration::from_secs(120));
            if left < margin.min(limit / 2) {
                floor.drain("its time limit is near");
            }
            let why = || {
                format!("its worker reached the time limit of {} s{}", limit.as_secs(), of_job())
            };
            let handover = (limit / 10).min(Duration::from_secs(30));
            let saving = floor
                .checkpoint_cost()
                .saturating_mul(3)
                .clamp((limit / 10).min(Duration::from_secs(60)), limit / 3);
            if left < handover + saving && !std::mem::replace(&mut self.has_asked_to_save, true) {
                floor.save_and_leave(why(), saving, left.saturating_sub(handover / 2));
            }
            if left < handover && self.ends.is_none() {
                self.ends = Some(now + left);
                floor.abort(why(), left / 2);
            }
        }
        if is_stopped && self.ends.is_none() {
            self.ends = Some(now + LAST_WORDS);
            floor.preempt(format!("its worker was told to stop{}", of_job()), LAST_CHECKPOINTS);
        }
        if idle_timeout.is_some_and(|timeout| self.last_busy.elapsed() > timeout) {
            floor.drain("it has had nothing to do");
        }
        if self.last_in_touch.elapsed() > *patience {
            let why = lobbies.last_failure.as_deref().unwrap_or_default();
            bail!(
                "no coordinator of {} answered for {} s: {why}",
                join.display(),
                patience.as_secs()
            );
        }
        Ok(lobbies.is_closing || floor.has_drained() || self.ends.is_some_and(|end| now >= end))
    }
}
