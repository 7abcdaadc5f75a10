//! Starts a filter's process, on this machine or in a container, with the protocol's descriptors.

use super::Stop;
use super::contained::{Contained, PRINTS, REPLIES, REQUESTS};
use super::host::{Host, WORK};
use crate::Context;
use crate::container::Container;
use crate::environment::{Variables, c_path};
use levada_model::record::Failure;
use levada_sys::{Child, Launch};
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

const SOCKET_BYTES: i32 = 4 << 20;
/// The most that the system grants by default.
const PIPE_BYTES: i32 = 1 << 20;

/// Our ends, none of which ever blocks.
pub struct Ends {
    pub requests: File,
    pub replies: File,
    pub prints: File,
    /// Keeps the pipe from ever reading as closed.
    log: File,
}

pub fn directly(host: &Host, folder: &Path, variables: &Variables) -> Result<(Child, Ends), Stop> {
    // With one socket for both, reading a reply would wake the filter that awaits a request.
    let (requests, their_requests) = levada_sys::socket_pair(SOCKET_BYTES)?;
    let (replies, their_replies) = levada_sys::socket_pair(SOCKET_BYTES)?;
    let ((prints, log), null) = (io::pipe()?, File::open("/dev/null")?);
    for end in [requests.as_fd(), replies.as_fd(), prints.as_fd()] {
        levada_sys::set_nonblocking(end)?;
    }
    let (requests, replies) = (file(requests), file(replies));
    let ends = Ends { requests, replies, prints: file(prints), log: file(log) };
    let args = host.command.iter().map(|word| c_path(Path::new(word)));
    let args = args.collect::<io::Result<Vec<_>>>()?;
    let (log, requests, replies) =
        (ends.log.as_fd(), their_requests.as_fd(), their_replies.as_fd());
    let child = Child::spawn(&Launch {
        program: &args[0],
        args: &Vec::from_iter(args.iter().map(CString::as_c_str)),
        env: &variables.entries(),
        dir: &c_path(&folder.join(WORK))?,
        descriptors: &[null.as_fd(), log, log, requests, replies, ends.prints.as_fd()],
    });
    Ok((child.map_err(|error| cannot_start(host, error))?, ends))
}

pub fn in_container(
    context: &Context,
    (host, contained): (&Host, &Contained),
    folder: &Path,
    variables: &Variables,
    gpus: &[u32],
) -> Result<(Child, Ends, Container), Stop> {
    let pipe = |name| levada_sys::named_pipe(&folder.join(name), PIPE_BYTES);
    let (requests, replies, prints) = (pipe(REQUESTS)?, pipe(REPLIES)?, pipe(PRINTS)?);
    let log = File::options().write(true).open(folder.join(PRINTS))?;
    let container = contained
        .with_request(&host.command, folder, variables, &context.gpu_ids(gpus), |request| {
            contained.image.container(request, &context.scratch)
        })
        .map_err(|error| Stop::invalid(format!("{error:#}")))?;
    let child = container.spawn([File::open("/dev/null")?.as_fd(), log.as_fd(), log.as_fd()]);
    let child = child.map_err(|error| cannot_start(host, error))?;
    Ok((child, Ends { requests, replies, prints, log }, container))
}

fn file(descriptor: impl Into<OwnedFd>) -> File {
    descriptor.into().into()
}

fn cannot_start(host: &Host, error: io::Error) -> Box<Failure> {
    let name = Path::new(&host.command[0]).file_name().unwrap_or_default().display();
    Failure::invalid(format!("cannot start {name}: {error}"))
}
