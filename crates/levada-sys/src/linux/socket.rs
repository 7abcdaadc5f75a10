//! A local connection that takes a whole batch at once.

use super::check;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;

/// Each end can send about `bytes` before it must wait, or as much as the system allows.
pub fn socket_pair(bytes: i32) -> io::Result<(UnixStream, UnixStream)> {
    let (ours, theirs) = UnixStream::pair()?;
    let (value, length) = ((&raw const bytes).cast(), size_of::<i32>() as libc::socklen_t);
    for end in [ours.as_raw_fd(), theirs.as_raw_fd()] {
        // SAFETY: `value` points to a number of that length.
        check(unsafe { libc::setsockopt(end, libc::SOL_SOCKET, libc::SO_SNDBUF, value, length) })?;
    }
    Ok((ours, theirs))
}
