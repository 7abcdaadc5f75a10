//! The simulated machines.

use crate::calibration::{Calibration, PageCache};
use crate::prediction::graph::Graph;
use levada_model::Task;
use levada_model::fleet::Capacity;
use rustc_hash::FxHashMap;
use std::collections::VecDeque;

/// Smaller files cost as much cold as cached: their metadata calls outweigh their bytes.
const WORTH_CACHING: u64 = 4096;

/// Machines that are all alike, and share a store.
#[derive(Clone, Debug)]
pub struct Cluster {
    pub nodes: u32,
    pub cores: u32,
    pub memory: u64,
    /// Of a core, where that of the machine which the models describe is 1.
    pub speed: f64,
    /// The run is on the machine that has just read its inputs, and has no workers.
    pub is_local: bool,
    pub calibration: Calibration,
}

impl Cluster {
    pub fn capacity(&self) -> Capacity {
        Capacity { cpus: self.cores, memory: self.memory, gpus: 0 }
    }
}

pub struct Node {
    pub busy_cores: u32,
    pub running: u32,
    /// What it was given ahead of having room.
    pub waiting: VecDeque<Task>,
    cache: PageCache,
    collections_read: FxHashMap<usize, u64>,
}

impl Node {
    pub fn new(cluster: &Cluster, graph: &Graph) -> Self {
        let mut node = Self {
            busy_cores: 0,
            running: 0,
            waiting: VecDeque::new(),
            cache: PageCache::new(cluster.calibration.cache_bytes.min(cluster.memory)),
            collections_read: FxHashMap::default(),
        };
        if cluster.is_local {
            let files = graph.files.iter().enumerate();
            let existing = files.filter(|(_, it)| it.maker.is_none() && it.members.is_empty());
            existing.for_each(|(file, _)| _ = node.touch(graph, file));
        }
        node
    }

    /// Reads or writes a file, and returns how many of its bytes were in the page cache.
    pub fn touch(&mut self, graph: &Graph, at: usize) -> u64 {
        let file = &graph.files[at];
        if file.bytes < WORTH_CACHING {
            return file.bytes;
        } else if file.members.is_empty() {
            return self.cache.touch(at as u64, file.bytes);
        } else if let Some(&cached) = self.collections_read.get(&at) {
            return cached;
        }
        // Every later reader fares as the second would, at no cost for each member.
        let mut read = || {
            let members = file.members.iter().map(|&member| self.touch(graph, member));
            members.fold(0, u64::saturating_add)
        };
        let (first, second) = (read(), read());
        self.collections_read.insert(at, second);
        first
    }
}
