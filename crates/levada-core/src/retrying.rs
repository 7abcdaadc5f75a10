//! Whether a failed attempt is followed by another, how soon, and with how much memory.

use crate::scheduler::Ticket;
use levada_model::plan::{RetryOn, Settings};
use levada_model::record::Cause;
use std::time::Duration;

/// A kill by signal and a lack of memory are often the machine's doing, so they are retried
/// whatever `retries` says.
const RETRIES_FOR_THE_MACHINE: u32 = 2;
/// The wait stops doubling here, unless it starts longer.
const LONGEST_WAIT: Duration = Duration::from_secs(300);
const LEAST_MEMORY: u64 = 64 << 20;

/// Counts the failure, and returns the wait before the next attempt if there is to be one.
pub fn next_attempt(
    ticket: &mut Ticket,
    settings: &Settings,
    cause: Cause,
    peak_memory: u64,
    most_memory: u64,
) -> Option<Duration> {
    ticket.failed_attempts += 1;
    let asked =
        settings.retry_on.is_empty() || settings.retry_on.iter().any(|&on| covers(on, cause));
    let mut retries = if asked { settings.retries } else { 0 };
    if matches!(cause, Cause::Signal(_) | Cause::OutOfMemory) {
        retries = retries.max(RETRIES_FOR_THE_MACHINE);
    }
    if ticket.failed_attempts > retries {
        return None;
    }
    if cause == Cause::OutOfMemory {
        let had = ticket.more_memory.or(settings.memory).unwrap_or(LEAST_MEMORY).max(peak_memory);
        ticket.more_memory = Some(had.saturating_mul(2).min(most_memory));
    }
    let doubled = settings.retry_delay.saturating_mul(1 << (ticket.failed_attempts - 1).min(31));
    Some(doubled.min(LONGEST_WAIT.max(settings.retry_delay)))
}

fn covers(on: RetryOn, cause: Cause) -> bool {
    match (on, cause) {
        (RetryOn::Exit(chosen), Cause::Exit(status)) => chosen == status,
        (RetryOn::Signal, Cause::Signal(_))
        | (RetryOn::Timeout, Cause::Timeout)
        | (RetryOn::Memory, Cause::OutOfMemory)
        | (RetryOn::Exception, Cause::Raised)
        | (RetryOn::Check, Cause::Rejected) => true,
        _ => false,
    }
}
