//! Who answered the run's tasks.

use crate::export::Subject;
use crate::export::graph::Graph;
use anyhow::Result;
use levada_journal::tasks::TaskFilter;
use rusqlite::params;

const TASKS_AT_ONCE: u32 = 1000;

/// Adds the table `agents`. An answer may have been given to another run, so an activation's task is
/// known by its step, its key and its time, which is when the activation started.
pub fn add(Subject { journal, run, .. }: Subject, graph: &Graph) -> Result<()> {
    graph.db.execute_batch(
        "CREATE TABLE answers (step, key, started, name, PRIMARY KEY (step, key, started));
        CREATE TABLE agents (activation INTEGER PRIMARY KEY, name)",
    )?;
    let plan = &run.plan;
    for step in
        plan.step_ids().filter(|&id| plan[id].question().is_some_and(|it| it.form().is_some()))
    {
        let mut filter = TaskFilter {
            includes_settled: true,
            step: Some(&plan[step].name),
            limit: Some(TASKS_AT_ONCE),
            ..TaskFilter::default()
        };
        loop {
            let tasks = journal.tasks(&filter)?;
            for task in tasks.iter().filter(|task| task.answered_by.is_some()) {
                let row = params![step.0, task.key.as_str(), task.settled, task.answered_by];
                graph.execute("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?)", row)?;
            }
            let Some(last) = tasks.last() else { break };
            filter.after = last.id;
        }
    }
    let sql = "INSERT INTO agents
        SELECT number, name FROM activations JOIN answers USING (step, key, started)";
    graph.execute(sql, []).map(drop)
}
