//! Checkpoints: when they are taken, what one holds, and what a run is told of them.

use crate::plan::{Action, Step};
use crate::record::RunId;
use crate::{Content, Digest, Fact, Fingerprint, Identity, Key, Place, TreeEntry};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The period of `checkpoint: auto` until the run has chosen one.
pub const FIRST_PERIOD: Duration = Duration::from_secs(60);

/// What `checkpoint:` says. A period is the work between two checkpoints.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Schedule {
    Auto,
    Every(Duration),
    Off,
}

impl Schedule {
    /// `None`, and never `Off`, for a step that takes no checkpoints.
    pub fn of(step: &Step, identity: &Identity) -> Option<Self> {
        let schedule = match step.action {
            Action::Command { .. } => step.settings.checkpoint,
            _ => identity.stateful.then(|| step.settings.checkpoint.unwrap_or(Self::Auto)),
        };
        schedule.filter(|&schedule| schedule != Self::Off)
    }
}

/// Names the one checkpoint that an activation can have, in any run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Name(pub Fingerprint);

impl Name {
    /// Twins that run side by side, such as replicates, each get their own.
    pub fn of(step: &Step, fingerprint: Fingerprint, key: &Key) -> Self {
        let parts = [&fingerprint.0[..], step.name.as_bytes(), key.as_str().as_bytes()];
        Self(Digest::of_parts(parts).into())
    }

    pub fn parse(text: &str) -> Option<Self> {
        let name = Self(Fingerprint(u128::from_str_radix(text, 16).ok()?.to_be_bytes()));
        (name.0.to_string() == text).then_some(name)
    }
}

/// A checkpoint is a directory and this account of it. It is a stored format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    pub name: Name,
    pub step: String,
    pub key: Key,
    /// The run that stored it.
    pub run: RunId,
    /// Microseconds since 1970.
    pub taken: u64,
    /// That of the step on the worker that took it, whose programs may not be the coordinator's.
    pub signature: Digest,
    /// What the activation had been seen to use by then.
    pub facts: Vec<Fact>,
    /// How many documents a filter had been fed.
    pub position: u64,
    pub directory: Content,
}

impl Manifest {
    pub fn entries(&self) -> &[TreeEntry] {
        if let Place::Tree(entries) = &self.directory.place { entries } else { &[] }
    }

    /// Each with its path in the directory.
    pub fn files(&self) -> impl Iterator<Item = (&str, &Content)> {
        self.entries().iter().filter_map(|entry| Some((entry.path.as_str(), entry.file.as_ref()?)))
    }
}

/// From a worker to the run, before the report of the activation that it concerns.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Notice {
    pub step: String,
    pub key: Key,
    pub fingerprint: Fingerprint,
    pub what: Happened,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Happened {
    /// The time is from the request until the checkpoint was durable. It is progress if it differs
    /// from the one before.
    Saved { seconds: f64, bytes: u64, is_progress: bool },
    /// The time is that of fetching it, and for a filter also of loading it.
    Restored { seconds: f64, bytes: u64 },
    /// One could not be saved or used. The activation goes on without it.
    Trouble(String),
}
