//! What an activation prints: bounded, free of secrets, and readable while it runs.

use crate::Context;
use anyhow::Result;
use levada_model::{Content, Digest, Key, StepId};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// So much is kept of the start, and again of the end.
const KEPT_BYTES: usize = 500 << 10;
const REDACTED: &[u8] = b"[secret]";

/// How often the live log is brought up to date.
pub const LIVE_PERIOD: Duration = Duration::from_secs(1);

/// Where an activation that has run for a while keeps its log so far.
pub fn live_log_path(live_logs: &Path, step: StepId, key: &Key) -> PathBuf {
    live_logs.join(format!("{}-{:.32}.log", step.0, Digest::of(key.as_str().as_bytes())))
}

/// Costs nothing while nothing is printed. Dropping it removes the live log.
pub struct Log<'a> {
    context: &'a Context,
    step: StepId,
    key: &'a Key,
    secrets: &'a [Vec<u8>],
    /// Held back because it may be the start of a secret.
    pending: Vec<u8>,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    left_out: u64,
    live: Option<PathBuf>,
    live_is_stale: bool,
    live_due: Instant,
}

impl<'a> Log<'a> {
    /// `secrets` come from [`crate::environment::Environment::secret_values`].
    pub fn new(context: &'a Context, step: StepId, key: &'a Key, secrets: &'a [Vec<u8>]) -> Self {
        Self {
            context,
            step,
            key,
            secrets,
            pending: Vec::new(),
            head: Vec::new(),
            tail: VecDeque::new(),
            left_out: 0,
            live: None,
            live_is_stale: false,
            live_due: Instant::now() + LIVE_PERIOD,
        }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.secrets.is_empty() {
            return self.keep(bytes);
        }
        self.pending.extend_from_slice(bytes);
        let (clean, used) = redact_start(&self.pending, self.secrets, true);
        self.pending.drain(..used);
        self.keep(&clean);
    }

    fn keep(&mut self, bytes: &[u8]) {
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(KEPT_BYTES);
        self.tail.drain(..excess);
        self.left_out += excess as u64;
        self.live_is_stale |= !bytes.is_empty();
    }

    /// Call at least every [`LIVE_PERIOD`] while the activation runs.
    pub fn tick(&mut self) -> Result<()> {
        if !self.live_is_stale || Instant::now() < self.live_due {
            return Ok(());
        }
        let path = live_log_path(&self.context.live_logs, self.step, self.key);
        let draft = path.with_extension("draft");
        fs_err::create_dir_all(&self.context.live_logs)?;
        fs_err::write(&draft, self.text())?;
        fs_err::rename(&draft, self.live.insert(path))?;
        (self.live_is_stale, self.live_due) = (false, Instant::now() + LIVE_PERIOD / 2);
        Ok(())
    }

    /// All that is kept so far.
    pub fn text(&self) -> Vec<u8> {
        let mut text = self.head.clone();
        if self.left_out > 0 {
            text.extend(format!("\n[{} bytes left out]\n", self.left_out).bytes());
        }
        text.extend(&self.tail);
        text
    }

    /// Stores the log, if anything was printed.
    pub fn finish(self) -> Result<Option<Box<Content>>> {
        self.finish_after(None)
    }

    /// Stores it as the continuation of an `earlier` log.
    pub fn finish_after(mut self, earlier: Option<Box<Content>>) -> Result<Option<Box<Content>>> {
        self.keep(&redact_start(&self.pending, self.secrets, false).0);
        if self.head.is_empty() {
            return Ok(earlier);
        }
        let mut text = self.text();
        if let Some(earlier) = earlier {
            text = [self.context.store.reader().read(&earlier)?, &text].concat();
        }
        Ok(Some(Box::new(self.context.store.put_lasting(text)?)))
    }
}

impl Drop for Log<'_> {
    fn drop(&mut self) {
        if let Some(path) = &self.live {
            let _ = std::fs::remove_file(path);
        }
    }
}

/// A whole text, such as a traceback, without the secrets' values.
pub fn redact_text(text: &str, secrets: &[Vec<u8>]) -> String {
    String::from_utf8_lossy(&redact_start(text.as_bytes(), secrets, false).0).into_owned()
}

/// Returns the clean text and how much of `text` it stands for. If more may follow, that stops
/// short of anything that could become a secret. `secrets` has the longest first.
fn redact_start(text: &[u8], secrets: &[Vec<u8>], more_follows: bool) -> (Vec<u8>, usize) {
    let mut clean = Vec::with_capacity(text.len());
    let mut rest = text;
    let mut may_start = [false; 256];
    secrets.iter().flat_map(|it| it.first()).for_each(|&byte| may_start[usize::from(byte)] = true);
    while let Some((&byte, after)) = rest.split_first() {
        let possible = if may_start[usize::from(byte)] { secrets } else { &[] };
        let mut candidates = possible.iter().filter(|secret| secret.first() == Some(&byte));
        match candidates.find(|s| rest.starts_with(s) || (more_follows && s.starts_with(rest))) {
            Some(secret) if secret.len() > rest.len() => break,
            Some(secret) => {
                clean.extend_from_slice(REDACTED);
                rest = &rest[secret.len()..];
            }
            None => {
                clean.push(byte);
                rest = after;
            }
        }
    }
    (clean, text.len() - rest.len())
}
