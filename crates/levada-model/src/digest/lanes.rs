//! Hashing many short texts side by side.
//!
//! BLAKE3 fills its vector lanes with the 1 KiB chunks of one text, so a short text leaves most of
//! them idle. Here each lane has a chunk of another text. The digests are the usual ones.

use super::Digest;
use blake3::platform::{Platform, le_bytes_from_words_32, words_from_le_bytes_32};
use blake3::{BLOCK_LEN, CHUNK_LEN, IncrementCounter};

/// A longer text fills the lanes by itself.
const MOST_CHUNKS: usize = 16;
const CHUNK_BLOCKS: usize = CHUNK_LEN / BLOCK_LEN;

// From the specification of BLAKE3.
const IV: [u32; 8] = [
    0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19,
];
const CHUNK_START: u8 = 1;
const CHUNK_END: u8 = 2;
const PARENT: u8 = 4;
const ROOT: u8 = 8;

type Value = [u8; 32];

/// A text's hash tree, as far as it is still to be merged: so many values from `first` on.
struct Tree {
    first: usize,
    width: usize,
}

/// Some blocks to hash, and where the value goes.
type Piece<'a> = (&'a [u8], usize);

pub fn digests(texts: &[&[u8]]) -> Vec<Digest> {
    let platform = Platform::detect();
    let mut count = 0;
    let mut trees = Vec::from_iter(texts.iter().map(|text| {
        let width = if takes_lanes(text) { text.len().div_ceil(CHUNK_LEN) } else { 1 };
        count += width;
        Tree { first: count - width, width }
    }));
    let mut values = vec![le_bytes_from_words_32(&IV); count];
    let short = texts.iter().zip(&trees).filter(|(text, _)| takes_lanes(text));
    for number in 0..trees.iter().map(|tree| tree.width).max().unwrap_or(0) {
        hash_chunks(platform, short.clone(), number, &mut values);
    }
    while trees.iter().any(|tree| tree.width > 1) {
        merge_pairs(platform, &mut trees, &mut values);
    }
    let digest = |(text, tree): (&&[u8], &Tree)| match takes_lanes(text) {
        true => Digest(values[tree.first]),
        false => Digest::of(text),
    };
    texts.iter().zip(&trees).map(digest).collect()
}

fn takes_lanes(text: &[u8]) -> bool {
    (1..=MOST_CHUNKS * CHUNK_LEN).contains(&text.len())
}

/// Hashes the chunk with this number, of each text that has one. Lanes take only whole blocks, and
/// the same number each, so a text's last block is hashed alone.
fn hash_chunks<'a>(
    platform: Platform,
    texts: impl Iterator<Item = (&'a &'a [u8], &'a Tree)>,
    number: usize,
    values: &mut [Value],
) {
    let mut by_blocks: [Vec<Piece>; CHUNK_BLOCKS + 1] = Default::default();
    let mut last_blocks = Vec::new();
    for (text, tree) in texts.filter(|(_, tree)| number < tree.width) {
        let (rest, place) = (&text[number * CHUNK_LEN..], tree.first + number);
        let blocks = ((rest.len() - 1) / BLOCK_LEN).min(CHUNK_BLOCKS);
        if blocks > 0 {
            by_blocks[blocks].push((rest, place));
        }
        if blocks < CHUNK_BLOCKS {
            let start = if blocks == 0 { CHUNK_START } else { 0 };
            let root = if tree.width == 1 { ROOT } else { 0 };
            last_blocks.push((&rest[blocks * BLOCK_LEN..], place, start | CHUNK_END | root));
        }
    }
    let counter = number as u64;
    macro_rules! hash {
        ($($blocks:literal)*) => {$(
            let flags = (CHUNK_START, if $blocks == CHUNK_BLOCKS { CHUNK_END } else { 0 });
            side_by_side::<{ $blocks * BLOCK_LEN }>(platform, &by_blocks[$blocks], counter, flags, values);
        )*};
    }
    hash!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    for (bytes, place, flags) in last_blocks {
        let (mut block, mut value) = ([0; BLOCK_LEN], words_from_le_bytes_32(&values[place]));
        block[..bytes.len()].copy_from_slice(bytes);
        platform.compress_in_place(&mut value, &block, bytes.len() as u8, counter, flags);
        values[place] = le_bytes_from_words_32(&value);
    }
}

/// Goes up one level in each tree. An odd value at the end goes up as it is.
fn merge_pairs(platform: Platform, trees: &mut [Tree], values: &mut [Value]) {
    let below = values.to_vec();
    let (mut roots, mut others) = (Vec::new(), Vec::new());
    for tree in trees.iter_mut().filter(|tree| tree.width > 1) {
        let parents = if tree.width == 2 { &mut roots } else { &mut others };
        for (pair, place) in below[tree.first..][..tree.width].chunks(2).zip(tree.first..) {
            match pair {
                [odd] => values[place] = *odd,
                _ => parents.push((pair.as_flattened(), place)),
            }
        }
        tree.width = tree.width.div_ceil(2);
    }
    side_by_side::<BLOCK_LEN>(platform, &roots, 0, (PARENT | ROOT, 0), values);
    side_by_side::<BLOCK_LEN>(platform, &others, 0, (PARENT, 0), values);
}

/// Hashes the first `N` bytes of each piece. The flags are those of the first and the last block.
fn side_by_side<const N: usize>(
    platform: Platform,
    pieces: &[Piece],
    counter: u64,
    (start, end): (u8, u8),
    values: &mut [Value],
) {
    let inputs = Vec::from_iter(pieces.iter().map(|(bytes, _)| &bytes.as_chunks::<N>().0[0]));
    let mut made = vec![Value::default(); inputs.len()];
    let out = made.as_flattened_mut();
    platform.hash_many(&inputs, &IV, counter, IncrementCounter::No, 0, start, end, out);
    pieces.iter().zip(made).for_each(|((_, place), value)| values[*place] = value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_are_the_usual_ones_at_every_length_and_in_any_company() {
        let mut bytes = vec![0; (MOST_CHUNKS + 2) * CHUNK_LEN];
        blake3::Hasher::new().finalize_xof().fill(&mut bytes);
        let edges = (3..=MOST_CHUNKS).map(|chunks| chunks * CHUNK_LEN);
        let lengths = (0..2200).chain(edges.flat_map(|edge| [edge - 1, edge, edge + 1, edge + 65]));
        let texts = Vec::from_iter(lengths.map(|length| &bytes[length % 97..][..length]));
        for company in [1, 3, 37, texts.len()] {
            for texts in texts.chunks(company) {
                let usual = Vec::from_iter(texts.iter().map(|text| Digest::of(text)));
                assert_eq!(digests(texts), usual);
            }
        }
    }
}
