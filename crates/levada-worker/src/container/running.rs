//! Starts a container, and sees to it that it ends.

use super::{Call, Image, Request, apptainer, docker};
use crate::building::{self, AllVariables};
use crate::by_hand::quote;
use crate::staging::remove_by_force;
use anyhow::Result;
use levada_sys::Child;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Killing `docker run` leaves its container. This removes it unless it is told that it has ended,
/// and once more in case it was still being made.
const GUARD: &str = r#"trap '' HUP INT TERM
read -r ended && exit
rm -f -- "$3"
"$1" rm --force "$2"
{ sleep 3; "$1" rm --force "$2"; } &"#;
/// From this status on, it may be the runtime's program that failed or was killed.
const RUNTIME_FAILED: i32 = 125;

/// For one command. Dropping it ends the container, and waits until it is gone.
pub struct Container {
    words: Vec<OsString>,
    variables: AllVariables,
    guard: Option<std::process::Child>,
    folder: PathBuf,
}

impl Image {
    /// `scratch` is where it may make a folder. Nothing runs yet.
    pub fn container(&self, request: &Request, scratch: &Path) -> Result<Container> {
        let folder =
            tempfile::Builder::new().prefix("levada-").rand_bytes(16).tempdir_in(scratch)?;
        let name = folder.path().file_name().unwrap_or_default().to_string_lossy().into_owned();
        let Call { mut words, variables: own } = self.call(request, Some(&name), folder.path())?;
        let mut variables = self.runtime.variables.clone();
        let mut guard = None;
        if !self.runtime.kind.runs_files() {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", GUARD, "sh"]).arg(&self.runtime.program).arg(name);
            shell.arg(folder.path().join(docker::VARIABLES_FILE)).env_clear().envs(&variables);
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            guard = Some(shell.current_dir("/").process_group(0).spawn()?);
            // Podman's helpers must not be taken for strays: they clear up after the container.
            words.splice(..0, ["/usr/bin/env", "-u", "LEVADA_GROUP"].map(OsString::from));
        }
        variables.extend(own.into_iter().map(|(name, value)| (name.into(), value)));
        Ok(Container { words, variables, guard, folder: folder.keep() })
    }

    /// A command of shell that does the same, with no line end. It takes the `secrets` from its
    /// caller, and keeps what it needs in a new folder in `keep`.
    pub fn by_hand(&self, request: &Request, secrets: &[String], keep: &Path) -> Result<Vec<u8>> {
        let folder = tempfile::Builder::new().prefix("container-").tempdir_in(keep)?.keep();
        let Call { mut words, variables } = self.call(request, None, &folder)?;
        let mut lines = vec![[b"(cd ", &quote(keep.as_os_str().as_bytes())[..], b" &&"].concat()];
        for (outside, value) in &variables {
            lines.push([outside.as_bytes(), &quote(value.as_bytes())].join(&b'='));
        }
        for name in secrets {
            let outside = match self.runtime.kind.runs_files() {
                true => apptainer::carrier(&self.runtime, name),
                false => {
                    words.insert(2, format!("--env={name}").into());
                    name.clone()
                }
            };
            lines.push(format!("{outside}=\"${{{name}:?export this secret first}}\"").into());
        }
        lines.extend(words.iter().map(|word| quote(word.as_bytes())));
        Ok([&lines.join(&b" \\\n  "[..]), &b")"[..]].concat())
    }

    fn call(&self, request: &Request, name: Option<&str>, own: &Path) -> Result<Call> {
        let own = &std::path::absolute(own)?;
        match self.runtime.kind.runs_files() {
            true => apptainer::call(self, request, own),
            false => docker::call(self, request, name, own),
        }
    }
}

impl Container {
    /// With the command's standard input, output and error.
    pub fn spawn(&self, streams: [BorrowedFd; 3]) -> io::Result<Child> {
        let words = Vec::from_iter(self.words.iter().map(OsStr::new));
        building::spawn(
            &words,
            &self.variables,
            self.folder.parent().unwrap_or(&self.folder),
            &streams,
        )
    }

    /// Tells it how the child ended, as a shell would give it. That mostly saves a removal.
    pub fn ended_with(&mut self, status: i32) {
        let lifeline = self.guard.as_mut().and_then(|guard| guard.stdin.as_mut());
        if let Some(lifeline) = lifeline.filter(|_| status < RUNTIME_FAILED) {
            let _ = lifeline.write_all(b"\n");
        }
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.guard.as_mut().map(std::process::Child::wait);
        let _ = remove_by_force(&self.folder);
    }
}
