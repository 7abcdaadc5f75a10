//! What the steward needs of a batch system.

use crate::policy::Limits;
use anyhow::Result;
use levada_model::fleet::Capacity;
use std::fmt;

pub trait Cluster: Send {
    /// `Slurm` or `Kubernetes`.
    fn name(&self) -> &'static str;
    fn limits(&self) -> Limits;
    /// Returns the job's id. `avoid` has names of hosts or nodes.
    fn submit(&mut self, tag: Tag, avoid: &[String]) -> Result<String, Rebuff>;
    /// Every job of the label that the system remembers.
    fn list(&mut self) -> Result<Vec<Listed>>;
    /// With `only_waiting`, spares a job that has started meanwhile, where the system can.
    fn cancel(&mut self, ids: &[String], only_waiting: bool) -> Result<()>;
    fn cancel_all(&mut self) -> Result<()>;
    /// How the user can do that.
    fn cancel_command(&self) -> String;
    /// The end of a job's log, if the listing does not have it.
    fn log_tail(&self, _id: &str) -> Option<String> {
        None
    }
}

/// Travels with a job, so that it can be recognised without its id and by another coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub nonce: u32,
    pub size: Capacity,
}

impl Tag {
    pub fn parse(text: &str) -> Option<Self> {
        let (nonce, rest) = text.split_once('-')?;
        let (cpus, rest) = rest.split_once("c-")?;
        let (memory, gpus) = rest.strip_suffix('g')?.split_once("b-")?;
        let (cpus, memory, gpus) = (cpus.parse().ok()?, memory.parse().ok()?, gpus.parse().ok()?);
        let nonce = u32::from_str_radix(nonce, 16).ok()?;
        Some(Self { nonce, size: Capacity { cpus, memory, gpus } })
    }
}

impl fmt::Display for Tag {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Capacity { cpus, memory, gpus } = self.size;
        write!(out, "{:08x}-{cpus}c-{memory}b-{gpus}g", self.nonce)
    }
}

/// Why a request gave no id, in the system's words.
#[derive(Debug, PartialEq, Eq)]
pub enum Rebuff {
    /// Asking again is of no use.
    Refused(String),
    /// The system is away or full. The job may exist all the same.
    Busy(String),
    /// Either of those.
    Unclear(String),
}

impl Rebuff {
    /// Goes by the phrases, in lower case, that the error has.
    pub fn of(error: &anyhow::Error, busy: &[&str], refused: &[&str]) -> Self {
        let words = format!("{error:#}");
        let has = |parts: &[&str]| parts.iter().any(|part| words.to_lowercase().contains(part));
        match (has(busy), has(refused)) {
            (true, _) => Self::Busy(words),
            (_, true) => Self::Refused(words),
            _ => Self::Unclear(words),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed {
    pub id: String,
    pub tag: Option<Tag>,
    pub node: Option<String>,
    pub phase: Phase,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Phase {
    /// With the reason.
    Waiting(String),
    /// It will never start, for this reason.
    Stuck(String),
    Running,
    /// It is over, but the system does not yet say how.
    Closing,
    Ended(End),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct End {
    /// Follows the job's name in a sentence. Nothing if it ended well.
    pub how: Option<String>,
    pub lacked_memory: bool,
    pub last_words: String,
}

impl End {
    pub fn by(how: impl Into<String>) -> Self {
        Self { how: Some(how.into()), ..Self::default() }
    }

    pub fn out_of_memory(tag: Option<Tag>) -> Self {
        let limit = tag.map(|tag| format!(" of {}", crate::terms::size(tag.size.memory)));
        let how = format!("exceeded its memory limit{}", limit.unwrap_or_default());
        Self { lacked_memory: true, ..Self::by(how) }
    }

    pub fn out_of_time(limit: std::time::Duration) -> Self {
        Self::by(format!("reached its time limit of {}", crate::terms::time(limit)))
    }
}
