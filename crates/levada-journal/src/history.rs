//! Reading what runs did.

use crate::Journal;
use crate::db::{Row, values};
use crate::encoding::{self, ARRIVALS, ENTRIES, StoredArrival};
use crate::paging::{Pages, all_pages};
use anyhow::{Context, Result};
use levada_model::plan::{Action, Producer};
use levada_model::record::{
    Arrival, Entry, Fate, Problem, Record, RecordId, RunId, RunStatus, Tally,
};
use levada_model::{Document, Fact, Identity, Key, Plan, Stamp, StepId, StreamId};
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
    /// Since when a waiting run could not be woken, in microseconds since 1970.
    #[serde(default)]
    pub faulty_since: Option<u64>,
    /// The steps named by `--force`.
    pub forced: Vec<StepId>,
    /// How far each long input has been read, by its name, unless that is to its end.
    pub bookmarks: BTreeMap<String, Bookmark>,
    /// The workers that are at work for it, whom the next coordinator expects.
    pub workers: Vec<String>,
    /// The steps for which there is no worker, in words.
    #[serde(default)]
    pub waits: Vec<String>,
    #[serde(default)]
    pub forecast: crate::Forecast,
    /// The run takes only the plan's sample of the inputs. A list of runs reads no plans.
    #[serde(default)]
    pub is_sample: bool,
}

impl Progress {
    pub fn new(tallies: Vec<Tally>, forced: Vec<StepId>) -> Self {
        let (problems, running, bookmarks, workers) = Default::default();
        Self {
            status: RunStatus::Running,
            seconds: 0.0,
            tallies,
            problems,
            running,
            error: None,
            faulty_since: None,
            forced,
            bookmarks,
            workers,
            waits: Vec::new(),
            forecast: crate::Forecast::default(),
            is_sample: false,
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

#[derive(Clone)]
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

impl Journal {
    /// The latest that Levada ran before this one.
    pub fn run_before(&self, run: RunId) -> Result<Option<RunId>> {
        let sql = "SELECT id FROM runs WHERE id < ?1 AND id NOT IN (SELECT run FROM imports)
            ORDER BY id DESC LIMIT 1";
        Ok(self.db.number(sql, &values![run])?.map(RunId))
    }

    pub fn progress(&self, run: RunId) -> Result<Option<Progress>> {
        self.db
            .one("SELECT progress FROM progress WHERE run = ?1", &values![run], |row| row.json(0))
    }

    /// Where the latest run of a workflow left off.
    pub fn bookmarks(&self, workflow: &str) -> Result<BTreeMap<String, Bookmark>> {
        let sql = "SELECT progress FROM runs JOIN progress ON run = id
            WHERE workflow = ?1 AND id NOT IN (SELECT run FROM imports) ORDER BY id DESC LIMIT 1";
        let latest: Option<Progress> = self.db.one(sql, &values![workflow], |row| row.json(0))?;
        Ok(latest.map(|progress| progress.bookmarks).unwrap_or_default())
    }

    pub fn run(&self, id: RunId) -> Result<Option<Run>> {
        self.db.one("SELECT plan, identities FROM runs WHERE id = ?1", &values![id], |row| {
            Ok(Run { id, plan: row.json(0)?, identities: row.json(1)? })
        })
    }

    /// Whether two runs have the same plan and identities. This is quicker than reading one.
    pub fn are_alike(&self, one: RunId, other: RunId) -> Result<bool> {
        let sql = "SELECT a.id FROM runs a, runs b
            WHERE a.id = ?1 AND b.id = ?2 AND a.plan = b.plan AND a.identities = b.identities";
        Ok(self.db.number::<u32>(sql, &values![one, other])?.is_some())
    }

    /// Makes `last` this run, and says whether it had to be read. Most runs have the plan of the one
    /// before, and parsing is slow.
    pub fn turn_to(&self, id: RunId, last: &mut Option<Run>) -> Result<bool> {
        if let Some(run) = last
            && self.are_alike(run.id, id)?
        {
            run.id = id;
            return Ok(false);
        }
        *last = self.run(id)?;
        Ok(true)
    }

    /// In the order in which they ended. A `workflow:` step has them only for keys that it left out.
    pub fn entries(
        &self,
        run: RunId,
        step: StepId,
        each: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        self.entries_on(run, step, all_pages(), each)
    }

    pub fn entries_on(
        &self,
        run: RunId,
        step: StepId,
        pages: impl Pages,
        mut each: impl FnMut(Entry) -> Result<()>,
    ) -> Result<()> {
        let mut rebuilt = rustc_hash::FxHashSet::<(Key, u32)>::default();
        self.lineage(run, (encoding::REBUILT, step.0), all_pages(), |which| {
            rebuilt.insert(which);
            Ok(())
        })?;
        self.lineage(run, (ENTRIES, step.0), pages, |entry: Entry| {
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
        each: impl FnMut(Arrival) -> Result<()>,
    ) -> Result<()> {
        self.arrivals_on(run, stream, all_pages(), each)
    }

    pub fn arrivals_on(
        &self,
        run: RunId,
        stream: StreamId,
        pages: impl Pages,
        mut each: impl FnMut(Arrival) -> Result<()>,
    ) -> Result<()> {
        let mut last_whole = None;
        let restore = |stored: StoredArrival| each(stored.restore(&mut last_whole)?);
        self.lineage(run, (ARRIVALS, stream.0), pages, restore)
    }

    pub fn record(&self, id: RecordId) -> Result<Record> {
        let mut cache = self.cache.borrow_mut();
        if let Some(records) = cache.batches.get(&(id.run, id.batch)) {
            return encoding::decode_record(records, id.position);
        }
        let sql = "SELECT records FROM batches WHERE run = ?1 AND number = ?2";
        let records = self.of_batch(sql, id.run, id.batch, |row| Ok(row.bytes(0)?.to_vec()))?;
        let record = encoding::decode_record(&records, id.position);
        if cache.bytes > CACHE_BYTES {
            *cache = BatchCache::default();
        }
        cache.bytes += records.len();
        cache.batches.insert((id.run, id.batch), records);
        record
    }

    pub fn observed(&self, id: RecordId) -> Result<Vec<Fact>> {
        let sql = "SELECT observed FROM batches WHERE run = ?1 AND number = ?2";
        self.of_batch(sql, id.run, id.batch, |row| row.json(0))
    }

    /// The host of the worker that made it; empty for the machine of a local run.
    pub fn machine(&self, id: RecordId) -> Result<String> {
        let sql = "SELECT machine FROM batches WHERE run = ?1 AND number = ?2";
        self.of_batch(sql, id.run, id.batch, |row| Ok(row.text(0)?.to_owned()))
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

    pub(crate) fn of_batch<T>(
        &self,
        sql: &str,
        run: RunId,
        number: u32,
        read: impl FnMut(Row) -> Result<T>,
    ) -> Result<T> {
        let found = self.db.one(sql, &values![run, number], read)?;
        found.with_context(|| format!("the journal lacks batch {number} of run {}", run.0))
    }

    fn lineage<T: DeserializeOwned>(
        &self,
        run: RunId,
        (kind, owner): (u8, u32),
        pages: impl Pages,
        mut each: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let sql = "SELECT bytes FROM lineage JOIN pages ON page = digest
            WHERE run = ?1 AND kind = ?2 AND owner = ?3 AND number >= ?4 AND number < ?5
            ORDER BY number";
        for range in pages {
            let mut next = range.start;
            self.db.each(sql, &values![run, kind, owner, range.start, range.end], |row| {
                next += 1;
                encoding::decode_each(row.bytes(0)?, &mut each)
            })?;
            if next < range.end {
                break;
            }
        }
        Ok(())
    }
}
