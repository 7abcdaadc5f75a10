//! One step that turns each small document into another, with nothing to reuse.

use levada_core::{Item, Machines, Setup};
use levada_model::plan::{Binding, Input, Mode, Producer, Source, Step, Stream};
use levada_model::record::{Attempt, Output, RunId};
use levada_model::{Content, Document, Identity, InputId, Key, Meta, Plan};
use levada_model::{Report, Sight, StepId, StreamId, Task};
use std::time::Duration;

pub fn setup() -> Setup {
    let (stream, source) = (StreamId(0), Source::Values(Vec::new()));
    let (name, mode, streams) = (String::new(), Mode::Each, vec![stream]);
    let binding = Binding { name, mode, streams, feedback: None, placed_as: None, optional: false };
    let producers =
        [Producer::Input(InputId(0)), Producer::Step { step: StepId(0), port: "".into() }];
    let plan = Plan {
        inputs: vec![Input { name: String::new(), stream, source, optional: false }],
        steps: vec![Step {
            bindings: vec![binding],
            streams: vec![StreamId(1)],
            ..Step::default()
        }],
        streams: producers.map(|producer| Stream { name: String::new(), producer }).into(),
        ..Plan::default()
    };
    let bindings = vec![Sight { content: true, ..Sight::default() }];
    let identities = vec![Identity { bindings, ..Identity::default() }];
    Setup::new(RunId(1), plan.into(), identities, Machines::Fleet { largest: None })
}

pub fn item(number: u64) -> Item {
    Item::Document(Document {
        key: Key::number(number),
        meta: Meta::default(),
        extension: Default::default(),
        content: Content::inline(&number.to_le_bytes()),
        is_value: false,
        stream: StreamId(0),
        round: 0,
    })
}

pub fn report(task: Task, time: Duration) -> Report {
    let nanos = time.as_nanos() as u64 / task.activations.len() as u64;
    let result = Ok([Output::new("", Content::inline(b"done"))].into());
    let attempt = Attempt { started: 0, nanos, peak_memory: 0, log: None, result };
    Report { attempts: vec![attempt; task.activations.len()], task, observed: Vec::new() }
}
