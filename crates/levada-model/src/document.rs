//! Immutable bytes with a key and meta.

use crate::{CompactString, Content, Key, Meta, StreamId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub key: Key,
    pub meta: Meta,
    /// With its dot, or empty.
    pub extension: CompactString,
    pub content: Content,
    /// One of an input's `values`: a command receives the bytes in place of a path.
    pub is_value: bool,
    pub stream: StreamId,
    /// The round of a loop that made it; 0 outside loops.
    pub round: u32,
}

/// A longer suffix is no extension, and might not fit in a file's name.
pub const MOST_EXTENSION_BYTES: usize = 32;

/// Splits a file's name or path into the rest and its extension: the last suffix, or two if the
/// last names a compression.
pub fn split_extension(path: &str) -> (&str, &str) {
    let name_start = path.rfind('/').map_or(0, |slash| slash + 1);
    let last_dot = |end: usize| path[..end].rfind('.').filter(|&dot| dot > name_start);
    let Some(dot) = last_dot(path.len()) else { return (path, "") };
    let compressed =
        [".gz", ".bz2", ".xz", ".zst"].iter().any(|known| path[dot..].eq_ignore_ascii_case(known));
    path.split_at(if compressed { last_dot(dot).unwrap_or(dot) } else { dot })
}

#[cfg(test)]
mod tests {
    #[test]
    fn extensions() {
        for (rest, extension) in
            [("a.b", ".png"), ("r", ".fq.gz"), ("r", ".gz"), ("d.e/.hidden", ""), ("d.e/f", "")]
        {
            assert_eq!(super::split_extension(&format!("{rest}{extension}")), (rest, extension));
        }
    }
}
