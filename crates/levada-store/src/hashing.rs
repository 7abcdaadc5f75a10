//! The digests of files of any size, in bounded memory.

use blake3::hazmat::{self, ChainingValue, HasherExt, Mode};
use levada_model::Digest;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};

/// A larger file is hashed by several threads. As a power of two, each piece is a subtree of BLAKE3's.
const PIECE_BYTES: u64 = 64 << 20;
/// More than these would only wait for the disk.
const MOST_THREADS: usize = 8;
/// Small enough to stay in the processor's cache between reading, hashing and writing.
pub const BUFFER_BYTES: usize = 256 << 10;

/// The file's digest, and how many bytes it had.
pub fn hash(file: &File) -> io::Result<(Digest, u64)> {
    hash_sized(file, file.metadata()?.len())
}

/// The same, where its size has just been looked up.
pub fn hash_sized(file: &File, size: u64) -> io::Result<(Digest, u64)> {
    hash_in_pieces(file, size, PIECE_BYTES)
}

fn hash_in_pieces(file: &File, size: u64, piece_bytes: u64) -> io::Result<(Digest, u64)> {
    let pieces = size.div_ceil(piece_bytes);
    if pieces < 2 {
        let mut hasher = blake3::Hasher::new();
        hasher.update_reader(Onwards { file, offset: 0 })?;
        return Ok((hasher.finalize().into(), hasher.count()));
    }
    let taken = AtomicU64::new(0);
    let work = || {
        let mut done = Vec::new();
        // From the end: of a file that is larger than the page cache, that is where its writer left
        // off, and the start is what its next reader wants.
        while let Some(number) = pieces.checked_sub(1 + taken.fetch_add(1, Ordering::Relaxed)) {
            let start = number * piece_bytes;
            let mut hasher = blake3::Hasher::new();
            let piece = Onwards { file, offset: start }.take(piece_bytes);
            hasher.set_input_offset(start).update_reader(piece)?;
            // The file has become shorter, so it is read again below.
            if hasher.count() == 0 {
                break;
            }
            done.push((start, hasher.count(), hasher.finalize_non_root()));
        }
        io::Result::Ok(done)
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
    let mut done = std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().name("hash".into()).spawn_scoped(scope, work);
        let others = Vec::from_iter((1..pieces.min(threads as u64)).flat_map(start));
        let mut done = work()?;
        for other in others {
            done.extend(other.join().map_err(|_| io::Error::other("a hashing thread panicked"))??);
        }
        io::Result::Ok(done)
    })?;
    if done.len() as u64 != pieces {
        return hash_in_pieces(file, 0, piece_bytes);
    }
    done.sort_unstable_by_key(|(start, ..)| *start);
    let (left, right) = halves(&Vec::from_iter(done.iter().map(|(.., value)| *value)));
    let root = hazmat::merge_subtrees_root(&left, &right, Mode::Hash);
    Ok((root.into(), done.iter().map(|(_, length, _)| length).sum()))
}

/// Reads without the file's own position, which threads would share.
struct Onwards<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Onwards<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&length| self.offset += length as u64)
    }
}

/// The two children of the tree over these pieces, of which there are at least two.
fn halves(pieces: &[ChainingValue]) -> (ChainingValue, ChainingValue) {
    let subtree = |pieces: &[ChainingValue]| match pieces {
        [only] => *only,
        _ => {
            let (left, right) = halves(pieces);
            hazmat::merge_subtrees_non_root(&left, &right, Mode::Hash)
        }
    };
    let (left, right) = pieces.split_at(pieces.len().next_power_of_two() / 2);
    (subtree(left), subtree(right))
}

/// Returns the digest of the bytes that it copied.
pub fn copy(source: &File, target: &mut impl Write) -> io::Result<Digest> {
    let mut both = Hashed { target, hasher: blake3::Hasher::new() };
    io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, source), &mut both)?;
    Ok(both.hasher.finalize().into())
}

struct Hashed<W> {
    target: W,
    hasher: blake3::Hasher,
}

impl<W: Write> Write for Hashed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.target.write_all(bytes)?;
        self.hasher.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.target.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PIECE: u64 = 2048;

    fn file_of(size: u64) -> io::Result<(tempfile::NamedTempFile, Digest)> {
        let bytes = Vec::from_iter((0..size).map(|at| (at * at / 7) as u8));
        let mut file = tempfile::NamedTempFile::new()?;
        file.write_all(&bytes)?;
        Ok((file, Digest::of(&bytes)))
    }

    #[test]
    fn pieces_give_the_digest_of_the_whole() -> io::Result<()> {
        for size in (1..20).flat_map(|n| [n * PIECE - 1, n * PIECE, n * PIECE + 1]) {
            let (file, digest) = file_of(size)?;
            assert_eq!(hash_in_pieces(file.as_file(), size, PIECE)?, (digest, size));
        }
        Ok(())
    }

    #[test]
    fn a_file_that_is_shorter_than_expected_shows_its_size() -> io::Result<()> {
        for size in [0, 1, PIECE, 3 * PIECE + 5, 4 * PIECE + 5] {
            let (file, digest) = file_of(size)?;
            assert_eq!(hash_in_pieces(file.as_file(), 5 * PIECE, PIECE)?, (digest, size));
        }
        Ok(())
    }
}
