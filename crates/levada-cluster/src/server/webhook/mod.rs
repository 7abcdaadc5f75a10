//! Telling another system that a run has ended or a task is due, at least once.

mod sending;

use super::{ROUND, Server};
use anyhow::Result;
use levada_journal::tasks::Task;
use levada_journal::{Journal, RunSummary, TaskNews};
use levada_model::clock::{self, text_with_millis as time};
pub use sending::Sender;
use serde_json::json;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

/// Longer than an attempt can take, so that no two servers make one at once.
const CLAIM: Duration = sending::TIMEOUT.saturating_add(Duration::from_secs(5));
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// With pauses that double from a second, about three days' worth.
const MOST_ATTEMPTS: u32 = 84;

pub fn start(server: Arc<Server>, sender: Sender) -> Result<()> {
    let journal = server.impatient_journal()?;
    crate::link::spawn("webhook", move || {
        while !server.stop.load(Ordering::Relaxed) {
            // A journal that does not answer is reported where the heartbeats are sent.
            if !deliver_next(&server, &journal, &sender).unwrap_or(false) {
                std::thread::sleep(ROUND);
            }
        }
    })
}

/// Says whether there was one.
fn deliver_next(server: &Server, journal: &Journal, sender: &Sender) -> Result<bool> {
    for news in [TaskNews::Opened, TaskNews::Overdue] {
        journal.announce_tasks(news, |task| of_task(news, task))?;
    }
    let Some(notice) = journal.claim_notice(CLAIM)? else { return Ok(false) };
    match sender.send(&notice) {
        Ok(()) => journal.remove_notice(&notice)?,
        Err(error) if notice.attempts >= MOST_ATTEMPTS => {
            server.log(&format!("webhook: {error:#}; giving up on {}", notice.body));
            journal.remove_notice(&notice)?;
        }
        Err(error) => {
            let pause = Duration::from_secs(2_u64.saturating_pow(notice.attempts - 1));
            let pause = pause.min(LONGEST_PAUSE);
            journal.postpone_notice(&notice, pause)?;
            server.log(&format!("webhook: {error:#}; trying again in {} s", pause.as_secs()));
        }
    }
    Ok(true)
}

pub fn of_ended_run(RunSummary { id, workflow, version, progress, .. }: &RunSummary) -> String {
    let body = json!({
        "event": "run.ended", "time": time(clock::now()),
        "run": id, "workflow": workflow, "version": version, "status": progress.status,
    });
    body.to_string()
}

fn of_task(news: TaskNews, task: &Task) -> String {
    let (event, when) = match news {
        TaskNews::Opened => ("task.opened", Some(task.opened)),
        TaskNews::Overdue => ("task.overdue", task.deadline),
    };
    let body = json!({
        "event": event, "time": when.map(time), "run": task.run, "workflow": task.matter.workflow,
        "task": task.id, "step": task.step, "key": task.key, "role": task.role,
        "assignee": task.assignee, "deadline": task.deadline.map(time),
    });
    body.to_string()
}
