//! What a simulated step computes: a hash of exactly what it can see.

use crate::random::{mix, mix_text};
use levada_model::record::{Cause, Output, Outputs};
use levada_model::{Activation, Arg, Content, Digest, Identity, Key, Meta, MetaSight, Place};

pub const SIDE_PORT: &str = "side";

#[derive(Clone, Debug, Default)]
pub struct Behaviour {
    pub code: u64,
    /// Less its ingredients.
    pub sees: Identity,
    pub yields: Yields,
    /// It also has a named output, which is sometimes missing.
    pub has_side: bool,
    /// It gives different bytes each time.
    pub noisy: bool,
    /// It only ever gives this many different documents.
    pub variety: Option<u64>,
    /// It adds `meta.v`.
    pub labels: bool,
    pub skips_one_in: Option<u64>,
    pub fails_one_in: Option<(u64, Cause)>,
    /// It runs out of memory with less.
    pub memory_needed: u64,
    pub when: Option<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Yields {
    #[default]
    One,
    Several,
    /// For a stateful filter: one for each call, and maybe one at the end.
    PerCall {
        finishes: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub field: &'static str,
    pub below: u64,
    pub negated: bool,
}

/// That of every loop.
pub const UNTIL: Condition = Condition { field: "v", below: 2, negated: false };

impl Condition {
    pub fn text(&self) -> String {
        format!("meta.{} {} {}", self.field, if self.negated { ">=" } else { "<" }, self.below)
    }

    /// `None` if the field is missing.
    pub fn holds(&self, meta: &Meta) -> Option<bool> {
        Some((meta.get(self.field)?.as_u64()? < self.below) != self.negated)
    }
}

/// A document's bytes are one number, which its digest spells out.
pub fn content(value: u64, place: Place) -> Content {
    let digest = Digest(std::array::from_fn(|at| value.to_le_bytes()[at % 8]));
    let size = if value.is_multiple_of(16) { 3 << 20 } else { 100 };
    Content { digest, size, executable: false, place }
}

pub fn value_of(content: &Content) -> u64 {
    u64::from_le_bytes(std::array::from_fn(|at| content.digest.0[at]))
}

impl Behaviour {
    pub fn identity(&self) -> Identity {
        let code = ("code".to_owned(), Digest::of(&self.code.to_le_bytes()));
        Identity { ingredients: [code].into(), ..self.sees.clone() }
    }

    /// Only a noisy step heeds `noise`. The outputs are not placed anywhere yet.
    pub fn apply(&self, activation: &Activation, noise: u64) -> Result<Outputs, Cause> {
        let calls = activation.feed.iter().chain([activation]);
        let seen = calls.fold(self.code, |state, call| self.see(state, call));
        if let Some((_, cause)) = self.fails_one_in.filter(|(n, _)| mix(seen, 1).is_multiple_of(*n))
        {
            return Err(cause);
        }
        let state = mix(seen, if self.noisy { noise } else { 0 });
        let mut outputs = Outputs::new();
        if self.skips_one_in.is_some_and(|odds| mix(state, 2).is_multiple_of(odds)) {
            return Ok(outputs);
        }
        let output = |number: u64| self.output(mix(state, 10 + number));
        match self.yields {
            Yields::One => outputs.push(output(0)),
            Yields::Several => outputs.extend(
                (1..=mix(state, 3) % 4).map(|n| Output { own_key: Key::number(n), ..output(n) }),
            ),
            Yields::PerCall { finishes } => {
                let speaks = |n: &u32| {
                    let draw = mix(state, 1 << 32 | u64::from(*n));
                    self.skips_one_in.is_none_or(|odds| !draw.is_multiple_of(odds))
                };
                let calls = (0..activation.feed.len() as u32).filter(speaks);
                outputs.extend(calls.map(|n| Output { call: Some(n), ..output(u64::from(n) + 1) }));
                outputs.extend(finishes.then(|| output(0)));
            }
        }
        if self.has_side && !mix(state, 4).is_multiple_of(4) {
            outputs.push(Output { port: SIDE_PORT.into(), ..self.output(mix(state, 5)) });
        }
        Ok(outputs)
    }

    fn output(&self, value: u64) -> Output {
        let value = self.variety.map_or(value, |variety| mix(self.code, value % variety));
        let label = self.labels.then(|| ("v".to_owned(), (mix(value, 6) % 5).into()));
        Output {
            own_meta: label.into_iter().collect(),
            ..Output::new(".bin", content(value, Place::Lost))
        }
    }

    fn see(&self, mut state: u64, call: &Activation) -> u64 {
        if self.sees.sees_key {
            state = mix_text(state, call.key.as_str());
        }
        state = match &self.sees.sees_meta {
            MetaSight::Nothing => state,
            MetaSight::Everything => see_meta(state, &call.meta, |_| true),
            MetaSight::Fields(named) => see_meta(state, &call.meta, |name| named.contains(name)),
        };
        for (arg, sight) in call.args.iter().zip(&self.sees.bindings) {
            state = mix(state, matches!(arg, Arg::Missing).into());
            for document in arg.documents() {
                state = mix(state, if sight.content { value_of(&document.content) } else { 0 });
                if sight.key {
                    state = mix_text(state, document.key.as_str());
                }
                if sight.meta {
                    state = see_meta(state, &document.meta, |_| true);
                }
            }
        }
        state
    }
}

fn see_meta(state: u64, meta: &Meta, is_seen: impl Fn(&String) -> bool) -> u64 {
    meta.iter().filter(|(name, _)| is_seen(name)).fold(state, |state, (name, value)| {
        let text = mix_text(mix_text(state, name), value.as_str().unwrap_or_default());
        mix(text, value.as_u64().unwrap_or_default())
    })
}
