#![cfg(test)]

mod rig;

use rig::{Outcome, Rig};
use std::collections::BTreeSet;
use std::time::Duration;

const LARGE: u64 = 16 << 20;

/// From 0.1 to 1.5 s.
fn uneven(step: u32, number: u64) -> u64 {
    100 + (number * 7919 + u64::from(step) * 104_729).pow(2) % 1409
}

fn chain(documents: u64, cores: &[u32]) -> Rig {
    let (sizes, cores) = ((LARGE, LARGE), cores.into());
    Rig { steps: 3, documents, sizes, groups: None, cores, millis: uneven, distracted: None }
}

fn share_of_ideal(rig: &Rig, outcome: &Outcome) -> f64 {
    outcome.work.div_duration_f64(outcome.time * rig.cores.iter().sum())
}

#[test]
fn large_documents_stay_on_their_worker() {
    let paces: [fn(u32, u64) -> u64; 3] =
        [uneven, |step, n| uneven(step, n) / 20, |step, n| uneven(step, n) * 30];
    for cores in [[1, 1, 1], [2, 2, 2], [1, 2, 4], [4, 4, 4]] {
        for (documents, millis) in (60..70).flat_map(|it| paces.map(|pace| (it, pace))) {
            let (all, moved) = Rig { millis, ..chain(documents, &cores) }.run().passed;
            assert_eq!(all, 2 * documents * LARGE);
            assert!(moved * 20 < all, "{} of {documents} move on {cores:?}", moved / LARGE);
        }
    }
}

/// How many groups have documents that were made on more than one worker.
fn split_groups(outcome: &Outcome, groups: u64) -> usize {
    let made = outcome.executed.iter().filter(|(step, ..)| *step < 2);
    let places: BTreeSet<_> = made.map(|(_, number, worker)| (number % groups, worker)).collect();
    (0..groups).filter(|&group| places.iter().filter(|it| it.0 == group).count() > 1).count()
}

#[test]
fn a_group_is_made_on_one_worker() {
    let grouped = Rig { groups: Some(12), sizes: (100, LARGE), ..chain(96, &[2, 2, 2]) };
    let even = Rig { millis: |_, _| 500, cores: vec![2, 2, 2], ..grouped }.run();
    assert_eq!((split_groups(&even, 12), even.passed.1), (0, 0));
    // Rather than idle at the end, workers help with the groups that are left.
    for cores in [vec![2, 2, 2], vec![1, 2, 5]] {
        let rig = Rig { cores, ..grouped };
        let outcome = rig.run();
        assert!(split_groups(&outcome, 12) <= 2);
        assert!(share_of_ideal(&rig, &outcome) > 0.9);
    }
}

#[test]
fn few_groups_still_use_all_workers() {
    let rig = Rig { groups: Some(2), sizes: (100, 100), ..chain(600, &[2; 6]) };
    assert!(share_of_ideal(&rig, &rig.run()) > 0.95);
}

#[test]
fn the_next_inputs_are_fetched_meanwhile() {
    // Fetching takes a third as long as the step.
    let rig = Rig { steps: 1, millis: |_, _| 500, ..chain(120, &[1, 1, 1]) };
    let outcome = rig.run();
    assert!(outcome.fetched_ahead > 100);
    assert!(share_of_ideal(&rig, &outcome) > 0.95);
    assert_eq!(Rig { sizes: (100, 100), ..rig }.run().fetched_ahead, 0);
}

#[test]
fn twenty_workers_keep_near_the_ideal_rate() {
    for (steps, size) in [(1, 100), (3, 100), (3, 1 << 20)] {
        let rig = Rig { steps, sizes: (size, size), millis: |_, _| 1000, ..chain(400, &[1; 20]) };
        assert!(share_of_ideal(&rig, &rig.run()) > 0.95);
    }
}

#[test]
fn nobody_idles_for_long_while_work_waits() {
    let skewed = |step, number| if number % 7 == 0 { 60_000 } else { uneven(step, number) };
    for groups in [None, Some(2), Some(9)] {
        for millis in [uneven, skewed] {
            let outcome = Rig { groups, millis, ..chain(45, &[1, 2, 4]) }.run();
            // Long enough to move the inputs: a group's are many.
            let most = if groups.is_some() { 16 } else { 3 };
            assert!(
                outcome.longest_idling < Duration::from_secs(most),
                "{:?}",
                outcome.longest_idling
            );
        }
    }
}

#[test]
fn work_leaves_a_worker_that_is_busy_with_another_run() {
    let outcome = Rig { distracted: Some((0, 4)), ..chain(30, &[2, 2, 2]) }.run();
    assert_eq!(outcome.executed.len(), 90);
    assert_eq!(outcome.executed.iter().filter(|&&(.., worker)| worker == 0).count(), 4);
    assert!(outcome.time < outcome.work / 4 + Duration::from_secs(10));
}
