//! Bound, deadlock, liveness and parallelism, each with a firing sequence where one shows it.

use crate::components::each_component;
use crate::cover::Cover;
use crate::net::merged;
use crate::space::Space;
use crate::{Net, Sequence};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// `None` if it is not known.
    pub holds: Option<bool>,
    pub witness: Option<Sequence>,
}

impl Verdict {
    pub(crate) fn shown(holds: bool, witness: Sequence) -> Self {
        Self { holds: Some(holds), witness: Some(witness) }
    }

    pub(crate) fn bare(holds: Option<bool>) -> Self {
        Self { holds, witness: None }
    }
}

/// The most tokens that any place gets.
#[derive(Clone, Debug, PartialEq)]
pub enum Bound {
    Exactly {
        tokens: u64,
        witness: Sequence,
    },
    /// The search was stopped by the limit.
    AtLeast(u64),
    /// After `stem`, `cycle` can be repeated for ever, and adds tokens each time.
    Unbounded {
        places: Vec<usize>,
        stem: Sequence,
        cycle: Sequence,
    },
}

/// `None` stands for what is infinite or not known. Transitions of rate 0 count nowhere.
#[derive(Clone, Debug, PartialEq)]
pub struct Properties {
    pub markings: Option<u64>,
    /// Pairs of a marking and a transition that is enabled in it.
    pub firings: Option<u64>,
    pub bound: Bound,
    pub dead_markings: Option<u64>,
    /// The witness ends in a dead marking.
    pub deadlock: Verdict,
    /// After the witness, some transition can never fire again.
    pub live: Verdict,
    pub live_transitions: Option<Vec<usize>>,
    pub never_enabled: Option<Vec<usize>>,
}

pub fn properties(net: &Net, space: &Space) -> Properties {
    let is_complete = space.is_complete();
    let cover = space.pump.and_then(|_| Cover::of(net));
    let found_dead = space.dead().count();
    let has_all_dead = is_complete || cover.as_ref().and_then(Cover::most_dead) == Some(found_dead);
    let deadlock = match space.dead().next() {
        Some(dead) => Verdict::shown(true, space.sequence_to(dead)),
        None => Verdict::bare(has_all_dead.then_some(false)),
    };
    let (mut liveness, trap) = liveness(net, space);
    if let Some(cover) = cover.as_ref().filter(|_| found_dead == 0) {
        liveness.iter_mut().zip(cover.liveness()).for_each(|(own, other)| *own = own.or(other));
    }
    let those = |wanted| -> Vec<_> {
        net.present().map(|(at, _)| at).filter(|&at| liveness[at] == wanted).collect()
    };
    let is_known = those(None).is_empty();
    let live = match trap.or(space.dead().next()) {
        Some(trap) => Verdict::shown(false, space.sequence_to(trap)),
        None if those(Some(false)).is_empty() => Verdict::bare(is_known.then_some(true)),
        None => Verdict::bare(Some(false)),
    };
    Properties {
        markings: is_complete.then_some(space.len() as u64),
        firings: is_complete.then_some(space.firing_count() as u64),
        bound: bound(net, space, cover.as_ref()),
        dead_markings: has_all_dead.then_some(found_dead as u64),
        deadlock,
        live,
        live_transitions: is_known.then(|| those(Some(true))),
        never_enabled: never_enabled(net, space, cover.as_ref()),
    }
}

fn bound(net: &Net, space: &Space, cover: Option<&Cover>) -> Bound {
    let places = 0..net.places.len();
    if let Some((earlier, later)) = space.pump {
        let grows = |&place: &usize| space.tokens(later, place) > space.tokens(earlier, place);
        let places = cover.map_or_else(|| places.filter(grows).collect(), Cover::unbounded_places);
        let stem = space.sequence_to(earlier);
        let cycle = space.sequence_to(later).split_off(stem.len());
        return Bound::Unbounded { places, stem, cycle };
    }
    let (mut tokens, mut fullest) = (places.map(|p| space.tokens(0, p)).max().unwrap_or(0), 0);
    for at in 1..space.len() {
        for &(place, _) in &net.transitions[space.last_fired(at)].outputs {
            if space.tokens(at, place) > tokens {
                (tokens, fullest) = (space.tokens(at, place), at);
            }
        }
    }
    match space.is_complete() {
        true => Bound::Exactly { tokens, witness: space.sequence_to(fullest) },
        false => Bound::AtLeast(tokens),
    }
}

/// A transition is live if it fires in every component that cannot be left. Also gives the nearest
/// marking of such a component in which some transition does not.
fn liveness(net: &Net, space: &Space) -> (Vec<Option<bool>>, Option<usize>) {
    let count = net.transitions.len();
    if let Some(dead) = space.dead().next() {
        return (vec![Some(false); count], Some(dead));
    }
    let (present, expanded) = (net.present().count(), space.expanded());
    let (mut is_inside, mut trap) = (vec![false; space.len()], None);
    let (mut bottoms, mut fires_in, mut last_seen) = (0, vec![0; count], vec![0; count]);
    let is_expanded = |firing: &crate::space::Firing| (firing.marking as usize) < expanded;
    each_component(space, 0..expanded, is_expanded, |members| {
        members.sort_unstable();
        members.iter().for_each(|&at| is_inside[at as usize] = true);
        let firings = || members.iter().flat_map(|&at| space.firings(at as usize));
        if firings().all(|firing| is_inside[firing.marking as usize]) {
            bottoms += 1;
            let mut distinct = 0;
            for transition in firings().map(|firing| firing.transition as usize) {
                if std::mem::replace(&mut last_seen[transition], bottoms) != bottoms {
                    fires_in[transition] += 1;
                    distinct += 1;
                }
            }
            if distinct < present {
                trap = trap.into_iter().chain([members[0] as usize]).min();
            }
        }
        members.iter().for_each(|&at| is_inside[at as usize] = false);
    });
    let verdict = |fires| (fires < bottoms || space.is_complete()).then_some(fires == bottoms);
    (fires_in.into_iter().map(verdict).collect(), trap)
}

fn never_enabled(net: &Net, space: &Space, cover: Option<&Cover>) -> Option<Vec<usize>> {
    let mut has_fired = vec![false; net.transitions.len()];
    for firing in (0..space.expanded()).flat_map(|at| space.firings(at)) {
        has_fired[firing.transition as usize] = true;
    }
    let mut unseen: Vec<_> = net.present().map(|(at, _)| at).filter(|&at| !has_fired[at]).collect();
    if !space.is_complete() && !unseen.is_empty() {
        let cover = cover?;
        unseen.retain(|&at| !cover.reaches(&net.transitions[at].inputs));
    }
    Some(unseen)
}

/// Whether some reachable marking has the tokens for both at once.
pub fn parallel(net: &Net, space: &Space, pair: [usize; 2]) -> Verdict {
    let [one, other] = pair.map(|at| &net.transitions[at]);
    if !one.is_present() || !other.is_present() {
        return Verdict::bare(Some(false));
    }
    let both = merged(one.inputs.iter().chain(&other.inputs).copied());
    match (0..space.len()).find(|&at| space.has(at, &both)) {
        Some(at) => Verdict::shown(true, space.sequence_to(at)),
        None if space.is_complete() => Verdict::bare(Some(false)),
        None => Verdict::bare(space.pump.and_then(|_| Some(Cover::of(net)?.reaches(&both)))),
    }
}
