//! What lets a server have very many runs: pages, listed records and notices.

use crate::samples::{SIGNATURE, batch, begin, holder, key, open, progress, race, record, submit};
use levada_journal::{Finder, Group, Index, Location, RunQuery};
use levada_model::record::RunId;
use std::time::Duration;

on_both!(a_finder_agrees_with_the_whole_index, pages_have_every_run_once, one_server_gets_a_notice);

fn a_finder_agrees_with_the_whole_index(location: &Location) {
    let mut seed = 7_u32;
    let mut random = |below: u32| {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (seed >> 16) % below
    };
    // Only servers list their records, and many runs make the same ones.
    for _ in 0..12 {
        let (mut journal, run) = if random(3) == 0 {
            let mut journal = open(location);
            let run = begin(&mut journal);
            (journal, run)
        } else {
            let (journal, lease) = holder(location);
            (journal, lease.run)
        };
        let mut group = Group::default();
        for number in 0..30 {
            group.add_batch(&batch(number, record(number * 4 + random(4)))).unwrap();
        }
        journal.commit(run, &group, &progress(1)).unwrap();
    }
    let (journal, mut found) = (open(location), 0);
    for before in [1, 5, 13].map(RunId) {
        let index = Index::load(&journal, SIGNATURE, before, |_| true).unwrap();
        let finder = || Finder::new(&journal, SIGNATURE, before, |_| true).unwrap();
        let mut busy = finder();
        for number in 0..130 {
            let (fingerprint, key) = (record(number).fingerprint, key(number / 4));
            let expected = index.find(&journal, fingerprint, &key).unwrap();
            found += usize::from(expected.is_some());
            for finder in [&mut busy, &mut finder()] {
                assert_eq!(finder.find(&journal, fingerprint, &key, |_| true).unwrap(), expected);
            }
        }
    }
    assert!(found > 150, "{found}");
}

fn pages_have_every_run_once(location: &Location) {
    let mut journal = open(location);
    for _ in 0..300 {
        begin(&mut journal);
    }
    let ids = |query| Vec::from_iter(journal.runs_back(query).map(|run| run.unwrap().id.0));
    assert_eq!(ids(RunQuery::default()), Vec::from_iter((1..=300).rev()));
    let some = RunQuery {
        before: Some(RunId(290)),
        workflow: Some("w"),
        limit: 270,
        ..RunQuery::default()
    };
    assert_eq!(ids(some), Vec::from_iter((20..290).rev()));
    assert!(ids(RunQuery { workflow: Some("other"), ..some }).is_empty());
}

fn one_server_gets_a_notice(location: &Location) {
    let mut journal = open(location);
    let run = submit(&mut journal);
    let lease = journal.acquire(run, 0, "a").unwrap().unwrap();
    journal.close(lease, Some("ended")).unwrap();
    journal.close(lease, Some("ended again")).unwrap();

    let hour = Duration::from_secs(3600);
    let claims = race(4, |_, start| {
        let journal = open(location);
        start.wait();
        journal.claim_notice(hour).unwrap()
    });
    let [first] = &Vec::from_iter(claims.into_iter().flatten())[..] else {
        panic!("not one claim")
    };
    journal.postpone_notice(first, Duration::ZERO).unwrap();
    let second = journal.claim_notice(hour).unwrap().unwrap();
    assert_eq!((&second.id, &*second.body, second.attempts), (&first.id, "ended", 2));
    // A server that stood still has lost its claim.
    journal.postpone_notice(first, Duration::ZERO).unwrap();
    assert_eq!(journal.claim_notice(hour).unwrap(), None);
}
