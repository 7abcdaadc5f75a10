//! What the core is given, and what it gives back.

use crate::Machines;
use levada_model::advice::{Cautions, MemoryNeed, Priority};
use levada_model::fleet::{Offer, WorkerId};
use levada_model::packing::Room;
use levada_model::question::{Asked, Reply};
use levada_model::record::{Arrival, Batch, Entry, Outputs, Problem, RecordId, RunId};
use levada_model::{Digest, Document, Fingerprint, Identity, InputId, Key, Meta, Plan, Report};
use levada_model::{StepId, StreamId, Task, TaskId};
use std::sync::Arc;
use std::time::Duration;

pub struct Setup {
    pub run: RunId,
    pub plan: Arc<Plan>,
    pub identities: Vec<Identity>,
    pub machines: Machines,
    /// For a run that others have held before: how many batches they journalled. The past must
    /// include those.
    pub taken_over: Option<u32>,
    /// It goes on from this run, which had to wait: what has been executed since then stands.
    pub resumes: Option<RunId>,
    /// If any: only these steps and what they need.
    pub until: Vec<StepId>,
    pub force: Vec<StepId>,
    /// Report what is due, and start nothing.
    pub dry_run: bool,
    pub fail_fast: bool,
    /// For what waits in gathers and joins.
    pub room: Room,
}

impl Setup {
    /// For a first attempt at all of the plan.
    pub fn new(run: RunId, plan: Arc<Plan>, identities: Vec<Identity>, machines: Machines) -> Self {
        let (taken_over, resumes, until, force, dry_run, fail_fast, room) = Default::default();
        Self {
            run,
            plan,
            identities,
            machines,
            taken_over,
            resumes,
            until,
            force,
            dry_run,
            fail_fast,
            room,
        }
    }
}

pub enum Event {
    /// The answer to [`Effect::Read`]. `last` says that the input has no more.
    Read {
        input: InputId,
        items: Vec<Item>,
        last: bool,
    },
    Reported(Report),
    /// The answer to [`Effect::Ask`].
    Replied(Reply),
    /// The time since the run began.
    Time(Duration),
    Joined(WorkerId, Offer),
    /// It takes no more work. Each task that it has still comes back in a report.
    Left(WorkerId),
    /// Files that only a lost worker held. `any_kept` says that some were on their way to the store.
    Lost {
        digests: Vec<Digest>,
        any_kept: bool,
    },
    /// The running activation with this fingerprint has saved work that it will not lose.
    Checkpointed(Fingerprint),
    /// One for each step. Until then all are equal.
    Prioritised(Vec<Priority>),
    /// What a step's activations were seen to need. It counts where the step states no `memory`.
    Learned(StepId, MemoryNeed),
    /// Whether to store the outputs of this step's tasks that start from now on.
    Keep(StepId, bool),
    /// Comes before the first input.
    Cautioned(Cautions),
    /// After [`Event::Stop`]: await no report for what was started.
    Abandon,
    /// Start nothing more, and cancel what runs.
    Stop,
}

pub enum Item {
    Document(Document),
    /// An empty cell.
    Skip {
        stream: StreamId,
        key: Key,
        meta: Meta,
    },
}

#[derive(Debug)]
pub enum Effect {
    /// Asks for the next few documents of an input.
    Read(InputId),
    Start(Task),
    Cancel {
        worker: WorkerId,
        slot: usize,
        task: TaskId,
    },
    /// To be put to a person, or to await its event or time, once all before it is durable.
    Ask(Asked),
    /// A question's answer is now in this record.
    Taken(Fingerprint, RecordId),
    /// A question needs no answer any more.
    Withdraw(Fingerprint),
    /// What fails on this worker succeeds on others, so it gets no more work.
    SetAside(WorkerId),
    /// To be journalled once the bytes that it names are durable, and before all that follows it.
    Record(Batch),
    Entry(StepId, Entry),
    Arrival(Arrival),
    /// A document for the deliverable at this position in the plan's outputs.
    Deliver(usize, Arc<Document>),
    Problem(Problem),
    /// In a dry run: this would be executed.
    Due(StepId, Key),
}

/// What earlier runs recorded. It does not change during a pass.
pub trait Past {
    /// A successful record whose observed facts hold for this step, and whose bytes are there.
    fn recall(
        &mut self,
        step: StepId,
        signature: Digest,
        fingerprint: Fingerprint,
        key: &Key,
    ) -> Option<(RecordId, Outputs)>;
}

/// That of a home in which nothing has run.
pub struct NoPast;

impl Past for NoPast {
    fn recall(
        &mut self,
        _: StepId,
        _: Digest,
        _: Fingerprint,
        _: &Key,
    ) -> Option<(RecordId, Outputs)> {
        None
    }
}
