//! Divides what a filter prints among the activations of a request.

use crate::Context;
use crate::log::Log;
use anyhow::Result;
use levada_filter::protocol::{MARK_BYTES, read_mark};
use levada_model::record::Attempt;
use levada_model::{Activation, Key, StepId};
use std::collections::BTreeMap;

pub struct Prints<'a> {
    context: &'a Context,
    step: StepId,
    secrets: &'a [Vec<u8>],
    /// Never empty.
    activations: &'a [Activation],
    marked: BTreeMap<usize, Log<'a>>,
    /// What was printed since the last mark.
    current: Log<'a>,
    is_silent: bool,
    is_live: bool,
}

impl<'a> Prints<'a> {
    pub fn new(
        context: &'a Context,
        step: StepId,
        secrets: &'a [Vec<u8>],
        activations: &'a [Activation],
    ) -> Self {
        let current = Log::new(context, step, &activations[0].key, secrets);
        let marked = BTreeMap::new();
        Self {
            context,
            step,
            secrets,
            activations,
            marked,
            current,
            is_silent: true,
            is_live: true,
        }
    }

    pub fn push(&mut self, mut text: &[u8]) {
        loop {
            let mark =
                memchr::memchr_iter(0, text).find_map(|at| Some((at, read_mark(&text[at..])?)));
            let end = mark.map_or(text.len(), |(at, _)| at);
            self.current.push(&text[..end]);
            self.is_silent &= end == 0;
            let Some((_, call)) = mark else { return };
            // The calls of a stateful instance are one activation, so their marks mean nothing.
            if self.activations.len() > 1 {
                self.close(call);
            }
            text = &text[end + MARK_BYTES..];
        }
    }

    fn key(&self, call: usize) -> &'a Key {
        &self.activations[call.min(self.activations.len() - 1)].key
    }

    fn close(&mut self, call: usize) {
        let next = Log::new(self.context, self.step, self.key(call + 1), self.secrets);
        let log = std::mem::replace(&mut self.current, next);
        if !std::mem::replace(&mut self.is_silent, true) && call < self.activations.len() {
            match self.marked.get_mut(&call) {
                Some(earlier) => earlier.push(&log.text()),
                None => drop(self.marked.insert(call, log)),
            }
        }
    }

    /// Writes no live log, since no activation is running.
    pub fn stay_private(&mut self) {
        self.is_live = false;
    }

    pub fn tick(&mut self) -> Result<()> {
        if self.is_live { self.current.tick() } else { Ok(()) }
    }

    /// What was printed since the last mark.
    pub fn text(&self) -> Vec<u8> {
        self.current.text()
    }

    /// Gives each of the request's attempts its log. What is not marked goes to the last.
    pub fn finish(mut self, attempts: &mut [Attempt]) -> Result<()> {
        self.close(attempts.len().saturating_sub(1));
        for (call, log) in self.marked {
            if let Some(attempt) = attempts.get_mut(call) {
                attempt.log = log.finish()?;
            }
        }
        Ok(())
    }
}
