//! Reading what runs did.

use crate::Journal;
use crate::encoding::{self, ARRIVALS, ENTRIES, StoredArrival};
use anyhow::Result;
use levada_model::plan::{Action, Producer};
use levada_model::record::{
    Arrival, Entry, Fate, Problem, Record, RecordId, RunId, RunStatus, Tally,
};
use levada_model::{Document, Fact, Identity, Key, Plan, Stamp, StepId, StreamId};
use rusqlite::{OptionalExtension, Params, params};
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// How a run stood at its latest commit.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    /// Still `Running` if the run was killed.
    pub status: RunStatus,
    pub seconds: f64,
    /// One for each step.
    pub tallies: Vec<Tally>,
    /// The first few of each step. The entries have all the failures.
    pub problems: Vec<Problem>,
    /// What is being run now: the first key of each slot's batch.
    pub running: Vec<(StepId, Key)>,
    /// What stopped the run, if not its steps.
    pub error: Option<String>,
    /// The steps named by `--force`.
    pub forced: Vec<StepId>,
    /// How far each long input has been read, by its name, unless that is to its end.
    pub bookmarks: BTreeMap<String, Bookmark>,
}

impl Progress {
    pub fn new(tallies: Vec<Tally>, forced: Vec<StepId>) -> Self {
        let (problems, running, bookmarks) = Default::default();
        Self {
            status: RunStatus::Running,
            seconds: 0.0,
            tallies,
            problems,
            running,
            error: None,
            forced,
            bookmarks,
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Bookmark {
    /// So many files come before.
    File(usize),
    /// Holds only while the file has this stamp.
    Line { number: u64, offset: u64, stamp: Stamp },
}

#[derive(Clone, Debug)]
pub struct RunSummary {
    pub id: RunId,
    pub workflow: String,
    /// Tells workflows of one name apart, and stays the same when the project is moved.
    pub file: String,
    /// Microseconds since 1970.
    pub started: u64,
    pub progress: Progress,
}

pub struct Run {
    pub id: RunId,
    pub plan: Plan,
    pub identities: Vec<Identity>,
}

/// Batches that were read lately. Records are mostly wanted in the order they were written.
#[derive(Default)]
pub(crate) struct BatchCache {
    batches: FxHashMap<(RunId, u32), Vec<u8>>,
    bytes: usize,
}

const CACHE_BYTES: usize = 8 << 20;

const PAGES_OF: &str = "SELECT bytes FROM lineage JOIN pages ON page = digest
    WHERE run = ? AND kind = ? AND owner = ? ORDER BY number";

impl Journal {
    /// Newest first.
    pub fn runs(&self) -> Result<Vec<RunSummary>> {
        let mut statement = self.db.prepare(
            "SELECT id, workflow, started, progress, file FROM runs JOIN progress ON run = id ORDER BY id DESC",
        )?;
        let summary = |row: &rusqlite::Row| {
            let progress = serde_json::from_str(row.get_ref(3)?.as_str()?)?;
            let (id, workflow, started) = (RunId(row.get(0)?), row.get(1)?, row.get(2)?);
            Ok(RunSummary { id, workflow, file: row.get(4)?, started, progress })
        };
        statement.query_and_then([], summary)?.collect()
    }

    /// Where the latest run of a workflow left off.
    pub fn bookmarks(&self, workflow: &str) -> Result<BTreeMap<String, Bookmark>> {
        let sql = "SELECT progress FROM runs JOIN progress ON run = id WHERE workflow = ? ORDER BY id DESC";
        let latest: Option<String> =
            self.db.query_row(sql, [workflow], |row| row.get(0)).optional()?;
        let latest: Option<Progress> = latest.as_deref().map(serde_json::from_str).transpose()?;
        Ok(latest.map(|progress| progress.bookmarks).unwrap_or_default())
    }

    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        let sql = "SELECT plan, identities FROM runs WHERE id = ?";
        let texts: Option<(String, String)> =
            self.db.query_row(sql, [id.0], |row| row.try_into()).optional()?;
        let Some((plan, identities)) = texts else { return Ok(None) };
        let (plan, identities) = (serde_json::from_str(&plan)?, serde_json::from_str(&identities)?);
        Ok(Some(Run { id, plan, identities }))
    }

    /// In the order in which they ended. A `workflow:` step has them only for keys that it left out.
    pub fn entries(
        &self,
        run: RunId,
        step: StepId,
        mut each: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut rebuilt = rustc_hash::FxHashSet::<(Key, u32)>::default();
        self.decode_rows(PAGES_OF, params![run.0, encoding::REBUILT, step.0], |which| {
            rebuilt.insert(which);
            Ok(())
        })?;
        self.decode_rows(PAGES_OF, params![run.0, ENTRIES, step.0], |entry: Entry| {
            let replaced = matches!(entry.fate, Fate::Reused(_))
                && rebuilt.contains(&(entry.key.clone(), entry.round));
            if replaced { Ok(()) } else { each(entry) }
        })
    }

    /// The documents of an input, of an inner workflow's input or of a `workflow:` step.
    pub fn arrivals(
        &self,
        run: RunId,
        stream: StreamId,
        mut each: impl FnMut(Arrival) -> Result<()>,
    ) -> Result<()> {
        let mut last_whole = None;
        let restore = |stored: StoredArrival| each(stored.restore(&mut last_whole)?);
        self.decode_rows(PAGES_OF, params![run.0, ARRIVALS, stream.0], restore)
    }

    pub fn record(&self, id: RecordId) -> Result<Record> {
        let mut cache = self.cache.borrow_mut();
        if let Some(records) = cache.batches.get(&(id.run, id.batch)) {
            return encoding::decode_record(records, id.position);
        }
        let records: Vec<u8> = self
            .db
            .prepare_cached("SELECT records FROM batches WHERE run = ? AND number = ?")?
            .query_row([id.run.0, id.batch], |row| row.get(0))?;
        let record = encoding::decode_record(&records, id.position);
        if cache.bytes > CACHE_BYTES {
            *cache = BatchCache::default();
        }
        cache.bytes += records.len();
        cache.batches.insert((id.run, id.batch), records);
        record
    }

    pub fn observed(&self, id: RecordId) -> Result<Vec<Fact>> {
        let sql = "SELECT observed FROM batches WHERE run = ? AND number = ?";
        let facts: String = self.db.query_row(sql, [id.run.0, id.batch], |row| row.get(0))?;
        Ok(serde_json::from_str(&facts)?)
    }

    /// The documents that an entry of this step yielded, on all its streams.
    pub fn outputs(&self, plan: &Plan, step: StepId, entry: &Entry) -> Result<Vec<Document>> {
        let Some(id) = entry.fate.success() else { return Ok(Vec::new()) };
        let outputs = self.record(id)?.attempt.result.unwrap_or_default();
        let document = |output: levada_model::record::Output| {
            let stream = plan.stream_of(step, &output.port)?;
            let heir = output.call.and_then(|call| entry.feed.get(call as usize)).unwrap_or(entry);
            Some(output.inherit(&heir.key, &heir.meta, stream, entry.round))
        };
        Ok(outputs.into_iter().filter_map(document).collect())
    }

    /// Every document of a stream, of all rounds and in no set order.
    pub fn each_document(
        &self,
        run: &Run,
        stream: StreamId,
        mut each: impl FnMut(Document) -> Result<()>,
    ) -> Result<()> {
        match run.plan[stream].producer {
            Producer::Step { step, .. }
                if !matches!(run.plan[step].action, Action::Workflow { .. }) =>
            {
                self.entries(run.id, step, |entry| {
                    let outputs = self.outputs(&run.plan, step, &entry)?;
                    outputs
                        .into_iter()
                        .filter(|output| output.stream == stream)
                        .try_for_each(&mut each)
                })
            }
            _ => self
                .arrivals(run.id, stream, |arrival| each(Arc::unwrap_or_clone(arrival.document))),
        }
    }

    /// A stream as other steps see it: in key order, and for each key its last round.
    pub fn documents(&self, run: &Run, stream: StreamId) -> Result<Vec<Document>> {
        let mut documents = Vec::new();
        self.each_document(run, stream, |document| {
            documents.push(document);
            Ok(())
        })?;
        // A rebuilt document takes the place of the dropped one before it.
        documents.reverse();
        documents.sort_by(|a, b| a.key.cmp(&b.key).then(b.round.cmp(&a.round)));
        documents.dedup_by(|later, first| later.key == first.key);
        Ok(documents)
    }

    pub(crate) fn decode_rows<T: DeserializeOwned>(
        &self,
        sql: &str,
        params: impl Params,
        mut each: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.db.prepare(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()? {
            encoding::decode_each(row.get_ref(0)?.as_blob()?, &mut each)?;
        }
        Ok(())
    }
}
