//! The command line of Apptainer, which Singularity shares.

use super::runtime::{Kind, Runtime};
use super::{Call, Image, Request};
use crate::environment::GPUS;
use anyhow::Result;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// `own` is a folder for the container's `/tmp`, which would otherwise be small and in memory.
pub fn call(image: &Image, request: &Request, own: &Path) -> Result<Call> {
    let (runtime, mut call) = (&image.runtime, Call::default());
    call.add([&runtime.program]);
    call.add(["--silent", if request.uses_entrypoint { "run" } else { "exec" }]);
    // Without `--no-eval`, a shell would expand the variables' values.
    call.add(["--containall", "--no-eval"]);
    // Root would ask for rights that it lacks where it is itself contained.
    call.add((runtime.owner.0 == 0).then_some("--no-privs"));
    call.add([OsStr::new("--workdir"), own.as_ref(), "--pwd".as_ref(), request.folder.as_ref()]);
    if !request.has_network {
        call.add(["--net", "--network=none"]);
    }
    call.mount(request.mounts)?;
    for (name, value) in request.variables.iter() {
        call.variables.insert(carrier(runtime, name), OsStr::from_bytes(value).into());
    }
    if !request.gpus.is_empty() {
        call.variables.insert(carrier(runtime, GPUS), request.gpus.join(",").into());
        call.add(["--nv"]);
    }
    // It is then a name alone, and no folder of this machine is mounted for it.
    call.add(request.variables.get("HOME").map(|_| "--no-mount=home"));
    call.add([&image.name].into_iter().chain(request.command));
    Ok(call)
}

/// The variable outside that sets this one inside.
pub fn carrier(runtime: &Runtime, name: &str) -> String {
    let prefix = if runtime.kind == Kind::Apptainer { "APPTAINER" } else { "SINGULARITY" };
    if name == "HOME" { format!("{prefix}_HOME") } else { format!("{prefix}ENV_{name}") }
}
