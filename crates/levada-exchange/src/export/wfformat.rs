//! A run as WfFormat 1.5.

use super::graph::{self, Activation, Document, Graph};
use super::json::{self, Json};
use super::{Subject, Unfit};
use crate::{DONE_PORT, MEASURES, time};
use anyhow::{Result, ensure};
use levada_journal::Machine;
use levada_model::plan::Producer;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fmt::Write as _;
use std::io::Write;

/// What the schema allows in ids besides letters and digits, less `#`, which escapes the rest.
const IN_TASK_IDS: &[u8] = b"-_.";
const IN_FILE_IDS: &[u8] = b"-_./:";

struct Writer<'a> {
    subject: Subject<'a>,
    graph: Graph,
}

pub fn write(subject: Subject, out: &mut dyn Write) -> Result<()> {
    let writer = Writer { subject, graph: Graph::whole(subject)? };
    let Subject { run, summary, .. } = subject;
    let is_empty = writer.graph.one::<i64>("SELECT 1 FROM activations", [])?.is_none();
    ensure!(
        !is_empty,
        Unfit(format!("run {} has no activations, and WfFormat needs one", run.id.0))
    );
    let system = match &summary.import {
        Some(import) => import.system.clone(),
        None => Some(("Levada".into(), env!("CARGO_PKG_VERSION").into())),
    };
    let system = system.filter(|(name, version)| !name.is_empty() && !version.is_empty());
    json::document(out, |root| {
        root.fields(&json!({
            "name": if run.plan.name.is_empty() { "workflow" } else { &run.plan.name },
            "schemaVersion": "1.5",
            "runtimeSystem": system.map(|(name, version)| json!({"name": name, "version": version})),
        }))?;
        root.object("workflow", |workflow| {
            workflow.object("specification", |object| writer.specification(object))?;
            workflow.object("execution", |object| writer.execution(object))
        })
    })
}

impl Writer<'_> {
    fn specification(&self, object: &mut Json) -> Result<()> {
        object.list("tasks", |tasks| {
            self.graph.activations(graph::ALL_ACTIVATIONS, [], |activation| {
                tasks.push_with(|task| self.specify(task, &activation))
            })
        })?;
        object.list("files", |files| {
            self.graph.documents(graph::ALL_DOCUMENTS, [], |document| {
                let Some(id) = self.file_id(&document) else { return Ok(()) };
                files.push_fields(&json!({"id": id, "sizeInBytes": document.size}))
            })
        })
    }

    fn specify(&self, task: &mut Json, activation: &Activation) -> Result<()> {
        let (name, number) = (&self.subject.run.plan[activation.step].name, [activation.number]);
        task.fields(&json!({"name": name, "id": self.task_id(activation)}))?;
        for (field, sql) in [("parents", graph::PARENTS), ("children", graph::CHILDREN)] {
            task.list(field, |ids| {
                self.graph.activations(sql, number, |other| ids.push(&self.task_id(&other)))
            })?;
        }
        for (field, sql) in [("inputFiles", graph::READ), ("outputFiles", graph::MADE)] {
            task.list(field, |ids| {
                self.graph.documents(sql, number, |file| {
                    self.file_id(&file).map_or(Ok(()), |id| ids.push(&id))
                })
            })?;
        }
        Ok(())
    }

    fn execution(&self, object: &mut Json) -> Result<()> {
        let summary = self.subject.summary;
        object.fields(&json!({
            "makespanInSeconds": summary.progress.seconds,
            "executedAt": time::format(summary.started),
        }))?;
        object.list("tasks", |tasks| {
            self.graph.activations(graph::ALL_ACTIVATIONS, [], |activation| {
                tasks.push_fields(&self.executed(&activation)?)
            })
        })?;
        let mut machines = summary.import.as_ref().map_or(Vec::new(), |it| it.machines.clone());
        let mut known: HashSet<_> = machines.iter().map(|machine| machine.name.clone()).collect();
        let sql = "SELECT DISTINCT machine FROM activations WHERE machine NOT NULL";
        self.graph.each(sql, [], |row| {
            let name = self.subject.machine(row.get_ref(0)?.as_str()?);
            let new = name.filter(|&name| known.insert(name.into()));
            machines.extend(new.map(|name| Machine { name: name.into(), ..Machine::default() }));
            Ok(())
        })?;
        if machines.is_empty() {
            return Ok(());
        }
        object.list("machines", |list| {
            machines.iter().try_for_each(|machine| {
                list.push_with(|node| {
                    node.fields(
                        &json!({"nodeName": machine.name, "memoryInBytes": machine.memory}),
                    )?;
                    let cpu = json!({"coreCount": machine.cores, "speedInMHz": machine.megahertz});
                    node.object("cpu", |object| object.fields(&cpu))
                })
            })
        })
    }

    fn executed(&self, activation: &Activation) -> Result<Value> {
        let (subject, attempt) = (self.subject, activation.attempt.as_ref());
        let step = &subject.run.plan[activation.step];
        let started = attempt.filter(|_| subject.has_true_starts()).map(|it| it.started);
        let mut task = json!({
            "id": self.task_id(activation),
            "runtimeInSeconds": attempt.map_or(0.0, |it| it.nanos as f64 / 1e9),
            "executedAt": started.map(time::format),
            "command": {"program": step.name},
            "coreCount": step.settings.cpus.max(1),
            "memoryInBytes": attempt.map(|it| it.peak_memory).filter(|&peak| peak > 0),
            "machines": attempt.and_then(|it| subject.machine(&it.machine)).map(|name| [name]),
            "levadaReusedFrom": attempt.map(|it| it.run).filter(|&run| run != subject.run.id),
            "levadaError": activation.error,
        });
        if let Some(meta) = &activation.meta {
            let mut meta: Value = serde_json::from_str(meta)?;
            MEASURES.iter().for_each(|&name| task[name] = meta[name].take());
            if task["coreCount"].as_f64().is_some_and(|cores| cores < 1.0) {
                task["coreCount"].take();
            }
        }
        Ok(task)
    }

    /// `step.key#r2`. An imported task keeps its id.
    fn task_id(&self, Activation { step, key, round, .. }: &Activation) -> String {
        if self.subject.summary.import.is_some() {
            return as_given(key.as_str(), IN_TASK_IDS);
        }
        let step = escape(&self.subject.run.plan[*step].name, b"-_");
        let joint = if key.is_empty() { "" } else { "." };
        in_round(format!("{step}{joint}{}", escape(key.as_str(), IN_TASK_IDS)), *round)
    }

    /// `stream:key#r2`. An imported file keeps its name, if no other has it. `None` for a document
    /// that only stands for the end of a task.
    fn file_id(&self, Document { stream, key, round, is_input, .. }: &Document) -> Option<String> {
        let stream = &self.subject.run.plan[*stream];
        if let Some(import) = &self.subject.summary.import {
            if matches!(&stream.producer, Producer::Step { port, .. } if port == DONE_PORT) {
                return None;
            }
            if !import.repeats_file_names {
                let name = key.as_str().split_once('/').filter(|_| !is_input);
                return Some(as_given(name.map_or(key.as_str(), |(_, name)| name), IN_FILE_IDS));
            }
        }
        let (stream, key) = (escape(&stream.name, b"-_./"), escape(key.as_str(), IN_FILE_IDS));
        Some(in_round(format!("{stream}:{key}"), *round))
    }
}

/// An id that the schema allows stays as it is. One that must be escaped is set apart from those.
fn as_given(id: &str, allowed: &[u8]) -> String {
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'#' || allowed.contains(&byte);
    let is_kept = id.bytes().all(fits) && !id.starts_with("##");
    if is_kept { id.into() } else { format!("##{}", escape(id, allowed)) }
}

fn in_round(id: String, round: u32) -> String {
    if round == 0 { id } else { format!("{id}#r{round}") }
}

fn escape(text: &str, allowed: &[u8]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || allowed.contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "#{byte:02X}");
        }
    }
    escaped
}
