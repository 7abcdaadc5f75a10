//! Why an imported task failed.

use levada_model::record::Cause;

/// For a job log that gives no reason.
pub const UNEXPLAINED: &str = "the log says that it failed";

/// From the words in which exports say it.
pub fn parse(text: &str) -> Option<Cause> {
    use Cause::{Exit, Invalid, OutOfMemory, Raised, Rejected, Signal, Timeout, WorkerLost};
    let number = text.rsplit(' ').next().and_then(|word| word.parse().ok());
    let numbered = number.into_iter().flat_map(|number| [Exit(number), Signal(number)]);
    let plain = [Timeout, Raised, Invalid, OutOfMemory, Rejected, WorkerLost];
    numbered.chain(plain).find(|cause| cause.to_string() == text)
}
