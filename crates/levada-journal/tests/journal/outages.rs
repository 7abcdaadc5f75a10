use crate::postgresql::{Cluster, client};
use crate::relay::{Fault, Relay};
use crate::samples::*;
use levada_journal::{Lease, LineageWriter, Location, is_fenced};
use levada_model::StepId;
use levada_model::record::RunId;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

#[test]
fn a_write_whose_answer_is_lost_is_made_once() {
    let Some(cluster) = Cluster::shared() else { return };
    let url = cluster.database();
    let relay = Relay::to(&url, cluster.port);
    fn unanswered<T>(relay: &Relay, write: impl FnOnce() -> T) -> T {
        relay.spoil_next_commit(Fault::LoseAnswer);
        let result = write();
        relay.await_fault();
        result
    }
    let mut journal = unanswered(&relay, || open(&relay.location));
    assert_eq!(unanswered(&relay, || begin(&mut journal)), RunId(1));
    let run = unanswered(&relay, || submit(&mut journal));
    let lease = unanswered(&relay, || journal.acquire(run, 0, "a")).unwrap().unwrap();
    assert_eq!((lease, journal.runs().unwrap().len()), (Lease { run: RunId(2), epoch: 1 }, 2));
    journal.fence(lease);
    let writer = unanswered(&relay, || journal.new_writer(run)).unwrap();
    assert!(journal.first_writer(run).unwrap() < writer);
    let group = group(&mut LineageWriter::default(), 0);
    unanswered(&relay, || journal.commit(run, &group, &progress(1))).unwrap();
    assert_has_groups(&journal, run, 1);
    assert_eq!(client(&url).query("SELECT 1 FROM stamps", &[]).unwrap().len(), 1);
    unanswered(&relay, || journal.close(lease, None)).unwrap();
    assert_eq!(journal.submissions().unwrap(), []);
}

#[test]
fn a_server_that_freezes_in_a_commit_loses_the_run() {
    let Some(cluster) = Cluster::shared() else { return };
    let url = cluster.database();
    let relay = Relay::to(&url, cluster.port);
    let (mut frozen, Lease { run, epoch }) = holder(&relay.location);
    let (thaw, thawed) = std::sync::mpsc::channel();
    relay.spoil_next_commit(Fault::Freeze(thawed));
    let group = group(&mut LineageWriter::default(), 0);
    let writer = std::thread::spawn(move || frozen.commit(run, &group, &progress(1)));
    relay.await_fault();
    let taker = open(&Location::Postgres(url));
    taker.acquire(run, epoch, "second").unwrap().unwrap();
    drop(thaw);
    assert!(is_fenced(&writer.join().unwrap().unwrap_err()));
    assert_has_groups(&taker, run, 0);
}

#[test]
fn crashes_of_the_database_only_pause_those_who_can_wait() {
    let Some(cluster) = Cluster::new() else { return };
    let location = &cluster.location();
    let (reader, impatient) = (open(location), open(location));
    impatient.be_impatient();
    let (is_over, commits) = (&AtomicBool::new(false), &[0; 3].map(AtomicU32::new));
    let write = |count: &AtomicU32| {
        let (mut journal, Lease { run, .. }) = holder(location);
        let mut lineage = LineageWriter::default();
        while !is_over.load(Relaxed) {
            journal.commit(run, &group(&mut lineage, count.load(Relaxed)), &progress(0)).unwrap();
            count.fetch_add(1, Relaxed);
        }
        (run, count.load(Relaxed))
    };
    let written = std::thread::scope(|scope| {
        let _end = OnDrop(|| is_over.store(true, Relaxed));
        let writers = commits.each_ref().map(|count| scope.spawn(move || write(count)));
        let await_commits = || {
            for (count, writer) in commits.iter().zip(&writers) {
                let enough = count.load(Relaxed) + 10;
                while count.load(Relaxed) < enough && !writer.is_finished() {
                    std::thread::sleep(Duration::from_millis(1));
                }
            }
        };
        for _ in 0..3 {
            await_commits();
            let turn = reader.upkeep_turn().unwrap();
            cluster.crash();
            let refused = [impatient.heartbeat("a", &[], None), impatient.servers().map(drop)];
            let never_reached = refusal(&Location::Postgres(cluster.url("postgres")));
            let latecomer = scope.spawn(|| open(location).submissions().unwrap().len());
            cluster.start();
            assert!(refused.iter().all(Result::is_err));
            assert!(never_reached.contains("refused"), "{never_reached}");
            assert_eq!(latecomer.join().unwrap(), 3);
            impatient.heartbeat("a", &[], None).unwrap();
            assert!(turn.confirm().is_err() && turn.confirm().is_err());
        }
        await_commits();
        is_over.store(true, Relaxed);
        writers.map(|writer| writer.join().unwrap())
    });
    written.iter().for_each(|&(run, count)| assert_has_groups(&reader, run, count));
}

#[test]
fn a_reader_that_is_cut_off_sees_each_entry_once() {
    let Some(cluster) = Cluster::shared() else { return };
    let url = cluster.database();
    let (mut journal, mut lineage) = (open(&Location::Postgres(url.clone())), Default::default());
    let run = begin(&mut journal);
    for number in 0..150 {
        journal.commit(run, &group(&mut lineage, number), &progress(0)).unwrap();
    }
    let cut = "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
        WHERE application_name = 'levada' AND datname = current_database()";
    let mut seen = Vec::new();
    let each = |entry| {
        seen.push(entry);
        assert!(seen.len() != 5 || client(&url).execute(cut, &[])? == 1);
        Ok(())
    };
    journal.entries(run, StepId(0), each).unwrap();
    assert_eq!(seen, Vec::from_iter((0..150).map(entry)));
}

struct OnDrop<F: Fn()>(F);

impl<F: Fn()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}
