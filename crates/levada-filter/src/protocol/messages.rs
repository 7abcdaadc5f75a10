//! The heads of frames. A reader ignores fields that it does not know.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub type Fields = Map<String, Value>;

/// From the worker to the filter.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Request {
    Describe(Describe),
    Load(Load),
    Call(Calls),
    /// Answers [`Reply::Fetch`]; with no column if the collection's activation has ended.
    Members {
        column: Option<Column>,
    },
}

/// From the filter to the worker.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Reply {
    Description(Description),
    Results(Results),
    Fetch { collection: usize, start: usize },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Describe {
    pub version: u32,
    pub steps: Vec<Offer>,
    /// Here and below: what only the Python runtime needs.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub python: Value,
}

/// What one step could be given.
#[derive(Debug, Serialize, Deserialize)]
pub struct Offer {
    pub inputs: Vec<OfferedInput>,
    pub params: Vec<String>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub python: Value,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct OfferedInput {
    pub name: String,
    pub collection: bool,
    /// The same for all calls of an instance, so its start and finish may take it too.
    pub shared: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Description {
    pub version: u32,
    /// It may be given large documents as [`Detail::original`].
    pub originals: bool,
    /// It keeps each step's latest frame of outputs, for [`Column::held`].
    pub holds: bool,
    pub steps: Vec<StepDescription>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub python: Value,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StepDescription {
    /// Why the step cannot run.
    pub error: Option<String>,
    /// Present for a stateful filter.
    pub start: Option<Needs>,
    pub call: Needs,
    pub finish: Option<Needs>,
    /// It answers [`Part::Save`] and [`Part::Restore`].
    pub saves: bool,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub python: Value,
}

/// What a part of a filter is given, and so depends on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Needs {
    pub inputs: Vec<NeededInput>,
    pub params: Vec<String>,
    pub key: bool,
    pub meta: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NeededInput {
    pub name: String,
    pub key: bool,
    pub meta: bool,
    /// Wanted as private files, unless their extension, in lower case, is in `except`.
    pub copy: bool,
    pub except: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Load {
    /// The folder for outputs that are files.
    pub outbox: String,
    /// The folder that an instance's state is saved to and restored from.
    #[serde(default)]
    pub state: String,
    /// A person runs it: the requests come from a file, and nothing answers a fetch.
    pub by_hand: bool,
    pub steps: Vec<LoadedStep>,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub python: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LoadedStep {
    pub step: u32,
    pub params: Fields,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub python: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Start,
    Call,
    Finish,
    /// Between calls: writes the instance's state to [`Load::state`], which is empty.
    Save,
    /// In place of `Start`: makes an instance of what lies there.
    Restore,
}

/// The table has `count` sizes for each column that is not held, and the payload their bytes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Calls {
    pub step: u32,
    pub part: Part,
    pub count: usize,
    /// In nanoseconds. Once it has passed, the filter may leave the remaining calls unmade.
    pub budget: u64,
    pub inputs: Vec<Column>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metas: Option<Vec<Fields>>,
}

/// One input's documents: one for each call, or some members of a collection.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Column {
    pub name: String,
    pub extension: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<Held>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metas: Option<Vec<Fields>>,
    /// By position, in order: the documents of which there is more to say.
    pub others: Vec<(usize, Detail)>,
}

/// The documents are consecutive outputs in the filter's latest frame for that step.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Held {
    pub step: u32,
    pub start: usize,
    /// They were sent as pickles, and none has a list or dict within it.
    pub flat: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Detail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extension: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub missing: bool,
    /// A file or directory that is the filter's own until the activation ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy: Option<String>,
    /// A file that must only be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub original: Option<String>,
    /// For the Python runtime: the offset and size of the document within `original`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stretch: Option<(u64, u64)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collection: Option<CollectionHead>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CollectionHead {
    pub id: usize,
    pub length: usize,
    /// By hand: all the members, each a copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub members: Option<Box<Column>>,
}

/// The table has each ended call's nanoseconds, then how many of this frame's outputs each made,
/// then the outputs' sizes. Outputs that are left over belong to the call that is still running.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    /// How many calls have ended since the previous frame.
    pub calls: usize,
    pub extension: String,
    /// By position among this frame's outputs, in order.
    pub others: Vec<(usize, OutputDetail)>,
    /// By position among this frame's calls, in order.
    pub errors: Vec<(usize, String)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observed: Vec<Observed>,
    /// For the Python runtime: an output that starts as a pickle does, and is not among `others`,
    /// stands for its value's JSON.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pickles: bool,
    pub last: bool,
}

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OutputDetail {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extension: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub meta: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The name of a file or directory in the outbox, which the filter gives up.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}

/// Something beyond its requests that some steps' results depend on from now on.
#[derive(Debug, Serialize, Deserialize)]
pub struct Observed {
    /// "file", "folder" or "package".
    pub kind: String,
    pub name: String,
    /// Inode, size, and times of modification and change in nanoseconds; none if it was absent.
    pub stamp: Option<(u64, u64, i64, i64)>,
    pub steps: Vec<u32>,
}
