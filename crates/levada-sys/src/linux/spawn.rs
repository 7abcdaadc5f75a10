//! Starting a program without copying this process.
//!
//! This is what `posix_spawn` does, less its hundred signal calls and its fresh stack, and with one
//! thing that it cannot do: the child enters itself in the reaper's table before it runs anything.

use super::check;
use super::reaper::Entry;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::{null, null_mut};

const STACK_BYTES: usize = 32 << 10;
const MAX_DESCRIPTORS: usize = 8;

/// All that a new process is given. Its signals are unblocked and at their defaults.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// Not looked up on `PATH`. If relative, it starts at `dir`.
    pub program: &'a CStr,
    /// The first is the name that the program sees as its own.
    pub args: &'a [&'a CStr],
    /// Each as `NAME=value`. `LEVADA_GROUP` is added, to find processes that leave the group.
    pub env: &'a [&'a CStr],
    pub dir: &'a CStr,
    /// They become descriptors 0, 1, 2 and so on, up to eight.
    pub descriptors: &'a [BorrowedFd<'a>],
}

#[derive(Clone, Copy)]
pub(super) enum Placement<'a> {
    NewGroup(&'a Entry),
    InGroup(libc::pid_t, &'a CStr),
    NewSession,
}

struct Handover<'a> {
    launch: &'a Launch<'a>,
    args: Vec<*const c_char>,
    env: Vec<*const c_char>,
    placement: Placement<'a>,
    error: Option<io::Error>,
}

/// Returns the new process's id, and a descriptor that becomes readable when it ends.
pub(super) fn start(launch: &Launch, placement: Placement) -> io::Result<(libc::pid_t, OwnedFd)> {
    assert!(launch.descriptors.len() <= MAX_DESCRIPTORS);
    let pointers = |list: &[&CStr]| list.iter().map(|s| s.as_ptr()).chain([null()]).collect();
    let mark = match placement {
        Placement::NewGroup(entry) => Some(entry.mark.as_c_str()),
        Placement::InGroup(_, mark) => Some(mark),
        Placement::NewSession => None,
    };
    let (args, env) = (pointers(launch.args), pointers(&[launch.env, mark.as_slice()].concat()));
    let mut handover = Handover { launch, args, env, placement, error: None };
    let (pid, pidfd) = clone(&mut handover)?;
    match handover.error {
        None => Ok((pid, pidfd)),
        Some(error) => {
            super::child::reap(pid);
            Err(error)
        }
    }
}

fn clone(handover: &mut Handover) -> io::Result<(libc::pid_t, OwnedFd)> {
    let mut stack = MaybeUninit::<[u128; STACK_BYTES / 16]>::uninit();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_PIDFD | libc::SIGCHLD;
    let mut pidfd: c_int = -1;
    // SAFETY: this thread sleeps until the child has replaced itself or ended, so the child has
    // `stack` and `handover` to itself. Signals are blocked so that no handler of ours runs there.
    let pid = unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let (top, handover) = (stack.as_mut_ptr().add(1), std::ptr::from_mut(handover));
        let pid = check(libc::clone(child, top.cast(), flags, handover.cast(), &raw mut pidfd));
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, null_mut());
        pid?
    };
    if pidfd < 0 {
        super::child::kill(pid);
        return Err(io::Error::new(io::ErrorKind::Unsupported, "Levada needs Linux 5.3 or later"));
    }
    // SAFETY: the kernel has just opened it for us.
    Ok((pid, unsafe { OwnedFd::from_raw_fd(pidfd) }))
}

/// Runs in our memory, beside our other threads: it must not allocate, lock or unwind.
extern "C" fn child(handover: *mut c_void) -> c_int {
    // SAFETY: `clone` passes a `Handover`, and does not touch it until we are done.
    let handover = unsafe { &mut *handover.cast::<Handover>() };
    let ready = place(handover.placement).and_then(|()| arrange(handover.launch.descriptors));
    handover.error = ready.and_then(|()| execute(handover)).err();
    127
}

fn place(placement: Placement) -> io::Result<()> {
    // SAFETY: none of these calls takes a pointer.
    check(unsafe {
        match placement {
            Placement::NewGroup(entry) => {
                entry.set(libc::getpid());
                libc::setpgid(0, 0)
            }
            Placement::InGroup(group, _) => libc::setpgid(0, group),
            Placement::NewSession => libc::setsid(),
        }
    })
    .map(drop)
}

fn arrange(descriptors: &[BorrowedFd]) -> io::Result<()> {
    let count = descriptors.len() as c_int;
    let mut sources = [0; MAX_DESCRIPTORS];
    // SAFETY: the child has a table of descriptors of its own, so ours are unaffected.
    unsafe {
        for (source, descriptor) in sources.iter_mut().zip(descriptors) {
            *source = descriptor.as_raw_fd();
            if *source < count {
                *source = check(libc::fcntl(*source, libc::F_DUPFD_CLOEXEC, count))?;
            }
        }
        for (target, source) in (0..count).zip(sources) {
            check(libc::dup2(source, target))?;
        }
        // Ours close by themselves; this is for any that we inherited, on kernels that can.
        libc::syscall(libc::SYS_close_range, count, c_int::MAX, libc::CLOSE_RANGE_CLOEXEC);
    }
    Ok(())
}

fn execute(handover: &Handover) -> io::Result<()> {
    let Handover { launch, args, env, .. } = handover;
    // SAFETY: the strings and both lists end in a null. The child's handlers are its own.
    unsafe {
        check(libc::chdir(launch.dir.as_ptr()))?;
        for signal in 1..=libc::SIGSYS {
            libc::signal(signal, libc::SIG_DFL);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &std::mem::zeroed(), null_mut());
        check(libc::execve(launch.program.as_ptr(), args.as_ptr(), env.as_ptr())).map(drop)
    }
}
