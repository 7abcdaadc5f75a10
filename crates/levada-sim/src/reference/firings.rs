//! From a step's whole streams to its firings.

use super::{Absence, Frame, Interpreter, Item, Stream};
use levada_model::plan::{Binding, Mode, Step};
use levada_model::{Activation, Arg, Collection, GroupBy, Key, Meta, StepId, StreamId, value_text};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// What a binding has for one firing.
#[derive(Clone)]
pub enum Held {
    Arg(Arg),
    Absent(Absence),
    /// The step fails for this key.
    Fault,
}

pub struct Firing {
    pub call: Activation,
    /// Never an `Arg`.
    pub obstacle: Option<Held>,
}

type Offer = (Meta, Held);
type Offers = BTreeMap<Key, Offer>;

pub fn agreed<'a>(metas: impl Iterator<Item = &'a Meta>) -> Meta {
    let mut fields = BTreeMap::new();
    for (name, value) in metas.flat_map(Meta::iter) {
        let known = fields.entry(name).or_insert(Some(value));
        *known = known.filter(|known| *known == value);
    }
    fields.into_iter().filter_map(|(name, value)| Some((name.clone(), value?.clone()))).collect()
}

fn field_key(meta: &Meta, field: &str) -> Option<Key> {
    meta.get(field).map(|value| Key::new(value_text(value)))
}

pub fn group_key(meta: &Meta, by: &GroupBy) -> Option<Key> {
    let mut fields = by.fields().iter();
    fields.try_fold(Key::default(), |key, field| Some(key.join(&field_key(meta, field)?)))
}

fn held(item: &Item) -> Held {
    item.document.clone().map_or_else(Held::Absent, |document| Held::Arg(Arg::Document(document)))
}

fn culprits<'a>(items: impl IntoIterator<Item = &'a Item>) -> Absence {
    items.into_iter().filter_map(|item| item.document.as_ref().err()).flatten().copied().collect()
}

/// An absent key stands for all the keys that would have extended it.
fn absent_above<'a>(offers: &'a Offers, key: &Key) -> Option<(&'a Key, &'a Offer)> {
    let mut above = key.prefixes().filter_map(|prefix| offers.get_key_value(&prefix));
    above.find(|(_, (_, held))| matches!(held, Held::Absent(_)))
}

fn offers_of(stream: &Stream) -> Offers {
    stream.iter().map(|(key, item)| (key.clone(), (item.meta.clone(), held(item)))).collect()
}

impl Firing {
    /// Absence outranks a fault. A firing that is already stopped takes nothing more.
    pub fn add(&mut self, step: &Step, holdings: Vec<(usize, Held)>) {
        if self.obstacle.is_some() {
            return;
        }
        for (binding, held) in holdings {
            match (held, &mut self.obstacle) {
                (Held::Arg(arg), _) => self.call.args[binding] = arg,
                (Held::Absent(why), _) if why.is_empty() && step.bindings[binding].optional => {}
                (Held::Absent(why), Some(Held::Absent(known))) => known.extend(why),
                (Held::Fault, Some(_)) => {}
                (held, obstacle) => *obstacle = Some(held),
            }
        }
    }
}

impl Interpreter<'_> {
    pub(super) fn blank(&self, step: StepId, key: Key, meta: Meta) -> Activation {
        let args = self.plan[step].bindings.iter().map(|_| Arg::Missing).collect();
        Activation { key, meta, args, ..Activation::default() }
    }

    fn firing(&self, step: StepId, key: Key, meta: Meta, holdings: Vec<(usize, Held)>) -> Firing {
        let mut firing = Firing { call: self.blank(step, key, meta), obstacle: None };
        firing.add(&self.plan[step], holdings);
        firing
    }

    pub(super) fn firings(&self, step: StepId, frame: &Frame) -> Vec<Firing> {
        let spec = &self.plan[step];
        let bindings = || spec.bindings.iter().enumerate();
        let sides: Vec<_> = bindings()
            .filter(|(_, binding)| binding.mode.fires())
            .map(|(at, binding)| (at, self.offers(step, binding, frame)))
            .collect();
        let mut firings = match sides.first().map(|(at, _)| &spec.bindings[*at].mode) {
            None => vec![self.firing(step, frame.key.clone(), frame.meta.clone(), Vec::new())],
            Some(Mode::Cross) => self.cross(step, &sides, frame),
            Some(_) => self.join(step, &sides),
        };
        let looked_up = |call: &Activation, field| {
            field_key(&call.meta, field)
                .map(|key| if key.is_empty() { key } else { frame.key.join(&key) })
        };
        // Nothing fires for a key that has left its loop, or that looks one up.
        firings.retain(|Firing { call, .. }| {
            let fed_back = spec.bindings.iter().filter_map(|binding| match &binding.mode {
                Mode::Lookup { field, .. } if binding.feedback.is_some() => looked_up(call, field),
                _ => None,
            });
            !fed_back.chain([call.key.clone()]).any(|key| frame.left.contains(&key))
        });
        let given = self.given(step, frame);
        let tables: Vec<_> = bindings()
            .filter_map(|(at, binding)| match &binding.mode {
                Mode::Lookup { field, .. } => Some((at, field, self.offers(step, binding, frame))),
                _ => None,
            })
            .collect();
        for firing in &mut firings {
            let found = tables.iter().map(|(at, field, table)| {
                let key = looked_up(&firing.call, field);
                (*at, look_up(table, key, spec.bindings[*at].optional))
            });
            firing.add(spec, found.chain(given.iter().cloned()).collect());
        }
        firings
    }

    /// What `all` and `with` hold.
    pub(super) fn given(&self, step: StepId, frame: &Frame) -> Vec<(usize, Held)> {
        let bindings = self.plan[step].bindings.iter().enumerate();
        let whole = bindings.filter(|(_, binding)| matches!(binding.mode, Mode::All | Mode::With));
        let hold = |(at, binding): (usize, &Binding)| {
            let items: Vec<_> = branches(binding, frame).flat_map(|(_, s)| s.values()).collect();
            let why = culprits(items.iter().copied());
            let held = match self.collect(&items, why.clone()) {
                Held::Arg(all) if binding.mode == Mode::With => {
                    match &Vec::from_iter(all.documents())[..] {
                        [only] => Held::Arg(Arg::Document(only.clone())),
                        [] if !items.is_empty() => Held::Absent(why),
                        [] if binding.optional => Held::Arg(Arg::Missing),
                        _ => Held::Fault,
                    }
                }
                held => held,
            };
            (at, held)
        };
        whole.map(hold).collect()
    }

    fn collect(&self, items: &[&Item], culprits: Absence) -> Held {
        if !self.allows(&culprits) {
            return Held::Absent(culprits);
        }
        let members = items.iter().filter_map(|item| item.document.clone().ok()).collect();
        let collection = Collection { members, digest: Default::default(), size: 0 };
        Held::Arg(Arg::Collection(Arc::new(collection)))
    }

    fn offers(&self, step: StepId, binding: &Binding, frame: &Frame) -> Offers {
        let mut rivals = BTreeMap::<&Key, Vec<(StreamId, &Item)>>::new();
        for (stream, items) in branches(binding, frame) {
            items
                .iter()
                .for_each(|(key, item)| rivals.entry(key).or_default().push((stream, item)));
        }
        // Merged streams share no document's key, so only `first` has a choice to make.
        let choose = |(key, rivals): (&Key, Vec<(StreamId, &Item)>)| {
            let winner = self.choices.winners.get(&(step, frame.round, key.clone()));
            let documents = rivals.iter().filter(|(_, item)| item.document.is_ok());
            let items = || rivals.iter().map(|(_, item)| *item);
            let item = match documents.min_by_key(|(stream, _)| Some(stream) != winner) {
                Some((_, item)) => (*item).clone(),
                None => Item {
                    meta: agreed(items().map(|item| &item.meta)),
                    document: Err(culprits(items())),
                },
            };
            (key.clone(), item)
        };
        let stream = rivals.into_iter().map(choose).collect();
        match (&binding.mode, &self.plan[step].by) {
            (Mode::Group, Some(by)) => self.groups(&stream, by, frame),
            _ => offers_of(&stream),
        }
    }

    fn groups(&self, stream: &Stream, by: &GroupBy, frame: &Frame) -> Offers {
        let mut groups = BTreeMap::<Key, Vec<&Item>>::new();
        let (mut unplaced, mut faults) = (Absence::new(), Offers::new());
        for (key, item) in stream {
            match (group_key(&item.meta, by), &item.document) {
                (Some(group), _) => groups.entry(frame.key.join(&group)).or_default().push(item),
                (None, Err(why)) => unplaced.extend(why),
                (None, Ok(_)) => _ = faults.insert(key.clone(), (item.meta.clone(), Held::Fault)),
            }
        }
        if !faults.is_empty() {
            return faults;
        }
        if groups.is_empty() && !self.allows(&unplaced) {
            return [(frame.key.clone(), (Meta::default(), Held::Absent(unplaced)))].into();
        }
        let offer = |(key, items): (Key, Vec<&Item>)| {
            let why = &culprits(items.iter().copied()) | &unplaced;
            let members = || items.iter().filter(|item| item.document.is_ok());
            match members().next() {
                Some(_) => (key, (agreed(members().map(|m| &m.meta)), self.collect(&items, why))),
                None => (key, (agreed(items.iter().map(|item| &item.meta)), Held::Absent(why))),
            }
        };
        groups.into_iter().map(offer).collect()
    }

    fn join(&self, step: StepId, sides: &[(usize, Offers)]) -> Vec<Firing> {
        let spec = &self.plan[step];
        let keys: BTreeSet<_> = sides.iter().flat_map(|(_, offers)| offers.keys()).collect();
        let is_matched = |key: &Key| sides.iter().all(|(_, offers)| offers.contains_key(key));
        let (mut firings, mut spelt_out) = (Vec::new(), BTreeSet::new());
        for key in keys {
            let (mut holdings, mut is_unmatched) = (Vec::new(), false);
            for (at, offers) in sides {
                if let Some((_, held)) = offers.get(key) {
                    holdings.push((*at, held.clone()));
                } else if let Some((above, (_, held))) = absent_above(offers, key) {
                    holdings.push((*at, held.clone()));
                    spelt_out.extend((!is_matched(above)).then_some(above));
                } else {
                    is_unmatched |= !spec.bindings[*at].optional;
                }
            }
            let meta = agreed(sides.iter().filter_map(|(_, offers)| Some(&offers.get(key)?.0)));
            let mut firing = self.firing(step, key.clone(), meta, holdings);
            if is_unmatched && firing.obstacle.is_none() {
                firing.obstacle = Some(match firing.call.documents().next() {
                    _ if spec.skip_unmatched => Held::Absent(Absence::new()),
                    Some(_) => Held::Fault,
                    None => continue,
                });
            }
            firings.push(firing);
        }
        firings.retain(|firing| {
            !(spelt_out.contains(&firing.call.key)
                && matches!(&firing.obstacle, Some(Held::Absent(why)) if why.is_empty()))
        });
        firings
    }

    fn cross(&self, step: StepId, sides: &[(usize, Offers)], frame: &Frame) -> Vec<Firing> {
        let mut combinations = vec![Vec::new()];
        for (at, offers) in sides {
            let extend = |chosen: Vec<_>| {
                offers.iter().map(move |offer| [chosen.clone(), vec![(*at, offer)]].concat())
            };
            combinations = combinations.into_iter().flat_map(extend).collect();
        }
        let fire = |chosen: Vec<(usize, (&Key, &Offer))>| {
            let mut meta = agreed(chosen.iter().map(|(_, (_, (meta, _)))| meta));
            let (mut key, mut holdings) = (frame.key.clone(), Vec::new());
            for (at, (part, (_, held))) in chosen {
                let part = part.after(&frame.key).unwrap_or(part.clone());
                let label = (self.plan[step].bindings[at].name.clone(), part.as_str().into());
                (key, meta) = (key.join(&part), meta.with(&[label].into_iter().collect()));
                holdings.push((at, held.clone()));
            }
            self.firing(step, key, meta, holdings)
        };
        combinations.into_iter().map(fire).collect()
    }
}

/// The streams that a binding takes in this round.
fn branches<'a>(
    binding: &'a Binding,
    frame: &'a Frame,
) -> impl Iterator<Item = (StreamId, &'a Stream)> {
    let (ids, streams) = match &binding.feedback {
        Some(feedback) if frame.round > 1 => (std::slice::from_ref(feedback), &frame.before),
        _ => (&binding.streams[..], &frame.streams),
    };
    ids.iter().filter_map(|id| Some((*id, streams.get(id)?)))
}

fn look_up(table: &Offers, key: Option<Key>, optional: bool) -> Held {
    let Some(key) = key else { return Held::Fault };
    match table.get(&key).or_else(|| Some(absent_above(table, &key)?.1)) {
        _ if key.is_empty() => Held::Absent(Absence::new()),
        Some((_, held)) => held.clone(),
        None if optional => Held::Arg(Arg::Missing),
        None => Held::Fault,
    }
}
