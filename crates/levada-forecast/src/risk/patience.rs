//! How long a look ahead may take.

use anyhow::{Result, ensure};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

/// The default never runs out.
#[derive(Clone, Copy, Default)]
pub struct Patience<'a> {
    pub deadline: Option<Instant>,
    pub interrupted: Option<&'a AtomicBool>,
}

impl Patience<'_> {
    /// Fails once it has run out.
    pub fn check(self) -> Result<()> {
        ensure!(!self.interrupted.is_some_and(|it| it.load(Ordering::Relaxed)), "interrupted");
        ensure!(
            self.deadline.is_none_or(|it| Instant::now() < it),
            "no time is left to look ahead"
        );
        Ok(())
    }
}
