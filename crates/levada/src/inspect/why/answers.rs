//! Who answered an `ask` or a `wait`, or is yet to.

use super::Reason;
use crate::inspect::View;
use anyhow::Result;

use levada_journal::tasks::{TaskFilter, TaskState};
use levada_model::record::RecordId;
use levada_model::{Key, StepId};

/// The record's log says who and when.
pub fn given(view: &View, record: RecordId) -> Result<Reason> {
    let (store, log) = (view.home.store(), view.journal.record(record)?.attempt.log);
    let text = log.map(|log| store.reader().read(&log).map(<[u8]>::to_vec)).transpose()?;
    Ok(Reason::new("answer", String::from_utf8_lossy(&text.unwrap_or_default()).trim_end()))
}

/// The empty key stands for any.
pub fn awaited(view: &View, step: StepId, key: &Key) -> Result<Option<Reason>> {
    if view.tally(step).waiting == 0 {
        return Ok(None);
    }
    let tasks = view.journal.tasks(&TaskFilter {
        includes_settled: true,
        includes_waits: true,
        run: Some(view.run.id),
        step: Some(&view.plan()[step].name),
        key: Some(key).filter(|key| !key.is_empty()),
        ..TaskFilter::default()
    })?;
    Ok(tasks.iter().find(|task| task.record.is_none()).map(|task| {
        let standing = task.standing();
        let text = match task.state {
            TaskState::Open => format!("task {} {standing}", task.id),
            _ => format!("the run has yet to take up task {}: {standing}", task.id),
        };
        Reason::new("task", text)
    }))
}
