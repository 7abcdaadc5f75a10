//! WfFormat 1.5, the JSON of the WfCommons project.

use super::MOST_DEPTH;
use super::links::MOST_LINK_BYTES;
use super::trace::{self, File, Task, Trace, quoted};
use crate::{MEASURES, time};
use anyhow::{Context, Result, bail, ensure};
use levada_journal::Machine;
use serde::Deserialize;
use serde_json::{Number, Value};
use std::collections::{HashMap, HashSet};

const VERSION: &str = "1.5";
const MOST_OBJECTS: usize = 12_000_000;
const MOST_VALUES: usize = 64_000_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Heading {
    schema_version: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Instance {
    name: String,
    runtime_system: Option<System>,
    workflow: Workflow,
}

#[derive(Deserialize)]
struct System {
    name: String,
    #[serde(default)]
    version: String,
}

#[derive(Deserialize)]
struct Workflow {
    specification: Specification,
    #[serde(default)]
    execution: Execution,
}

#[derive(Deserialize)]
struct Specification {
    tasks: Vec<Specified>,
    #[serde(default)]
    files: Vec<ListedFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Specified {
    name: String,
    id: String,
    #[serde(default)]
    parents: Vec<String>,
    #[serde(default)]
    children: Vec<String>,
    #[serde(default)]
    input_files: Vec<String>,
    #[serde(default)]
    output_files: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedFile {
    id: String,
    size_in_bytes: f64,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Execution {
    makespan_in_seconds: Option<f64>,
    executed_at: Option<String>,
    tasks: Vec<Executed>,
    machines: Vec<Node>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Executed {
    id: String,
    runtime_in_seconds: Option<f64>,
    executed_at: Option<String>,
    command: Command,
    memory_in_bytes: f64,
    machines: Vec<String>,
    core_count: Option<Number>,
    #[serde(rename = "avgCPU")]
    avg_cpu: Option<Number>,
    read_bytes: Option<Number>,
    written_bytes: Option<Number>,
    /// Not of the schema, which knows no failures: `levada export` adds it.
    levada_error: Option<String>,
}

#[derive(Default, Deserialize)]
struct Command {
    program: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Node {
    node_name: String,
    memory_in_bytes: Option<f64>,
    #[serde(default)]
    cpu: Cpu,
}

#[derive(Default, Deserialize)]
struct Cpu {
    #[serde(rename = "coreCount")]
    cores: Option<f64>,
    #[serde(rename = "speedInMHz")]
    megahertz: Option<f64>,
}

pub fn parse(text: &str) -> Result<Trace> {
    check_extent(text)?;
    let heading: Heading = serde_json::from_str(text).context("its JSON is not valid")?;
    match heading.schema_version.as_deref() {
        Some(VERSION) => {}
        Some(other) => bail!("it is WfFormat {}, and only {VERSION} is read", quoted(other)),
        None => bail!("it is JSON, but not WfFormat: it has no `schemaVersion`"),
    }
    let Instance { name, runtime_system, workflow: Workflow { specification, execution } } =
        serde_json::from_str(text).context("it does not follow WfFormat's schema")?;
    let makespan = execution.makespan_in_seconds.map(|took| trace::nanos("the makespan", took));
    let mut trace = Trace {
        format: format!("WfFormat {VERSION}"),
        name,
        system: runtime_system.map(|system| (system.name, system.version)),
        started: execution.executed_at.as_deref().and_then(time::parse),
        makespan_nanos: makespan.transpose()?,
        machines: execution.machines.into_iter().map(machine).collect(),
        ..Trace::default()
    };
    if let (Some(written), None) = (&execution.executed_at, trace.started) {
        trace.notes.push(format!("its start, {}, is not a known form of date", quoted(written)));
    }
    add_tasks(&mut trace, specification, execution.tasks)?;
    Ok(trace)
}

/// Before the parser, which would take any depth in unknown fields, and memory for each value.
fn check_extent(text: &str) -> Result<()> {
    let (mut objects, mut values) = (0, 0);
    let (mut depth, mut in_string, mut escaped) = (0_usize, false, false);
    for &byte in text.as_bytes() {
        match byte {
            _ if escaped => escaped = false,
            b'\\' => escaped = true,
            b'"' => in_string = !in_string,
            _ if in_string => {}
            b',' => values += 1,
            b'[' => depth += 1,
            b'{' => (depth, objects) = (depth + 1, objects + 1),
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        ensure!(depth <= MOST_DEPTH, "its JSON is nested more than {MOST_DEPTH} deep");
    }
    ensure!(objects <= MOST_OBJECTS, "its JSON has more than 12,000,000 objects");
    ensure!(values <= MOST_VALUES, "its JSON has more than 64,000,000 values");
    Ok(())
}

fn machine(Node { node_name, memory_in_bytes, cpu }: Node) -> Machine {
    let count = |number: Option<f64>| number.map(|number| number as u64).filter(|&count| count > 0);
    let (cores, megahertz) = (count(cpu.cores), count(cpu.megahertz));
    Machine { name: node_name, cores, megahertz, memory: count(memory_in_bytes) }
}

fn add_tasks(trace: &mut Trace, specified: Specification, executed: Vec<Executed>) -> Result<()> {
    let (mut sizes, mut no_size) = (HashMap::new(), HashSet::new());
    for ListedFile { id, size_in_bytes } in specified.files {
        let size = trace::bytes(|| format!("the size of {}", quoted(&id)), size_in_bytes)?;
        sizes.insert(id, size);
    }
    let mut file = |name: String| {
        let size = sizes.get(&name).copied();
        no_size.extend(size.is_none().then(|| name.clone()));
        File { name, size: size.unwrap_or(0) }
    };
    let (mut executions, mut said_parents) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for execution in executed {
        if let Some(twin) = executions.insert(execution.id.clone(), execution) {
            bail!("task {} is executed twice", quoted(&twin.id));
        }
    }
    let mut copied = 0;
    for task in &specified.tasks {
        copied += task.id.len() * task.children.len();
        ensure!(copied <= MOST_LINK_BYTES, "the names in its links add up to more than 1 GiB");
        for child in &task.children {
            said_parents.entry(child.clone()).or_default().push(task.id.clone());
        }
    }
    let is_nextflow = trace.system.iter().any(|(name, _)| name.eq_ignore_ascii_case("nextflow"));
    for Specified { name, id, mut parents, input_files, output_files, .. } in specified.tasks {
        let execution = executions.remove(&id).unwrap_or_default();
        parents.extend(said_parents.remove(&id).unwrap_or_default());
        let step = step(&name, execution.command.program.as_deref().filter(|_| !is_nextflow));
        let measured = measured(execution).with_context(|| format!("task {}", quoted(&id)))?;
        let inputs = input_files.into_iter().map(&mut file).collect();
        let outputs = output_files.into_iter().map(&mut file).collect();
        trace.tasks.push(Task { id, step, parents, inputs, outputs, ..measured });
    }
    if let Some(id) = executions.keys().min() {
        bail!("task {} is executed, but not in the specification", quoted(id));
    }
    if let Some((child, parents)) = said_parents.iter().min() {
        bail!("task {} has the child {}, which is no task", quoted(&parents[0]), quoted(child));
    }
    if let Some(name) = no_size.iter().min() {
        let (count, name) = (no_size.len(), quoted(name));
        trace.notes.push(format!("files with no size count as empty: {count}, such as {name}"));
    }
    Ok(())
}

/// Nextflow's `program` is a whole script, which differs from task to task.
fn step(name: &str, program: Option<&str>) -> String {
    let is_word = |program: &&str| !program.is_empty() && !program.contains(char::is_whitespace);
    let numbered = name.rsplit_once("_ID").filter(|(_, number)| number.parse::<u64>().is_ok());
    program.filter(is_word).unwrap_or(numbered.map_or(name, |(step, _)| step)).to_owned()
}

fn measured(task: Executed) -> Result<Task> {
    let values = [task.core_count, task.avg_cpu, task.read_bytes, task.written_bytes];
    let measures = MEASURES.into_iter().zip(values);
    let measures = measures.filter_map(|(name, value)| Some((name.into(), Value::Number(value?))));
    let nanos = task.runtime_in_seconds.map(|took| trace::nanos("its run time", took));
    Ok(Task {
        started: task.executed_at.as_deref().and_then(time::parse),
        nanos: nanos.transpose()?,
        peak_memory: trace::bytes(|| "its memory".into(), task.memory_in_bytes)?,
        machine: task.machines.into_iter().next(),
        measures: measures.collect(),
        error: task.levada_error,
        ..Task::default()
    })
}
