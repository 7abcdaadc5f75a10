//! The calls of a stateful filter, sorted into one instance for each value of `by`.

use super::Firing;
use super::gather::{Lacking, group_key};
use crate::ledger::Ledger;
use crate::token::Gap;
use levada_model::{Activation, GroupBy, Key, Meta};
use std::collections::BTreeMap;

pub struct Instances {
    by: Option<GroupBy>,
    instances: BTreeMap<Key, Instance>,
    unplaced: Lacking,
    /// All calls are in, and the instances are being handed out.
    sealed: bool,
}

#[derive(Default)]
struct Instance {
    calls: Vec<Activation>,
    lacking: Lacking,
}

impl Instances {
    pub fn new(by: Option<GroupBy>) -> Self {
        let only = by.is_none().then(Default::default);
        Self {
            by,
            instances: only.into_iter().collect(),
            unplaced: Lacking::default(),
            sealed: false,
        }
    }

    fn instance(&mut self, meta: &Meta) -> Result<&mut Instance, String> {
        let key = self.by.as_ref().map_or(Ok(Key::default()), |by| group_key(by, meta))?;
        Ok(self.instances.entry(key).or_default())
    }

    pub fn feed(&mut self, call: Activation) -> Result<(), (Box<Activation>, String)> {
        match self.instance(&call.meta) {
            Ok(instance) => instance.calls.push(call),
            Err(why) => return Err((Box::new(call), why)),
        }
        Ok(())
    }

    /// A call will not be made. An instance is a gather: a failure among its calls blocks it.
    pub fn lack(&mut self, meta: &Meta, gap: &Gap) {
        if !self.sealed {
            match self.instance(meta) {
                Ok(instance) => instance.lacking.add(gap),
                Err(_) => self.unplaced.add(gap),
            }
        }
    }

    /// `blank` has the key and meta of the frame.
    pub fn next_firing(&mut self, blank: Activation, ledger: &Ledger) -> Option<Firing> {
        self.sealed = true;
        let (key, Instance { mut calls, mut lacking }) = self.instances.pop_first()?;
        lacking.share(&self.unplaced);
        let nothing_to_do = lacking.gap().filter(|_| calls.is_empty() && self.by.is_some());
        calls.sort_by(|a, b| a.key.cmp(&b.key));
        let meta = blank.meta.with(&Meta::agreed(calls.iter().map(|call| &call.meta)));
        let instance = Activation { key: blank.key.join(&key), meta, feed: calls, ..blank };
        Some(match lacking.obstacle(ledger).or(nothing_to_do) {
            Some(gap) => Firing::Gap(instance, gap),
            None => Firing::Call(instance),
        })
    }
}
