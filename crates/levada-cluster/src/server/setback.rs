//! A fault while a waiting run wakes. It may pass, and the run may stand for weeks of people's work,
//! so the run goes back to waiting.

use anyhow::Result;
use levada_journal::{Group, Journal, Progress};
use levada_model::record::{RunId, RunStatus};
use std::time::Duration;

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
const PATIENCE_DAYS: u64 = 7;

/// Shows the run as it was when it was `parked`, with the error. Returns the pause before the next
/// try, or `None` if it is time to give up.
pub fn record(
    journal: &mut Journal,
    run: RunId,
    parked: Progress,
    error: &anyhow::Error,
) -> Result<Option<Duration>> {
    let now = levada_model::clock::now();
    let since = parked.faulty_since.unwrap_or(now);
    let pause = pause_after(Duration::from_micros(now.saturating_sub(since)));
    let Some(mut progress) = journal.progress(run)? else { return Ok(None) };
    (progress.status, progress.faulty_since) = (RunStatus::Waiting, Some(since));
    (progress.tallies, progress.problems) = (parked.tallies, parked.problems);
    (progress.running, progress.workers, progress.waits) = Default::default();
    progress.error = Some(format!(
        "{error:#}\nthe run keeps its tasks, and is tried again for up to {PATIENCE_DAYS} days"
    ));
    journal.commit(run, &Group::default(), &progress)?;
    Ok(pause)
}

/// As long as the fault has lasted, so each is twice the one before.
fn pause_after(lasted: Duration) -> Option<Duration> {
    (lasted.as_secs() < PATIENCE_DAYS * 24 * 3600)
        .then(|| lasted.clamp(SHORTEST_PAUSE, LONGEST_PAUSE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_ten_minutes_and_end_after_a_week() {
        let week = 7 * 24 * 3600;
        let pauses = [0, 8, week - 1, week].map(|it| pause_after(Duration::from_secs(it)));
        assert_eq!(pauses.map(|it| Some(it?.as_secs())), [Some(1), Some(8), Some(600), None]);
    }
}
