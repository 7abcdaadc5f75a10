//! What happened under one seed: hashed, counted, and printed if asked.

use crate::random::mix_text;
use std::collections::BTreeMap;
use std::fmt::Arguments;

#[derive(Debug, Default, PartialEq)]
pub struct Trace {
    /// Of every line.
    pub hash: u64,
    /// How often each kind of thing happened.
    pub counts: BTreeMap<&'static str, u64>,
    verbose: bool,
}

impl Trace {
    pub(crate) fn new(verbose: bool) -> Self {
        Self { verbose, ..Self::default() }
    }

    pub(crate) fn note(&mut self, kind: &'static str, detail: Arguments) {
        let detail = detail.to_string();
        self.hash = mix_text(self.hash, &detail);
        *self.counts.entry(kind).or_default() += 1;
        if self.verbose {
            println!("{kind}: {detail}");
        }
    }
}
