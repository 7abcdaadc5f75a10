//! The files that a worker holds: for as long as they are pinned, and then while there is room.

use anyhow::Result;
use levada_model::{Content, Digest, Place};
use levada_store::Store;
use parking_lot::{Condvar, Mutex};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;
use std::sync::Arc;

/// Keeps a file. It has the file's digest and size.
pub type Pin = Arc<(Digest, u64)>;

pub struct Depot {
    pub store: Arc<Store>,
    pub limit: u64,
    shelves: Mutex<Shelves>,
    fetched: Condvar,
}

#[derive(Default)]
struct Shelves {
    /// Each with when it was last used.
    files: FxHashMap<Digest, (Pin, u64)>,
    clock: u64,
    bytes: u64,
    /// To be removed as soon as nothing pins them.
    unwanted: FxHashSet<Digest>,
    coming: FxHashSet<Digest>,
}

/// The duty to fetch some files, which others wait for until this is dropped.
pub struct Errand<'a> {
    depot: &'a Depot,
    pub digests: Vec<Digest>,
}

impl Depot {
    pub fn new(root: &Path, memory: u64, limit: u64) -> Result<Self> {
        let store = Arc::new(Store::in_transit(root, memory / 2)?);
        Ok(Self { store, limit, shelves: Mutex::default(), fetched: Condvar::new() })
    }

    pub fn pin(&self, digest: Digest) -> Option<Pin> {
        self.shelves.lock().pin(digest)
    }

    pub fn content(pin: &Pin) -> Content {
        Content { digest: pin.0, size: pin.1, executable: false, place: Place::Object }
    }

    /// Takes a passing file.
    pub fn take_in(&self, file: &Content) -> Result<Pin> {
        let mut shelves = self.shelves.lock();
        if let Some(pin) = shelves.pin(file.digest) {
            return Ok(pin);
        }
        self.store.detain(file)?;
        let (pin, now) = (Arc::new((file.digest, file.size)), shelves.clock);
        shelves.files.insert(file.digest, (pin.clone(), now));
        shelves.bytes += file.size;
        Ok(pin)
    }

    /// Waits for those that others are fetching, so that each comes once. Pins those that are then
    /// here, and returns the rest.
    pub fn undertake(&self, digests: &[Digest], pins: &mut Vec<Pin>) -> Errand<'_> {
        let mut shelves = self.shelves.lock();
        self.fetched.wait_while(&mut shelves, |it| digests.iter().any(|d| it.coming.contains(d)));
        let is_absent = |digest: &Digest| shelves.pin(*digest).map(|pin| pins.push(pin)).is_none();
        let digests: Vec<_> = digests.iter().copied().filter(is_absent).collect();
        shelves.coming.extend(&digests);
        Errand { depot: self, digests }
    }

    pub fn give_up(&self, digest: Digest) {
        self.shelves.lock().unwanted.insert(digest);
    }

    pub fn tidy(&self) {
        let shelves = &mut *self.shelves.lock();
        let is_free = |(pin, _): &(Pin, u64)| Arc::strong_count(pin) == 1;
        let files = &shelves.files;
        let mut doomed =
            Vec::from_iter(shelves.unwanted.extract_if(|it| files.get(it).is_none_or(is_free)));
        if shelves.bytes > self.limit {
            let mut free: Vec<_> = files.values().filter(|file| is_free(file)).collect();
            free.sort_unstable_by_key(|(_, used)| *used);
            // With some to spare, so that the next file does not mean sorting them all again.
            let mut excess = shelves.bytes - self.limit / 8 * 7;
            let is_needed = |(pin, _): &&(Pin, u64)| {
                let before = excess;
                excess = excess.saturating_sub(pin.1);
                before > 0
            };
            doomed.extend(free.into_iter().take_while(is_needed).map(|(pin, _)| pin.0));
        }
        for (pin, _) in doomed.iter().filter_map(|digest| shelves.files.remove(digest)) {
            shelves.bytes -= pin.1;
            self.store.discard(pin.0);
        }
    }
}

impl Shelves {
    fn pin(&mut self, digest: Digest) -> Option<Pin> {
        self.clock += 1;
        let (pin, used) = self.files.get_mut(&digest)?;
        *used = self.clock;
        Some(pin.clone())
    }
}

impl Drop for Errand<'_> {
    fn drop(&mut self) {
        let mut shelves = self.depot.shelves.lock();
        self.digests.iter().for_each(|digest| _ = shelves.coming.remove(digest));
        self.depot.fetched.notify_all();
    }
}
