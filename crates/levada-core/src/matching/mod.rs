//! A node: one step in one round, matching the tokens under its bindings into firings.
//!
//! Each firing binding is a side that yields at most one offer for each key. The sides are joined
//! by key, or crossed. The other bindings then add their documents to each firing.

mod cross;
mod first;
mod gather;
mod instances;
mod join;
mod lookup;
mod merge;
mod packing;
mod yielded;

pub use first::{First, Standing};

use crate::ledger::Ledger;
use crate::queue::Job;
use crate::token::{Gap, Signal, Token, widen};
use cross::Cross;
use gather::{Gather, Groups, Only};
use instances::Instances;
use join::Join;
use levada_model::packing::{Queue, Room};
use levada_model::plan::{Action, Mode, Step};
use levada_model::{Activation, Arg, Document, Identity, Key, Meta, Sight};
use lookup::Lookup;
use merge::Merge;
use yielded::YieldedKeys;

pub enum Firing {
    Call(Activation),
    /// A stateful filter's instance, with all its calls.
    Instance(Activation),
    Gap(Activation, Gap),
    /// The inputs are at fault, for this reason.
    Refused(Activation, String),
    /// Keys for which this binding has nothing.
    Unmatched(usize, Vec<Activation>),
}

/// What one binding has for one key.
#[derive(Clone)]
pub struct Offer {
    key: Key,
    meta: Meta,
    holding: Holding,
}

#[derive(Clone)]
pub enum Holding {
    Arg(Arg),
    Gap(Gap),
    Fault(String),
}

impl From<Token> for Offer {
    fn from(token: Token) -> Self {
        let (key, meta) = (token.key().clone(), token.meta().clone());
        Offer { key, meta, holding: token.into() }
    }
}

impl From<Token> for Holding {
    fn from(token: Token) -> Self {
        match token {
            Token::Document(document) => Holding::Arg(Arg::Document(document)),
            Token::Hole(hole) => Holding::Gap(hole.gap.clone()),
        }
    }
}

/// What a node needs to know of one binding.
#[derive(Clone)]
pub struct Port {
    name: String,
    fires: bool,
    optional: bool,
    sight: Sight,
    open_streams: usize,
}

enum Side {
    /// `each` or `cross` on one stream.
    Plain,
    Merge(Merge),
    First(First),
    Group(Groups),
    All(Gather),
    With(Only),
    /// `all` or `with`, once complete.
    Given(Holding),
    Lookup(Lookup),
}

enum Combiner {
    Single,
    Join(Join),
    Cross(Cross),
}

pub struct Node {
    /// Those of the frame.
    key: Key,
    meta: Meta,
    ports: Vec<Port>,
    sides: Vec<Side>,
    combiner: Combiner,
    /// Firings that lack only the bindings that do not fire.
    backlog: Queue<Firing>,
    /// Comes before those. What it looks up may still come.
    held: Option<Activation>,
    pub instances: Option<Instances>,
    /// Activations that are queued or running, and inner workflows that are not over.
    pub unfinished: usize,
    yielded_keys: YieldedKeys,
}

impl Node {
    pub fn new(
        step: &Step,
        identity: &Identity,
        round: u32,
        (key, meta): (&Key, &Meta),
        room: &Room,
    ) -> Self {
        let passes_on = matches!(step.action, Action::Workflow { .. } | Action::Question(_));
        let (mut ports, mut sides) = (Vec::new(), Vec::new());
        for (at, binding) in step.bindings.iter().enumerate() {
            let streams =
                if binding.feedback.is_some() && round > 1 { 1 } else { binding.streams.len() };
            ports.push(Port {
                name: binding.name.clone(),
                fires: binding.mode.fires(),
                optional: binding.optional,
                sight: identity.bindings.get(at).copied().unwrap_or_default(),
                open_streams: streams,
            });
            let for_members =
                || Room { drops_meta: !(passes_on || ports[at].sight.meta), ..room.clone() };
            sides.push(match &binding.mode {
                Mode::Each | Mode::Cross if streams == 1 => Side::Plain,
                Mode::Each | Mode::Cross => Side::Merge(Merge::default()),
                Mode::First => Side::First(First::new(streams)),
                Mode::Group => Side::Group(Groups::new(
                    step.by.clone().unwrap_or_default(),
                    room,
                    for_members(),
                )),
                Mode::All => Side::All(Gather::new(for_members())),
                Mode::With => Side::With(Only::default()),
                Mode::Lookup { field, keys } => {
                    Side::Lookup(Lookup::new(field.clone(), keys.clone(), room.clone()))
                }
            });
        }
        let firing_ports = ports.iter().filter(|port| port.fires).count();
        let combiner = match firing_ports {
            _ if step.bindings.iter().any(|b| b.mode == Mode::Cross) => {
                Combiner::Cross(Cross::new(&ports))
            }
            0 | 1 => Combiner::Single,
            _ => Combiner::Join(Join::new(step.skip_unmatched, room)),
        };
        Self {
            key: key.clone(),
            meta: meta.clone(),
            held: (firing_ports == 0).then(|| blank(&ports, key.clone(), meta.clone())),
            yielded_keys: YieldedKeys::new(room, matches!(combiner, Combiner::Cross(_))),
            ports,
            sides,
            combiner,
            backlog: Queue::new(room.clone()),
            instances: identity.stateful.then(|| Instances::new(step.by.clone())),
            unfinished: 0,
        }
    }

    /// For any binding but `first`.
    pub fn receive(&mut self, binding: usize, signal: Signal, ledger: &Ledger) {
        let Signal::Token(token) = signal else {
            self.ports[binding].open_streams -= 1;
            if self.ports[binding].open_streams == 0 {
                self.close(binding, ledger);
            }
            return;
        };
        match &mut self.sides[binding] {
            Side::Plain => self.offer(binding, token.into()),
            Side::Merge(merge) => {
                if let Some(offer) = merge.receive(token, &self.ports[binding]) {
                    self.offer(binding, offer);
                }
            }
            Side::Group(groups) => groups.receive(token),
            Side::All(gather) => gather.receive(token),
            Side::With(only) => only.receive(token),
            Side::Lookup(lookup) => lookup.receive(token),
            Side::First(_) | Side::Given(_) => {}
        }
    }

    pub fn first(&mut self, binding: usize) -> Option<&mut First> {
        match &mut self.sides[binding] {
            Side::First(first) => Some(first),
            _ => None,
        }
    }

    /// Acts on what a `first` binding has decided. Returns its new choices, and the jobs that it no
    /// longer holds back.
    pub fn take_decisions(&mut self, binding: usize) -> (Vec<(Key, usize)>, Vec<Job>) {
        let Some(first) = self.first(binding) else { return Default::default() };
        let (decisions, is_closed) = (std::mem::take(&mut first.decisions), first.is_closed());
        decisions.offers.into_iter().for_each(|offer| self.offer(binding, offer));
        if is_closed && std::mem::take(&mut self.ports[binding].open_streams) > 0 {
            self.close_combiner();
        }
        (decisions.choices, decisions.released)
    }

    fn close(&mut self, binding: usize, ledger: &Ledger) {
        let (port, key) = (self.ports[binding].clone(), self.key.clone());
        match std::mem::replace(&mut self.sides[binding], Side::Plain) {
            Side::Merge(merge) => merge.close().into_iter().for_each(|it| self.offer(binding, it)),
            Side::Group(groups) => groups.close(&port, &key, ledger, |it| self.offer(binding, it)),
            Side::All(gather) => self.sides[binding] = Side::Given(gather.close(&port, ledger)),
            Side::With(only) => self.sides[binding] = Side::Given(only.close(&port, ledger)),
            other => self.sides[binding] = other,
        }
        self.close_combiner();
    }

    fn close_combiner(&mut self) {
        if let Combiner::Join(join) = &mut self.combiner
            && self.ports.iter().all(|port| !port.fires || port.open_streams == 0)
        {
            join.close(&self.ports, |firing| self.backlog.push(firing));
        }
    }

    fn offer(&mut self, binding: usize, offer: Offer) {
        match &mut self.combiner {
            Combiner::Single => {
                let call = blank(&self.ports, offer.key, offer.meta);
                self.backlog.push(fill(call, &self.ports, [(binding, offer.holding)]));
            }
            Combiner::Join(join) => {
                if let Some(firing) = join.receive(binding, offer, &self.ports) {
                    self.backlog.push(firing);
                }
            }
            Combiner::Cross(cross) => cross.receive(binding, offer),
        }
    }

    pub fn next_firing(&mut self, ledger: &Ledger) -> Option<Firing> {
        if self.sides.iter().any(|side| matches!(side, Side::All(_) | Side::With(_))) {
            return None;
        }
        let waiting = self.held.take().map(Firing::Call).or_else(|| self.backlog.pop());
        let firing = waiting.or_else(|| match &mut self.combiner {
            Combiner::Cross(cross) => cross.next_firing(&self.ports, &self.key),
            _ => None,
        });
        let Some(firing) = firing else { return self.next_instance(ledger) };
        Some(match firing {
            Firing::Call(call) if self.awaits_lookup(&call) => {
                self.held = Some(call);
                return None;
            }
            Firing::Call(call) => self.complete(call, true),
            other => other,
        })
    }

    fn next_instance(&mut self, ledger: &Ledger) -> Option<Firing> {
        let is_fed = self.is_fed();
        let instances = self.instances.as_mut().filter(|_| is_fed)?;
        let firing = instances
            .next_firing(blank(&self.ports, self.key.clone(), self.meta.clone()), ledger)?;
        let Firing::Call(instance) = firing else { return Some(firing) };
        Some(match self.complete(instance, false) {
            Firing::Call(instance) => Firing::Instance(instance),
            other => other,
        })
    }

    /// Adds the bindings that do not fire.
    fn complete(&self, call: Activation, with_lookups: bool) -> Firing {
        if self.ports.iter().all(|port| port.fires) {
            return Firing::Call(call);
        }
        let meta = call.meta.clone();
        let holdings = self.sides.iter().enumerate().filter_map(|(binding, side)| match side {
            Side::Given(holding) => Some((binding, holding.clone())),
            Side::Lookup(lookup) if with_lookups => {
                let unknown = |key| self.ports[binding].unknown_key(&lookup.field, &key);
                Some((binding, lookup.find(&self.key, &meta).unwrap_or_else(unknown)))
            }
            _ => None,
        });
        fill(call, &self.ports, holdings)
    }

    fn awaits_lookup(&self, call: &Activation) -> bool {
        self.sides.iter().zip(&self.ports).any(|(side, port)| match side {
            Side::Lookup(lookup) if port.open_streams > 0 => !matches!(
                lookup.find(&self.key, &call.meta),
                Ok(Holding::Arg(_) | Holding::Fault(_))
            ),
            _ => false,
        })
    }

    fn is_fed(&self) -> bool {
        self.ports.iter().all(|port| port.open_streams == 0)
    }

    /// For a node that has no firing to give.
    pub fn is_over(&self) -> bool {
        self.unfinished == 0 && self.is_fed()
    }

    /// Says whether no other output has had this key.
    pub fn claim_key(&mut self, output: &Document, inherited: bool) -> bool {
        self.yielded_keys.claim(output, inherited)
    }
}

impl Port {
    fn unknown_key(&self, field: &str, key: &Key) -> Holding {
        if self.optional {
            return Holding::Arg(Arg::Missing);
        }
        Holding::Fault(format!(
            "`lookup`: `{}` has no document with the key `{key}` (from `meta.{field}`)",
            self.name
        ))
    }

    fn repeated_key(&self, key: &Key) -> Holding {
        Holding::Fault(format!(
            "the key `{key}` is in more than one of the streams merged as `{}`; keys must differ, or use `first`",
            self.name
        ))
    }
}

/// The first few, and how many more there are.
pub fn list_keys(mut keys: impl Iterator<Item = Key>) -> String {
    const LISTED: usize = 20;
    let listed = Vec::from_iter(keys.by_ref().take(LISTED).map(|key| format!("`{key}`")));
    match keys.count() {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}

fn no_field(keyword: &str, field: &str, meta: &Meta) -> String {
    let known: Vec<_> = meta.iter().map(|(name, _)| format!("`{name}`")).collect();
    let known = if known.is_empty() { "none".into() } else { known.join(", ") };
    format!(
        "`{keyword}` needs the meta field `{field}`, which this document lacks (it has {known})"
    )
}

/// An activation whose arguments are all still missing.
fn blank(ports: &[Port], key: Key, meta: Meta) -> Activation {
    Activation {
        key,
        meta,
        args: ports.iter().map(|_| Arg::Missing).collect(),
        ..Activation::default()
    }
}

/// Puts what some bindings hold into an activation.
fn fill(
    mut call: Activation,
    ports: &[Port],
    holdings: impl IntoIterator<Item = (usize, Holding)>,
) -> Firing {
    let (mut gap, mut fault) = (None, None);
    for (binding, holding) in holdings {
        match holding {
            Holding::Arg(arg) => call.args[binding] = arg,
            Holding::Gap(Gap::Skipped) if ports[binding].optional => {}
            Holding::Gap(found) => widen(&mut gap, &found),
            Holding::Fault(why) => fault = Some(why),
        }
    }
    match (gap, fault) {
        (Some(gap), _) => Firing::Gap(call, gap),
        (None, Some(why)) => Firing::Refused(call, why),
        (None, None) => Firing::Call(call),
    }
}
