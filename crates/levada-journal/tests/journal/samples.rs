//! Things to write, and ways to read them back.

use levada_journal::{
    Group, Journal, Lease, LineageWriter, Location, NewSubmission, Progress, Sighting, StampUpdate,
};
use levada_model::record::{Attempt, Batch, Entry, Fate, Output, Record, RecordId, RunId};
use levada_model::{Content, Digest, Fingerprint, Key, Meta, Plan, Stamp, StepId};
use std::sync::Barrier;

pub const SIGNATURE: Digest = Digest([9; 32]);

pub fn open(location: &Location) -> Journal {
    Journal::open_to_write(location).unwrap()
}

pub fn refusal(location: &Location) -> String {
    format!("{:#}", Journal::open_to_write(location).err().unwrap())
}

pub fn plan(name: &str) -> Plan {
    Plan { name: name.into(), ..Plan::default() }
}

pub fn progress(seconds: u32) -> Progress {
    Progress { seconds: seconds.into(), ..Progress::new(Vec::new(), Vec::new()) }
}

pub fn begin(journal: &mut Journal) -> RunId {
    let run = journal.next_run().unwrap();
    journal.begin_run(run, 1 << 50, "levada.yaml", &plan("w"), &[], &progress(0)).unwrap();
    run
}

pub fn submit(journal: &mut Journal) -> RunId {
    submit_with(journal, b"parcel", -3)
}

pub fn submit_with(journal: &mut Journal, parcel: &[u8], priority: i32) -> RunId {
    let (file, plan, progress) = ("levada.yaml", &plan("w"), &progress(0));
    let new =
        NewSubmission { file, plan, identities: &[], progress, parcel, version: None, priority };
    journal.submit(&[new]).unwrap()[0]
}

/// A new handle, fenced for a new run.
pub fn holder(location: &Location) -> (Journal, Lease) {
    let mut journal = open(location);
    let run = submit(&mut journal);
    let lease = journal.acquire(run, 0, "first").unwrap().unwrap();
    journal.fence(lease);
    (journal, lease)
}

pub fn key(number: u32) -> Key {
    Key::new(format!("key-{number}"))
}

pub fn record(number: u32) -> Record {
    let digest = Digest::of(&number.to_le_bytes());
    let result = Ok([Output::new(".txt", Content::inline(&number.to_le_bytes()))].into());
    let attempt = Attempt { started: 1, nanos: 2, peak_memory: 3, log: None, result };
    Record { fingerprint: Fingerprint(digest.0[..16].try_into().unwrap()), input_size: 4, attempt }
}

pub fn batch(number: u32, record: Record) -> Batch {
    let (machine, records) = ("nöde?1".into(), vec![(key(number), record)]);
    Batch { number, signature: SIGNATURE, observed: Vec::new(), machine, records }
}

pub fn first_of(run: RunId, batch: u32) -> RecordId {
    RecordId { run, batch, position: 0 }
}

pub fn entry(number: u32) -> Entry {
    let (meta, parents, feed) = (Meta::default(), Default::default(), Vec::new());
    Entry { key: key(number), round: 0, meta, parents, feed, fate: Fate::Skipped }
}

pub fn stamps(input: &str, inode: u32, replace: bool) -> StampUpdate {
    let stamp = Stamp { inode: inode.into(), size: 0, modified_ns: 0, changed_ns: 0 };
    let stamps = vec![(Sighting { name: [0; 8], stamp }, SIGNATURE)];
    StampUpdate { input: input.into(), stamps, replace }
}

/// A batch, a page of step 0 and a stamp, all made from `number`.
pub fn group(lineage: &mut LineageWriter, number: u32) -> Group {
    let mut group = Group::default();
    group.add_batch(&batch(number, record(number))).unwrap();
    lineage.add_entry(&mut group, StepId(0), &entry(number)).unwrap();
    lineage.flush(&mut group);
    group.stamps.push(stamps("*.txt", number, false));
    group
}

pub fn entries(journal: &Journal, run: RunId, step: u32) -> Vec<Entry> {
    let mut entries = Vec::new();
    let keep = |entry| {
        entries.push(entry);
        Ok(())
    };
    journal.entries(run, StepId(step), keep).unwrap();
    entries
}

/// The run has exactly the first `count` groups, each once.
pub fn assert_has_groups(journal: &Journal, run: RunId, count: u32) {
    let heads = journal.batch_heads().unwrap().into_iter().filter(|head| head.run == run);
    let records = Vec::from_iter(heads.flat_map(|head| journal.batch(head).unwrap()));
    assert_eq!(records, Vec::from_iter((0..count).map(record)));
    assert_eq!(entries(journal, run, 0), Vec::from_iter((0..count).map(entry)));
    assert_eq!(journal.batches_of(run).unwrap(), count);
}

/// Runs `task` on so many threads, which can meet at the barrier.
pub fn race<T: Send>(threads: u32, task: impl Fn(u32, &Barrier) -> T + Sync) -> Vec<T> {
    let (task, barrier) = (&task, &Barrier::new(threads as usize));
    std::thread::scope(|scope| {
        let threads = Vec::from_iter((0..threads).map(|at| scope.spawn(move || task(at, barrier))));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}
