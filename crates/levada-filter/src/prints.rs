//! Marks in the log which call printed. The system signals the first write to the log's pipe, so a
//! silent call costs nothing.

use crate::protocol::{self, PRINTS};
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

static PRINTED: AtomicBool = AtomicBool::new(false);

pub fn install() {
    let handler = on_print as extern "C" fn(_) as libc::sighandler_t;
    // SAFETY: the handler only stores a flag and calls `fcntl`, which handlers may.
    unsafe {
        libc::signal(libc::SIGIO, handler);
        libc::fcntl(PRINTS, libc::F_SETFD, libc::FD_CLOEXEC);
        libc::fcntl(PRINTS, libc::F_SETOWN, libc::getpid());
    }
}

extern "C" fn on_print(_signal: libc::c_int) {
    PRINTED.store(true, Ordering::Relaxed);
    signal_writes(false);
}

fn signal_writes(on: bool) {
    // SAFETY: takes no pointer.
    unsafe {
        let flags = libc::fcntl(PRINTS, libc::F_GETFL) & !libc::O_ASYNC;
        libc::fcntl(PRINTS, libc::F_SETFL, flags | if on { libc::O_ASYNC } else { 0 });
    }
}

/// A request of one call needs no marks.
pub fn begin_request(calls: usize) {
    PRINTED.store(false, Ordering::Relaxed);
    signal_writes(calls > 1);
}

pub fn end_call(call: usize) {
    // The log is a courtesy: losing it is no reason to fail the call.
    let _ = std::io::stdout().flush();
    if PRINTED.load(Ordering::Relaxed) {
        let _ = std::io::stderr().write_all(&protocol::mark(call));
    }
}
