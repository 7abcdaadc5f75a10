//! A graph as the core can schedule it. Each step has an input of its own, which is given a document
//! when one of the step's jobs has all that it reads.

use crate::prediction::workload::Workload;
use levada_core::{Item, Machines, Setup};
use levada_model::plan::{Binding, Input, Mode, Producer, Settings, Source, Step, Stream};
use levada_model::record::RunId;
use levada_model::{Activation, Content, Digest, Document, Identity, InputId, Key, Meta, Place};
use levada_model::{Plan, Sight, StreamId};

pub fn setup(workload: &Workload, machines: Machines) -> Setup {
    let mut plan = Plan::default();
    for (load, id) in workload.steps.iter().zip(0..) {
        let (name, stream) = (load.name.clone(), StreamId(id));
        let (source, producer) = (Source::Values(Vec::new()), Producer::Input(InputId(id)));
        plan.inputs.push(Input { name: name.clone(), stream, source, optional: true });
        plan.streams.push(Stream { name: name.clone(), producer });
        let binding = Binding {
            name: String::new(),
            mode: Mode::Each,
            streams: vec![stream],
            feedback: None,
            placed_as: None,
            optional: false,
        };
        let memory = load.stated_memory;
        let settings = Settings { cpus: load.cpus, memory, cache: false, ..Settings::default() };
        plan.steps.push(Step { name, bindings: vec![binding], settings, ..Step::default() });
    }
    let identity = Identity { bindings: vec![Sight::default()], ..Identity::default() };
    let identities = vec![identity; plan.steps.len()];
    Setup::new(RunId(1), plan.into(), identities, machines)
}

/// It passes for the output of the job that made its largest input, so that it is placed near that.
pub fn ticket(workload: &Workload, job: usize) -> Item {
    let graph = &workload.graph;
    let inputs = graph.jobs[job].reads.iter().map(|&file| &graph.files[file]);
    let largest = inputs.filter(|file| file.maker.is_some()).max_by_key(|file| file.bytes);
    let source = largest.and_then(|file| file.maker).unwrap_or(job);
    Item::Document(Document {
        key: Key::number(job as u64),
        meta: Meta::default(),
        extension: Default::default(),
        content: content(source, workload.costs[job].read_bytes),
        is_value: false,
        stream: StreamId(graph.jobs[job].step.0),
        round: 0,
    })
}

pub fn job_of(activation: &Activation) -> usize {
    activation.key.as_str().parse().unwrap_or_default()
}

/// Bytes that do not exist, and that go by a number.
pub fn content(number: usize, size: u64) -> Content {
    let mut digest = Digest::default();
    digest.0[..8].copy_from_slice(&(number as u64).to_le_bytes());
    Content { digest, size, executable: false, place: Place::Object }
}

/// The inverse of [`content`].
pub fn number_of(content: &Content) -> Option<usize> {
    let (number, rest) = content.digest.0.split_first_chunk()?;
    rest.iter().all(|&byte| byte == 0).then_some(u64::from_le_bytes(*number) as usize)
}
