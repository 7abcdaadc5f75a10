//! `levada run --watch`: one run after another, as inputs arrive and answers come.

use crate::{exit, output, text};
use anyhow::Result;
use levada_engine::{Arrived, Home, Lookout, Survey};
use levada_model::Plan;
use levada_model::record::RunId;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(200);
/// Each look at a bucket is paid for.
const S3_PAUSE: Duration = Duration::from_secs(5);
const AFTER_ERROR: Duration = Duration::from_secs(5);
/// Looking takes at most one part in so many of a core.
const IDLE_SHARE: u32 = 10;

/// Ends only when interrupted. `run` returns the run that it made.
pub fn watch(
    plan: &Plan,
    home: &Home,
    quiet_time: Duration,
    interrupted: &AtomicBool,
    mut run: impl FnMut(Arc<Arrived>) -> Result<Option<RunId>>,
) -> Result<u8> {
    let mut lookout = Lookout::new(plan, home, quiet_time);
    let (mut latest, mut said): (Option<(Arc<Arrived>, Option<RunId>)>, _) = Default::default();
    while !interrupted.load(Ordering::Relaxed) {
        let began = Instant::now();
        let (due, standing) = match (lookout.survey(), &latest) {
            (Survey::Changed(arrived), _) => (Some(Arc::new(arrived)), String::new()),
            (Survey::Unchanged, Some((arrived, Some(run)))) if has_answers(plan, home, *run)? => {
                (Some(arrived.clone()), String::new())
            }
            (Survey::Unchanged, _) => (None, "Watching for inputs. Ctrl-C ends it.".to_owned()),
            (Survey::Incomplete(lack), _) => (None, format!("Watching: {}", text::lines(&lack))),
        };
        let looked = began.elapsed();
        if standing != said && due.is_none() {
            output::tell(&format!("{standing}\n"));
        }
        said = standing;
        let mut least = if lookout.asks_s3() { S3_PAUSE } else { PAUSE };
        if let Some(arrived) = due {
            let made = match run(arrived.clone()) {
                // What is wrong from the start is the workflow's mistake, not an input's mishap.
                Err(error) if latest.is_none() || interrupted.load(Ordering::Relaxed) => {
                    return Err(error);
                }
                made => made.inspect_err(|error| output::warn(&format!("{error:#}"))),
            };
            let has_run = made.is_ok();
            latest = Some((arrived, made.unwrap_or(latest.and_then(|(_, run)| run))));
            if has_run {
                continue;
            }
            lookout.offer_again();
            least = AFTER_ERROR;
        }
        let next = Instant::now() + least.max(looked * IDLE_SHARE);
        while Instant::now() < next && !interrupted.load(Ordering::Relaxed) {
            std::thread::sleep(PAUSE / 4);
        }
    }
    Ok(exit::INTERRUPTED)
}

fn has_answers(plan: &Plan, home: &Home, run: RunId) -> Result<bool> {
    if plan.steps.iter().all(|step| step.question().is_none()) {
        return Ok(false);
    }
    let due = home.journal()?.map(|journal| journal.next_deadline(run)).transpose()?.flatten();
    Ok(due.is_some_and(|due| due <= levada_model::clock::now()))
}
