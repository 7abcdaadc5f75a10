//! A workflow after compilation: names are resolved, defaults applied and inner workflows read.

mod input;
mod settings;
mod step;

pub use input::{ColumnType, Input, Sheet, Source};
pub use settings::{Conda, Keep, RetryOn, Settings, is_image_path};
pub use step::{Action, Binding, Collect, Collected, Mode, Step, Surroundings};

use crate::expr::Expr;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::path::PathBuf;

macro_rules! id {
    ($id:ident, $list:ident, $item:ident) => {
        #[doc = concat!("A position in [`Plan::", stringify!($list), "`].")]
        #[derive(
            Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
        )]
        pub struct $id(pub u32);

        impl $id {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for Plan {
            type Output = $item;
            fn index(&self, id: $id) -> &$item {
                &self.$list[id.index()]
            }
        }
    };
}

id!(InputId, inputs, Input);
id!(StepId, steps, Step);
id!(StreamId, streams, Stream);
id!(LoopId, loops, Loop);

pub type Params = BTreeMap<String, Value>;

/// The keys to take of some inputs, by their names.
pub type Sample = BTreeMap<String, BTreeSet<crate::Key>>;

/// Stored with each run, as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// `name:`, or else that of the workflow's folder.
    pub name: String,
    /// The workflow file, as an absolute path. `results/` lies beside it.
    pub file: PathBuf,
    /// The files of its inner workflows, likewise.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub inner_files: BTreeSet<PathBuf>,
    pub params: Params,
    /// The params, of any file, that an input's `values` come from.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub swept_params: Vec<String>,
    pub inputs: Vec<Input>,
    /// Each comes after those that it reads, loops' feedback aside. The steps of an inner workflow
    /// directly follow the step that calls it.
    pub steps: Vec<Step>,
    pub streams: Vec<Stream>,
    pub loops: Vec<Loop>,
    pub outputs: Vec<Deliverable>,
    /// The caller takes the outputs itself, and `results/` stays as it is.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaves_results: bool,
    /// The words of the command line that chose its params, inputs and steps, for advice that
    /// repeats the run.
    #[serde(default)]
    pub options: Vec<String>,
    /// For a run that is only there to learn from. It writes no results, and is no dataset.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sample>,
}

impl Plan {
    pub fn step_ids(&self) -> impl DoubleEndedIterator<Item = StepId> + use<> {
        (0..self.steps.len() as u32).map(StepId)
    }

    pub fn input_ids(&self) -> impl Iterator<Item = InputId> + use<> {
        (0..self.inputs.len() as u32).map(InputId)
    }

    pub fn stream_ids(&self) -> impl Iterator<Item = StreamId> + use<> {
        (0..self.streams.len() as u32).map(StreamId)
    }

    pub fn step_named(&self, name: &str) -> Option<StepId> {
        self.step_ids().find(|&id| self[id].name == name)
    }

    pub fn stream_named(&self, name: &str) -> Option<StreamId> {
        self.stream_ids().find(|&id| self[id].name == name)
    }

    /// The stream that a step's outputs with this port go to, unless nothing declares or reads it.
    pub fn stream_of(&self, step: StepId, port: &str) -> Option<StreamId> {
        let has_port = |stream: &StreamId| match &self[*stream].producer {
            // Most are empty, and `memcmp` is slow on the dangling pointer of an empty text.
            Producer::Step { port: own, .. } => own.bytes().eq(port.bytes()),
            _ => false,
        };
        self[step].streams.iter().copied().find(has_port)
    }

    pub fn producer_of(&self, stream: StreamId) -> Option<StepId> {
        match self[stream].producer {
            Producer::Step { step, .. } | Producer::Caller { step, .. } => Some(step),
            Producer::Input(_) => None,
        }
    }

    /// Whether a step of a CWL process reads it.
    pub fn is_within_cwl(&self, stream: StreamId) -> bool {
        let reads = |step: &Step| step.bindings.iter().any(|it| it.streams.contains(&stream));
        self.steps.iter().any(|step| matches!(step.action, Action::Cwl { .. }) && reads(step))
    }

    /// A step, then the `workflow:` steps around it.
    pub fn with_callers(&self, step: StepId) -> impl Iterator<Item = StepId> {
        std::iter::successors(Some(step), |&step| self[step].caller)
    }

    /// All the steps whose documents lead to this one's.
    pub fn steps_before(&self, step: StepId) -> BTreeSet<StepId> {
        let (mut found, mut open) = (BTreeSet::new(), vec![step]);
        while let Some(step) = open.pop() {
            let read =
                self[step].bindings.iter().flat_map(|it| it.streams.iter().chain(&it.feedback));
            let exports = match &self[step].action {
                Action::Workflow { exports } => &exports[..],
                _ => &[],
            };
            let streams = read.chain(exports.iter().map(|(inner, _)| inner));
            open.extend(
                streams.filter_map(|&it| self.producer_of(it)).filter(|&it| found.insert(it)),
            );
        }
        found
    }

    /// Whether an `ask` or a `wait` takes it, under this name or another.
    pub fn is_asked_about(&self, stream: StreamId) -> bool {
        let renamed = |other: StreamId| match self[other].producer {
            Producer::Caller { step, binding } => self[step].bindings[binding].reads(stream),
            Producer::Step { step, .. } => match &self[step].action {
                Action::Workflow { exports } => exports.contains(&(stream, other)),
                _ => false,
            },
            Producer::Input(_) => false,
        };
        let mut questions = self.steps.iter().filter(|step| step.question().is_some()).peekable();
        questions.peek().is_some()
            && (questions.flat_map(|step| &step.bindings).any(|binding| binding.reads(stream))
                || self.stream_ids().any(|other| renamed(other) && self.is_asked_about(other)))
    }

    pub fn dir(&self) -> &std::path::Path {
        self.file.parent().unwrap_or(&self.file)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stream {
    /// `slides`, `samples.r1`, `project.area`; within an inner workflow, `caller/name`.
    pub name: String,
    pub producer: Producer,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Producer {
    Input(InputId),
    /// `port` is empty for the step's own stream.
    Step {
        step: StepId,
        port: String,
    },
    /// An input of an inner workflow: what the calling step has under that binding.
    Caller {
        step: StepId,
        binding: usize,
    },
}

/// The steps of one cycle: those whose `in_loop` names it. They share a `caller`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    /// The step that has `until`; never a `workflow:` step.
    pub closer: StepId,
    pub until: Expr,
    pub max_rounds: u32,
}

/// One line of `outputs:`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Deliverable {
    /// Relative to `results/`, and inside it. A table's name includes its extension.
    pub name: String,
    pub stream: StreamId,
    pub table: Option<TableFormat>,
}

impl Deliverable {
    /// Where a document of the stream goes, within `results/`.
    pub fn path_of(&self, key: &crate::Key, extension: &str) -> String {
        match &self.name {
            name if name.contains("{key}") => key.fill(name, "result", extension),
            name if !key.is_empty() => format!("{name}/{}", key.to_path("", extension)),
            name if name.ends_with(extension) => name.clone(),
            name => format!("{name}{extension}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableFormat {
    Csv,
    Tsv,
    JsonLines,
}
