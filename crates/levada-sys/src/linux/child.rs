//! A running program: waiting for it, and ending it with all that it started.

use super::memory::{Memory, Meter};
use super::reaper::Entry;
use super::spawn::{self, Launch, Placement};
use super::strays::{self, Outset};
use super::writers::{self, Writer};
use super::{check, retry};
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::time::{Duration, Instant};

/// Killed processes may finish the system call that they are in. They are awaited only so long,
/// since one that nobody reaps stays in its group.
const STRAGGLER_MILLISECONDS: u32 = 20;

/// Dropping it kills the process, and all that it started if it leads a group. As a descriptor, it becomes
/// readable when the process ends.
pub struct Child {
    pid: libc::pid_t,
    pidfd: OwnedFd,
    group: Group,
    mark: CString,
    /// Held by a group's leader.
    entry: Option<(Entry, Outset)>,
    meter: Meter,
}

/// Names a process group for as long as the [`Child`] that leads it is not dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group(libc::pid_t);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Exited(i32),
    Signalled(i32),
}

#[derive(Clone, Copy, Debug)]
pub struct Exit {
    pub status: Status,
    /// In bytes, or 0 if it did not exceed our own: the system starts a child's figure at its
    /// parent's. [`Child::sample_memory`] has no such floor. Also 0 if that saw large mapped
    /// files, which the figure would include.
    pub peak_memory: u64,
}

impl Child {
    /// Starts a program in a process group of its own, which cannot outlive this process.
    pub fn spawn(launch: &Launch) -> io::Result<Child> {
        let (entry, began) = (Entry::new()?, Instant::now());
        let (pid, pidfd) = spawn::start(launch, Placement::NewGroup(&entry))?;
        Ok(Self::leader(pid, pidfd, entry, Outset { began, latest_id: pid }))
    }

    /// The same for a child of ours that has yet to run anything.
    pub(super) fn adopt(pid: libc::pid_t) -> io::Result<Child> {
        let entry = Entry::new()?;
        // SAFETY: takes no pointer, and the descriptor is new, so it is ours to close.
        let pidfd = unsafe {
            OwnedFd::from_raw_fd(check(libc::syscall(libc::SYS_pidfd_open, pid, 0))? as RawFd)
        };
        entry.set(pid);
        let child = Self::leader(pid, pidfd, entry, Outset::now());
        // SAFETY: takes no pointer.
        check(unsafe { libc::setpgid(pid, pid) }).map(|_| child)
    }

    fn leader(pid: libc::pid_t, pidfd: OwnedFd, entry: Entry, outset: Outset) -> Child {
        let (group, mark, meter) = (Group(pid), entry.mark.clone(), Meter::default());
        Child { pid, pidfd, group, mark, entry: Some((entry, outset)), meter }
    }

    pub(super) fn mark(&self) -> &CStr {
        &self.mark
    }

    /// Starts a program in this one's group, which works even after this one has ended.
    pub fn spawn_beside(&self, launch: &Launch) -> io::Result<Child> {
        let (pid, pidfd) = spawn::start(launch, Placement::InGroup(self.group.0, &self.mark))?;
        Ok(Child {
            pid,
            pidfd,
            group: self.group,
            mark: self.mark.clone(),
            entry: None,
            meter: Meter::default(),
        })
    }

    pub fn id(&self) -> u32 {
        self.pid as u32
    }

    pub fn group(&self) -> Group {
        self.group
    }

    /// Waits for the process to end. Its id stays taken until `self` is dropped, so that a late
    /// kill cannot hit a stranger.
    pub fn wait(&self) -> io::Result<Exit> {
        // SAFETY: both structures are plain numbers, and the call fills them in. Only the raw call
        // reports the usage.
        let (code, number, usage) = unsafe {
            let (mut info, mut usage): (libc::siginfo_t, libc::rusage) = std::mem::zeroed();
            let (info_at, usage_at) = (&raw mut info, &raw mut usage);
            let (kind, flags) = (libc::P_PID, libc::WEXITED | libc::WNOWAIT);
            retry(|| {
                check(libc::syscall(libc::SYS_waitid, kind, self.pid, info_at, flags, usage_at))
            })?;
            (info.si_code, info.si_status(), usage)
        };
        let status = match code {
            libc::CLD_EXITED => Status::Exited(number),
            _ => Status::Signalled(number),
        };
        Ok(Exit { status, peak_memory: self.meter.peak_at_exit(&usage) })
    }

    /// A process that this leader started, which has a wanted file open for writing. If there is
    /// none, the group is stopped for good.
    pub fn find_writer(&self, is_wanted: impl Fn(&Path) -> bool) -> Option<Writer> {
        writers::find(self.pid, self.entry.as_ref()?.1, &self.mark, is_wanted)
    }

    /// The most memory that this running process and its descendants are seen to have needed.
    pub fn sample_memory(&self) -> u64 {
        self.meter.sample(self.pid, false).peak
    }

    /// Samples the memory, and lets the peak begin anew.
    pub fn take_memory(&self) -> Memory {
        self.meter.sample(self.pid, true)
    }
}

impl AsFd for Child {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.pidfd.as_fd()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        kill(self.pid);
        let Some((entry, outset)) = self.entry.take() else {
            reap(self.pid);
            return;
        };
        self.group.kill();
        strays::end(outset, &self.mark);
        drop(entry);
        reap(self.pid);
        for _ in (0..STRAGGLER_MILLISECONDS).take_while(|_| self.group.has_members()) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Group {
    pub fn kill(self) {
        kill(-self.0);
    }

    fn has_members(self) -> bool {
        // SAFETY: takes no pointer, and signal 0 is not delivered.
        unsafe { libc::kill(-self.0, 0) == 0 }
    }
}

pub(super) fn kill(target: libc::pid_t) {
    // SAFETY: takes no pointer.
    unsafe { libc::kill(target, libc::SIGKILL) };
}

/// Says whether there was such a child.
pub(super) fn reap(target: libc::pid_t) -> bool {
    // SAFETY: a null status is allowed.
    retry(|| check(unsafe { libc::waitpid(target, std::ptr::null_mut(), 0) })).is_ok()
}

/// Such as "signal 9 (SIGKILL)".
pub fn describe_signal(signal: i32) -> String {
    let name = match signal {
        libc::SIGHUP => "SIGHUP",
        libc::SIGINT => "SIGINT",
        libc::SIGILL => "SIGILL, an illegal instruction",
        libc::SIGABRT => "SIGABRT, aborted",
        libc::SIGBUS => "SIGBUS",
        libc::SIGFPE => "SIGFPE, an arithmetic error",
        libc::SIGKILL => "SIGKILL, often for lack of memory",
        libc::SIGSEGV => "SIGSEGV, a segmentation fault",
        libc::SIGPIPE => "SIGPIPE, it wrote to a closed pipe",
        libc::SIGTERM => "SIGTERM",
        libc::SIGXCPU => "SIGXCPU, over its limit of processor time",
        libc::SIGXFSZ => "SIGXFSZ, over its limit of file size",
        _ => return format!("signal {signal}"),
    };
    format!("signal {signal} ({name})")
}
