//! Adding to the journal, in groups that are durable as a whole or not at all.

use crate::encoding::{self, ARRIVALS, ENTRIES, StoredArrival};
use crate::{Journal, Progress, StampUpdate};
use anyhow::Result;
use levada_model::record::{Arrival, Batch, Entry, Fate, RunId};
use levada_model::{Digest, Document, Identity, Plan, StepId};
use rusqlite::params;
use rustc_hash::FxHashMap;
use serde::Serialize;
use std::sync::Arc;

/// What one commit adds. It holds encoded bytes, which take far less memory than the values.
#[derive(Default)]
pub struct Group {
    batches: Vec<BatchRow>,
    pages: Vec<Page>,
    pub stamps: Vec<StampUpdate>,
    /// The run has started over: its earlier entries and arrivals no longer hold.
    pub voids_lineage: bool,
    bytes: usize,
}

struct BatchRow {
    number: u32,
    signature: Digest,
    observed: String,
    tags: Vec<u8>,
    records: Vec<u8>,
}

#[derive(Default)]
struct Page {
    kind: u8,
    owner: u32,
    number: u32,
    bytes: Vec<u8>,
    last_whole: Option<Arc<Document>>,
}

impl Page {
    fn add(&mut self, group: &mut Group, item: &impl Serialize) -> Result<()> {
        encoding::append(&mut self.bytes, item)?;
        if self.bytes.len() >= PAGE_BYTES {
            group.add_page(self);
        }
        Ok(())
    }
}

impl Group {
    pub fn add_batch(&mut self, batch: &Batch) -> Result<()> {
        let tags = encoding::encode_tags(&batch.records);
        let records = encoding::encode_records(batch.records.iter().map(|(_, record)| record))?;
        let observed = serde_json::to_string(&batch.observed)?;
        self.bytes += records.len() + observed.len();
        let (number, signature) = (batch.number, batch.signature);
        self.batches.push(BatchRow { number, signature, observed, tags, records });
        Ok(())
    }

    fn add_page(&mut self, open: &mut Page) {
        let next = Page { number: open.number + 1, bytes: Vec::new(), last_whole: None, ..*open };
        self.bytes += open.bytes.len();
        self.pages.push(std::mem::replace(open, next));
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0 && self.stamps.is_empty()
    }
}

/// Gathers a run's entries and arrivals into pages.
#[derive(Default)]
pub struct LineageWriter {
    open: FxHashMap<(u8, u32), Page>,
}

const PAGE_BYTES: usize = 60 << 10;

impl LineageWriter {
    pub fn add_entry(&mut self, group: &mut Group, step: StepId, entry: &Entry) -> Result<()> {
        if matches!(entry.fate, Fate::Rebuilt(_)) {
            self.page(encoding::REBUILT, step.0).add(group, &(&entry.key, entry.round))?;
        }
        self.page(ENTRIES, step.0).add(group, entry)
    }

    pub fn add_arrival(&mut self, group: &mut Group, arrival: Arrival) -> Result<()> {
        let page = self.page(ARRIVALS, arrival.document.stream.0);
        let stored = StoredArrival::new(arrival, page.last_whole.as_deref());
        if let StoredArrival::Whole(whole) = &stored {
            page.last_whole = Some(whole.document.clone());
        }
        page.add(group, &stored)
    }

    fn page(&mut self, kind: u8, owner: u32) -> &mut Page {
        self.open.entry((kind, owner)).or_insert_with(|| Page { kind, owner, ..Page::default() })
    }

    /// Hands over the pages that are not yet full.
    pub fn flush(&mut self, group: &mut Group) {
        self.open
            .values_mut()
            .filter(|page| !page.bytes.is_empty())
            .for_each(|p| group.add_page(p));
    }
}

impl Journal {
    /// The number that the next run will have.
    pub fn next_run(&self) -> Result<RunId> {
        let sql = "SELECT coalesce(max(id), 0) + 1 FROM runs";
        Ok(RunId(self.db.query_row(sql, [], |row| row.get(0))?))
    }

    /// Makes the run visible. It is synced with the first commit.
    pub fn begin_run(
        &mut self,
        run: RunId,
        started: u64,
        file: &str,
        plan: &Plan,
        identities: &[Identity],
        progress: &Progress,
    ) -> Result<()> {
        let transaction = self.db.transaction()?;
        let (plan_json, identities) =
            (serde_json::to_string(plan)?, serde_json::to_string(identities)?);
        transaction.execute(
            "INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?)",
            params![run.0, plan.name, file, started, plan_json, identities],
        )?;
        let progress = serde_json::to_string(progress)?;
        transaction.execute("INSERT INTO progress VALUES (?, ?)", params![run.0, progress])?;
        transaction.commit()?;
        Ok(self.db.execute_batch("PRAGMA synchronous = FULL")?)
    }

    /// The bytes that the group's records name must already be synced.
    pub fn commit(&mut self, run: RunId, group: &Group, progress: &Progress) -> Result<()> {
        let transaction = self.db.transaction()?;
        if group.voids_lineage {
            transaction.execute("DELETE FROM lineage WHERE run = ?", [run.0])?;
        }
        for batch in &group.batches {
            let BatchRow { number, signature, observed, tags, records } = batch;
            transaction
                .prepare_cached("INSERT INTO batches VALUES (NULL, ?, ?, ?, ?, ?, ?)")?
                .execute(params![run.0, number, signature.0, observed, tags, records])?;
        }
        for page in &group.pages {
            let digest = Digest::of(&page.bytes).0;
            transaction
                .prepare_cached("INSERT OR IGNORE INTO pages VALUES (?, ?)")?
                .execute(params![digest, page.bytes])?;
            transaction
                .prepare_cached("INSERT INTO lineage VALUES (?, ?, ?, ?, ?)")?
                .execute(params![run.0, page.kind, page.owner, page.number, digest])?;
        }
        for update in &group.stamps {
            if update.replace {
                transaction.execute("DELETE FROM stamps WHERE input = ?", [&update.input])?;
            }
            let stamps = encoding::encode_all(&update.stamps)?;
            transaction
                .execute("INSERT INTO stamps VALUES (?, ?)", params![update.input, stamps])?;
        }
        transaction
            .prepare_cached("UPDATE progress SET progress = ? WHERE run = ?")?
            .execute(params![serde_json::to_string(progress)?, run.0])?;
        Ok(transaction.commit()?)
    }
}
