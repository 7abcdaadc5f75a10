//! Bindings that wait for a whole stream: `all`, `with` and `group`.

use super::{Holding, Offer, Port, list_keys, no_field};
use crate::fingerprint;
use crate::ledger::Ledger;
use crate::token::{Culprits, Gap, Token, add_culprits};
use levada_model::packing::{Ordered, Packable, Packer, Pile, Room, Sorter, Unpacker};
use levada_model::{Agreement, Arg, Document, GroupBy, Key, Meta};
use std::cmp::Ordering;
use std::sync::Arc;

/// Where there are many documents in all, a group keeps no more than these as they are.
const LOOSE_IN_A_GROUP: usize = 16;

pub struct Gather {
    members: Sorter<Arc<Document>>,
    lacking: Lacking,
}

#[derive(Default)]
pub struct Only {
    document: Option<Arc<Document>>,
    count: u64,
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
    pub fn new(room: Room) -> Self {
        Self { members: Sorter::new(room), lacking: Lacking::default() }
    }

    pub fn receive(&mut self, token: Token) {
        match token {
            Token::Document(document) => self.members.push(document),
            Token::Hole(hole) => self.lacking.add(&hole.gap),
        }
    }

    pub fn close(self, port: &Port, ledger: &Ledger) -> Holding {
        let whole = || collection(self.members.into_pile(), port);
        self.lacking.obstacle(ledger).map_or_else(whole, Holding::Gap)
    }
}

fn collection(members: Pile<Arc<Document>>, port: &Port) -> Holding {
    fingerprint::collection(members.into(), port.sight)
        .map_or_else(|key| port.repeated_key(&key), Holding::Arg)
}

impl Only {
    pub fn receive(&mut self, token: Token) {
        match token {
            Token::Document(document) => {
                (self.document, self.count) = (Some(document), self.count + 1)
            }
            Token::Hole(hole) => self.lacking.add(&hole.gap),
        }
    }

    pub fn close(self, port: &Port, ledger: &Ledger) -> Holding {
        match (self.lacking.obstacle(ledger), self.document, self.lacking.gap()) {
            (Some(gap), ..) | (_, None, Some(gap)) => Holding::Gap(gap),
            (_, Some(only), _) if self.count == 1 => Holding::Arg(Arg::Document(only)),
            (_, None, None) if port.optional => Holding::Arg(Arg::Missing),
            _ => Holding::Fault(format!(
                "`with` needs exactly one document, but `{}` has {}; `all` takes any number",
                port.name, self.count
            )),
        }
    }
}

pub struct Groups {
    by: GroupBy,
    placed: Sorter<Placed>,
    /// Holes that lack the field, since it would have been added by the step that left them.
    unplaced: Lacking,
    faults: Pile<Offer>,
    for_members: Room,
}

#[derive(Clone)]
struct Placed {
    group: Key,
    token: Token,
}

impl Groups {
    pub fn new(by: GroupBy, room: &Room, for_members: Room) -> Self {
        let (placed, faults) = (Sorter::new(room.clone()), Pile::new(room.clone()));
        Self { by, placed, unplaced: Lacking::default(), faults, for_members }
    }

    pub fn receive(&mut self, token: Token) {
        match (group_key(&self.by, token.meta()), token.gap()) {
            (Ok(group), _) => self.placed.push(Placed { group, token }),
            (Err(_), Some(gap)) => self.unplaced.add(gap),
            (Err(why), None) => {
                self.faults.push(Offer { holding: Holding::Fault(why), ..token.into() })
            }
        }
    }

    pub fn close(self, port: &Port, base: &Key, ledger: &Ledger, mut offer: impl FnMut(Offer)) {
        // A document that cannot be placed might belong to any group, so none is known to be whole.
        if !self.faults.is_empty() {
            let held_back = held_back(self.placed, base);
            return self.faults.into_iter().for_each(|mut fault| {
                if let Holding::Fault(why) = &mut fault.holding {
                    why.push_str(&held_back);
                }
                offer(fault)
            });
        }
        let mut room = self.for_members;
        if self.placed.is_packed() {
            room.loose = room.loose.min(LOOSE_IN_A_GROUP);
        }
        let mut placed = self.placed.into_sorted().peekable();
        // The failures might also have made a group of their own.
        if let Some(gap) = self.unplaced.obstacle(ledger).filter(|_| placed.peek().is_none()) {
            offer(Offer { key: base.clone(), meta: Meta::default(), holding: Holding::Gap(gap) });
        }
        while let Some(group) = placed.peek().map(|first| first.group.clone()) {
            let tokens = std::iter::from_fn(|| Some(placed.next_if(|it| it.group == group)?.token));
            let (meta, holding) = gather_group(tokens, &self.unplaced, &room, port, ledger);
            offer(Offer { key: base.join(&group), meta, holding });
        }
    }
}

/// A line that names the groups, if there are any.
fn held_back(placed: Sorter<Placed>, base: &Key) -> String {
    let mut last = None;
    let groups = placed.into_sorted().map(|it| it.group);
    let groups = groups.filter(|group| last.replace(group.clone()).as_ref() != Some(group));
    match list_keys(groups.map(|group| base.join(&group))) {
        none if none.is_empty() => none,
        groups => format!("\nit might belong to any group, so none is run: {groups}"),
    }
}

/// `tokens` come in key order.
fn gather_group(
    tokens: impl Iterator<Item = Token>,
    unplaced: &Lacking,
    room: &Room,
    port: &Port,
    ledger: &Ledger,
) -> (Meta, Holding) {
    let (mut members, mut lacking) = (Pile::new(room.clone()), Lacking::default());
    let (mut of_members, mut of_holes) = (Agreement::default(), Agreement::default());
    for token in tokens {
        match token {
            Token::Document(document) => {
                of_members.add(&document.meta);
                members.push(document);
            }
            Token::Hole(hole) => {
                of_holes.add(&hole.meta);
                lacking.add(&hole.gap);
            }
        }
    }
    lacking.share(unplaced);
    match (lacking.gap(), lacking.obstacle(ledger)) {
        (Some(gap), _) if members.is_empty() => (of_holes.into_meta(), Holding::Gap(gap)),
        (_, Some(gap)) => (of_members.into_meta(), Holding::Gap(gap)),
        (_, None) => (of_members.into_meta(), collection(members, port)),
    }
}

impl Ordered for Placed {
    fn order(&self, other: &Self) -> Ordering {
        (&self.group, self.token.key()).cmp(&(&other.group, other.token.key()))
    }
}

impl Packable for Placed {
    fn pack(&self, packer: &mut Packer) {
        self.group.pack(packer);
        self.token.pack(packer);
    }

    fn unpack(unpacker: &mut Unpacker) -> Self {
        Self { group: unpacker.item(), token: unpacker.item() }
    }
}

/// The values of the `by` fields, as a key.
pub fn group_key(by: &GroupBy, meta: &Meta) -> Result<Key, String> {
    let mut key = Key::default();
    for (at, field) in by.fields().iter().enumerate() {
        let value = by.key_part(at, meta.get(field).ok_or_else(|| no_field("by", field, meta))?);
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
