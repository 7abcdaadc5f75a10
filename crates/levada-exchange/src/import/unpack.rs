//! A trace's bytes, within limits.

use anyhow::{Context, Result, ensure};
use flate2::read::MultiGzDecoder;
use std::io::Read;

pub const MOST_BYTES: usize = 1 << 30;
/// Real traces shrink about thirtyfold, and a bomb a thousandfold.
const MOST_GROWTH: usize = 200;
const ALWAYS_ALLOWED: usize = 8 << 20;

pub fn unpack(source: impl Read) -> Result<Vec<u8>> {
    let bytes = at_most(source, MOST_BYTES)?.context("it is larger than 1 GiB")?;
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    let limit = (bytes.len() * MOST_GROWTH).clamp(ALWAYS_ALLOWED, MOST_BYTES);
    let unpacked = at_most(MultiGzDecoder::new(&bytes[..]), limit);
    let unpacked = unpacked.context("its gzip data is damaged or cut short")?;
    ensure!(unpacked.is_some() || limit < MOST_BYTES, "it is larger than 1 GiB when unpacked");
    unpacked.with_context(|| {
        format!("it unpacks to over {MOST_GROWTH} times its size; if you trust it, gunzip it first")
    })
}

fn at_most(source: impl Read, limit: usize) -> Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}
