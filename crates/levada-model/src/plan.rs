//! A workflow after compilation: names are resolved, defaults applied and inner workflows read.

use crate::expr::Expr;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Index;
use std::path::PathBuf;
use std::time::Duration;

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
            Producer::Step { port: own, .. } => own == port,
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

/// Always read at the top level. An inner workflow's own inputs are listed here too, and reach it
/// through an `all` binding of the step that calls it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub name: String,
    pub stream: StreamId,
    pub source: Source,
    pub optional: bool,
}

/// Paths are absolute.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Source {
    /// `dir` is where a relative pattern starts; wildcards in it mean nothing.
    Files {
        dir: PathBuf,
        pattern: String,
    },
    /// `files` has a stream for each column that names files.
    Rows {
        path: PathBuf,
        sheet: Sheet,
        files: Vec<(String, StreamId)>,
    },
    Lines {
        path: PathBuf,
    },
    /// Each value with its text as written, which is its key.
    Values(Vec<(String, Value)>),
    /// CWL values with their keys. Their files are named by `file:` locations.
    Cwl(Vec<(crate::Key, Value)>),
    /// A stream of the latest finished run of another workflow that has the same home.
    Dataset {
        workflow: String,
        stream: String,
        filter: Option<Expr>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sheet {
    /// The columns that make the key; with none, the row number does.
    pub key: Vec<String>,
    pub types: BTreeMap<String, ColumnType>,
    /// Which worksheet of a workbook to read.
    pub worksheet: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ColumnType {
    Text,
    Int,
    Float,
    Boolean,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Within an inner workflow, `caller/name`.
    pub name: String,
    /// The absolute folder of the file that declares it.
    pub dir: PathBuf,
    /// The params of that file, with their values for this run.
    pub params: Params,
    /// What commands get for the params whose numbers would print otherwise, such as `1.10`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub spellings: BTreeMap<String, String>,
    /// The `workflow:` step whose inner workflow declares it.
    pub caller: Option<StepId>,
    pub in_loop: Option<LoopId>,
    pub bindings: Vec<Binding>,
    /// The meta field that divides a `group`, or a stateful filter's instances.
    pub by: Option<String>,
    /// `unmatched: skip`.
    pub skip_unmatched: bool,
    pub when: Option<Expr>,
    pub action: Action,
    /// The streams that it yields. A filter has its own, and each named one that is declared or read.
    pub streams: Vec<StreamId>,
    /// `ext:`, with its dot.
    pub extension: Option<String>,
    pub settings: Settings,
    #[serde(skip)]
    pub surroundings: Surroundings,
}

impl Step {
    pub fn question(&self) -> Option<&crate::question::Question> {
        if let Action::Question(question) = &self.action { Some(question) } else { None }
    }
}

/// Variables that take the place of this process's own. They may be secrets, and are never recorded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Surroundings {
    /// As the user has them where the run was started; `None` if not set.
    pub users: BTreeMap<String, Option<String>>,
    /// What the step's `modules` and `conda` set.
    pub loaded: BTreeMap<String, String>,
    /// What its `modules`, `conda` and `container` come to on this machine.
    pub ingredients: BTreeMap<String, crate::Digest>,
    /// Why its `conda` or `container` is not to be had here.
    pub lack: Option<String>,
    /// If the step's folder is a copy, what that lacks. Each says whether a listing would miss it.
    pub unshipped: std::sync::Arc<BTreeMap<PathBuf, bool>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Binding {
    pub name: String,
    pub mode: Mode,
    /// Several are merged, or under `first` they race. With `feedback`, for round 1 alone.
    pub streams: Vec<StreamId>,
    /// From round 2 on: what this stream of the same loop held in the round before.
    pub feedback: Option<StreamId>,
    /// `as:`, a relative path in which `{key}` and `{ext}` are replaced.
    pub placed_as: Option<String>,
    pub optional: bool,
}

impl Binding {
    pub fn reads(&self, stream: StreamId) -> bool {
        self.streams.contains(&stream) || self.feedback == Some(stream)
    }
}

/// `Each`, `First` and `Group` bindings join by key, in any mix. `Cross` mixes with none of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    Each,
    First,
    Cross,
    Group,
    All,
    With,
    Lookup { field: String },
}

impl Mode {
    /// Whether its documents make the step fire.
    pub fn fires(&self) -> bool {
        matches!(self, Mode::Each | Mode::First | Mode::Cross | Mode::Group)
    }

    pub fn is_collection(&self) -> bool {
        matches!(self, Mode::Group | Mode::All)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Command {
        text: String,
        out: Vec<Collect>,
    },
    /// `file` is relative to the step's folder.
    Python {
        file: PathBuf,
        name: String,
    },
    /// A program that speaks the filter protocol, and its arguments.
    Filter {
        command: Vec<String>,
    },
    /// Part of a CWL process. `operation` is JSON that only `levada-cwl` reads.
    Cwl {
        summary: String,
        operation: String,
        /// It runs on the host where there is nothing to run its `container` with.
        container_is_hint: bool,
    },
    /// `ask` or `wait`. No worker has a part in it.
    Question(crate::question::Question),
    /// Runs the inner steps once for each firing. Each pair is an inner stream and the stream of
    /// this step that it becomes.
    Workflow {
        exports: Vec<(StreamId, StreamId)>,
    },
}

impl Default for Action {
    fn default() -> Self {
        Action::Command { text: String::new(), out: Vec::new() }
    }
}

/// One part of a command's `out:`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collect {
    /// Empty for the step's own stream.
    pub port: String,
    pub what: Collected,
    pub optional: bool,
}

/// Paths are relative to the command's directory, and stay inside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Collected {
    Stdout,
    /// A file or a directory.
    Path(String),
    /// A pattern like an input's: one document for each match.
    Matches(String),
    Rows {
        path: String,
        sheet: Sheet,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub cpus: u32,
    pub memory: Option<u64>,
    pub gpus: u32,
    pub timeout: Option<Duration>,
    pub retries: u32,
    /// The failures that `retries` is for; with none listed, all.
    pub retry_on: Vec<RetryOn>,
    /// The wait before the first retry. It doubles with each further one.
    pub retry_delay: Duration,
    /// A command that must accept each output.
    pub check: Option<String>,
    pub keep: Keep,
    pub allow_failures: u64,
    pub cache: bool,
    /// See [`crate::checkpoint::Schedule::of`] for what applies.
    #[serde(default)]
    pub checkpoint: Option<crate::checkpoint::Schedule>,
    /// `None` passes on the user's variable of that name, or else the param or `meta_<field>`.
    pub env: BTreeMap<String, Option<String>>,
    /// The user's variables to pass on without recording them or depending on them.
    pub secrets: Vec<String>,
    pub pip: Vec<String>,
    /// Project files, folders or patterns, relative to the step's folder.
    pub files: Vec<String>,
    /// Environment modules, in the order in which they are loaded.
    pub modules: Vec<String>,
    /// The name of an image, or a path from the step's folder: see [`is_image_path`].
    pub container: Option<String>,
    pub conda: Option<Conda>,
    /// Only workers of this site run it. A local run has no sites.
    pub site: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Conda {
    /// Its path from the step's folder.
    File(String),
    Packages(Vec<String>),
}

/// Whether a `container` names a file or folder, and not an image in a registry.
pub fn is_image_path(reference: &str) -> bool {
    reference.starts_with(['.', '/']) || (reference.ends_with(".sif") && !reference.contains("://"))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RetryOn {
    Exit(i32),
    Signal,
    Timeout,
    Memory,
    Exception,
    Check,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Keep {
    All,
    /// Dropped once consumed, unless they are results or cannot be repeated.
    Needed,
    /// Stored where that costs less than rebuilding is expected to.
    Auto,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            cpus: 1,
            memory: None,
            gpus: 0,
            timeout: None,
            retries: 0,
            retry_on: Vec::new(),
            retry_delay: Duration::from_millis(100),
            check: None,
            keep: Keep::All,
            allow_failures: 0,
            cache: true,
            checkpoint: None,
            env: BTreeMap::new(),
            secrets: Vec::new(),
            pip: Vec::new(),
            files: Vec::new(),
            modules: Vec::new(),
            container: None,
            conda: None,
            site: None,
        }
    }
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TableFormat {
    Csv,
    Tsv,
    JsonLines,
}
