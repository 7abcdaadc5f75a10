//! Environments and images in the cache, each made once by another program.

use crate::Context;
use crate::environment::c_path;
use crate::staging::remove_by_force;
use anyhow::{Context as _, Result, bail};
use levada_model::Digest;
use levada_model::plan::Step;
use levada_sys::{Child, Launch, Status};
use std::collections::BTreeMap;
use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Written last, so a folder without it was cut short.
const READY: &str = "levada-ready";
/// How many of a program's last lines an error quotes.
const QUOTED_LINES: usize = 30;
/// These would let pip take a package for installed, or put it elsewhere.
const MISLEADING: [&str; 5] = ["PYTHONPATH", "PYTHONHOME", "PIP_USER", "PIP_TARGET", "PIP_PREFIX"];

pub type AllVariables = BTreeMap<OsString, OsString>;

pub struct Folder {
    pub path: PathBuf,
}

impl Folder {
    /// It is named after its kind and all that goes into it.
    pub fn new(
        context: &Context,
        kind: &str,
        parts: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Self> {
        let name = format!("{kind}-{:.16}", Digest::of_parts(parts));
        Ok(Self { path: cache(context)?.join(name) })
    }

    pub fn is_ready(&self) -> bool {
        self.path.join(READY).exists()
    }

    /// Of all who ask at once, one makes the folder while the rest wait. Says whether it is there,
    /// which it need not be if nothing may be built now.
    pub fn build_once(
        &self,
        context: &Context,
        build: impl FnOnce() -> Result<()>,
    ) -> Result<bool> {
        if self.is_ready() || context.look_only {
            return Ok(self.is_ready());
        }
        fs_err::create_dir_all(&context.cache)?;
        let lock = fs_err::File::create(self.path.with_extension("lock"))?;
        lock.file().lock().with_context(|| format!("cannot lock {}", lock.path().display()))?;
        // A change to a folder makes an NFS client forget which names it found missing there.
        for folder in [&context.cache, &self.path] {
            drop(tempfile::NamedTempFile::new_in(folder));
        }
        if !self.is_ready() {
            remove_by_force(&self.path)?;
            build()?;
            levada_sys::sync_file_system(&File::open(&self.path)?)?;
            fs_err::write(self.path.join(READY), "")?;
        }
        Ok(true)
    }
}

/// The same for all who share it, by whatever links, and before it is made.
pub fn cache(context: &Context) -> io::Result<PathBuf> {
    let path = std::path::absolute(&context.cache)?;
    let real = |start: &Path| {
        let rest = path.strip_prefix(start).ok()?;
        Some(start.canonicalize().ok()?.iter().chain(rest).collect())
    };
    Ok(path.ancestors().find_map(real).unwrap_or_else(|| path.clone()))
}

/// All of ours, with what the step has loaded.
pub fn users_variables(step: &Step) -> AllVariables {
    let loaded = step.surroundings.loaded.iter().map(|(name, value)| (name.into(), value.into()));
    std::env::vars_os().chain(loaded).collect()
}

pub fn variables_for_pip(step: &Step) -> AllVariables {
    let mut variables = users_variables(step);
    variables.retain(|name, _| !MISLEADING.iter().any(|misleading| name == misleading));
    variables
}

/// Runs a program to its end. If it fails, the error has the end of its output.
pub fn execute(words: &[&OsStr], variables: &AllVariables, dir: &Path) -> Result<()> {
    let (null, mut output) = (File::open("/dev/null")?, levada_sys::memory_file()?);
    let child = spawn(words, variables, dir, &[null.as_fd(), output.as_fd(), output.as_fd()])?;
    if child.wait()?.status == Status::Exited(0) {
        return Ok(());
    }
    let mut text = Vec::new();
    output.rewind()?;
    output.read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let lines = Vec::from_iter(text.lines());
    bail!("{}", lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n"))
}

/// Starts a program, given by its path, that cannot outlive us.
pub fn spawn(
    words: &[&OsStr],
    variables: &AllVariables,
    dir: &Path,
    descriptors: &[BorrowedFd],
) -> io::Result<Child> {
    let args = words.iter().map(|word| c_path(Path::new(word))).collect::<Result<Vec<_>, _>>()?;
    let variables = (variables.iter())
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
        .collect::<Result<Vec<_>, _>>()?;
    Child::spawn(&Launch {
        program: &args[0],
        args: &Vec::from_iter(args.iter().map(CString::as_c_str)),
        env: &Vec::from_iter(variables.iter().map(CString::as_c_str)),
        dir: &c_path(dir)?,
        descriptors,
    })
}
