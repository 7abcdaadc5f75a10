//! Containers for more documents than memory holds.
//!
//! Each keeps its first few thousand items as they are. Past that, items are encoded into pages, and
//! full pages go to a [`Spill`], which may put them on disk. What has no encoding, such as the hold
//! on bytes that are only passing, stays in memory beside its page.

mod encoding;
mod map;
mod page;
mod pile;
mod sorter;
#[cfg(test)]
mod tests;

pub use map::PackedMap;
pub use page::{Packable, Packer, Unpacker};
pub use pile::{Pile, Queue};
pub use sorter::{Ordered, Sorter};

use std::ops::Range;
use std::sync::Arc;

/// Where full pages go. It stands in for memory, and so has no errors to give.
pub trait Spill: Send + Sync {
    fn keep(&self, page: Vec<u8>) -> Box<dyn Kept>;
}

/// Dropping it frees the bytes.
pub trait Kept: Send + Sync {
    fn read(&self, range: Range<usize>) -> Vec<u8>;
}

impl Kept for Vec<u8> {
    fn read(&self, range: Range<usize>) -> Vec<u8> {
        self[range].to_vec()
    }
}

/// When and how a container packs its items.
#[derive(Clone)]
pub struct Room {
    /// Without one, pages stay in memory.
    pub spill: Option<Arc<dyn Spill>>,
    /// How many items are kept as they are.
    pub loose: usize,
    /// A page is full at this size.
    pub page_bytes: u16,
    /// Nobody will look at the documents' meta, so packing may leave it out.
    pub drops_meta: bool,
    /// Documents whose bytes are not stored stay the same `Arc`, since weak references track them.
    pub pins_unstored: bool,
}

impl Default for Room {
    fn default() -> Self {
        Self {
            spill: None,
            loose: 8192,
            page_bytes: 16 << 10,
            drops_meta: false,
            pins_unstored: false,
        }
    }
}

impl Room {
    pub fn without_meta(&self) -> Self {
        Self { drops_meta: true, ..self.clone() }
    }

    pub fn with_loose(&self, loose: usize) -> Self {
        Self { loose, ..self.clone() }
    }
}
