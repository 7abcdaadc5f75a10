use crate::postgresql::{Cluster, client};
use crate::samples::*;
use levada_journal::{Group, Lease, LineageWriter, Location, Submission, is_fenced};
use levada_model::StepId;
use levada_model::record::{RunId, WriterId};
use std::collections::BTreeSet;
use std::time::Duration;

on_both!(
    a_submission_goes_from_server_to_server,
    concurrent_submissions_get_their_own_runs_and_writers,
    exactly_one_acquires,
    a_fence_stops_every_write,
    nothing_lands_after_a_takeover,
    runs_share_pages_and_stamps,
    servers_are_listed_until_they_retire,
    all_get_one_secret,
);

fn a_submission_goes_from_server_to_server(location: &Location) {
    let mut journal = open(location);
    let run = submit(&mut journal);
    let holder = || journal.runs().unwrap().remove(0).holder;
    let listed = || [journal.submissions().unwrap(), journal.due_submissions(9).unwrap()].concat();
    let (is_pinned, is_cancelled) = (false, false);
    let new = Submission {
        run,
        holder: None,
        epoch: 0,
        priority: -3,
        wanted_by: None,
        is_pinned,
        is_cancelled,
    };
    assert_eq!((listed(), holder()), (vec![new.clone()], Some(String::new())));
    assert_eq!(journal.parcel(run).unwrap(), b"parcel");

    let first = journal.acquire(run, 0, "a").unwrap().unwrap();
    assert!(journal.request_move(run, "b", true).unwrap());
    assert_eq!(journal.acquire(run, 0, "a").unwrap(), Some(first));
    assert_eq!((listed()[0].wanted_by.as_deref(), holder().as_deref()), (Some("b"), Some("a")));
    journal.release(first).unwrap();
    assert_eq!(listed()[0].holder, None);

    let second = journal.acquire(run, 1, "b").unwrap().unwrap();
    journal.release(first).unwrap();
    journal.close(first, None).unwrap();
    assert!(journal.request_cancel(run).unwrap());
    let moved = Submission { holder: Some("b".into()), epoch: 2, is_pinned: true, ..new };
    assert_eq!(listed(), [Submission { is_cancelled: true, ..moved }]);

    journal.close(second, None).unwrap();
    assert_eq!((listed(), holder(), journal.parcel(run).unwrap()), (vec![], None, vec![]));
    assert_eq!(journal.acquire(run, 2, "a").unwrap(), None);
    assert!(!journal.request_move(run, "a", false).unwrap());
    assert!(!journal.request_cancel(run).unwrap());
}

fn concurrent_submissions_get_their_own_runs_and_writers(location: &Location) {
    let mut journal = open(location);
    let plain = begin(&mut journal);
    let given = race(4, |_, start| {
        let mut journal = open(location);
        start.wait();
        let runs = [(); 5].map(|()| submit(&mut journal));
        runs.map(|run| (run, journal.new_writer(run).unwrap()))
    });
    let (runs, writers): (BTreeSet<_>, BTreeSet<_>) = given.iter().flatten().copied().unzip();
    assert_eq!(runs, (2..22).map(RunId).collect());
    assert_eq!(writers, (1 << 31..).take(20).map(WriterId).collect());

    let (run, first) = given[0][0];
    journal.new_writer(run).unwrap();
    assert_eq!(journal.first_writer(run).unwrap(), first);
    assert_eq!(journal.first_writer(plain).unwrap(), WriterId(plain.0));
    let waiting = submit(&mut journal);
    assert_eq!(journal.first_writer(waiting).unwrap(), journal.new_writer(waiting).unwrap());
}

fn exactly_one_acquires(location: &Location) {
    let run = submit(&mut open(location));
    // Two of them go by each name, as a server and its successor do.
    let won = race(4, |at, start| {
        let journal = open(location);
        let attempt = |epoch| {
            start.wait();
            journal.acquire(run, epoch, ["a", "b"][at as usize % 2])
        };
        Vec::from_iter((0..20).map(attempt))
    });
    let mut epochs =
        Vec::from_iter(won.into_iter().flatten().filter_map(|it| Some(it.unwrap()?.epoch)));
    epochs.sort_unstable();
    assert_eq!(epochs, Vec::from_iter(1..=20));
}

fn a_fence_stops_every_write(location: &Location) {
    let (mut old, Lease { run, epoch }) = holder(location);
    let submitted = old.runs().unwrap().remove(0);
    old.begin_run(run, 5, "elsewhere", &plan("mine"), &[Default::default()], &progress(1)).unwrap();
    open(location).acquire(run, epoch, "second").unwrap().unwrap();
    for refused in [
        old.begin_run(run, 5, "elsewhere", &plan("late"), &[], &progress(2)),
        old.commit(run, &group(&mut LineageWriter::default(), 0), &progress(2)),
        old.set_result_files("levada.yaml", &[]),
        old.new_writer(run).map(drop),
    ] {
        assert!(is_fenced(&refused.unwrap_err().context("cannot write")));
    }
    assert!(!is_fenced(&old.parcel(RunId(9)).unwrap_err()));
    let (summary, stored) = (old.runs().unwrap().remove(0), old.run(run).unwrap().unwrap());
    assert_eq!((summary.started, summary.file), (submitted.started, submitted.file));
    assert_eq!((&*stored.plan.name, stored.identities.len()), ("mine", 1));
    assert_eq!(summary.progress.seconds, 1.0);
    assert_has_groups(&old, run, 0);
}

fn nothing_lands_after_a_takeover(location: &Location) {
    let taker = open(location);
    for _ in 0..10 {
        let (mut old, Lease { run, epoch }) = holder(location);
        let writer = std::thread::spawn(move || {
            let mut lineage = LineageWriter::default();
            let refused = (0..).find_map(|number| {
                // Without a pause, SQLite may never let the taker in.
                std::thread::sleep(Duration::from_micros(500));
                Some((number, old.commit(run, &group(&mut lineage, number), &progress(0)).err()?))
            });
            refused.unwrap()
        });
        while taker.batches_of(run).unwrap() < 2 && !writer.is_finished() {}
        taker.acquire(run, epoch, "second").unwrap().unwrap();
        let at_takeover = taker.batches_of(run).unwrap();
        let (committed, error) = writer.join().unwrap();
        assert!(is_fenced(&error), "{error:#}");
        assert_eq!(committed, at_takeover);
        assert_has_groups(&taker, run, committed);
    }
}

fn runs_share_pages_and_stamps(location: &Location) {
    let runs = race(4, |at, start| {
        let (mut journal, Lease { run, .. }) = holder(location);
        // So that a deadlock shows, instead of being repeated.
        journal.be_impatient();
        let mut lineage = LineageWriter::default();
        let commit = |round: u32| {
            let mut group = Group::default();
            for step in (0..40).map(|step| if at % 2 == 0 { step } else { 39 - step }) {
                lineage.add_entry(&mut group, StepId(step), &entry(round * 40 + step)).unwrap();
                lineage.flush(&mut group);
                group.stamps.extend((step % 10 == 0).then(|| stamps(&step.to_string(), at, true)));
            }
            start.wait();
            journal.commit(run, &group, &progress(0))
        };
        Vec::from_iter((0..5).map(commit)).into_iter().for_each(Result::unwrap);
        run
    });
    let journal = open(location);
    for run in runs {
        assert_eq!(entries(&journal, run, 1), [1, 41, 81, 121, 161].map(entry));
    }
    assert_eq!(journal.stamps::<std::collections::HashMap<_, _>>("10").unwrap().len(), 1);
}

fn servers_are_listed_until_they_retire(location: &Location) {
    let journal = open(location);
    journal.heartbeat("b", &[], Some("north")).unwrap();
    journal.heartbeat("a", &[], Some("south")).unwrap();
    std::thread::sleep(Duration::from_millis(30));
    journal.heartbeat("a", &["one:1".into(), "two:2".into()], None).unwrap();
    let [a, b] = &journal.servers().unwrap()[..] else { panic!("not two servers") };
    assert_eq!((&*a.name, a.addresses.join(" "), &a.site), ("a", "one:1 two:2".into(), &None));
    assert_eq!(b.site.as_deref(), Some("north"));
    assert!(b.silent_for >= a.silent_for + Duration::from_millis(25));
    journal.retire("a").unwrap();
    assert_eq!(Vec::from_iter(journal.servers().unwrap().into_iter().map(|it| it.name)), ["b"]);
}

fn all_get_one_secret(location: &Location) {
    let secrets = race(4, |at, start| {
        let journal = open(location);
        start.wait();
        journal.secret("token", &[at as u8]).unwrap()
    });
    assert_eq!(secrets, vec![open(location).secret("token", b"late").unwrap(); 4]);
    assert_eq!(open(location).secret("other", b"new").unwrap(), b"new");
}

#[test]
fn a_submission_waits_for_upkeep() {
    let Some(cluster) = Cluster::shared() else { return };
    let url = cluster.database();
    let location = Location::Postgres(url.clone());
    let (journal, mut other) = (open(&location), open(&location));
    let turn = journal.upkeep_turn().unwrap();
    let submitter = std::thread::spawn(move || submit(&mut other));
    let sql = "SELECT 1 FROM pg_stat_activity
        WHERE datname = current_database() AND query LIKE 'SELECT pg_try_advisory_xact_lock%'
        AND xact_start < now() - interval '200 ms'";
    let mut watcher = client(&url);
    while watcher.query(sql, &[]).unwrap().is_empty() && !submitter.is_finished() {
        std::thread::sleep(Duration::from_millis(20));
    }
    assert_eq!(journal.submissions().unwrap(), []);
    turn.confirm().unwrap();
    drop(turn);
    assert_eq!(submitter.join().unwrap(), RunId(1));
}
