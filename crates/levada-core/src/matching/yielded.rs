//! The keys of a node's outputs, as far as two of them could be the same.
//!
//! Firings' keys differ, so a key that is simply inherited can only meet one that was extended,
//! which has several parts. Most steps never extend a key, and then nothing is compared.

use levada_model::packing::{Packable, Packer, Pile, Room, Unpacker};
use levada_model::{Digest, Document, Key, StreamId};
use rustc_hash::FxHashSet;

/// Among a billion keys, the odds that two share 96 bits of their digests are below one in 10^11.
type Mark = [u8; 12];

pub struct YieldedKeys {
    /// Those that were inherited before any was extended.
    uncompared: Option<Pile<Yielded>>,
    marks: FxHashSet<Mark>,
}

struct Yielded(StreamId, Key);

impl YieldedKeys {
    /// Crossing extends keys too: `a/b` with `c` meets `a` with `b/c`.
    pub fn new(room: &Room, is_crossed: bool) -> Self {
        let uncompared = (!is_crossed).then(|| Pile::new(room.clone()));
        Self { uncompared, marks: FxHashSet::default() }
    }

    /// Says whether no other output has had this key.
    pub fn claim(&mut self, output: &Document, inherited: bool) -> bool {
        if inherited && !output.key.as_str().contains('/') {
            return true;
        }
        if let (true, Some(uncompared)) = (inherited, &mut self.uncompared) {
            uncompared.push(Yielded(output.stream, output.key.clone()));
            return true;
        }
        if let Some(earlier) = self.uncompared.take() {
            self.marks.extend(earlier.into_iter().map(|Yielded(stream, key)| mark(stream, &key)));
        }
        self.marks.insert(mark(output.stream, &output.key))
    }
}

fn mark(stream: StreamId, key: &Key) -> Mark {
    let (digest, stream) = (Digest::of(key.as_str().as_bytes()), stream.0.to_le_bytes());
    std::array::from_fn(|at| digest.0[at] ^ stream.get(at).unwrap_or(&0))
}

impl Packable for Yielded {
    fn pack(&self, packer: &mut Packer) {
        packer.put(&(self.0, &self.1));
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        Self(unpacker.take(), unpacker.take())
    }
}
