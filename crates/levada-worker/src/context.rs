//! What commands and filters share: the store, and each slot's folder and stop switch.

use levada_store::Store;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The same for all steps and slots of a run.
#[derive(Clone)]
pub struct Context {
    pub store: Arc<Store>,
    /// An empty folder on the store's file system, removed when the run ends.
    pub scratch: PathBuf,
    /// Outlives the run: holds built environments.
    pub cache: PathBuf,
    /// Where an activation that has run for a while keeps its log so far.
    pub live_logs: PathBuf,
    /// The ids that `CUDA_VISIBLE_DEVICES` takes.
    pub gpus: Vec<String>,
    /// A dry run or a check: nothing may be built or written outside `scratch`.
    pub look_only: bool,
}

impl Context {
    /// The ids of a task's GPUs.
    pub fn gpu_ids(&self, positions: &[u32]) -> Vec<String> {
        positions.iter().filter_map(|&at| self.gpus.get(at as usize)).cloned().collect()
    }

    /// The home and whatever else of ours might lie in the project.
    pub(crate) fn own_folders(&self, project: &Path) -> std::io::Result<Vec<PathBuf>> {
        let cache = std::path::absolute(&self.cache)?;
        let home = cache.parent().filter(|home| !project.starts_with(home)).unwrap_or(&cache);
        Ok(vec![home.to_owned(), self.scratch.clone(), project.join(".levada")])
    }
}
