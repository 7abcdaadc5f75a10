//! How a step is run: its resources, retries and software.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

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
