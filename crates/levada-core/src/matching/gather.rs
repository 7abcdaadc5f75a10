//! Bindings that wait for a whole stream: `all`, `with` and `group`.

use super::{Holding, Offer, Port, no_field};
use crate::fingerprint;
use crate::ledger::Ledger;
use crate::token::{Culprits, Gap, Token, add_culprits};
use levada_model::{Arg, Document, GroupBy, Key, Meta, value_text};
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default)]
pub struct Gather {
    members: Vec<Arc<Document>>,
    lacking: Lacking,
}

/// Why some documents are not there.
#[derive(Clone, Default)]
pub struct Lacking {
    culprits: Culprits,
    skipped: bool,
    left: bool,
}

impl Lacking {
    pub fn add(&mut self, gap: &Gap) {
        match gap {
            Gap::Failed(culprits) => add_culprits(&mut self.culprits, culprits),
            Gap::Skipped => self.skipped = true,
            Gap::Left => self.left = true,
        }
    }

    /// Takes on the failures of keys that might have belonged here.
    pub fn share(&mut self, unplaced: &Lacking) {
        add_culprits(&mut self.culprits, &unplaced.culprits);
    }

    /// The failures that keep a gather from running.
    pub fn obstacle(&self, ledger: &Ledger) -> Option<Gap> {
        (!ledger.tolerates(&self.culprits)).then(|| Gap::Failed(self.culprits.clone()))
    }

    /// What stands for the whole, when nothing at all is there.
    pub fn gap(&self) -> Option<Gap> {
        match self {
            Self { culprits, .. } if !culprits.is_empty() => Some(Gap::Failed(culprits.clone())),
            Self { left: true, .. } => Some(Gap::Left),
            Self { skipped, .. } => skipped.then_some(Gap::Skipped),
        }
    }
}

impl Gather {
    pub fn receive(&mut self, token: Token) {
        match token {
            Token::Document(document) => self.members.push(document),
            Token::Hole(hole) => self.lacking.add(&hole.gap),
        }
    }

    pub fn into_collection(mut self, port: &Port, ledger: &Ledger) -> Holding {
        if let Some(gap) = self.lacking.obstacle(ledger) {
            return Holding::Gap(gap);
        }
        // They arrive in sorted runs, which the stable sort makes use of.
        self.members.sort_by(|a, b| a.key.cmp(&b.key));
        match self.members.windows(2).find(|pair| pair[0].key == pair[1].key) {
            Some(pair) => port.repeated_key(&pair[0].key),
            None => Holding::Arg(fingerprint::collection(self.members, port.sight)),
        }
    }

    pub fn into_only(self, port: &Port, ledger: &Ledger) -> Holding {
        match (self.lacking.obstacle(ledger), &self.members[..], self.lacking.gap()) {
            (Some(gap), ..) | (_, [], Some(gap)) => Holding::Gap(gap),
            (_, [only], _) => Holding::Arg(Arg::Document(only.clone())),
            (_, [], None) if port.optional => Holding::Arg(Arg::Missing),
            (_, members, _) => Holding::Fault(format!(
                "`with` needs exactly one document, but `{}` has {}; `all` takes any number",
                port.name,
                members.len()
            )),
        }
    }
}

pub struct Groups {
    by: GroupBy,
    /// Each with the meta of its holes.
    groups: BTreeMap<Key, (Gather, Vec<Meta>)>,
    /// Holes that lack the field, since it would have been added by the step that left them.
    unplaced: Lacking,
    faults: Vec<Offer>,
}

impl Groups {
    pub fn new(by: GroupBy) -> Self {
        Self { by, groups: BTreeMap::new(), unplaced: Lacking::default(), faults: Vec::new() }
    }

    pub fn receive(&mut self, token: Token) {
        match (group_key(&self.by, token.meta()), token.gap()) {
            (Ok(key), _) => {
                let (group, of_holes) = self.groups.entry(key).or_default();
                of_holes.extend(token.gap().map(|_| token.meta().clone()));
                group.receive(token);
            }
            (Err(_), Some(gap)) => self.unplaced.add(gap),
            (Err(why), None) => {
                self.faults.push(Offer { holding: Holding::Fault(why), ..token.into() })
            }
        }
    }

    pub fn close(&mut self, port: &Port, base: &Key, ledger: &Ledger) -> Vec<Offer> {
        // A document that cannot be placed might belong to any group, so none is known to be whole.
        if !self.faults.is_empty() {
            return std::mem::take(&mut self.faults);
        }
        let offer = |(key, (mut group, of_holes)): (Key, (Gather, Vec<Meta>))| {
            group.lacking.share(&self.unplaced);
            let (meta, holding) = match group.lacking.gap() {
                Some(gap) if group.members.is_empty() => {
                    (Meta::agreed(&of_holes), Holding::Gap(gap))
                }
                _ => (
                    Meta::agreed(group.members.iter().map(|m| &m.meta)),
                    group.into_collection(port, ledger),
                ),
            };
            Offer { key: base.join(&key), meta, holding }
        };
        let mut offers: Vec<_> = std::mem::take(&mut self.groups).into_iter().map(offer).collect();
        // They might also have made a group of their own.
        if let Some(gap) = self.unplaced.obstacle(ledger).filter(|_| offers.is_empty()) {
            offers.push(Offer {
                key: base.clone(),
                meta: Meta::default(),
                holding: Holding::Gap(gap),
            });
        }
        offers
    }
}

/// The values of the `by` fields, as a key.
pub fn group_key(by: &GroupBy, meta: &Meta) -> Result<Key, String> {
    let mut key = Key::default();
    for (at, field) in by.fields().iter().enumerate() {
        let value = value_text(meta.get(field).ok_or_else(|| no_field("by", field, meta))?);
        if value.is_empty() {
            return Err(format!(
                "`by` needs the meta field `{field}`, which is empty for this document"
            ));
        } else if at + 1 < by.fields().len() && value.contains('/') {
            // Or else `a/b` with `c` would fall into one group with `a` and `b/c`.
            return Err(format!(
                "`meta.{field}` holds a `/`, which only the last field of `by` may; put it last"
            ));
        }
        key = key.join(&Key::new(value));
        if key.as_str().len() > Key::MAX_BYTES {
            let most = Key::MAX_BYTES;
            return Err(format!("`meta.{field}` is too long for a key: more than {most} bytes"));
        }
    }
    Ok(key)
}
