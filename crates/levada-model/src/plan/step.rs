//! A step: what it takes, what it does and what it yields.

use super::{LoopId, Params, Settings, Sheet, StepId, StreamId};
use crate::expr::Expr;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::PathBuf;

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
    /// What divides a `group`, or a stateful filter's instances.
    pub by: Option<crate::GroupBy>,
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
    Lookup {
        field: String,
        #[serde(default)]
        keys: crate::Spellings,
    },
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
