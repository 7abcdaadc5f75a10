//! Work as the core hands it to a worker, and the worker's answer.

use crate::fleet::WorkerId;
use crate::record::Attempt;
use crate::{Collection, Document, Fact, Fingerprint, Key, Meta, StepId};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::sync::Arc;
use std::time::Duration;

/// One application of a step to particular documents.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Activation {
    pub key: Key,
    /// What the firing documents agree on.
    pub meta: Meta,
    /// One for each of the step's bindings, in their order.
    pub args: SmallVec<[Arg; 1]>,
    /// For an instance of a stateful filter, the calls to make, in key order. The instance's own
    /// `args` then hold only what is the same for all calls, and its key is the `by` value.
    pub feed: Vec<Activation>,
    pub fingerprint: Fingerprint,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Arg {
    Document(Arc<Document>),
    Collection(Arc<Collection>),
    /// An optional binding that has nothing for this key.
    Missing,
}

impl Arg {
    pub fn documents(&self) -> impl Iterator<Item = Arc<Document>> {
        let (one, several) = match self {
            Arg::Document(document) => (Some(document.clone()), None),
            Arg::Collection(collection) => (None, Some(collection.members.iter())),
            Arg::Missing => (None, None),
        };
        one.into_iter().chain(several.into_iter().flatten())
    }
}

impl Activation {
    fn all_args(&self) -> impl Iterator<Item = &Arg> {
        self.feed.iter().chain([self]).flat_map(|call| &call.args)
    }

    /// All that it is given, in all its calls.
    pub fn documents(&self) -> impl Iterator<Item = Arc<Document>> {
        self.all_args().flat_map(Arg::documents)
    }

    /// Whether the bytes of any of those were dropped.
    pub fn has_dropped(&self) -> bool {
        self.all_args().any(|arg| match arg {
            Arg::Document(document) => document.content.is_dropped(),
            Arg::Collection(collection) => collection.members.has_dropped(),
            Arg::Missing => false,
        })
    }

    /// The bytes of all the documents that it is given.
    pub fn input_size(&self) -> u64 {
        let size = |arg: &Arg| match arg {
            Arg::Document(document) => document.content.size,
            Arg::Collection(collection) => collection.size,
            Arg::Missing => 0,
        };
        self.args.iter().map(size).chain(self.feed.iter().map(Self::input_size)).sum()
    }
}

/// Never repeats within a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TaskId(pub u64);

/// A batch of one step's activations, for one slot to run in order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub step: StepId,
    pub worker: WorkerId,
    pub slot: usize,
    pub errand: Errand,
    pub activations: Vec<Activation>,
    /// Once this much time has passed, the slot starts no further activation.
    pub budget: Duration,
    /// Whether its outputs are stored, or only passed on.
    pub keep: bool,
    pub cpus: u32,
    /// The bytes set aside for it, if any: the step's `memory`, or more after it ran out.
    pub memory: Option<u64>,
    /// Positions in the worker's list of GPUs.
    pub gpus: Vec<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Errand {
    Run,
    /// The worker has no room yet. It fetches the inputs meanwhile.
    RunNext,
    /// The worker has claimed these, and only has to say how they ended. The inputs may be gone.
    Collect,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub task: Task,
    /// For the first activations of the task. The rest are handed out again.
    pub attempts: Vec<Attempt>,
    /// What these results were seen to depend on, beyond their fingerprints.
    pub observed: Vec<Fact>,
}
