//! A Bloom filter of keys and of their leading parts. It is spelled out, since it is part of the
//! journal's format.

use levada_model::Key;

/// With four bits set for each, about one in 200 of those that are absent seems present.
const MARKS_PER_WORD: usize = 4;

/// The FNV-1a hash of a key, or of its leading parts with the slash that follows them.
#[derive(Clone, Copy)]
pub struct Mark(u64);

impl Mark {
    const EMPTY: Self = Self(0xcbf2_9ce4_8422_2325);

    fn with(self, byte: u8) -> Self {
        Self((self.0 ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3))
    }

    /// Its word among so many, and its bits there.
    fn place(self, words: usize) -> (usize, u64) {
        let mixed = (self.0 ^ self.0 >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = [8, 14, 20, 26].iter().fold(0, |bits, shift| bits | 1 << (mixed >> shift & 63));
        ((((mixed >> 32) * words as u64) >> 32) as usize, bits)
    }
}

pub fn mark_of(key: &Key) -> Mark {
    key.as_str().bytes().fold(Mark::EMPTY, Mark::with)
}

/// The one that all keys have that go on after these parts.
pub fn mark_under(prefix: &Key) -> Mark {
    mark_of(prefix).with(b'/')
}

pub fn each_mark(key: &Key, mut each: impl FnMut(Mark)) {
    let mut mark = Mark::EMPTY;
    for byte in key.as_str().bytes() {
        mark = mark.with(byte);
        if byte == b'/' {
            each(mark);
        }
    }
    each(mark);
}

pub fn of(marks: &[Mark]) -> Vec<u8> {
    let mut words = vec![0_u64; marks.len().div_ceil(MARKS_PER_WORD)];
    for mark in marks {
        let (word, bits) = mark.place(words.len());
        words[word] |= bits;
    }
    words.into_iter().flat_map(u64::to_le_bytes).collect()
}

pub fn may_have(sieve: &[u8], mark: Mark) -> bool {
    let words = sieve.as_chunks().0;
    let (word, bits) = mark.place(words.len());
    words.get(word).is_none_or(|word| u64::from_le_bytes(*word) & bits == bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_all_its_keys_and_seems_to_have_few_others() {
        let (key, mut marks) = (|number| Key::new(format!("s{number}/a")), Vec::new());
        (0..1000).for_each(|number| each_mark(&key(number), |mark| marks.push(mark)));
        let sieve = of(&marks);
        let has = |number: &u32| may_have(&sieve, mark_of(&key(*number)));
        assert_eq!((0..1000).filter(has).count(), 1000);
        assert!(may_have(&sieve, mark_under(&Key::new("s7"))));
        assert!((1000..21_000).filter(has).count() < 200);
    }
}
