use crate::reference::{Chain, fire, replay};
use crate::{ask, assert_near};
use fastrand::Rng;
use levada_petri::{Bound, Net, Prover, Transition, Value, pnml};

fn random_net(seed: u64) -> Net {
    let (mut random, mut net) = (Rng::with_seed(seed), Net::new("random"));
    let places = random.usize(2..6);
    (0..places).for_each(|at| _ = net.add_place(format!("p{at}"), random.u32(0..4)));
    for at in 0..random.usize(2..8) {
        let (count, rate) = (random.usize(1..4), f64::from(random.u32(1..12)) / 4.0);
        let given = count + usize::from(random.u8(..8) == 0) - usize::from(random.u8(..8) == 0);
        let [inputs, outputs] = [count, given]
            .map(|count| (0..count).map(|_| (random.usize(..places), 1)).collect::<Vec<_>>());
        net.add_transition(Transition::timed(format!("t{at}"), rate, inputs, outputs));
    }
    net
}

fn small_nets() -> impl Iterator<Item = (u64, Net, Chain)> {
    let chain = |seed| Some((seed, random_net(seed), Chain::of(&random_net(seed), 60)?));
    (0..).filter_map(chain).filter(|(.., chain)| chain.markings.len() > 2).take(300)
}

#[test]
fn properties_match_their_definitions_and_witnesses_replay() {
    for (seed, net, chain) in small_nets() {
        let prover = Prover::new(&net, 1000);
        let found = prover.properties();
        let enables = |at: usize, t| fire(&net, &chain.markings[at], t).is_some();
        let transitions = || 0..net.transitions().len();
        let again = |t| chain.leads_to(|at| enables(at, t), |_, _| true);
        let place_of =
            |way: &[usize]| chain.markings.iter().position(|it| *it == replay(&net, way)).unwrap();
        let live: Vec<_> = transitions().filter(|&t| !again(t).contains(&false)).collect();
        let dead = chain.firings.iter().filter(|all| all.is_empty()).count() as u64;
        assert_eq!(found.markings, Some(chain.markings.len() as u64), "{seed}");
        assert_eq!(found.firings, Some(chain.firings.concat().len() as u64), "{seed}");
        assert_eq!((found.dead_markings, found.deadlock.holds), (Some(dead), Some(dead > 0)));
        assert_eq!(found.live.holds, Some(live.len() == transitions().len()), "{seed}");
        assert_eq!(found.live_transitions, Some(live), "{seed}");
        assert_eq!(found.never_enabled, Some(transitions().filter(|&t| !again(t)[0]).collect()));
        assert!(found.deadlock.witness.iter().all(|way| chain.firings[place_of(way)].is_empty()));
        assert!(
            found.live.witness.iter().all(|way| transitions().any(|t| !again(t)[place_of(way)]))
        );
        let Bound::Exactly { tokens, witness } = found.bound else { panic!("{seed}") };
        assert_eq!(Some(&tokens), chain.markings.iter().flatten().max(), "{seed}");
        assert!(replay(&net, &witness).contains(&tokens), "{seed}");
        let needed = |place| {
            net.transitions()[..2]
                .iter()
                .flat_map(|t| &t.inputs)
                .filter(|arc| arc.0 == place)
                .map(|arc| u64::from(arc.1))
                .sum()
        };
        let has_both =
            |marking: &Vec<u64>| (0..marking.len()).all(|place| marking[place] >= needed(place));
        let parallel = prover.parallel(0, 1);
        assert_eq!(parallel.holds, Some(chain.markings.iter().any(has_both)), "{seed}");
        assert!(parallel.witness.iter().all(|way| has_both(&replay(&net, way))), "{seed}");
        assert_eq!(pnml::read(pnml::write(&net).as_bytes()).unwrap(), net);
    }
}

#[test]
fn queries_match_their_definitions() {
    for (seed, net, chain) in small_nets() {
        let each = |holds: &dyn Fn(usize) -> bool| chain.all().map(holds).collect::<Vec<_>>();
        let tokens = |at: usize, place: usize| chain.markings[at][place];
        let likely = chain.eventually(&each(&|at| tokens(at, 1) == 0));
        let goals = [
            ("dead", each(&|at| chain.firings[at].is_empty())),
            (
                "(p0 >= 3 | !p1 & p0)",
                each(&|at| tokens(at, 0) >= 3 || tokens(at, 1) == 0 && tokens(at, 0) > 0),
            ),
            ("(p0 -> p1 > 2)", each(&|at| tokens(at, 0) == 0 || tokens(at, 1) > 2)),
            (
                "[t1] p0 = 1",
                each(&|at| chain.firings[at].iter().all(|it| it.0 != 1 || tokens(it.2, 0) == 1)),
            ),
            ("P(F !p1) < 0.6137", each(&|at| likely[at] < 0.6137)),
        ];
        for (text, goal) in &goals {
            let all: Vec<_> = (0..net.transitions().len()).collect();
            let total: f64 = chain.firings[0].iter().map(|it| it.1).sum();
            let next =
                chain.firings[0].iter().find(|it| it.0 == 0 && goal[it.2] && tokens(0, 1) > 1);
            let at_end = chain.exhaust(&all, goal)[0];
            for (query, expected) in [
                (format!("P(F {text})"), chain.eventually(goal)[0]),
                (format!("P(F<=1.5 {text})"), chain.within(goal, 1.5)),
                (format!("T({text})"), chain.time(goal)),
                (format!("P(<*> {text})"), at_end),
                (format!("P(<{{t0, t1}}> {text})"), chain.exhaust(&[0, 1], goal)[0]),
                (format!("P(<p1, p1 : t0> {text})"), next.map_or(0.0, |it| it.1 / total)),
            ] {
                let context = format!("{query} in net {seed}");
                assert_near(ask(&net, &query, 1000).value, expected, &context);
            }
            let possible = ask(&net, &format!("<*> {text}"), 1000);
            assert_eq!(possible.value, Value::Truth(at_end > 1e-14), "{text} in net {seed}");
            assert_eq!(possible.witness.is_some(), at_end > 1e-14, "{text} in net {seed}");
        }
    }
}

#[test]
fn the_cycle_of_an_unbounded_net_adds_tokens() {
    let large = (0..200).map(random_net).filter(|net| Chain::of(net, 500).is_none());
    let mut count = 0;
    for net in large.take(12) {
        if let Bound::Unbounded { places, stem, cycle } = Prover::new(&net, 5000).properties().bound
        {
            let (before, after) = (replay(&net, &stem), replay(&net, &[stem, cycle].concat()));
            assert!(before != after && before.iter().zip(&after).all(|(then, now)| then <= now));
            assert!((0..before.len()).all(|at| before[at] == after[at] || places.contains(&at)));
            count += 1;
        }
    }
    assert!(count >= 8);
}
