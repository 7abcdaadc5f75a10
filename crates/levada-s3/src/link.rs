//! Making one request, again and again while the service is away.

use crate::failure::Failure;
use parking_lot::Mutex;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, sync_channel};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};
use tokio::runtime::Runtime;

const LONGEST_OUTAGE: Duration = Duration::from_secs(600);
/// For a service that has never answered, whose address is more likely wrong.
const LONGEST_FIRST_WAIT: Duration = Duration::from_secs(1);
const WORTH_TELLING: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A request has this long, and more for its bytes.
const REQUEST_TIME: Duration = Duration::from_secs(30);
const FIRST_REQUEST_TIME: Duration = Duration::from_secs(15);
const SLOWEST_BYTES_PER_SECOND: u64 = 32 << 10;
/// What a request still gets after an interruption, so that finished work is saved if it can be.
const LAST_CHANCE: Duration = Duration::from_secs(3);
const GLANCE: Duration = Duration::from_millis(50);

static INTERRUPTED: OnceLock<Arc<AtomicBool>> = OnceLock::new();
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    builder.worker_threads(2).thread_name("s3").enable_all().build()
});

/// Once the flag is set, this process waits out no outage.
pub fn give_up_when(interrupted: Arc<AtomicBool>) {
    let _ = INTERRUPTED.set(interrupted);
}

fn is_interrupted() -> bool {
    INTERRUPTED.get().is_some_and(|flag| flag.load(Ordering::Relaxed))
}

#[derive(Default)]
pub struct Link(Mutex<Health>);

#[derive(Clone, Copy, Default, PartialEq)]
enum Health {
    #[default]
    Unknown,
    Up,
    /// And the user has been told.
    Away,
    /// An outage was not waited out. Until an answer comes, no other request waits either.
    Abandoned,
}

impl Link {
    /// `bytes` is about how many travel. The request must do no harm if it is made twice.
    pub fn request<T, F>(
        &self,
        service: &str,
        bytes: u64,
        make: impl Fn() -> F,
    ) -> Result<T, Failure>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let (began, mut pause) = (Instant::now(), FIRST_PAUSE);
        loop {
            let limit = match *self.0.lock() {
                Health::Abandoned if is_interrupted() => GLANCE,
                Health::Unknown => FIRST_REQUEST_TIME,
                _ => REQUEST_TIME,
            };
            let for_bytes = Duration::from_secs(bytes / SLOWEST_BYTES_PER_SECOND);
            let outcome = attempt(make(), if limit == GLANCE { limit } else { limit + for_bytes });
            let mut failure = match outcome {
                Err(failure) if failure.is_passing => failure,
                outcome => {
                    if outcome.as_ref().err().is_none_or(|failure| failure.status.is_some()) {
                        *self.0.lock() = Health::Up;
                    }
                    return outcome;
                }
            };
            if let Some(verdict) = self.give_up(service, &failure, began.elapsed()) {
                failure.cause = verdict;
                return Err(failure);
            }
            let resume = Instant::now() + pause;
            while Instant::now() < resume && !is_interrupted() {
                std::thread::sleep(GLANCE);
            }
            pause = LONGEST_PAUSE.min(pause + pause / 2);
        }
    }

    /// Says why, if the request is not to be made again.
    fn give_up(&self, service: &str, failure: &Failure, waited: Duration) -> Option<String> {
        let (mut health, cause) = (self.0.lock(), &failure.cause);
        if *health == Health::Unknown && failure.status.is_some() {
            *health = Health::Up;
        }
        let verdict = match *health {
            _ if is_interrupted() => format!("interrupted while {service} was away: {cause}"),
            Health::Unknown => {
                return (waited > LONGEST_FIRST_WAIT).then(|| {
                    format!(
                        "no answer from {service}: {cause}\ncheck the S3 endpoint and the network"
                    )
                });
            }
            Health::Abandoned => format!("{service} is still away: {cause}"),
            _ if waited > LONGEST_OUTAGE => format!("{service} was away for 10 minutes: {cause}"),
            Health::Up if waited > WORTH_TELLING => {
                *health = Health::Away;
                let notice = format!("waiting up to 10 minutes for S3 at {service}: {cause}");
                let _ = writeln!(std::io::stderr(), "warning: {notice}");
                return None;
            }
            Health::Up | Health::Away => return None,
        };
        *health = Health::Abandoned;
        Some(verdict)
    }
}

/// The caller's thread only waits, so it may belong to another runtime.
fn attempt<T: Send + 'static>(
    request: impl Future<Output = object_store::Result<T>> + Send + 'static,
    limit: Duration,
) -> Result<T, Failure> {
    let runtime =
        RUNTIME.as_ref().map_err(|error| Failure::unanswered(error.to_string(), false))?;
    let (sender, outcome) = sync_channel(1);
    let task = runtime.spawn(async move { _ = sender.send(request.await) });
    let mut deadline = Instant::now() + limit;
    while Instant::now() < deadline {
        match outcome.recv_timeout(GLANCE) {
            Ok(outcome) => return outcome.map_err(Failure::from),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Failure::unanswered("the request panicked".into(), false));
            }
            Err(_) if is_interrupted() => deadline = deadline.min(Instant::now() + LAST_CHANCE),
            Err(_) => {}
        }
    }
    task.abort();
    Err(Failure::unanswered("the request timed out".into(), true))
}
