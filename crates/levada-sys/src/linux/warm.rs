//! Starting a program again and again without loading it each time.
//!
//! The program is started once as a server, with the library in `preload/`. The server always has
//! one process waiting for a request. That is our own child, and is treated like any other.

use super::child::{Child, kill, reap};
use super::files::memory_file;
use super::preload::{LIBRARY, Lengths, MAX_STRINGS, ROOM_BYTES, Streams};
use super::reaper::Entry;
use super::spawn::{self, Launch, Placement};
use super::{check, retry};
use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// Empty on a system that it is not made for.
const PRELOAD: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
/// How the variables begin that count before `main`, or for the locale.
const EARLY: [&str; 7] = ["LD_", "GLIBC_", "MALLOC_", "GCONV_", "LOCPATH=", "LANG=", "LC_"];
/// These would have other code than the program's run while it loads.
const FOREIGN: [&str; 4] = ["LD_PRELOAD=", "LD_AUDIT=", "LD_DEBUG=", "LD_PROFILE="];
const MAX_KINDS: usize = 4;
/// Leaves room for the group's mark.
const MAX_BYTES: usize = ROOM_BYTES - 128;
const PATIENCE: Duration = Duration::from_secs(5);

/// For a shell, whose one thread does all its work from `main` on, and which does nothing when given
/// `-c ''`. It serves one process at a time: drop each before the next is started.
#[derive(Default)]
pub struct WarmStarts(Vec<Kind>);

struct Kind {
    program: CString,
    early_variables: Vec<CString>,
    state: State,
}

enum State {
    /// A server does not pay for a single use.
    UsedOnce,
    Served(Server),
    Failed,
}

struct Server {
    group: libc::pid_t,
    entry: Option<Entry>,
    socket: UnixStream,
    /// The process that waits, if its id has been read.
    waiting: Option<libc::pid_t>,
}

impl WarmStarts {
    /// Like [`Child::spawn`], which it falls back on.
    pub fn spawn(&mut self, launch: &Launch) -> io::Result<Child> {
        let warm = is_eligible(launch).then(|| self.spawn_warm(launch)).flatten();
        warm.map_or_else(|| Child::spawn(launch), Ok)
    }

    fn spawn_warm(&mut self, launch: &Launch) -> Option<Child> {
        let early = || launch.env.iter().copied().filter(|it| starts_with_any(it, &EARLY));
        let fits = |kind: &&mut Kind| {
            *kind.program == *launch.program
                && early().eq(kind.early_variables.iter().map(|it| &**it))
        };
        let Some(Kind { state, .. }) = self.0.iter_mut().find(fits) else {
            if self.0.len() == MAX_KINDS {
                self.0.remove(0);
            }
            let (program, early_variables) =
                (launch.program.into(), early().map(Into::into).collect());
            self.0.push(Kind { program, early_variables, state: State::UsedOnce });
            return None;
        };
        if let State::UsedOnce = state {
            *state = Server::start(launch.program, early()).map_or(State::Failed, State::Served);
        }
        let State::Served(server) = state else { return None };
        server.spawn(launch).inspect_err(|_| *state = State::Failed).ok()
    }
}

fn is_eligible(launch: &Launch) -> bool {
    let fits = |strings: &[&CStr]| strings.len() < MAX_STRINGS && bytes_of(strings) < MAX_BYTES;
    !PRELOAD.is_empty()
        && launch.descriptors.len() == 3
        && fits(launch.args)
        && fits(launch.env)
        && !launch.env.iter().any(|variable| starts_with_any(variable, &FOREIGN))
}

fn starts_with_any(variable: &CStr, starts: &[&str]) -> bool {
    starts.iter().any(|start| variable.to_bytes().starts_with(start.as_bytes()))
}

fn bytes_of(strings: &[&CStr]) -> usize {
    strings.iter().map(|string| string.to_bytes_with_nul().len()).sum()
}

impl Server {
    fn start<'a>(program: &CStr, early: impl Iterator<Item = &'a CStr>) -> io::Result<Self> {
        let (null, mut library) = (File::open("/dev/null")?, memory_file()?);
        library.write_all(PRELOAD)?;
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(PATIENCE))?;
        let room = CString::new(format!("ROOM={:ROOM_BYTES$}", ""))?;
        let preload = CString::new(format!("LD_PRELOAD=/proc/self/fd/{LIBRARY}"))?;
        let mut env = vec![&*preload, &room];
        early.for_each(|variable| env.push(variable));
        let launch = Launch {
            program,
            args: &[program, c"-c", c"", &room],
            env: &env,
            dir: c"/",
            descriptors: &[
                null.as_fd(),
                null.as_fd(),
                null.as_fd(),
                theirs.as_fd(),
                library.as_fd(),
            ],
        };
        let entry = Entry::new()?;
        let (group, _) = spawn::start(&launch, Placement::NewGroup(&entry))?;
        drop(theirs);
        let mut server = Self { group, entry: Some(entry), socket, waiting: None };
        server.waiting = Some(server.next_process()?);
        // What a wrapper does on its way to the real program would be done only once.
        let running = std::fs::read_link(format!("/proc/{group}/exe"))?;
        match running == std::fs::canonicalize(OsStr::from_bytes(program.to_bytes()))? {
            true => Ok(server),
            false => Err(io::ErrorKind::Unsupported.into()),
        }
    }

    fn next_process(&mut self) -> io::Result<libc::pid_t> {
        let mut id = [0; size_of::<libc::pid_t>()];
        self.waiting.take().map_or_else(
            || self.socket.read_exact(&mut id).map(|()| libc::pid_t::from_ne_bytes(id)),
            Ok,
        )
    }

    /// After an error, nothing of the program has run.
    fn spawn(&mut self, launch: &Launch) -> io::Result<Child> {
        let child = Child::adopt(self.next_process()?)?;
        let parts = [launch.args, &[launch.env, &[child.mark()]].concat(), &[launch.dir]];
        let lengths: Lengths = parts.map(bytes_of);
        let mut request = lengths.map(usize::to_ne_bytes).concat();
        for string in parts.into_iter().flatten() {
            request.extend_from_slice(string.to_bytes_with_nul());
        }
        self.send(&request, [0, 1, 2].map(|at| launch.descriptors[at].as_raw_fd()))?;
        Ok(child)
    }

    fn send(&self, request: &[u8], descriptors: [libc::c_int; 3]) -> io::Result<()> {
        let (level, kind) = (libc::SOL_SOCKET, libc::SCM_RIGHTS);
        let mut streams = Streams { length: Streams::LENGTH, level, kind, descriptors };
        let mut buffer =
            libc::iovec { iov_base: request.as_ptr().cast_mut().cast(), iov_len: request.len() };
        // SAFETY: the message points to a buffer and a control message of the lengths that it gives.
        let sent = unsafe {
            let mut message: libc::msghdr = std::mem::zeroed();
            (message.msg_iov, message.msg_iovlen) = (&raw mut buffer, 1);
            message.msg_control = (&raw mut streams).cast();
            message.msg_controllen = size_of::<Streams>() as _;
            retry(|| check(libc::sendmsg(self.socket.as_raw_fd(), &message, libc::MSG_NOSIGNAL)))?
        };
        if sent as usize == request.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        kill(-self.group);
        self.entry = None;
        // The server, and the process that waits.
        while reap(-self.group) {}
    }
}
