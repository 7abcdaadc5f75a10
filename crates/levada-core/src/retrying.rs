//! Whether a failed attempt is followed by another, how soon, and with how much memory.

use crate::queue::Ticket;
use levada_model::plan::{RetryOn, Settings};
use levada_model::record::Cause;
use std::time::Duration;

/// A kill by signal and a lack of memory are often the machine's doing, so they are retried
/// whatever `retries` says.
const RETRIES_FOR_THE_MACHINE: u32 = 2;
/// An activation may be what brings its workers down.
const MOST_LOSSES: u32 = 3;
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
    // Those are counted over all the passes of a run.
    if cause == Cause::WorkerLost {
        return (ticket.losses < MOST_LOSSES).then_some(Duration::ZERO);
    }
    ticket.failed_attempts += 1;
    if ticket.failed_attempts > retries(settings, cause) {
        return None;
    }
    if cause == Cause::OutOfMemory {
        let had = ticket.more_memory.or(settings.memory).unwrap_or(LEAST_MEMORY).max(peak_memory);
        ticket.more_memory = Some(had.saturating_mul(2).min(most_memory));
    }
    let doubled = settings.retry_delay.saturating_mul(1 << (ticket.failed_attempts - 1).min(31));
    Some(doubled.min(LONGEST_WAIT.max(settings.retry_delay)))
}

pub fn retries(settings: &Settings, cause: Cause) -> u32 {
    let is_asked =
        settings.retry_on.is_empty() || settings.retry_on.iter().any(|&on| covers(on, cause));
    let asked = if is_asked { settings.retries } else { 0 };
    match cause {
        Cause::Signal(_) | Cause::OutOfMemory => asked.max(RETRIES_FOR_THE_MACHINE),
        _ => asked,
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::tests::job;

    const GIB: u64 = 1 << 30;

    /// The waits in seconds, and the memory set aside, for an activation that always fails.
    fn attempts(settings: &Settings, cause: Cause) -> Vec<(u64, Option<u64>)> {
        let mut ticket = job(0).ticket;
        let next = || {
            let wait = next_attempt(&mut ticket, settings, cause, GIB, 3 * GIB)?;
            Some((wait.as_secs(), ticket.more_memory))
        };
        std::iter::from_fn(next).collect()
    }

    #[test]
    fn waits_double_up_to_a_limit() {
        let retry_delay = Duration::from_secs(100);
        let settings = Settings { retries: 4, retry_delay, ..Settings::default() };
        assert_eq!(attempts(&settings, Cause::Exit(1)), [100, 200, 300, 300].map(|s| (s, None)));
    }

    #[test]
    fn only_chosen_causes_and_the_machines_are_retried() {
        let retry_on = vec![RetryOn::Exit(75)];
        let settings = Settings { retries: 5, retry_on, ..Settings::default() };
        let causes = [Cause::Exit(75), Cause::Exit(1), Cause::Timeout, Cause::Signal(9)];
        assert_eq!(causes.map(|cause| attempts(&settings, cause).len()), [5, 0, 0, 2]);
    }

    #[test]
    fn memory_doubles_from_the_peak_up_to_all_there_is() {
        let attempts = attempts(&Settings::default(), Cause::OutOfMemory);
        assert_eq!(attempts, [(0, Some(2 * GIB)), (0, Some(3 * GIB))]);
    }
}
