//! Gathering what one commit adds.

use crate::StampUpdate;
use crate::encoding::{self, ARRIVALS, ENTRIES, StoredArrival};
use crate::outlines::{Concern, Outliner};
use anyhow::Result;
use levada_model::record::{Arrival, Batch, Entry, Fate};
use levada_model::{Content, Digest, Document, Hold, Place, StepId};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::sync::Arc;

/// What one commit adds. It holds encoded bytes, which take far less memory than the values.
#[derive(Default)]
pub struct Group {
    pub(crate) batches: Vec<BatchRow>,
    pub(crate) pages: Vec<Page>,
    pub stamps: Vec<StampUpdate>,
    pub tasks: crate::tasks::Posting,
    /// The run has started over: its earlier entries and arrivals no longer hold.
    pub voids_lineage: bool,
    bytes: usize,
}

pub(crate) struct BatchRow {
    pub number: u32,
    pub signature: Digest,
    pub machine: String,
    pub observed: String,
    pub tags: Vec<u8>,
    pub records: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct Page {
    pub kind: u8,
    pub owner: u32,
    pub number: u32,
    pub bytes: Vec<u8>,
    /// These two are set once it is closed.
    pub outline: Vec<u8>,
    pub sieve: Vec<u8>,
    outliner: Outliner,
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
        let (number, signature, machine) = (batch.number, batch.signature, batch.machine.clone());
        self.batches.push(BatchRow { number, signature, machine, observed, tags, records });
        Ok(())
    }

    /// Notes that these files never reached the store.
    pub fn mark_lost(&mut self, digests: &[Digest]) -> Result<()> {
        if digests.is_empty() {
            return Ok(());
        }
        let lost: FxHashSet<_> = digests.iter().collect();
        let lacks = |content: &&mut Content| {
            content.files().any(|file| file.place == Place::Object && lost.contains(&file.digest))
        };
        for batch in &mut self.batches {
            let mut records = encoding::decode_records(&batch.records, batch.tags.len())?;
            for attempt in records.iter_mut().map(|record| &mut record.attempt) {
                let outputs = attempt.result.iter_mut().flatten().map(|output| &mut output.content);
                outputs.filter(lacks).for_each(|output| output.place = Place::Lost);
                if let Some(log) = attempt.log.as_deref_mut().filter(lacks) {
                    log.place = Place::Dropped(Hold::default());
                }
            }
            batch.records = encoding::encode_records(records.iter())?;
        }
        Ok(())
    }

    fn add_page(&mut self, open: &mut Page) {
        (open.outline, open.sieve) = std::mem::take(&mut open.outliner).finish();
        let (kind, owner, number) = (open.kind, open.owner, open.number + 1);
        let next = Page { kind, owner, number, ..Page::default() };
        self.bytes += open.bytes.len();
        self.pages.push(std::mem::replace(open, next));
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.bytes == 0 && self.stamps.is_empty() && self.tasks.is_empty()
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
        let page = self.page(ENTRIES, step.0);
        page.outliner.note_entry(entry);
        page.add(group, entry)
    }

    pub fn add_arrival(&mut self, group: &mut Group, arrival: Arrival) -> Result<()> {
        let page = self.page(ARRIVALS, arrival.document.stream.0);
        page.outliner.note(&arrival.document.key, Concern::Nothing);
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
