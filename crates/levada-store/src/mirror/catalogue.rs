//! What a backing holds, learnt with few requests.

use crate::Backing;
use crate::layout::Layout;
use crate::pack::{self, Stretches};
use anyhow::Result;
use levada_model::{Digest, PackId};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// After so many single questions, everything is listed.
const QUESTIONS_BEFORE_LISTING: u32 = 8;
/// A missing pack is asked about once in this time, however many documents it had.
const ABSENCE_HOLDS: Duration = Duration::from_secs(2);
/// Most compacted packs have their whole table within this.
const TABLE_BYTES: u64 = 16 << 10;

pub struct Catalogue(Mutex<Known>);

struct Known {
    backing: Arc<dyn Backing>,
    sizes: HashMap<String, u64>,
    packs: HashMap<PackId, Result<Stretches, Instant>>,
    questions: u32,
    has_failed: bool,
}

impl Catalogue {
    pub fn new(backing: Arc<dyn Backing>) -> Self {
        let (sizes, packs) = Default::default();
        Self(Mutex::new(Known { backing, sizes, packs, questions: 0, has_failed: false }))
    }

    pub fn has_object(&self, object: Digest, size: u64) -> bool {
        self.ask(|known| Ok(known.size(&Layout::object_name(object))? == Some(size)))
    }

    pub fn has_stretch(&self, pack: PackId, offset: u64, size: u64) -> bool {
        self.ask(|known| {
            let is_known = known.packs.get(&pack).is_some_and(|found| match found {
                Ok(_) => true,
                Err(missed) => missed.elapsed() < ABSENCE_HOLDS,
            });
            if !is_known {
                let found = known.stretches(pack)?.ok_or_else(Instant::now);
                known.packs.insert(pack, found);
            }
            Ok(known.packs[&pack].as_ref().is_ok_and(|stretches| stretches.has(offset, size)))
        })
    }

    /// A backing that cannot be asked has lost nothing: whoever reads from it reports the fault.
    fn ask(&self, question: impl FnOnce(&mut Known) -> Result<bool>) -> bool {
        let mut known = self.0.lock();
        known.has_failed
            || question(&mut known).unwrap_or_else(|_| {
                known.has_failed = true;
                true
            })
    }
}

impl Known {
    fn size(&mut self, name: &str) -> Result<Option<u64>> {
        if !self.sizes.contains_key(name) {
            self.questions = self.questions.saturating_add(1);
            let found = match self.questions {
                QUESTIONS_BEFORE_LISTING => self.backing.list("")?,
                _ => Vec::from_iter(self.backing.find(name)?),
            };
            self.sizes.extend(found.into_iter().map(|file| (file.name, file.size)));
        }
        Ok(self.sizes.get(name).copied())
    }

    fn stretches(&mut self, pack: PackId) -> Result<Option<Stretches>> {
        let (whole, compacted) = (Layout::pack_name(pack), Layout::compacted_pack_name(pack));
        if !self.sizes.contains_key(&compacted)
            && let Some(size) = self.size(&whole)?
        {
            return Ok(Some(Stretches::whole(size)));
        }
        let Some(size) = self.size(&compacted)? else { return Ok(None) };
        let read = |length: u64| self.backing.read(&compacted, 0..length.min(size));
        let mut head = read(TABLE_BYTES)?.unwrap_or_default();
        if pack::table_size(&head) > TABLE_BYTES {
            head = read(pack::table_size(&head))?.unwrap_or_default();
        }
        Ok(pack::read_table(&mut &head[..], size.max(head.len() as u64)).ok())
    }
}
