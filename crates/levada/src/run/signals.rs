//! The signals that interrupt a run.

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub struct Signals {
    pub interrupted: Arc<AtomicBool>,
    /// The terminal has closed, which is not a wish for the work to stop. Set before `interrupted`.
    pub hung_up: Arc<AtomicBool>,
}

/// A second Ctrl-C ends the process at once.
pub fn watch() -> std::io::Result<Signals> {
    let (interrupted, hung_up) = (Arc::<AtomicBool>::default(), Arc::<AtomicBool>::default());
    flag::register_conditional_shutdown(
        SIGINT,
        crate::exit::INTERRUPTED.into(),
        interrupted.clone(),
    )?;
    flag::register(SIGINT, interrupted.clone())?;
    flag::register(SIGTERM, interrupted.clone())?;
    if !under_nohup() {
        flag::register(SIGHUP, hung_up.clone())?;
        flag::register(SIGHUP, interrupted.clone())?;
    }
    levada_s3::give_up_when(interrupted.clone());
    Ok(Signals { interrupted, hung_up })
}

fn under_nohup() -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(SIGHUP, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}
