//! The bounded memory tier, and the thread that stores it behind the run.

use crate::layout::Layout;
use crate::spent::Spent;
use anyhow::{Result, anyhow};
use fs_err::os::unix::fs::FileExt;
use levada_model::{Content, Digest, PackId};
use parking_lot::{Condvar, Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

/// A pack takes no further batch once it has this size.
const PACK_BYTES: u64 = 256 << 20;
/// Less than this is not worth waking the writer for.
const WAKE_BYTES: u64 = 1 << 20;
const LONGEST_NAP: Duration = Duration::from_millis(200);

pub type Position = (PackId, u64);

pub struct Tier {
    pub limit: u64,
    pub first_pack: PackId,
    state: Mutex<State>,
    work: Condvar,
    progress: Condvar,
}

struct State {
    /// Batches that are not yet in their pack.
    batches: BTreeMap<Position, Arc<Vec<u8>>>,
    /// Large files that are as yet only in the system's cache.
    objects: Vec<(Digest, u64)>,
    spent: Spent,
    held: u64,
    end: Position,
    syncs_asked: u64,
    syncs_done: u64,
    fault: Option<String>,
    stopped: bool,
}

impl Tier {
    /// What is written to a cache is not synced.
    pub fn start(
        layout: Layout,
        first_pack: PackId,
        limit: u64,
        is_cache: bool,
    ) -> Result<Arc<Self>> {
        layout.create()?;
        let state = State {
            batches: BTreeMap::new(),
            objects: Vec::new(),
            spent: Spent::default(),
            held: 0,
            end: (first_pack, 0),
            syncs_asked: 0,
            syncs_done: 0,
            fault: None,
            stopped: false,
        };
        let (work, progress) = Default::default();
        let tier = Arc::new(Self { limit, first_pack, state: Mutex::new(state), work, progress });
        let shared = tier.clone();
        std::thread::Builder::new().name("store".into()).spawn(move || {
            let mut writer =
                Writer { layout, is_cache, pack: None, unsynced: false, folders: BTreeSet::new() };
            if let Err(error) = shared.write_behind(&mut writer) {
                shared.state.lock().fault = Some(format!("{error:#}"));
                shared.progress.notify_all();
            }
        })?;
        Ok(tier)
    }

    /// Holds a batch until it is written, and says where it will lie.
    pub fn hold(&self, batch: Arc<Vec<u8>>) -> Result<Position> {
        let size = batch.len() as u64;
        let mut state = self.admit(size)?;
        if state.end.1 >= PACK_BYTES {
            state.end = (PackId(state.end.0.0 + 1), 0);
        }
        let position = state.end;
        state.end.1 += size;
        state.batches.insert(position, batch);
        Ok(position)
    }

    /// Ends the pack that is being filled, and returns the first that may still grow.
    pub fn seal(&self) -> PackId {
        let mut state = self.state.lock();
        if state.end.1 > 0 {
            state.end = (PackId(state.end.0.0 + 1), 0);
        }
        state.end.0
    }

    pub fn sync_behind(&self, object: Digest, size: u64) -> Result<()> {
        self.admit(size)?.objects.push((object, size));
        Ok(())
    }

    pub fn release<'c>(&self, files: impl Iterator<Item = &'c Content>) {
        let mut state = self.state.lock();
        files.for_each(|file| state.spent.note(file, self.first_pack));
    }

    /// The batch that holds this position, with its own, unless it has been written.
    pub fn batch_at(&self, (pack, offset): Position) -> Option<(u64, Arc<Vec<u8>>)> {
        let state = self.state.lock();
        let (&(_, start), batch) = state.batches.range((pack, 0)..=(pack, offset)).next_back()?;
        (offset < start + batch.len() as u64).then(|| (start, batch.clone()))
    }

    pub fn sync(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.syncs_asked += 1;
        let ticket = state.syncs_asked;
        self.await_writer(state, |state| state.syncs_done >= ticket).map(drop)
    }

    pub fn stop(&self) {
        self.state.lock().stopped = true;
        self.work.notify_one();
    }

    fn admit(&self, size: u64) -> Result<MutexGuard<'_, State>> {
        let fits = |state: &State| state.held == 0 || state.held + size <= self.limit;
        let mut state = self.await_writer(self.state.lock(), fits)?;
        state.held += size;
        if state.held >= WAKE_BYTES {
            self.work.notify_one();
        }
        Ok(state)
    }

    fn await_writer<'a>(
        &self,
        mut state: MutexGuard<'a, State>,
        done: impl Fn(&State) -> bool,
    ) -> Result<MutexGuard<'a, State>> {
        loop {
            if let Some(fault) = &state.fault {
                return Err(anyhow!("cannot store documents: {fault}"));
            }
            if done(&state) {
                return Ok(state);
            }
            self.work.notify_one();
            self.progress.wait(&mut state);
        }
    }

    fn write_behind(&self, writer: &mut Writer) -> Result<()> {
        let mut state = self.state.lock();
        while !state.stopped {
            if state.held < WAKE_BYTES && state.syncs_asked == state.syncs_done {
                self.work.wait_for(&mut state, LONGEST_NAP);
            }
            let batches: Vec<_> = state.batches.iter().map(|(at, b)| (*at, b.clone())).collect();
            let objects = std::mem::take(&mut state.objects);
            let (asked, done) = (state.syncs_asked, state.syncs_done);
            let spent = state.spent.take(asked > done && !writer.is_cache);
            for (position, batch) in batches {
                MutexGuard::unlocked(&mut state, || writer.append(position, &batch))?;
                state.batches.remove(&position);
                state.held -= batch.len() as u64;
                self.progress.notify_all();
            }
            MutexGuard::unlocked(&mut state, || writer.start_objects(&objects))?;
            for (object, size) in objects {
                MutexGuard::unlocked(&mut state, || writer.sync_object(object))?;
                state.held -= size;
                self.progress.notify_all();
            }
            if asked > done {
                MutexGuard::unlocked(&mut state, || writer.sync())?;
                state.syncs_done = asked;
                self.progress.notify_all();
            }
            MutexGuard::unlocked(&mut state, || spent.forget(&writer.layout));
        }
        Ok(())
    }
}

struct Writer {
    layout: Layout,
    is_cache: bool,
    pack: Option<(PackId, fs_err::File)>,
    unsynced: bool,
    /// Those with new names in them.
    folders: BTreeSet<PathBuf>,
}

impl Writer {
    fn append(&mut self, (pack, offset): Position, batch: &[u8]) -> Result<()> {
        let file = match &self.pack {
            Some((open, file)) if *open == pack => file,
            _ => {
                self.sync_pack()?;
                self.folders.extend((!self.is_cache).then(|| self.layout.root.clone()));
                &self.pack.insert((pack, fs_err::File::create(self.layout.pack(pack))?)).1
            }
        };
        file.write_all_at(batch, offset)?;
        self.unsynced = !self.is_cache;
        if self.unsynced && batch.len() >= 64 << 10 {
            levada_sys::start_writeback(file.file());
        }
        Ok(())
    }

    /// Keeps the disk busy with the later files while the first is awaited.
    fn start_objects(&self, objects: &[(Digest, u64)]) -> Result<()> {
        for (object, _) in objects {
            levada_sys::start_writeback(fs_err::File::open(self.layout.object(*object))?.file());
        }
        Ok(())
    }

    fn sync_object(&mut self, object: Digest) -> Result<()> {
        fs_err::File::open(self.layout.object(object))?.sync_data()?;
        self.folders.extend([self.layout.object_folder(object), self.layout.root.clone()]);
        Ok(())
    }

    fn sync_pack(&mut self) -> Result<()> {
        if let (true, Some((_, file))) = (std::mem::take(&mut self.unsynced), &self.pack) {
            file.sync_data()?;
        }
        Ok(())
    }

    fn sync(&mut self) -> Result<()> {
        self.sync_pack()?;
        for folder in std::mem::take(&mut self.folders) {
            fs_err::File::open(folder)?.sync_all()?;
        }
        Ok(())
    }
}
