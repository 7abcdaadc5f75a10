//! Ends the steps' process groups when this process is gone, however it went.
//!
//! The reaper is a shell in a session of its own, waiting for a pipe to close. It then reads a
//! table of groups, which is a file that we keep mapped, so an entry costs no system call. A new
//! child fills in its entry while it still holds the pipe open: none is ever missed.

use super::files::memory_file;
use super::spawn::{self, Launch, Placement};
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

/// `$1` is how all our marks begin. It looks again, since a stray may have forked meanwhile.
const SCRIPT: &CStr = cr#"
read end
while read group; do [ "$group" ] && busy=1 && kill -s KILL -- -$group; done <&3
[ "$busy" ] && cd /proc && for round in 1 2 3; do
    for file in $(grep -lsF "$1" [0-9]*/environ); do
        kill -s KILL -- -${file%/*} || kill -s KILL ${file%/*}
    done
done"#;
const MAX_GROUPS: usize = 1 << 16;
/// Process ids have at most seven digits.
const BLANK_LINE: [u8; 8] = *b"       \n";

static REAPER: Mutex<Option<Reaper>> = Mutex::new(None);

struct Reaper {
    _lifeline: PipeWriter,
    table: File,
    lines: &'static [AtomicU64],
    used: usize,
    start_of_marks: String,
    /// How many there have been.
    entries: u64,
    free: Vec<&'static AtomicU64>,
}

/// One line of the table, cleared when this is dropped.
pub(super) struct Entry {
    line: &'static AtomicU64,
    /// A variable for the group's processes, by which those that leave it are known.
    pub mark: CString,
}

impl Entry {
    pub fn new() -> io::Result<Self> {
        let mut reaper = REAPER.lock().unwrap_or_else(PoisonError::into_inner);
        let reaper = match &mut *reaper {
            Some(reaper) => reaper,
            None => reaper.insert(Reaper::start()?),
        };
        reaper.entries += 1;
        let mark = CString::new(format!("{}{}", reaper.start_of_marks, reaper.entries))?;
        Ok(Self { line: reaper.take_line()?, mark })
    }

    pub fn set(&self, group: libc::pid_t) {
        self.line.store(line_for(group), Ordering::SeqCst);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        self.set(0);
        if let Some(reaper) = &mut *REAPER.lock().unwrap_or_else(PoisonError::into_inner) {
            reaper.free.push(self.line);
        }
    }
}

/// Whether the group is in the table.
pub(super) fn has(group: libc::pid_t) -> bool {
    let reaper = REAPER.lock().unwrap_or_else(PoisonError::into_inner);
    let mut lines = reaper.iter().flat_map(|reaper| &reaper.lines[..reaper.used]);
    let wanted = line_for(group);
    lines.any(|line| line.load(Ordering::SeqCst) == wanted)
}

fn line_for(mut group: libc::pid_t) -> u64 {
    let mut line = BLANK_LINE;
    for digit in line.iter_mut().rev().skip(1) {
        if group > 0 {
            *digit = b'0' + (group % 10) as u8;
            group /= 10;
        }
    }
    u64::from_ne_bytes(line)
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
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let start_of_marks = format!("LEVADA_GROUP={}.{now:x}.", std::process::id());
        let args = &[c"sh", c"-c", SCRIPT, c"sh", &CString::new(start_of_marks.as_str())?];
        let launch = Launch { program: c"/bin/sh", args, env: &[], dir: c"/", descriptors };
        spawn::start(&launch, Placement::NewSession)
            .map_err(|error| io::Error::other(format!("cannot start /bin/sh: {error}")))?;
        let (lines, free) = (map(&table)?, Vec::new());
        Ok(Self { _lifeline: lifeline, lines, table, used: 0, start_of_marks, entries: 0, free })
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
