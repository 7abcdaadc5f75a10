//! The digests of an input's files by their stamps, from earlier runs and from this one.

use indexmap::IndexMap;
use levada_journal::{Sighting, StampUpdate};
use levada_model::Digest;
use rustc_hash::FxBuildHasher;

#[derive(Default)]
pub struct Known {
    /// Each with whether this run has met it. A plain map would take twice the memory.
    digests: IndexMap<Sighting, (Digest, bool), FxBuildHasher>,
    met: usize,
    news: Vec<(Sighting, Digest)>,
}

impl Extend<(Sighting, Digest)> for Known {
    fn extend<I: IntoIterator<Item = (Sighting, Digest)>>(&mut self, stamps: I) {
        self.digests.extend(stamps.into_iter().map(|(it, digest)| (it, (digest, false))));
    }
}

impl Known {
    pub fn get(&self, sighting: &Sighting) -> Option<Digest> {
        self.digests.get(sighting).map(|&(digest, _)| digest)
    }

    pub fn learn(&mut self, sighting: Sighting, digest: Digest) {
        let before = self.digests.insert(sighting, (digest, true));
        self.met += usize::from(before.is_none_or(|(_, is_met)| !is_met));
        if before.is_none_or(|(known, _)| known != digest) {
            self.news.push((sighting, digest));
        }
    }

    /// At the end, the journal forgets files that are gone if they are many.
    pub fn news(&mut self, input: &str, at_end: bool) -> Option<StampUpdate> {
        let replace = at_end && self.digests.len() > self.met + self.met / 2 + 1000;
        let mut stamps = std::mem::take(&mut self.news);
        if replace {
            let met = self.digests.iter().filter(|(_, (_, is_met))| *is_met);
            stamps = met.map(|(&sighting, &(digest, _))| (sighting, digest)).collect();
        }
        (replace || !stamps.is_empty()).then(|| StampUpdate {
            input: input.into(),
            stamps,
            replace,
        })
    }
}
