//! Which bytes a reader finds in its machine's page cache.

use std::collections::{BTreeMap, HashMap};

/// The share of an input that is cached, without a simulation. `locality` is the chance that it was
/// written on the reader's machine, through which `passed_bytes` have gone since.
pub fn cached_share(locality: f64, cache_bytes: f64, passed_bytes: f64) -> f64 {
    locality * (cache_bytes / passed_bytes.max(1.0)).min(1.0)
}

/// One machine's cache in a simulation. The longest unused bytes go first.
#[derive(Clone, Debug, Default)]
pub struct PageCache {
    capacity: u64,
    used: u64,
    clock: u64,
    /// For each file, when it was last used and how much of it is held.
    files: HashMap<u64, (u64, u64)>,
    by_age: BTreeMap<u64, u64>,
}

impl PageCache {
    pub fn new(capacity: u64) -> Self {
        Self { capacity, ..Self::default() }
    }

    /// Reads or writes a whole file, and returns how many of its bytes were there already.
    pub fn touch(&mut self, file: u64, bytes: u64) -> u64 {
        self.clock += 1;
        let kept = bytes.min(self.capacity);
        let (last_use, held) = self.files.insert(file, (self.clock, kept)).unwrap_or((0, 0));
        self.by_age.remove(&last_use);
        self.by_age.insert(self.clock, file);
        self.used = self.used - held + kept;
        self.evict();
        // Reading a file that is larger than the cache pushes out its end before that is reached.
        if bytes > self.capacity { 0 } else { held.min(bytes) }
    }

    fn evict(&mut self) {
        while self.used > self.capacity {
            let Some(oldest) = self.by_age.first_entry() else { return };
            let Some((_, held)) = self.files.get_mut(oldest.get()) else { return };
            let dropped = (*held).min(self.used - self.capacity);
            (*held, self.used) = (*held - dropped, self.used - dropped);
            if *held == 0 {
                self.files.remove(&oldest.remove());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_unused_bytes_go_first() {
        let mut cache = PageCache::new(100);
        let uses = [(1, 40), (2, 40), (1, 40), (3, 40), (1, 40), (2, 40), (4, 500), (4, 500)];
        assert_eq!(uses.map(|(file, bytes)| cache.touch(file, bytes)), [0, 0, 40, 0, 40, 20, 0, 0]);
        assert_eq!((cache.used, cache.files.len()), (100, 1));
    }

    #[test]
    fn blind_placement_and_much_traffic_both_lower_the_share() {
        assert_eq!(cached_share(1.0, 100.0, 50.0), 1.0);
        assert_eq!(cached_share(0.25, 100.0, 200.0), 0.125);
    }
}
