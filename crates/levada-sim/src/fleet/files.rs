//! Which workers hold the large files of a run.

use crate::home::Home;
use levada_model::fleet::WorkerId;
use levada_model::{Content, Digest, Place};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

#[derive(Default)]
pub struct Files(FxHashMap<Digest, File>);

#[derive(Default)]
struct File {
    size: u64,
    holders: BTreeSet<WorkerId>,
    is_kept: bool,
    holds: Vec<Weak<()>>,
    /// It is not kept, but was fetched from a worker that left.
    is_rescued: bool,
}

impl File {
    fn is_held(&self) -> bool {
        self.holds.iter().any(|hold| hold.strong_count() > 0)
    }

    /// Or else the workers have deleted it.
    fn is_wanted(&self) -> bool {
        self.is_kept || self.is_held()
    }
}

impl Files {
    pub fn add(&mut self, content: &Content, holder: WorkerId) {
        let file = self.0.entry(content.digest).or_default();
        if !file.is_wanted() {
            *file = File { size: content.size, ..File::default() };
        }
        file.holders.insert(holder);
        match &content.place {
            Place::Passing { hold, .. } => {
                file.holds.extend(hold.get().as_ref().map(Arc::downgrade))
            }
            _ => file.is_kept = true,
        }
    }

    pub fn copy(&mut self, digest: Digest, to: WorkerId) {
        self.0.get_mut(&digest).into_iter().for_each(|file| _ = file.holders.insert(to));
    }

    pub fn holders(&self, digest: Digest) -> impl Iterator<Item = WorkerId> {
        self.0.get(&digest).into_iter().flat_map(|file| file.holders.iter().copied())
    }

    pub fn is_home(&self, digest: Digest, home: &Home) -> bool {
        home.objects.contains(&digest) || self.0.get(&digest).is_some_and(|file| file.is_rescued)
    }

    /// Whether it is on its way to the store.
    pub fn is_awaited(&self, digest: Digest, home: &Home) -> bool {
        self.0.get(&digest).is_some_and(|file| file.is_kept) && !home.objects.contains(&digest)
    }

    pub fn unkept_on(&self, worker: WorkerId) -> Vec<Content> {
        let own =
            self.0.iter().filter(|(_, file)| file.holders.contains(&worker) && file.is_held());
        let content = |(&digest, file): (_, &File)| Content {
            digest,
            size: file.size,
            executable: false,
            place: Place::Lost,
        };
        own.map(content).collect()
    }

    pub fn bring_home(&mut self, worker: WorkerId, home: &mut Home) {
        for (&digest, file) in &mut self.0 {
            if file.holders.remove(&worker) {
                file.is_rescued = true;
                home.objects.extend(file.is_kept.then_some(digest));
            }
        }
    }

    /// Returns what only this worker held, and whether some of it was to be kept.
    pub fn lose(&mut self, worker: WorkerId, home: &Home) -> (Vec<Digest>, bool) {
        let is_gone = |digest: &Digest, file: &mut File| {
            file.holders.remove(&worker);
            file.holders.is_empty() && !file.is_rescued && !home.objects.contains(digest)
        };
        let lost: Vec<_> =
            self.0.extract_if(is_gone).filter(|(_, file)| file.is_wanted()).collect();
        (lost.iter().map(|(digest, _)| *digest).collect(), lost.iter().any(|(_, it)| it.is_kept))
    }
}
