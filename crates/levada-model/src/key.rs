//! A document's name within its stream.

use compact_str::{CompactString, format_compact};
use serde::{Deserialize, Serialize};
use std::cmp::Ordering;
use std::fmt::{self, Write};

/// Parts joined by `/`. Orders as people do: `s2` before `s10`, with ties going by bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(CompactString);

impl Key {
    /// The longest key that is accepted, in bytes.
    pub const MAX_BYTES: usize = 1024;

    pub fn new(text: impl Into<CompactString>) -> Self {
        Self(text.into())
    }

    pub fn number(number: u64) -> Self {
        Self(compact_str::ToCompactString::to_compact_string(&number))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `self/other`, where the empty key has no parts.
    pub fn join(&self, other: &Key) -> Key {
        match (self.is_empty(), other.is_empty()) {
            (_, true) => self.clone(),
            (true, _) => other.clone(),
            _ => Self(format_compact!("{self}/{other}")),
        }
    }

    /// The parts after `prefix`, if this key starts with all the parts of it.
    pub fn after(&self, prefix: &Key) -> Option<Key> {
        match self.0.strip_prefix(prefix.as_str())? {
            rest if prefix.is_empty() || rest.is_empty() => Some(Key::new(rest)),
            rest => rest.strip_prefix('/').map(Key::new),
        }
    }

    /// This key, then ever fewer of its leading parts, down to the empty key.
    pub fn prefixes(&self) -> impl Iterator<Item = Key> {
        std::iter::successors(Some(self.clone()), |key| {
            (!key.is_empty()).then(|| Key::new(key.0.rsplit_once('/').map_or("", |(head, _)| head)))
        })
    }

    /// A relative path for this key and extension that stays inside its folder, fits on one line
    /// and differs for different keys. `stand_in` names the empty key.
    pub fn to_path(&self, stand_in: &str, extension: &str) -> String {
        let name = if self.is_empty() { stand_in } else { self.as_str() };
        let mut path = String::with_capacity(name.len() + extension.len());
        for part in name.split('/') {
            if !path.is_empty() {
                path.push('/');
            }
            push_path_part(&mut path, part);
        }
        path + extension
    }

    /// `template` with `{key}` and `{ext}` replaced. The extension brings its own dot.
    pub fn fill(&self, template: &str, stand_in: &str, extension: &str) -> String {
        let template = template.replace(".{ext}", "{ext}");
        let pieces = template.split("{key}").map(|text| text.replace("{ext}", extension));
        pieces.collect::<Vec<_>>().join(&self.to_path(stand_in, ""))
    }
}

/// Leaves room for an extension within the 255 bytes that file systems allow a name.
const MAX_PART_BYTES: usize = 220;

fn push_path_part(path: &mut String, part: &str) {
    let start = path.len();
    if part.is_empty() {
        path.push_str("%2F");
    }
    let only_dots = matches!(part, "." | "..");
    for (at, c) in part.char_indices() {
        let looks_escaped = c == '%'
            && part.get(at + 1..at + 3).is_some_and(|s| s.bytes().all(|b| b.is_ascii_hexdigit()));
        if only_dots || looks_escaped || c.is_ascii_control() {
            let _ = write!(path, "%{:02X}", c as u32);
        } else {
            path.push(c);
        }
    }
    if path.len() - start > MAX_PART_BYTES {
        path.truncate(path.floor_char_boundary(start + MAX_PART_BYTES - 33));
        let _ = write!(path, "%{:.32}", crate::Digest::of(part.as_bytes()));
    }
}

impl Ord for Key {
    fn cmp(&self, other: &Self) -> Ordering {
        let (a, b) = (self.0.as_bytes(), other.0.as_bytes());
        // What they share decides nothing, unless it ends within a number.
        let shared = a.iter().zip(b).take_while(|(x, y)| x == y).count();
        let start =
            a[..shared].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
        natural_order(&a[start..], &b[start..]).then_with(|| a.cmp(b))
    }
}

impl PartialOrd for Key {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

fn natural_order(mut a: &[u8], mut b: &[u8]) -> Ordering {
    while let (Some(&x), Some(&y)) = (a.first(), b.first()) {
        let order = if x.is_ascii_digit() && y.is_ascii_digit() {
            let (x, y) = (take_number(&mut a), take_number(&mut b));
            x.len().cmp(&y.len()).then_with(|| x.iter().cmp(y))
        } else {
            (a, b) = (&a[1..], &b[1..]);
            // A part ends before any character that could continue it.
            (x != b'/', x).cmp(&(y != b'/', y))
        };
        if order.is_ne() {
            return order;
        }
    }
    a.len().cmp(&b.len())
}

/// Takes the leading digits, and returns them without leading zeros.
fn take_number<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let (digits, rest) = text.split_at(text.iter().take_while(|b| b.is_ascii_digit()).count());
    *text = rest;
    &digits[digits.iter().take_while(|&&b| b == b'0').count()..]
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn digits_compare_as_numbers() {
        let sorted = ["", "08", "8", "9", "s2", "s2/1", "s2-b", "s10"].map(Key::new);
        assert!(sorted.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn prefixes_go_by_whole_parts() {
        assert_eq!(Key::new("a/b").after(&Key::new("a")), Some(Key::new("b")));
        assert_eq!(Key::new("ab").after(&Key::new("a")), None);
        assert!(Key::new("a/b").prefixes().eq(["a/b", "a", ""].map(Key::new)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn order_is_total(texts in prop::collection::vec("[01a/.-]{0,5}", 0..30)) {
            let mut keys: Vec<_> = texts.into_iter().map(Key::new).collect();
            keys.sort();
            for (i, a) in keys.iter().enumerate() {
                prop_assert!(keys[i..].iter().all(|b| a <= b));
            }
        }

        #[test]
        fn paths_stay_inside_and_apart(texts in prop::collection::hash_set("[./%2EF\n]{1,4}", 0..40)) {
            let paths: std::collections::HashSet<_> =
                texts.iter().map(|text| Key::new(text).to_path("x", "")).collect();
            prop_assert_eq!(paths.len(), texts.len());
            for path in paths {
                prop_assert!(path.split('/').all(|part| !matches!(part, "" | "." | "..")));
                prop_assert!(!path.contains('\n'));
            }
        }
    }
}
