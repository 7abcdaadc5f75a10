//! Why something failed, as exports say it. A failure's own message may quote a secret.

use levada_model::record::Cause;

const EXIT: &str = "exit status ";
const SIGNAL: &str = "killed by signal ";

pub fn describe(cause: Cause) -> String {
    match cause {
        Cause::Exit(status) => format!("{EXIT}{status}"),
        Cause::Signal(number) => format!("{SIGNAL}{number}"),
        Cause::Timeout => "timed out".into(),
        Cause::Raised => "raised an error".into(),
        Cause::Invalid => "its inputs or outputs do not fit the workflow".into(),
        Cause::OutOfMemory => "out of memory".into(),
        Cause::Rejected => "its check rejected an output".into(),
        Cause::WorkerLost => "its worker was lost".into(),
    }
}

pub fn parse(text: &str) -> Option<Cause> {
    use Cause::{Invalid, OutOfMemory, Raised, Rejected, Timeout, WorkerLost};
    let number = |prefix: &str| text.strip_prefix(prefix)?.parse().ok();
    let mut plain = [Timeout, Raised, Invalid, OutOfMemory, Rejected, WorkerLost].into_iter();
    (number(EXIT).map(Cause::Exit).or(number(SIGNAL).map(Cause::Signal)))
        .or_else(|| plain.find(|&cause| describe(cause) == text))
}
