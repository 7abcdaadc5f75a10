//! The command line of Docker, which Podman shares.

use super::runtime::Kind;
use super::{Call, Image, Request};
use crate::environment::GPUS;
use anyhow::{Result, ensure};
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub const VARIABLES_FILE: &str = "variables";
/// How the names begin that the runtime's own program heeds.
const HEEDED: &str = "PATH HOME USER TMPDIR LD_ XDG_ DOCKER_ CONTAINER PODMAN_ REGISTR STORAGE_ \
    DBUS_ SSH_ SSL_ GO LISTEN_ NOTIFY_SOCKET";

/// `name` is for the container, and `own` a folder for what the call needs. The call is made
/// from the folder above that.
pub fn call(image: &Image, request: &Request, name: Option<&str>, own: &Path) -> Result<Call> {
    let (runtime, mut call) = (&image.runtime, Call::default());
    call.add([&runtime.program]);
    call.add(["run", "--rm", "--interactive", "--pull=never", "--stop-timeout=0"]);
    // With SELinux, the other way to reach the mounts would relabel the user's files.
    call.add(["--log-driver=none", "--security-opt=label=disable"]);
    call.add(name.map(|name| format!("--name={name}")));
    call.add([format!("--user={}:{}", runtime.owner.0, runtime.owner.1)]);
    call.add([if request.has_network { "--network=host" } else { "--network=none" }]);
    call.add([OsStr::new("--workdir"), request.folder.as_ref()]);
    call.mount(request.mounts)?;
    match (runtime.kind, request.gpus) {
        (_, []) => {}
        (Kind::Docker, ids) => call.add([format!("--gpus=\"device={}\"", ids.join(","))]),
        (_, ids) => call.add(ids.iter().map(|id| format!("--device=nvidia.com/gpu={id}"))),
    }
    pass_variables(&mut call, request, own)?;
    let mut command = request.command.iter();
    if !request.uses_entrypoint {
        call.add(["--entrypoint".into(), command.next().cloned().unwrap_or_default()]);
    }
    call.add([&image.name].into_iter().chain(command));
    Ok(call)
}

/// The runtime copies variables from its own. Those that would steer it go through a file.
fn pass_variables(call: &mut Call, request: &Request, own: &Path) -> Result<()> {
    let mut lines = Vec::new();
    for (name, value) in request.variables.iter() {
        let is_heeded = HEEDED.split_whitespace().any(|start| name.starts_with(start))
            || name.to_lowercase().ends_with("_proxy");
        if name == GPUS && !request.gpus.is_empty() {
            // The container has only its own GPUs, and numbers them anew.
        } else if is_heeded {
            ensure!(
                !value.contains(&b'\n') && !value.contains(&b'\r'),
                "`${name}` cannot have several lines in a container; give it another name"
            );
            lines.extend([name.as_bytes(), b"=", value, b"\n"].concat());
        } else {
            call.add([format!("--env={name}")]);
            call.variables.insert(name.into(), OsStr::from_bytes(value).into());
        }
    }
    if !lines.is_empty() {
        let (mut options, file) = (std::fs::File::options(), own.join(VARIABLES_FILE));
        options.write(true).create_new(true).mode(0o600).open(file)?.write_all(&lines)?;
        // Some versions of Podman would split a whole path at its commas.
        let name = Path::new(own.file_name().unwrap_or_default()).join(VARIABLES_FILE);
        call.add([OsString::from("--env-file"), name.into()]);
    }
    Ok(())
}
