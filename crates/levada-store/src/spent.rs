//! What a run has stored and will not read again. Its pages in the system's cache can then serve
//! the next documents, where otherwise a long run would push everything else out of memory.

use crate::layout::Layout;
use levada_model::{Content, Digest, PackId, Place};
use std::collections::BTreeMap;
use std::fs::File;

const STRETCH_BYTES: u64 = 16 << 20;
/// Not all of a stretch is documents that some step takes.
const ENOUGH_BYTES: u64 = STRETCH_BYTES / 16 * 15;

/// A pack, and where in it a stretch starts.
type Stretch = (PackId, u64);

#[derive(Default)]
pub struct Spent {
    objects: Vec<Digest>,
    bytes: BTreeMap<Stretch, u64>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Forgettable {
    objects: Vec<Digest>,
    stretches: Vec<Stretch>,
}

impl Spent {
    /// The run's first pack stays, since a run with a changed step is likely to follow a small one.
    pub fn note(&mut self, file: &Content, first_pack: PackId) {
        match file.place {
            Place::Object => self.objects.push(file.digest),
            Place::Packed { pack, offset } if pack > first_pack => {
                *self.bytes.entry((pack, offset - offset % STRETCH_BYTES)).or_default() += file.size
            }
            _ => {}
        }
    }

    /// Only pages that are synced can be forgotten, and stretches are synced only on request.
    pub fn take(&mut self, with_stretches: bool) -> Forgettable {
        let spent = self.bytes.extract_if(.., |_, bytes| with_stretches && *bytes >= ENOUGH_BYTES);
        let stretches = spent.map(|(stretch, _)| stretch).collect();
        Forgettable { objects: std::mem::take(&mut self.objects), stretches }
    }
}

impl Forgettable {
    pub fn forget(self, layout: &Layout) {
        for file in self.objects.into_iter().flat_map(|object| File::open(layout.object(object))) {
            levada_sys::forget_pages(&file, None);
        }
        for (pack, start) in self.stretches {
            if let Ok(file) = File::open(layout.pack(pack)) {
                levada_sys::forget_pages(&file, Some(start..start + STRETCH_BYTES));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stretch_is_forgotten_once_nearly_all_of_it_is_spent() {
        let mut spent = Spent::default();
        for (pack, mebibytes) in [(1, 0..16), (2, 0..8), (2, 16..32)] {
            for offset in mebibytes.map(|at: u64| at << 20) {
                let place = Place::Packed { pack: PackId(pack), offset };
                spent.note(&Content { size: 1 << 20, ..Content::at(b"", place) }, PackId(1));
            }
        }
        assert_eq!(spent.take(false), Forgettable::default());
        assert_eq!(spent.take(true).stretches, [(PackId(2), 16 << 20)]);
        assert_eq!(spent.take(true), Forgettable::default());
    }
}
