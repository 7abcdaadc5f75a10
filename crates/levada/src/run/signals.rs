//! The signals that interrupt a run.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

/// Returns a flag that they set. A second Ctrl-C ends the process at once.
pub fn watch() -> std::io::Result<Arc<AtomicBool>> {
    let interrupted = Arc::new(AtomicBool::new(false));
    flag::register_conditional_shutdown(
        SIGINT,
        crate::exit::INTERRUPTED.into(),
        interrupted.clone(),
    )?;
    flag::register(SIGINT, interrupted.clone())?;
    flag::register(SIGTERM, interrupted.clone())?;
    if !under_nohup() {
        flag::register(SIGHUP, interrupted.clone())?;
    }
    Ok(interrupted)
}

fn under_nohup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
