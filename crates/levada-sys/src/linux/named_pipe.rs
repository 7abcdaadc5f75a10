//! Pipes that are large, or that a process in a container can open by their path.

use super::check;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Makes one that holds `bytes`, if the system allows. It is opened as both ends at once, and
/// never blocks.
pub fn named_pipe(path: &Path, bytes: i32) -> io::Result<File> {
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: the name ends in a null.
    check(unsafe { libc::mkfifo(name.as_ptr(), 0o600) })?;
    let pipe = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    resize_pipe(pipe.as_fd(), bytes);
    Ok(pipe)
}

/// Lets it hold `bytes`, if the system allows.
pub fn resize_pipe(pipe: BorrowedFd, bytes: i32) {
    // SAFETY: takes no pointer.
    unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, bytes) };
}
