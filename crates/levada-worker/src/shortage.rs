//! Recognises the failures that come of too little memory or disk.

use levada_model::plan::{Action, Step};
use levada_model::record::{Attempt, Cause, Failure};
use std::path::Path;

const SIGKILL: i32 = 9;
/// File systems refuse writes a little before their last block is taken.
const FULL_BYTES: u64 = 1 << 20;
const NO_SPACE: &[u8] = b"No space left on device";

/// Made before a task starts.
pub struct MemoryWatch {
    kills_before: u64,
}

impl MemoryWatch {
    pub fn start() -> Self {
        Self { kills_before: levada_sys::out_of_memory_kills() }
    }

    /// Our own kills never show as signals: they are time-outs, or leave no attempt.
    pub fn explain(&self, step: &Step, set_aside: Option<u64>, attempts: &mut [Attempt]) {
        for failure in attempts.iter_mut().filter_map(|attempt| attempt.result.as_mut().err()) {
            let is_short = match failure.cause {
                Cause::Signal(SIGKILL) | Cause::Exit(137) => {
                    levada_sys::out_of_memory_kills() > self.kills_before
                }
                Cause::Raised => {
                    matches!(step.action, Action::Python { .. })
                        && is_memory_error(&failure.message)
                }
                _ => false,
            };
            if is_short {
                let had = set_aside.map(|bytes| format!(" with {} MiB set aside", bytes >> 20));
                let (had, what) = (had.unwrap_or_default(), &failure.message);
                let message = format!(
                    "out of memory{had}: {what}\nhint: give the step a `memory:` that covers \
                     its need, so that less runs beside it"
                );
                *failure = Failure::new(Cause::OutOfMemory, message);
            }
        }
    }
}

/// Whether a Python traceback ends in a `MemoryError`, or in NumPy's kind of it.
fn is_memory_error(traceback: &str) -> bool {
    let last = traceback.rsplit("Traceback (most recent call last):\n").next();
    let raised = last.and_then(|part| part.lines().find(|line| !line.starts_with(' ')));
    let class = raised.and_then(|line| line.split(':').next()?.rsplit('.').next());
    matches!(class, Some("MemoryError" | "_ArrayMemoryError"))
}

/// Call before the step's files are removed. A program may have removed its own, so its `log`
/// counts too.
pub fn explain_full_disk(failure: &mut Failure, scratch: &Path, log: &[u8]) {
    let says_so = |text: &[u8]| memchr::memmem::find(text, NO_SPACE).is_some();
    let place = scratch.display();
    if levada_sys::free_space(scratch).is_ok_and(|bytes| bytes < FULL_BYTES) {
        failure.message += &format!(
            "\nthe disk is full at {place}; make room, as with `levada gc`, and run again"
        );
    } else if says_so(log) || says_so(failure.message.as_bytes()) {
        failure.message += &format!("\nit reported that a disk is full; it works under {place}");
    }
}

#[cfg(test)]
mod tests {
    use super::is_memory_error;

    #[test]
    fn only_the_class_of_the_last_exception_counts() {
        let raising = |end| format!("Traceback (most recent call last):\n  File \"f.py\"\n{end}");
        assert!(is_memory_error(&raising("MemoryError")));
        assert!(is_memory_error(&raising("numpy._core._ArrayMemoryError: 7.2 TiB")));
        assert!(!is_memory_error(&raising("ValueError: no\nMemoryError")));
        assert!(!is_memory_error(&[raising("MemoryError"), raising("KeyError: 1")].join("\n\n")));
    }
}
