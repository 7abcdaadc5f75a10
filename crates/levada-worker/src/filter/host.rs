//! A kind of filter process. Steps that would start the same one share it.

use super::contained::Contained;
use super::process::Process;
use super::{Stop, path_text};
use crate::Context;
use crate::environment::{Environment, Variables};
use anyhow::Result;
use levada_filter::protocol::{Frame, Load, LoadedStep, Request};
use levada_model::Digest;
use levada_model::plan::Step;
use levada_model::record::Failure;
use parking_lot::Mutex;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// In a process's folder: its working directory, its inputs' copies, and the files that it makes.
pub const WORK: &str = "work";
pub const INBOX: &str = "in";
pub const OUTBOX: &str = "out";
/// Also there: an instance's checkpoint, and within that the part that the filter writes.
pub const CHECKPOINT: &str = "checkpoint";
pub const STATE: &str = "state";

/// Otherwise glibc gives each large temporary back, and the next must fault its pages in anew.
const ALLOCATOR: &[(&str, &str)] =
    &[("MALLOC_MMAP_THRESHOLD_", "33554432"), ("MALLOC_TRIM_THRESHOLD_", "268435456")];

pub struct Host {
    /// The program's absolute path, or its name in a container, then its arguments.
    pub command: Vec<OsString>,
    pub contained: Option<Contained>,
    pub environment: Environment,
    /// Set unless the step's `env` has them.
    pub defaults: &'static [(&'static str, &'static str)],
    /// They go first on `PATH`.
    pub bins: Vec<PathBuf>,
    /// The folder of the steps' workflow file.
    pub dir: PathBuf,
    /// What lies in that folder and is no part of the project.
    pub hidden: Vec<PathBuf>,
    /// A folder whose entries each process finds in its working directory.
    pub files: Option<PathBuf>,
    /// What all its steps depend on.
    pub ingredients: BTreeMap<String, Digest>,
    pub steps: Vec<LoadedStep>,
    pub python: Value,
    /// By top-level module, the versions of all installed distributions, if a step may import any.
    pub packages: BTreeMap<String, String>,
    pub takes_originals: bool,
    pub holds_outputs: bool,
    /// The process that described the steps, and its number of CPUs.
    pub spare: Mutex<Option<(u32, Process)>>,
}

impl Host {
    pub fn new(step: &Step, command: Vec<OsString>, bins: Vec<PathBuf>) -> Self {
        let environment = Environment::new(step, &BTreeSet::new());
        Self {
            command,
            contained: None,
            ingredients: environment.ingredients.clone(),
            environment,
            defaults: &[],
            bins,
            dir: step.dir.clone(),
            hidden: Vec::new(),
            files: None,
            steps: Vec::new(),
            python: Value::Null,
            packages: BTreeMap::new(),
            takes_originals: false,
            holds_outputs: false,
            spare: Mutex::default(),
        }
    }

    pub fn variables(
        &self,
        context: &Context,
        cpus: u32,
        gpus: &[u32],
        with_secrets: bool,
    ) -> Result<Variables, Box<Failure>> {
        let mut variables = match with_secrets {
            true => self.environment.variables(context, cpus, gpus, &self.bins)?,
            false => self.environment.variables_without_secrets(context, cpus, gpus, &self.bins)?,
        };
        for (name, value) in self.defaults.iter().chain(ALLOCATOR) {
            if variables.get(name).is_none() {
                variables.set(name, value)?;
            }
        }
        Ok(variables)
    }

    /// Lays out a process's folder.
    pub fn furnish(&self, folder: &Path) -> Result<()> {
        fs_err::create_dir(folder.join(WORK))?;
        fs_err::create_dir(folder.join(OUTBOX))?;
        for entry in self.files.as_ref().map(fs_err::read_dir).transpose()?.into_iter().flatten() {
            let entry = entry?;
            fs_err::os::unix::fs::symlink(entry.path(), folder.join(WORK).join(entry.file_name()))?;
        }
        Ok(())
    }

    pub fn load(&self, folder: &Path, by_hand: bool) -> Result<Frame<Request>> {
        let (outbox, steps) = (path_text(&folder.join(OUTBOX))?, self.steps.clone());
        let (state, python) =
            (path_text(&folder.join(CHECKPOINT).join(STATE))?, self.python.clone());
        Ok(Frame::new(Request::Load(Load { outbox, state, by_hand, steps, python })))
    }

    /// A process that is yet to be loaded.
    pub fn start(&self, context: &Context, cpus: u32, gpus: &[u32]) -> Result<Process, Stop> {
        let spare = self.spare.lock().take_if(|(its, _)| *its == cpus && gpus.is_empty());
        match spare.filter(|(_, process)| process.is_alive()) {
            Some((_, process)) => Ok(process),
            None => {
                Process::start(context, self, &self.variables(context, cpus, gpus, true)?, gpus)
            }
        }
    }
}
