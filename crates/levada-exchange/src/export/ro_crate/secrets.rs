//! Finding the values of a workflow's secrets in what would be exported.

use anyhow::Result;
use levada_model::Plan;
use memchr::memmem;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

/// A shorter value would be found in any text.
const SHORTEST: usize = 4;
const WINDOW_BYTES: usize = 1 << 20;

/// Their values are never recorded, so these are today's.
pub struct Secrets(BTreeSet<Vec<u8>>);

impl Secrets {
    pub fn of(plan: &Plan) -> Self {
        let names = plan.steps.iter().flat_map(|step| &step.settings.secrets);
        let values = names.filter_map(std::env::var_os);
        let values = values.map(|value| value.as_encoded_bytes().trim_ascii().to_vec());
        Self(values.filter(|value| value.len() >= SHORTEST).collect())
    }

    pub fn are_none(&self) -> bool {
        self.0.is_empty()
    }

    pub fn are_in(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|secret| memmem::find(bytes, secret).is_some())
    }

    pub fn are_in_file(&self, file: &Path) -> Result<bool> {
        self.are_written(|out| Ok(std::io::copy(&mut fs_err::File::open(file)?, out).map(drop)?))
    }

    /// `write` is not called if there are no secrets.
    pub fn are_written(&self, write: impl FnOnce(&mut Search) -> Result<()>) -> Result<bool> {
        let Some(longest) = self.0.iter().map(Vec::len).max() else { return Ok(false) };
        let mut search = Search { secrets: self, longest, window: Vec::new(), has_found: false };
        write(&mut search)?;
        Ok(search.has_found)
    }
}

pub struct Search<'a> {
    secrets: &'a Secrets,
    longest: usize,
    window: Vec<u8>,
    has_found: bool,
}

impl Write for Search<'_> {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        let piece = &bytes[..bytes.len().min(WINDOW_BYTES)];
        self.window.extend_from_slice(piece);
        self.has_found = self.has_found || self.secrets.are_in(&self.window);
        self.window.drain(..self.window.len().saturating_sub(self.longest));
        Ok(piece.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
