//! The layout of the journal's blobs.

use anyhow::{Context, Result};
use levada_model::record::Record;
use levada_model::{Fingerprint, Key};
use serde::Serialize;
use serde::de::DeserializeOwned;

const DAMAGED: &str = "the journal is damaged";

pub const ENTRIES: u8 = 0;
pub const ARRIVALS: u8 = 1;

/// The tag of a record that cannot be reused.
pub const NO_TAG: u64 = 0;
/// The low bits of a tag, which come from the key.
pub const KEY_BITS: u32 = 24;

/// Sorts the records of one fingerprint together, and among them those of one key.
pub fn tag(fingerprint: Fingerprint, key: &Key) -> u64 {
    // FNV-1a, spelled out because it is part of the format.
    let of_key = key.as_str().bytes().fold(0x811c_9dc5_u32, |hash, byte| {
        (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
    });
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

/// Returns the `tags` and `records` of a batch's row.
pub fn encode_batch(records: &[(Key, Record)]) -> Result<(Vec<u8>, Vec<u8>)> {
    let mut tags = Vec::with_capacity(records.len() * 8);
    let mut bytes = Vec::with_capacity(records.len() * 96);
    bytes.resize(records.len() * 4, 0);
    for (position, (key, record)) in records.iter().enumerate() {
        let reusable = record.attempt.result.is_ok();
        tags.extend(if reusable { tag(record.fingerprint, key) } else { NO_TAG }.to_le_bytes());
        let offset = u32::try_from(bytes.len()).context("a batch's records exceed 4 GiB")?;
        bytes[position * 4..][..4].copy_from_slice(&offset.to_le_bytes());
        append(&mut bytes, record)?;
    }
    Ok((tags, bytes))
}

pub fn decode_record(records: &[u8], position: u32) -> Result<Record> {
    let offset = records.as_chunks::<4>().0.get(position as usize).context(DAMAGED)?;
    let bytes = records.get(u32::from_le_bytes(*offset) as usize..).context(DAMAGED)?;
    postcard::from_bytes(bytes).context(DAMAGED)
}
