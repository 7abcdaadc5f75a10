//! Runs each target on its seeds, and on seeded mutations of them.

use levada_fuzz::TARGETS;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{RngSeed, TestRunner};

#[test]
fn seeds_are_accepted() {
    for target in TARGETS {
        for seed in (target.seeds)() {
            assert!((target.check)(&seed), "{}: {}", target.name, seed.escape_ascii());
        }
    }
}

#[test]
fn mutated_seeds_break_nothing() {
    let punctuation = select(&b"\0\xff\n\r\t \"'#$&*,-.09:;<>[]{|}"[..]);
    let inserted = prop::collection::vec(prop_oneof![punctuation, 0..128u8, any::<u8>()], 0..3);
    // At a place, some bytes give way to new ones and to a copy of another stretch.
    let edit = (any::<Index>(), 0..3usize, inserted, prop::option::weighted(0.2, any::<Index>()));
    for target in TARGETS {
        let edited = (select((target.seeds)()), prop::collection::vec(edit.clone(), 1..4));
        let inputs = edited.prop_map(|(mut bytes, edits)| {
            for (place, removed, mut inserted, copied) in edits {
                if let Some(copied) = copied {
                    inserted.extend(bytes.iter().skip(copied.index(bytes.len() + 1)).take(12));
                }
                let start = place.index(bytes.len() + 1);
                bytes.splice(start..(start + removed).min(bytes.len()), inserted);
            }
            bytes
        });
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        };
        let result = TestRunner::new(config).run(&inputs, |bytes| {
            (target.check)(&bytes);
            Ok(())
        });
        assert_eq!(result, Ok(()), "{}", target.name);
    }
}
