//! The filter's end of the protocol's descriptors.

use crate::protocol::{Frame, REPLIES, REQUESTS, Reply, Request};
use std::fs::File;
use std::io;
use std::os::fd::{FromRawFd, RawFd};

pub struct Channel {
    requests: File,
    replies: File,
}

impl Channel {
    pub fn open() -> io::Result<Self> {
        Ok(Self { requests: inherit(REQUESTS)?, replies: inherit(REPLIES)? })
    }

    pub fn receive(&self) -> io::Result<Frame<Request>> {
        Frame::read(&mut &self.requests)
    }

    pub fn send(&self, frame: &Frame<Reply>) -> io::Result<()> {
        frame.write(&mut &self.replies)
    }
}

/// Takes a descriptor that the worker passed on, and keeps it from the filter's own children.
fn inherit(descriptor: RawFd) -> io::Result<File> {
    // SAFETY: one that is open and not close-on-exec was inherited, and is ours by the protocol.
    // Setting that flag keeps it from being taken twice.
    unsafe {
        if libc::fcntl(descriptor, libc::F_GETFD) != 0 {
            return Err(io::Error::other(
                "this program is a Levada filter: name it in a step, as `filter: ./program`",
            ));
        }
        libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        Ok(File::from_raw_fd(descriptor))
    }
}
