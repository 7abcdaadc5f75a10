//! The layout of the journal's blobs.

use anyhow::{Context, Result};
use levada_model::record::{Arrival, Record};
use levada_model::{Content, Digest, Document, Fingerprint, Key, Place};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

const DAMAGED: &str = "the journal is damaged";

pub const ENTRIES: u8 = 0;
pub const ARRIVALS: u8 = 1;
/// The key and round of each of a step's `Rebuilt` entries.
pub const REBUILT: u8 = 2;

/// The tag of a record that cannot be reused.
pub const NO_TAG: u64 = 0;
/// The low bits of a tag, which come from the key.
pub const KEY_BITS: u32 = 24;

/// Sorts the records of one fingerprint together, and among them those of one key.
pub fn tag(fingerprint: Fingerprint, key: &Key) -> u64 {
    // FNV-1a, spelled out because it is part of the format.
    let of_key = key
        .as_str()
        .bytes()
        .fold(0x811c_9dc5_u32, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    let of_fingerprint = (u128::from_be_bytes(fingerprint.0) >> (64 + KEY_BITS)) as u64;
    of_fingerprint << KEY_BITS | u64::from(of_key >> (32 - KEY_BITS)) | 1
}

pub fn append(bytes: &mut Vec<u8>, item: &impl Serialize) -> Result<()> {
    *bytes = postcard::to_extend(item, std::mem::take(bytes))?;
    Ok(())
}

pub fn encode_all<T: Serialize>(items: impl IntoIterator<Item = T>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    items.into_iter().try_for_each(|item| append(&mut bytes, &item))?;
    Ok(bytes)
}

pub fn decode_each<T: DeserializeOwned>(
    mut bytes: &[u8],
    mut each: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    while !bytes.is_empty() {
        let (item, rest) = postcard::take_from_bytes(bytes).context(DAMAGED)?;
        bytes = rest;
        each(item)?;
    }
    Ok(())
}

/// The `tags` of a batch's row.
pub fn encode_tags(records: &[(Key, Record)]) -> Vec<u8> {
    let tag = |(key, record): &(Key, Record)| match record.attempt.result {
        Ok(_) => tag(record.fingerprint, key),
        Err(_) => NO_TAG,
    };
    records.iter().map(tag).flat_map(u64::to_le_bytes).collect()
}

/// The `records` of a batch's row.
pub fn encode_records<'a>(records: impl ExactSizeIterator<Item = &'a Record>) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(records.len() * 112);
    bytes.resize(records.len() * 4, 0);
    for (position, record) in records.enumerate() {
        let offset = u32::try_from(bytes.len()).context("a batch's records exceed 4 GiB")?;
        bytes[position * 4..][..4].copy_from_slice(&offset.to_le_bytes());
        append(&mut bytes, record)?;
    }
    Ok(bytes)
}

pub fn decode_record(records: &[u8], position: u32) -> Result<Record> {
    let offset = records.as_chunks::<4>().0.get(position as usize).context(DAMAGED)?;
    let bytes = records.get(u32::from_le_bytes(*offset) as usize..).context(DAMAGED)?;
    postcard::from_bytes(bytes).context(DAMAGED)
}

/// All the records of a batch whose `tags` have this length.
pub fn decode_records(records: &[u8], tags_length: usize) -> Result<Vec<Record>> {
    (0..).take(tags_length / size_of::<u64>()).map(|at| decode_record(records, at)).collect()
}

/// An arrival within a page. A million lines of one file name that file once in each page.
#[derive(Serialize, Deserialize)]
pub enum StoredArrival {
    Whole(Arrival),
    /// Another part of the same file as the last whole one.
    Sibling {
        key: Key,
        digest: Digest,
        size: u64,
        offset: u64,
    },
}

impl StoredArrival {
    pub fn new(arrival: Arrival, last_whole: Option<&Document>) -> Self {
        let Document { key, content, .. } = &*arrival.document;
        match (&content.place, last_whole.map(|last| &last.content.place)) {
            (Place::Source { file, offset }, Some(Place::Source { file: last, .. }))
                if Arc::ptr_eq(file, last) && arrival.alias_of.is_none() =>
            {
                let (key, digest, size) = (key.clone(), content.digest, content.size);
                Self::Sibling { key, digest, size, offset: *offset }
            }
            _ => Self::Whole(arrival),
        }
    }

    pub fn restore(self, last_whole: &mut Option<Arc<Document>>) -> Result<Arrival> {
        match self {
            Self::Whole(arrival) => {
                *last_whole = Some(arrival.document.clone());
                Ok(arrival)
            }
            Self::Sibling { key, digest, size, offset } => {
                let last = last_whole.as_deref().context(DAMAGED)?;
                let Place::Source { file, .. } = &last.content.place else {
                    anyhow::bail!(DAMAGED)
                };
                let place = Place::Source { file: file.clone(), offset };
                let content = Content { digest, size, executable: false, place };
                Ok(Arrival {
                    document: Arc::new(Document { key, content, ..last.clone() }),
                    alias_of: None,
                })
            }
        }
    }
}
