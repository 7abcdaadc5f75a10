//! What hubs, workers and clients say to one another.

use crate::link::Contact;
use crate::parcel::Parcel;
use levada_model::checkpoint;
use levada_model::fleet::{Capacity, WorkerId};
use levada_model::plan::{Mode, Step};
use levada_model::record::{Attempt, RunId};
use levada_model::{Activation, Arg, Collection, Content, Digest, Document, Fact, Fingerprint};
use levada_model::{StepId, Task, TaskId};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// At most so many bytes of documents go with one task or report. The rest are fetched.
pub const CARRIED_IN_ALL: u64 = 256 << 20;

/// What a connection is for.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Purpose {
    /// The hub sends a [`Notice`] whenever it changes.
    Lobby,
    /// [`Introduction`], [`Brief`], then [`ToHub`] and [`ToWorker`].
    Session(Posting),
    /// [`Wanted`], then for each file its size, if it is there, and its bytes.
    Fetch(RunId),
    /// The worker sends [`Pushed`].
    Push(RunId, WorkerId),
    /// One [`CheckpointCall`].
    Checkpoints(RunId),
    /// One [`crate::client::Request`].
    Request,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Posting {
    pub run: RunId,
    /// 0 for `levada run`, whose hub has one run at a time.
    pub epoch: u32,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub postings: Vec<Posting>,
    /// The addresses of each of the other servers.
    pub servers: Vec<Vec<String>>,
    /// Nothing more will be posted.
    pub is_closing: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Introduction {
    /// The same for as long as the process lives.
    pub name: String,
    pub machine: String,
    /// The batch job or pod that it runs in, and that job's limits in words.
    pub job: Option<String>,
    pub limits: Option<String>,
    pub capacity: Capacity,
    pub site: Option<String>,
    /// Where other workers fetch its files.
    pub contact: Contact,
}

#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub worker: WorkerId,
    pub priority: i32,
    pub parcel: Arc<Parcel>,
    /// As JSON, one for each step.
    pub identities: String,
    /// The store's folder and the home's cache, each with a new path that only shows if it is shared.
    pub store: Option<(PathBuf, PathBuf)>,
    pub cache: (PathBuf, PathBuf),
}

#[derive(Serialize, Deserialize)]
pub struct Ready {
    /// For each step, the ingredients of its identity that are otherwise on the worker.
    pub differences: Vec<Vec<Fact>>,
    pub claims: Vec<Fingerprint>,
    pub held: Vec<(Digest, u64)>,
}

#[derive(Serialize, Deserialize)]
pub enum ToWorker {
    Order(Order),
    Cancel(TaskId),
    /// The same, after so long to take a checkpoint.
    Suspend(TaskId, Duration),
    /// All the periods of checkpoints that the run has chosen, and their costs, by step.
    Periods(BTreeMap<String, levada_worker::checkpoint::Pace>),
    /// Asks for a push. A file that is kept may go straight to the store instead.
    Send {
        digest: Digest,
        to_store: bool,
    },
    /// Each undoes one mention as an output that is not kept, or as held.
    Release(Vec<Digest>),
    /// So many more of the session's outcomes are durable.
    Durable(usize),
    Ask(StepId, Fact),
    /// Nothing more is wanted for this run; with a reason if that is the worker's fault.
    End(Option<String>),
    /// The plan has fewer nodes now.
    Leave,
}

#[derive(Serialize, Deserialize)]
pub enum ToHub {
    Ready(Ready),
    Outcome(TaskId, Arc<Outcome>),
    Answer(bool),
    /// The names and texts of the logs of all that has run for a while.
    LiveLogs(Vec<(String, ByteBuf)>),
    /// It starts nothing more, and stays until it is told to end.
    Leaving,
    /// It cannot work on this run.
    Refusal(String),
    /// This run, and no other, is to enter its up-time and load in the history.
    Alive(Option<levada_model::fleet::Load>),
    /// It was told to stop, and work that it had not saved is lost. Said to the same run.
    Preempted,
}

/// Each file is inline, a user's file that the worker may see, or else an object to fetch.
#[derive(Serialize, Deserialize)]
pub struct Order {
    /// Without the arguments that all activations share.
    pub task: Task,
    /// For each of those, its number in the session, or 0 if it is missing.
    pub shared: Vec<u32>,
    pub newly_shared: Vec<(u32, Arg)>,
    pub no_longer_shared: Vec<u32>,
    pub holders: Vec<(Contact, Vec<Digest>)>,
    /// Those of its activations that have one.
    pub checkpoints: Vec<checkpoint::Name>,
}

/// Each file is inline, or an object that the worker holds.
#[derive(Default, Serialize, Deserialize)]
pub struct Outcome {
    pub attempts: Vec<Attempt>,
    pub observed: Vec<Fact>,
}

#[derive(Serialize, Deserialize)]
pub struct Wanted {
    /// `None` for the files of the project.
    pub task: Option<TaskId>,
    pub digests: Vec<Digest>,
}

#[derive(Serialize, Deserialize)]
pub enum Pushed {
    /// So many bytes follow.
    Bytes(Digest, u64),
    Deposited(Digest, u64),
    Missing(Digest),
}

/// Each answer is a [`Told`].
#[derive(Serialize, Deserialize)]
pub enum CheckpointCall {
    Find(checkpoint::Name),
    /// For each file, an answer and then its bytes.
    Fetch(checkpoint::Manifest),
    /// The answer has the paths whose bytes are to follow. One with none says that all is durable.
    Save(checkpoint::Manifest),
    Tell(checkpoint::Notice),
}

pub type Told<T> = Result<T, String>;

/// Visits every argument of these activations, and says whether they all share its binding's.
pub fn each_arg<E>(
    step: &Step,
    activations: &mut [Activation],
    visit: &mut impl FnMut(&mut Arg, bool) -> Result<(), E>,
) -> Result<(), E> {
    for activation in activations {
        each_arg(step, &mut activation.feed, visit)?;
        for (arg, binding) in activation.args.iter_mut().zip(&step.bindings) {
            visit(arg, matches!(binding.mode, Mode::With | Mode::All))?;
        }
    }
    Ok(())
}

/// The same argument, with each of its files replaced.
pub fn map_files<E>(
    arg: &Arg,
    map: &mut impl FnMut(&Content) -> Result<Content, E>,
) -> Result<Arg, E> {
    let mut document = |old: &Arc<Document>| {
        let (key, meta, extension) = (old.key.clone(), old.meta.clone(), old.extension.clone());
        let content = old.content.map_files(&mut *map)?;
        Ok(Arc::new(Document { key, meta, extension, content, ..**old }))
    };
    Ok(match arg {
        Arg::Document(one) => Arg::Document(document(one)?),
        Arg::Collection(all) => {
            let members = all.members.try_map(document)?;
            Arg::Collection(Arc::new(Collection { members, ..**all }))
        }
        Arg::Missing => Arg::Missing,
    })
}

pub fn output_files(attempts: &[Attempt]) -> impl Iterator<Item = &Content> {
    let outputs = attempts.iter().flat_map(|attempt| attempt.result.iter().flatten());
    outputs.flat_map(|output| output.content.files())
}
