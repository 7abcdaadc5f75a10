//! Ends the steps' process groups when this process is gone, however it went.
//!
//! The reaper is a shell in a session of its own, waiting for a pipe to close. It then reads a
//! table of groups, which is a file that we keep mapped, so an entry costs no system call. A new
//! child fills in its entry while it still holds the pipe open: none is ever missed.

use super::files::memory_file;
use super::spawn::{self, Launch, Placement};
use std::ffi::CStr;
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

const SCRIPT: &CStr =
    c"read end; while read group; do [ \"$group\" ] && kill -s KILL -- -$group; done <&3";
const MAX_GROUPS: usize = 1 << 16;
/// Process ids have at most seven digits.
const BLANK_LINE: [u8; 8] = *b"       \n";

static REAPER: Mutex<Option<Reaper>> = Mutex::new(None);

struct Reaper {
    _lifeline: PipeWriter,
    table: File,
    lines: &'static [AtomicU64],
    used: usize,
    free: Vec<&'static AtomicU64>,
}

/// One line of the table, cleared when this is dropped.
pub(super) struct Entry(&'static AtomicU64);

impl Entry {
    pub fn new() -> io::Result<Self> {
        let mut reaper = REAPER.lock().unwrap_or_else(PoisonError::into_inner);
        match &mut *reaper {
            Some(reaper) => reaper.take_line(),
            None => reaper.insert(Reaper::start()?).take_line(),
        }
        .map(Self)
    }

    pub fn set(&self, mut group: libc::pid_t) {
        let mut line = BLANK_LINE;
        for digit in line.iter_mut().rev().skip(1) {
            if group > 0 {
                *digit = b'0' + (group % 10) as u8;
                group /= 10;
            }
        }
        self.0.store(u64::from_ne_bytes(line), Ordering::SeqCst);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.set(0);
        if let Some(reaper) = &mut *REAPER.lock().unwrap_or_else(PoisonError::into_inner) {
            reaper.free.push(self.0);
        }
    }
}

impl Reaper {
    fn start() -> io::Result<Self> {
        // SAFETY: the default needs no handler. If we were started with this signal ignored, the
        // system would discard our children's exit statuses.
        unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
        let table = memory_file()?;
        let (end, lifeline) = io::pipe()?;
        let null = File::options().write(true).open("/dev/null")?;
        let descriptors = &[end.as_fd(), null.as_fd(), null.as_fd(), table.as_fd()];
        let args = &[c"sh", c"-c", SCRIPT];
        let launch = Launch { program: c"/bin/sh", args, env: &[], dir: c"/", descriptors };
        spawn::start(&launch, Placement::NewSession)
            .map_err(|error| io::Error::other(format!("cannot start /bin/sh: {error}")))?;
        Ok(Self { _lifeline: lifeline, lines: map(&table)?, table, used: 0, free: Vec::new() })
    }

    /// The file grows line by line, so that the reaper has little to read.
    fn take_line(&mut self) -> io::Result<&'static AtomicU64> {
        if let Some(line) = self.free.pop() {
            return Ok(line);
        }
        let line = self.lines.get(self.used).ok_or(io::Error::other("too many processes"))?;
        self.table.set_len(((self.used + 1) * BLANK_LINE.len()) as u64)?;
        self.used += 1;
        line.store(u64::from_ne_bytes(BLANK_LINE), Ordering::SeqCst);
        Ok(line)
    }
}

fn map(table: &File) -> io::Result<&'static [AtomicU64]> {
    let (bytes, access) = (MAX_GROUPS * BLANK_LINE.len(), libc::PROT_READ | libc::PROT_WRITE);
    // SAFETY: the mapping is aligned and never removed, and a line is only touched once the file
    // has grown to hold it.
    unsafe {
        match libc::mmap(
            std::ptr::null_mut(),
            bytes,
            access,
            libc::MAP_SHARED,
            table.as_raw_fd(),
            0,
        ) {
            libc::MAP_FAILED => Err(io::Error::last_os_error()),
            start => Ok(std::slice::from_raw_parts(start.cast(), MAX_GROUPS)),
        }
    }
}
