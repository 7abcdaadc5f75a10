//! The keys of a sheet so far, in 16 bytes each however long they are.

use levada_model::{Digest, Key};
use std::collections::HashMap;

/// Growing copies a table, so there are many small ones.
const TABLES: usize = 64;

/// From 96 bits of a key's digest to its line. Among ten million keys, the odds that two share
/// them are below one in 10^15.
pub struct SeenKeys(Vec<HashMap<[u8; 12], u32>>);

impl SeenKeys {
    pub fn new() -> Self {
        Self(vec![HashMap::new(); TABLES])
    }

    /// Returns the line on which the key was seen before, if it was.
    pub fn insert(&mut self, key: &Key, line: u64) -> Option<u32> {
        let Digest([table, rest @ ..]) = Digest::of(key.as_str().as_bytes());
        let line = u32::try_from(line).unwrap_or(u32::MAX);
        self.0[usize::from(table) % TABLES].insert(std::array::from_fn(|at| rest[at]), line)
    }
}
