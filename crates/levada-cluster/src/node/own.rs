//! A worker's own folder, and the worker that a coordinator has within itself.

use super::{WorkerOptions, work};
use anyhow::Result;
use parking_lot::Mutex;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

const PREFIX: &str = "levada-worker-";
const LOCK: &str = "lock";

/// A new private folder. Those that killed workers left beside it are removed.
pub fn folder(home: Option<&Path>) -> Result<(tempfile::TempDir, File)> {
    let parent = home.map_or_else(std::env::temp_dir, Path::to_owned);
    fs_err::create_dir_all(&parent)?;
    // Other machines may share the parent, and their locks may not show here.
    let prefix = format!("{PREFIX}{}-", levada_sys::host_name());
    for entry in fs_err::read_dir(&parent)?.flatten() {
        let lock = || File::options().write(true).open(entry.path().join(LOCK));
        let is_ours = entry.file_name().to_string_lossy().starts_with(&prefix);
        if is_ours && lock().is_ok_and(|lock| lock.try_lock().is_ok()) {
            let _ = std::fs::remove_dir_all(entry.path());
        }
    }
    let private = std::os::unix::fs::PermissionsExt::from_mode(0o700);
    let folder =
        tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir_in(parent)?;
    let draft = tempfile::NamedTempFile::new_in(folder.path())?;
    draft.as_file().lock()?;
    let lock = draft.persist(folder.path().join(LOCK))?;
    Ok((folder, lock))
}

/// It joins like any other, so that there is one way to share work out.
pub struct OwnWorker {
    stop: Arc<AtomicBool>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl OwnWorker {
    pub fn start(home: &Path, cpus: u32, site: Option<String>) -> Result<Self> {
        let options = WorkerOptions {
            join: home.join("join"),
            home: Some(home.join("work")),
            cpus,
            memory: None,
            site,
            memory_tier: levada_engine::Options::DEFAULT_MEMORY_TIER,
            disk: None,
            time_limit: None,
            idle_timeout: None,
            patience: Duration::MAX,
            job: None,
            limits: None,
        };
        let stop = Arc::new(AtomicBool::new(false));
        let stopped = stop.clone();
        let work = move || {
            if let Err(error) = work(options, &stopped, Box::new(|_| {})) {
                eprintln!("warning: this machine's worker has stopped: {error:#}");
            }
        };
        let thread = std::thread::Builder::new().name("worker".into()).spawn(work)?;
        Ok(Self { stop, thread: Mutex::new(Some(thread)) })
    }

    pub fn stop(&self) {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.lock().take().map(JoinHandle::join);
    }
}
