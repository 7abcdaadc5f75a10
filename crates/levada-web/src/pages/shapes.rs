//! Documents and activations as the endpoints give them.

use super::{Visit, preview};
use crate::Result;
use levada_inspect::fate::{fate_name, record_of};
use levada_inspect::text;
use levada_journal::Timing;
use levada_model::record::{Entry, Fate};
use levada_model::{Content, Document, Meta, StepId};
use serde::Serialize;
use utoipa::ToSchema;

/// Of a collection, or of the outputs of one activation, so many are named.
pub const SAMPLE: usize = 8;
/// Of a log, the end is given.
const LOG_BYTES: usize = 64 << 10;

#[derive(Serialize, ToSchema)]
pub struct DocumentInfo {
    stream: String,
    key: String,
    /// 0 outside loops.
    round: u32,
    extension: String,
    size: u64,
    /// An imported run has none.
    digest: Option<String>,
    directory: bool,
    #[schema(value_type = Object)]
    meta: Meta,
    /// By its extension.
    may_be_picture: bool,
}

#[derive(Default, Serialize, ToSchema)]
pub struct ActivationInfo {
    pub step: String,
    pub key: String,
    pub round: u32,
    /// `executed`, `reused`, `rebuilt`, `skipped`, `failed`, `blocked` or `running`.
    pub state: &'static str,
    pub failure: Option<String>,
    /// The last, if it was ever started.
    pub attempt: Option<AttemptInfo>,
    /// The first few.
    pub outputs: Vec<DocumentInfo>,
    pub output_count: usize,
    pub log: Option<LogEnd>,
}

#[derive(Serialize, ToSchema)]
pub struct AttemptInfo {
    /// The run that made it.
    run: u32,
    started: Option<String>,
    seconds: f64,
    /// Empty for the machine of a local run.
    machine: String,
    peak_memory: u64,
}

#[derive(Serialize, ToSchema)]
pub struct LogEnd {
    text: String,
    is_cut: bool,
}

impl LogEnd {
    pub fn of(bytes: &[u8]) -> Self {
        let start = bytes.len().saturating_sub(LOG_BYTES);
        Self { text: text::lines(&String::from_utf8_lossy(&bytes[start..])), is_cut: start > 0 }
    }
}

impl Visit<'_> {
    pub(super) fn has_true_starts(&self) -> bool {
        self.summary.import.as_ref().is_none_or(|import| import.timing == Timing::Whole)
    }

    pub(super) fn document_info(&self, document: &Document) -> DocumentInfo {
        let (content, has_bytes) = (&document.content, self.summary.import.is_none());
        DocumentInfo {
            stream: self.plan()[document.stream].name.clone(),
            key: document.key.to_string(),
            round: document.round,
            extension: document.extension.to_string(),
            size: content.size,
            digest: has_bytes.then(|| content.digest.to_string()),
            directory: content.is_directory(),
            meta: document.meta.clone(),
            may_be_picture: has_bytes && preview::may_be_picture(&document.extension),
        }
    }

    pub(super) fn activation_info(
        &self,
        step: StepId,
        entry: &Entry,
        has_log: bool,
    ) -> Result<ActivationInfo> {
        let journal = self.browser.journal;
        let outputs = journal.outputs(self.plan(), step, entry)?;
        let mut info = ActivationInfo {
            step: self.plan()[step].name.clone(),
            key: entry.key.to_string(),
            round: entry.round,
            state: fate_name(&entry.fate),
            outputs: outputs.iter().take(SAMPLE).map(|it| self.document_info(it)).collect(),
            output_count: outputs.len(),
            ..ActivationInfo::default()
        };
        if let Fate::Failed { failure, .. } = &entry.fate {
            info.failure = Some(text::lines(&failure.message));
        }
        if let Some(id) = record_of(&entry.fate) {
            let attempt = journal.record(id)?.attempt;
            info.log = attempt.log.filter(|_| has_log).map(|log| self.log_end(&log));
            info.attempt = Some(AttemptInfo {
                run: id.run.0,
                started: self.has_true_starts().then(|| text::time(attempt.started)),
                seconds: attempt.nanos as f64 / 1e9,
                machine: journal.machine(id)?,
                peak_memory: attempt.peak_memory,
            });
        }
        Ok(info)
    }

    fn log_end(&self, log: &Content) -> LogEnd {
        LogEnd::of(self.home.store().reader().read(log).unwrap_or(b"(the log was not kept)"))
    }
}
