//! What the journal keeps. These types are a stored format: their fields are encoded by position.

use crate::{CompactString, Content, Digest, Document, Fact, Fingerprint};
use crate::{Key, Meta, StepId, StreamId};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct RunId(pub u32);

/// Names the packs that one holder of a run adds to the store. `levada run` uses the run's number.
/// A server gets a new one from the upper half each time that it takes a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WriterId(pub u32);

/// One attempt at one fingerprint. Records are only ever added, and any later run may use them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub fingerprint: Fingerprint,
    pub input_size: u64,
    pub attempt: Attempt,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// Microseconds since 1970.
    pub started: u64,
    pub nanos: u64,
    /// In bytes. For a filter, that of its process.
    pub peak_memory: u64,
    /// What it printed, if anything.
    pub log: Option<Box<Content>>,
    pub result: Result<Outputs, Box<Failure>>,
}

pub type Outputs = SmallVec<[Output; 1]>;

/// A document as its step made it: the key and meta that it inherits are added by each run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The named stream that it goes to; empty for the step's own.
    pub port: CompactString,
    /// Follows the activation's key; empty when it simply inherits that.
    pub own_key: Key,
    pub own_meta: Meta,
    /// For a stateful filter, the position in the feed of the call that it inherits from.
    pub call: Option<u32>,
    pub extension: CompactString,
    pub content: Content,
}

impl Output {
    pub fn new(extension: impl Into<CompactString>, content: Content) -> Self {
        Self {
            port: CompactString::default(),
            own_key: Key::default(),
            own_meta: Meta::default(),
            call: None,
            extension: extension.into(),
            content,
        }
    }

    /// The document that this is, given the key and meta that it inherits.
    pub fn inherit(&self, key: &Key, meta: &Meta, stream: StreamId, round: u32) -> Document {
        Document {
            key: key.join(&self.own_key),
            meta: meta.with(&self.own_meta),
            extension: self.extension.clone(),
            content: self.content.clone(),
            is_value: false,
            stream,
            round,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    /// For people: "exit status 3", a traceback, "`out:` names small.png, which was not written".
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    Exit(i32),
    Signal(i32),
    Timeout,
    /// A filter raised an exception or returned an error.
    Raised,
    /// The step's inputs or outputs do not fit what the workflow says of them.
    Invalid,
    OutOfMemory,
    /// `check:` did not accept an output.
    Rejected,
    /// Its worker died, was cut off or reached a limit.
    WorkerLost,
}

/// Unlike a failure's own message, this quotes no secret.
impl std::fmt::Display for Cause {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Cause::Exit(status) => write!(f, "exit status {status}"),
            Cause::Signal(number) => write!(f, "killed by signal {number}"),
            Cause::Timeout => f.write_str("timed out"),
            Cause::Raised => f.write_str("raised an error"),
            Cause::Invalid => f.write_str("its inputs or outputs do not fit the workflow"),
            Cause::OutOfMemory => f.write_str("out of memory"),
            Cause::Rejected => f.write_str("its check rejected an output"),
            Cause::WorkerLost => f.write_str("its worker was lost"),
        }
    }
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Box<Self> {
        Box::new(Self { cause, message: message.into() })
    }

    pub fn invalid(message: impl Into<String>) -> Box<Self> {
        Self::new(Cause::Invalid, message)
    }
}

/// Records that are journalled as one row.
#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub number: u32,
    /// That of the step's identity: only a step with the same one looks here.
    pub signature: Digest,
    pub observed: Vec<Fact>,
    /// The worker's host; empty for the machine of a local run.
    pub machine: String,
    /// Each with the key that it was made for.
    pub records: Vec<(Key, Record)>,
}

impl Batch {
    /// Keeps the cost of fetching one record small.
    pub const MAX_RECORDS: usize = 256;
}

/// Where a record lies: batches are numbered within the run that made them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RecordId {
    pub run: RunId,
    pub batch: u32,
    pub position: u32,
}

/// What became of one key of one step in one run: the unit of lineage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub key: Key,
    /// 0 outside loops.
    pub round: u32,
    /// What its outputs inherit.
    pub meta: Meta,
    /// One for each of the step's bindings; none if the step did not fire.
    pub parents: SmallVec<[Parents; 1]>,
    /// For an instance of a stateful filter, its calls, each with the instance's fate.
    pub feed: Vec<Entry>,
    pub fate: Fate,
}

/// The documents under one binding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Parents {
    Missing,
    One(DocumentId),
    /// A group's members.
    Several(Vec<DocumentId>),
    /// Every document of the binding's streams in the entry's round, of which there were so many.
    All(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct DocumentId {
    pub stream: StreamId,
    pub round: u32,
    pub key: Key,
}

impl From<&Document> for DocumentId {
    fn from(document: &Document) -> Self {
        Self { stream: document.stream, round: document.round, key: document.key.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fate {
    Executed(RecordId),
    Reused(RecordId),
    /// `record` is the last attempt, if the step was started at all.
    Failed {
        failure: Box<Failure>,
        record: Option<RecordId>,
    },
    /// Its `when` was false.
    Declined,
    /// Something that it needs was skipped.
    Skipped,
    /// Something that it needs failed.
    Blocked,
    /// It could only have served a `first` that was decided without it.
    Withdrawn,
    /// Follows a `Reused` entry of the same key and round, and takes its place: the bytes had been
    /// dropped and were needed after all.
    Rebuilt(RecordId),
}

impl Fate {
    /// The record that holds the outputs.
    pub fn success(&self) -> Option<RecordId> {
        match self {
            Fate::Executed(record) | Fate::Reused(record) | Fate::Rebuilt(record) => Some(*record),
            _ => None,
        }
    }
}

/// A document that no step made: one of an input, or one handed to or from an inner workflow.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub document: std::sync::Arc<Document>,
    /// What it was called before it was handed over.
    pub alias_of: Option<DocumentId>,
}

/// How one step's activations stand.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub executed: u64,
    pub reused: u64,
    /// Declined, skipped or withdrawn.
    pub skipped: u64,
    pub failed: u64,
    pub blocked: u64,
    /// Known to be due and not yet started; in a dry run, all that would be executed.
    pub queued: u64,
    pub running: u64,
    /// For people, events or timers.
    #[serde(default)]
    pub waiting: u64,
    /// No more activations will come.
    pub complete: bool,
}

/// Something that the user is told of: a failed activation, or keys that a join could not match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    pub step: StepId,
    /// `None` when it concerns the step as a whole.
    pub key: Option<Key>,
    pub failure: Box<Failure>,
    pub log: Option<Box<Content>>,
    /// How often it was started: never, for a fault in its inputs or its condition.
    pub attempts: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RunStatus {
    Running,
    Done,
    Failed,
    Interrupted,
    /// All that is left awaits people, events or timers.
    Waiting,
    /// A `levada run` that waited, and whose questions a later one has taken over.
    Continued,
}
