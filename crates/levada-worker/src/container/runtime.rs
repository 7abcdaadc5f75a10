//! Finds the program that runs containers.

use crate::environment::{find_program, users_variable};
use crate::provisions::Unavailable;
use anyhow::{Context as _, Result, bail, ensure};
use levada_model::plan::Step;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// For an answer to a question. A pull may take any time.
const PATIENCE: Duration = Duration::from_secs(20);
const CHOICE: &str = "LEVADA_CONTAINER_RUNTIME";
/// In order of preference.
const KINDS: [(&str, Kind); 4] = [
    ("docker", Kind::Docker),
    ("podman", Kind::Podman),
    ("apptainer", Kind::Apptainer),
    ("singularity", Kind::Singularity),
];
/// These would mount or set more than a step is known to depend on.
const WITHHELD: [&str; 6] = [
    "APPTAINERENV_",
    "SINGULARITYENV_",
    "APPTAINER_BIND",
    "SINGULARITY_BIND",
    "APPTAINER_MOUNT",
    "SINGULARITY_MOUNT",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Docker,
    Podman,
    Apptainer,
    Singularity,
}

#[derive(Clone, Debug)]
pub struct Runtime {
    pub kind: Kind,
    pub program: PathBuf,
    /// The user and group inside a container whose files belong to us outside.
    pub owner: (u32, u32),
    /// The user's, with what the step's modules set.
    pub variables: BTreeMap<OsString, OsString>,
}

impl Kind {
    /// Whether its images are files, and its containers plain child processes.
    pub fn runs_files(self) -> bool {
        matches!(self, Self::Apptainer | Self::Singularity)
    }
}

impl Runtime {
    /// The first that works. With `for_files`, only one that runs image files will do.
    pub fn find(step: &Step, for_files: bool) -> Result<Self> {
        let mut kinds = Vec::from(KINDS);
        if let Some(choice) = std::env::var_os(CHOICE).filter(|choice| !choice.is_empty()) {
            kinds.retain(|(name, _)| choice == *name);
            let names = KINDS.map(|(name, _)| name).join(", ");
            ensure!(!kinds.is_empty(), "{CHOICE} is {choice:?}; it takes one of {names}");
        }
        kinds.retain(|(_, kind)| kind.runs_files() || !for_files);
        ensure!(!kinds.is_empty(), "this image needs Apptainer, but {CHOICE} rules that out");
        let path = users_variable(step, "PATH").unwrap_or_default();
        let path = Vec::from_iter(std::env::split_paths(&path));
        let mut reasons = String::new();
        for (name, kind) in kinds {
            match find_program(name, &path).map(|program| Self::new(kind, program, step)) {
                Some(Ok(runtime)) => return Ok(runtime),
                Some(Err(error)) => reasons += &format!("\n  `{name}` does not work: {error:#}"),
                None => reasons += &format!("\n  `{name}` is not on PATH"),
            }
        }
        bail!(Unavailable(format!("this machine has nothing to run the container with:{reasons}")))
    }

    fn new(kind: Kind, program: PathBuf, step: &Step) -> Result<Self> {
        let mut variables = crate::building::users_variables(step);
        variables.retain(|name, _| {
            !WITHHELD.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        });
        let ours = fs_err::metadata("/proc/self")?;
        let (program, owner) = (std::path::absolute(program)?, (ours.uid(), ours.gid()));
        let mut runtime = Self { kind, program, owner, variables };
        // Where the runtime has no more rights than we have, root inside is us outside.
        let root_is_us = match kind {
            Kind::Docker => {
                runtime.ask(&["info", "--format", "{{.SecurityOptions}}"])?.contains("rootless")
            }
            Kind::Podman => runtime.ask(&["ps", "--quiet"]).map(|_| owner.0 != 0)?,
            Kind::Apptainer | Kind::Singularity => false,
        };
        if root_is_us {
            runtime.owner = (0, 0);
        }
        Ok(runtime)
    }

    /// What it prints. The error is [`Silent`] if it does not end in time.
    pub fn ask(&self, words: &[&str]) -> Result<String> {
        let mut command = Command::new(&self.program);
        command.args(words).env_clear().envs(&self.variables).stdin(Stdio::null());
        // Unlike pipes, files cannot be held open by a process that it leaves behind.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?);
        let (mut child, began) = (command.spawn().context("it cannot be started")?, Instant::now());
        while began.elapsed() < PATIENCE {
            if let Some(status) = child.try_wait()? {
                ensure!(status.success(), "{}", text_of(stderr)?);
                return text_of(stdout);
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        child.kill()?;
        child.wait()?;
        bail!(Silent)
    }
}

fn text_of(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
}

#[derive(Debug)]
pub struct Silent;

impl std::fmt::Display for Silent {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "the runtime gave no answer within {} s; its daemon may be stuck",
            PATIENCE.as_secs()
        )
    }
}
