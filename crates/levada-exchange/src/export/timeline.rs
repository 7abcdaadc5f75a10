//! A run in Chrome's trace event format: a machine is a process, and its threads are lanes.

use super::Subject;
use super::graph::Graph;
use super::json::{self, Json};
use crate::time;
use anyhow::Result;
use levada_inspect::lanes::Lanes;
use serde_json::json;
use std::collections::HashMap;
use std::io::Write;

#[derive(Default)]
struct Process {
    id: usize,
    lanes: Lanes,
    /// The lanes' thread ids, which must differ across processes too.
    threads: Vec<usize>,
}

/// Returns what the user should know of it.
pub fn write(subject: Subject, out: &mut dyn Write) -> Result<Vec<String>> {
    let (graph, id) = (Graph::of_activations(subject)?, subject.run.id.0);
    let sql = "SELECT count(*) FROM activations WHERE run <> ?";
    let reused: u64 = graph.one(sql, [id])?.unwrap_or(0);
    // A worker's clock may be behind.
    let sql = "SELECT min(coalesce(min(started), ?2), ?2) FROM activations WHERE run = ?1";
    let zero: u64 = graph.one(sql, (id, subject.summary.started))?.unwrap_or(0);
    json::document(out, |root| {
        root.list("traceEvents", |events| add_events(subject, &graph, zero, events))?;
        let about = json!({
            "workflow": subject.run.plan.name, "run": id, "started": time::format(zero),
            "reused": reused, "starts_are_estimated": !subject.has_true_starts(),
        });
        root.fields(&json!({"displayTimeUnit": "ms", "otherData": about}))
    })?;
    let left_out =
        format!("reused activations took no time in this run, and are left out: {reused}");
    let guessed = "the trace has no start times; tasks are shown as early as their parents allow";
    let notes = [(reused > 0, left_out), (!subject.has_true_starts(), guessed.into())];
    Ok(notes.into_iter().filter_map(|(holds, note)| holds.then_some(note)).collect())
}

fn add_events(subject: Subject, graph: &Graph, zero: u64, events: &mut Json) -> Result<()> {
    let (mut machines, mut last_id) = (HashMap::<String, Process>::new(), 0);
    let sql = "SELECT * FROM activations WHERE run = ? ORDER BY started, nanos";
    graph.activations(sql, [subject.run.id.0], |activation| {
        let Some(attempt) = &activation.attempt else { return Ok(()) };
        let mut name_next = |kind: &str, process: Option<usize>, name: &str| {
            last_id += 1;
            let (pid, args) = (process.unwrap_or(last_id), json!({"name": name}));
            let event = json!({"ph": "M", "name": kind, "pid": pid, "tid": last_id, "args": args});
            events.push_fields(&event).map(|()| last_id)
        };
        let process = machines.entry(attempt.machine.clone()).or_default();
        if process.threads.is_empty() {
            let machine = subject.machine(&attempt.machine).unwrap_or("unknown machine");
            process.id = name_next("process_name", None, machine)?;
        }
        let lane = process.lanes.take(attempt.started, attempt.ended());
        if lane == process.threads.len() {
            let name = format!("lane {}", lane + 1);
            process.threads.push(name_next("thread_name", Some(process.id), &name)?);
        }
        events.push_with(|event| {
            event.fields(&json!({
                "ph": "X", "name": subject.run.plan[activation.step].name,
                "cat": if activation.error.is_some() { "failed" } else { "executed" },
                "pid": process.id, "tid": process.threads[lane],
                "ts": attempt.started - zero, "dur": attempt.ended() - attempt.started,
            }))?;
            event.object("args", |args| {
                args.fields(&json!({
                    "key": activation.key, "round": Some(activation.round).filter(|&it| it > 0),
                    "peak_memory": Some(attempt.peak_memory).filter(|&it| it > 0),
                    "error": activation.error,
                }))
            })
        })
    })
}
