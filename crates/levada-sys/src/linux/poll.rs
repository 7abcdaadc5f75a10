//! Waiting for any of several descriptors.

use super::check;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Interest<'a> {
    Read(BorrowedFd<'a>),
    Write(BorrowedFd<'a>),
    /// Keeps a position free, and is never ready.
    Nothing,
}

/// Says which are ready or closed at their other end. None is after `timeout` or a signal.
pub fn poll<const N: usize>(
    interests: [Interest; N],
    timeout: Option<Duration>,
) -> io::Result<[bool; N]> {
    let mut entries = interests.map(|interest| {
        let (fd, events) = match interest {
            Interest::Read(descriptor) => (descriptor.as_raw_fd(), libc::POLLIN),
            Interest::Write(descriptor) => (descriptor.as_raw_fd(), libc::POLLOUT),
            Interest::Nothing => (-1, 0),
        };
        libc::pollfd { fd, events, revents: 0 }
    });
    let rounded_up = |time: Duration| time.as_nanos().div_ceil(1_000_000).min(i32::MAX as u128);
    let milliseconds = timeout.map_or(-1, |time| rounded_up(time) as i32);
    // SAFETY: the array has `N` entries.
    match check(unsafe { libc::poll(entries.as_mut_ptr(), N as libc::nfds_t, milliseconds) }) {
        Err(error) if error.kind() != io::ErrorKind::Interrupted => Err(error),
        _ => Ok(entries.map(|entry| entry.revents != 0)),
    }
}

/// Makes reads and writes at our end of a pipe return `WouldBlock` instead of waiting.
pub fn set_nonblocking(descriptor: BorrowedFd) -> io::Result<()> {
    // SAFETY: takes no pointer.
    check(unsafe { libc::fcntl(descriptor.as_raw_fd(), libc::F_SETFL, libc::O_NONBLOCK) }).map(drop)
}
