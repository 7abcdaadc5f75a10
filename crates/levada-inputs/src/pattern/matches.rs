//! A list of matches that takes about 60 bytes for each, a fifth of what they take as values.

use super::Match;
use anyhow::Result;
use levada_model::Key;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

#[derive(Default)]
pub struct Matches {
    /// Each with where the rest of its match starts in `bytes`.
    keys: Vec<(Key, usize)>,
    bytes: Vec<u8>,
    /// Other paths leave out the start that they share with it.
    first_path: Vec<u8>,
}

impl Matches {
    pub fn pack(matches: impl IntoIterator<Item = Match>) -> Result<Self> {
        let mut packed = Self::default();
        matches.into_iter().try_for_each(|found| packed.push(found))?;
        Ok(packed)
    }

    pub(super) fn push(&mut self, found: Match) -> Result<()> {
        let Match { key, meta, extension, path, is_directory } = found;
        let path = path.as_os_str().as_encoded_bytes();
        if self.keys.is_empty() {
            self.first_path = path.to_owned();
        }
        let shared = path.iter().zip(&self.first_path).take_while(|(a, b)| a == b).count();
        self.keys.push((key, self.bytes.len()));
        let rest = (meta, extension, shared, &path[shared..], is_directory);
        self.bytes = postcard::to_extend(&rest, std::mem::take(&mut self.bytes))?;
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn get(&self, position: usize) -> Result<Match> {
        let (key, start) = &self.keys[position];
        let (meta, extension, shared, own, is_directory): (_, _, usize, &[u8], _) =
            postcard::from_bytes(&self.bytes[*start..])?;
        let path = OsString::from_vec([&self.first_path[..shared], own].concat()).into();
        Ok(Match { key: key.clone(), meta, extension, path, is_directory })
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<Match>> {
        (0..self.len()).map(|position| self.get(position))
    }

    /// Puts them in key order, and gives the first that share a key, if any do.
    pub(super) fn sort(&mut self) -> Result<Vec<Match>> {
        self.keys.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let Some(first) = self.keys.array_windows().position(|[a, b]| a.0 == b.0) else {
            return Ok(Vec::new());
        };
        let is_same = |at: &usize| self.keys[*at].0 == self.keys[first].0;
        (first..self.len()).take_while(is_same).map(|at| self.get(at)).collect()
    }
}
