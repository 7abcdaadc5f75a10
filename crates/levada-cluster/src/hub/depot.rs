//! The files that lie on workers: who has each, and which must be brought home.

use levada_model::fleet::WorkerId;
use levada_model::{Content, Digest, Place};
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

/// Of so many files, the latest few workers that have fetched them are remembered.
const REMEMBERED: usize = 1 << 16;
const COPIES: usize = 3;

/// The hold on a file that is not kept. Its worker may drop the file when this is dropped.
pub struct Abroad {
    pub digest: Digest,
    pub worker: WorkerId,
    pub released: Sender<(Digest, WorkerId)>,
}

impl Drop for Abroad {
    fn drop(&mut self) {
        let _ = self.released.send((self.digest, self.worker));
    }
}

/// Settled once a kept file is in the store (true) or lost (false).
pub type Promise = Arc<OnceLock<bool>>;

#[derive(Default)]
struct Entry {
    holders: Vec<WorkerId>,
    /// One for each [`Abroad`].
    pins: Vec<WorkerId>,
    /// Once a file is kept, its entry stays, and says whether the store has it.
    promise: Option<Promise>,
    /// A copy here, of a file that is not kept.
    copy: Option<Content>,
    /// Something here needs it, or its holder is going.
    is_wanted: bool,
    asked: Option<WorkerId>,
}

pub enum Whereabouts {
    Here(Content),
    Coming,
    Lost,
}

/// What has to be done about it.
#[derive(Default)]
pub struct Errands {
    /// Each with whether it is for the store.
    pub asks: Vec<(WorkerId, Digest, bool)>,
    pub lost: Vec<Digest>,
    pub any_kept: bool,
}

#[derive(Default)]
pub struct Depot {
    entries: FxHashMap<Digest, Entry>,
    /// For each worker, the files that may depend on it: far fewer than it has ever made.
    held: FxHashMap<WorkerId, FxHashSet<Digest>>,
    /// Workers that fetched a file, and have it unless they needed the room.
    copies: FxHashMap<Digest, Vec<WorkerId>>,
    pub errands: Errands,
}

impl Entry {
    fn is_stored(&self) -> bool {
        self.promise.as_ref().is_some_and(|promise| promise.get() == Some(&true))
    }

    fn is_promised(&self) -> bool {
        self.promise.as_ref().is_some_and(|promise| promise.get().is_none())
    }

    fn is_only_abroad(&self) -> bool {
        self.is_promised() || (!self.pins.is_empty() && self.copy.is_none() && !self.is_stored())
    }

    fn pursue(&mut self, digest: Digest, errands: &mut Errands) {
        let is_kept = self.is_promised();
        if self.asked.is_some() || !self.is_only_abroad() || !(is_kept || self.is_wanted) {
            return;
        }
        self.asked = self.holders.first().copied();
        match self.asked {
            Some(holder) => errands.asks.push((holder, digest, is_kept)),
            None => {
                self.promise.iter().for_each(|promise| _ = promise.set(false));
                errands.lost.push(digest);
                errands.any_kept |= is_kept;
            }
        }
    }

    fn forget(&mut self, worker: WorkerId) {
        self.holders.retain(|&holder| holder != worker);
        self.asked.take_if(|asked| *asked == worker);
        self.is_wanted |= !self.holders.iter().any(|holder| self.pins.contains(holder));
    }
}

impl Depot {
    fn held_by(&mut self, digest: Digest, worker: WorkerId) -> &mut Entry {
        self.held.entry(worker).or_default().insert(digest);
        let entry = self.entries.entry(digest).or_default();
        entry.holders.retain(|&holder| holder != worker);
        entry.holders.insert(0, worker);
        entry
    }

    pub fn pin(&mut self, digest: Digest, worker: WorkerId) {
        self.held_by(digest, worker).pins.push(worker);
    }

    pub fn unpin(&mut self, digest: Digest, worker: WorkerId) {
        let Some(entry) = self.entries.get_mut(&digest) else { return };
        if let Some(at) = entry.pins.iter().position(|&pin| pin == worker) {
            entry.pins.swap_remove(at);
        }
        if entry.pins.is_empty() && entry.promise.is_none() {
            for holder in &entry.holders {
                self.held.get_mut(holder).map(|held| held.remove(&digest));
            }
            self.entries.remove(&digest);
        } else if entry.pins.is_empty() {
            entry.copy = None;
        } else if !entry.pins.contains(&worker) {
            // Equal documents share the file, and this worker now drops it.
            entry.forget(worker);
            entry.pursue(digest, &mut self.errands);
        }
    }

    pub fn promise(&mut self, digest: Digest, worker: WorkerId) -> Promise {
        let entry = self.held_by(digest, worker);
        entry.promise.take_if(|promise| promise.get() == Some(&false));
        let promise = entry.promise.get_or_insert_default().clone();
        self.pursue(digest);
        promise
    }

    fn pursue(&mut self, digest: Digest) {
        if let Some(entry) = self.entries.get_mut(&digest) {
            entry.pursue(digest, &mut self.errands);
        }
    }

    pub fn note_copy(&mut self, digest: Digest, worker: WorkerId) {
        if self.copies.len() >= REMEMBERED {
            self.copies.clear();
        }
        let copies = self.copies.entry(digest).or_default();
        if !copies.contains(&worker) {
            copies.insert(0, worker);
            copies.truncate(COPIES);
        }
    }

    pub fn holders(&self, digest: Digest) -> impl Iterator<Item = WorkerId> {
        let holders = self.entries.get(&digest).into_iter().flat_map(|entry| entry.holders.first());
        self.copies.get(&digest).into_iter().flatten().chain(holders).copied()
    }

    /// Has the file brought here if it is not.
    pub fn summon(&mut self, file: &Content) -> Whereabouts {
        let is_abroad =
            matches!(&file.place, Place::Passing { hold, .. } if hold.get::<Abroad>().is_some());
        let entry =
            self.entries.get_mut(&file.digest).filter(|_| is_abroad || file.place == Place::Object);
        match entry {
            None if is_abroad => Whereabouts::Lost,
            None => Whereabouts::Here(file.clone()),
            Some(entry) if entry.is_stored() => Whereabouts::Here(file.moved(Place::Object)),
            Some(Entry { copy: Some(copy), .. }) => Whereabouts::Here(copy.clone()),
            // An earlier run stored it.
            Some(Entry { promise: None, .. }) if !is_abroad => Whereabouts::Here(file.clone()),
            Some(entry) => {
                entry.is_wanted = true;
                entry.pursue(file.digest, &mut self.errands);
                if entry.asked.is_some() { Whereabouts::Coming } else { Whereabouts::Lost }
            }
        }
    }

    pub fn is_promised(&self, digest: Digest) -> bool {
        self.entries.get(&digest).is_some_and(Entry::is_promised)
    }

    /// The answer to an ask: the file in the store, a copy, or nothing as yet.
    pub fn arrived(&mut self, digest: Digest, file: Option<Content>) {
        let Some(entry) = self.entries.get_mut(&digest) else { return };
        match file {
            Some(Content { place: Place::Object, .. }) => {
                entry.promise.iter().for_each(|promise| _ = promise.set(true))
            }
            Some(copy) => entry.copy = Some(copy),
            None => {}
        }
        entry.asked = None;
        self.pursue(digest);
    }

    pub fn is_missing(&mut self, digest: Digest, worker: WorkerId) {
        self.entries.get_mut(&digest).into_iter().for_each(|entry| entry.forget(worker));
        self.pursue(digest);
    }

    /// Brings home what depends on a worker, and says whether it can go.
    pub fn evacuate(&mut self, worker: WorkerId) -> bool {
        let held = self.held.entry(worker).or_default();
        held.retain(|&digest| {
            let entry = self.entries.get_mut(&digest);
            let entry = entry.filter(|it| it.is_only_abroad() && it.holders.contains(&worker));
            let pursue = |entry: &mut Entry| {
                entry.is_wanted = true;
                entry.pursue(digest, &mut self.errands);
            };
            entry.map(pursue).is_some()
        });
        held.is_empty()
    }

    /// `is_present` says which workers are still in the run.
    pub fn lose(&mut self, worker: WorkerId, is_present: impl Fn(WorkerId) -> bool) {
        for digest in self.held.remove(&worker).unwrap_or_default() {
            let Some(entry) = self.entries.get_mut(&digest) else { continue };
            entry.holders.extend(self.copies.remove(&digest).unwrap_or_default());
            entry.holders.retain(|&holder| is_present(holder));
            entry
                .holders
                .iter()
                .for_each(|&it| _ = self.held.entry(it).or_default().insert(digest));
            entry.forget(worker);
            entry.pursue(digest, &mut self.errands);
        }
    }
}
