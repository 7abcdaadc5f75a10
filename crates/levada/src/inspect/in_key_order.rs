//! Sorting a million items by key in little memory.

use anyhow::Result;
use levada_model::Key;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::marker::PhantomData;

/// Holds the items encoded, which is several times smaller.
pub struct InKeyOrder<T> {
    /// Each item's key, round and start in `bytes`.
    index: Vec<(Key, u32, usize)>,
    bytes: Vec<u8>,
    item: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> InKeyOrder<T> {
    pub fn new() -> Self {
        Self { index: Vec::new(), bytes: Vec::new(), item: PhantomData }
    }

    pub fn push(&mut self, key: Key, round: u32, item: &T) -> Result<()> {
        self.index.push((key, round, self.bytes.len()));
        self.bytes = postcard::to_extend(item, std::mem::take(&mut self.bytes))?;
        Ok(())
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.index.iter().map(|(key, ..)| key)
    }

    /// Gives each key's last round.
    pub fn for_each(mut self, mut each: impl FnMut(Key, u32, T) -> Result<()>) -> Result<()> {
        // This sort profits from the long ordered stretches that a run leaves.
        self.index.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        self.index.dedup_by(|later, first| later.0 == first.0);
        for (key, round, start) in self.index {
            each(key, round, postcard::from_bytes(&self.bytes[start..])?)?;
        }
        Ok(())
    }
}
