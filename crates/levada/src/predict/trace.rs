//! Another system's trace as a run to predict. Only its graph and file sizes are used.

use crate::args::{WorkflowArgs, WorkloadArgs};
use crate::exit::invalid;
use crate::text;
use anyhow::{Result, ensure};
use levada_engine::Home;
use levada_exchange::import::PastRun;
use levada_forecast::calibration::{Calibration, Curve};
use levada_forecast::prediction::{Graph, Models, Outlook, Subject, Workload};
use std::collections::HashMap;
use std::io::Read;
use std::path::Path;

/// By its name, or else by its first bytes: a workflow may be written as JSON too.
pub fn is_trace(file: &Path) -> bool {
    let extension = file.extension().and_then(|it| it.to_str()).unwrap_or_default();
    let has = |names: &[&str]| names.iter().any(|name| extension.eq_ignore_ascii_case(name));
    if has(&["yaml", "yml", "cwl"]) || !file.is_file() {
        return false;
    }
    let mut start = Vec::new();
    let _ = std::fs::File::open(file).and_then(|file| file.take(64 << 10).read_to_end(&mut start));
    let names = |field: &str| String::from_utf8_lossy(&start).contains(&format!("\"{field}\""));
    has(&["gz", "dax", "xml"])
        || start.starts_with(&[0x1f, 0x8b])
        || names("schemaVersion")
        || (has(&["json"]) && !names("steps") && !names("cwlVersion"))
}

pub fn workload(file: &Path, args: &WorkloadArgs, home: &Home) -> Result<Workload> {
    let WorkflowArgs { job, param, params_file, input, .. } = &args.workflow;
    let no_steps = "a trace has no steps to run as a sample; `levada import` smaller runs of it";
    ensure!(args.sample.is_none(), invalid(no_steps));
    ensure!(
        job.is_none() && param.is_empty() && params_file.is_none() && input.is_empty(),
        invalid("a trace takes no params, inputs or job file")
    );
    let trace = crate::exchange::read_trace(file)
        .map_err(|why| invalid(format!("cannot read the trace {}: {why}", text::path(file))))?;
    let mut plan = trace.run.plan.clone();
    // The cores that its tasks had are part of how it was executed.
    plan.steps.iter_mut().for_each(|step| step.settings.cpus = 1);
    let journal = home.journal().map_err(|error| invalid(format!("{error:#}")))?;
    let models = Models::fit(journal.as_ref(), &plan, Subject::Trace(&trace.run.digest))?;
    let outlooks = vec![Outlook::default(); plan.steps.len()];
    Ok(Workload::new(&plan, graph(&trace), outlooks, &models, &storage()))
}

/// Nothing is known of the machines of imported runs. Their times include whatever contention there
/// was, so this storage adds none.
pub fn storage() -> Calibration {
    let usual = Calibration::assumed(1, u64::MAX >> 2);
    let unshared = |curve: &Curve| Curve::proportional(curve.peak(), u32::MAX);
    Calibration {
        cold_read: unshared(&usual.cold_read),
        cached_read: unshared(&usual.cached_read),
        write: unshared(&usual.write),
        cached_write: unshared(&usual.cached_write),
        metadata: unshared(&usual.metadata),
        ..usual
    }
}

fn graph(trace: &PastRun) -> Graph {
    let (mut graph, mut files, mut ends) = (Graph::default(), HashMap::new(), HashMap::new());
    for task in trace.outlines() {
        let reads = task.reads.iter().map(|&(maker, file)| {
            *files.entry((maker, &file.name)).or_insert_with(|| graph.add_existing(file.size))
        });
        let reads = reads.chain(task.waits.iter().map(|awaited| ends[awaited])).collect();
        // An empty file more tells of its end.
        let sizes = task.writes.iter().map(|file| file.size).chain([0]);
        let written = graph.add_job(task.step, reads, sizes);
        ends.insert(task.number, written.end - 1);
        files.extend(task.writes.iter().map(|file| (Some(task.number), &file.name)).zip(written));
    }
    graph
}
