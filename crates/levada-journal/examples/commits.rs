//! How fast a journal takes commits from several runs at once. It leaves its runs behind, so give
//! it a journal of its own. A database's password is read from `PGPASSWORD`.

use anyhow::{Context, Result, anyhow, bail};
use levada_journal::{Group, Journal, Lease, LineageWriter, Location, NewSubmission, Progress};
use levada_model::record::{Attempt, Batch, Entry, Fate, Output, Record, RecordId, RunId, Tally};
use levada_model::{Content, Digest, Fingerprint, Key, Meta, PackId, Place, Plan, StepId};
use std::time::{Duration, Instant};

const USAGE: &str = "usage: commits FILE|postgres://… WRITERS RECORDS_PER_COMMIT SECONDS";

fn main() -> Result<()> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let [location, writers, size, seconds] = &words[..] else { bail!(USAGE) };
    let location = match location.contains("://") {
        true => Location::Postgres(location.clone()),
        false => Location::File(location.into()),
    };
    let writers: usize = writers.parse().context(USAGE)?;
    let size: usize = size.parse().context(USAGE)?;
    let length = Duration::try_from_secs_f64(seconds.parse().context(USAGE)?)?;

    let runs: Vec<_> = (0..writers).map(|_| take_run(&location)).collect::<Result<_>>()?;
    let started = Instant::now();
    let start = |(journal, lease)| {
        std::thread::spawn(move || write(journal, lease, size, started + length))
    };
    let mut commits = 0;
    for writer in Vec::from_iter(runs.into_iter().map(start)) {
        commits += writer.join().map_err(|_| anyhow!("a writer panicked"))??;
    }
    let rate = f64::from(commits) / started.elapsed().as_secs_f64();
    let records = rate * size as f64;
    println!(
        "{writers} writers, {size} records a commit: {rate:.0} commits/s, {records:.0} records/s"
    );
    Ok(())
}

fn progress() -> Progress {
    Progress::new(vec![Tally::default(); 5], Vec::new())
}

fn take_run(location: &Location) -> Result<(Journal, Lease)> {
    let mut journal = Journal::open_to_write(location)?;
    let run = journal.submit(&[NewSubmission {
        file: "levada.yaml",
        plan: &Plan::default(),
        identities: &[],
        progress: &progress(),
        parcel: &[],
        version: None,
        priority: 0,
    }])?[0];
    let lease = journal.acquire(run, 0, "benchmark")?.context("a server took the run")?;
    journal.fence(lease);
    Ok((journal, lease))
}

/// Commits records and their lineage as a server does, and returns how often.
fn write(mut journal: Journal, lease: Lease, size: usize, until: Instant) -> Result<u32> {
    let (run, mut lineage, mut batches) = (lease.run, LineageWriter::default(), 0..);
    let mut commits = 0;
    while Instant::now() < until {
        let mut group = Group::default();
        for (first, number) in (0..size).step_by(Batch::MAX_RECORDS).zip(&mut batches) {
            let batch = batch(run, number, Batch::MAX_RECORDS.min(size - first) as u32);
            group.add_batch(&batch)?;
            for ((key, _), position) in batch.records.into_iter().zip(0..) {
                let fate = Fate::Executed(RecordId { run, batch: number, position });
                let (meta, parents, feed) = (Meta::default(), Default::default(), Vec::new());
                let entry = Entry { key, round: 0, meta, parents, feed, fate };
                lineage.add_entry(&mut group, StepId(0), &entry)?;
            }
        }
        journal.commit(run, &group, &progress())?;
        commits += 1;
    }
    journal.close(lease, None)?;
    Ok(commits)
}

fn batch(run: RunId, number: u32, size: u32) -> Batch {
    let record = |position: u32| {
        let name = format!("{}/{number}/{position}", run.0);
        let place = Place::Packed { pack: PackId(number.into()), offset: position.into() };
        let content = Content::at(name.as_bytes(), place);
        let input = Digest::of(&content.digest.0);
        let fingerprint = Fingerprint(std::array::from_fn(|at| input.0[at]));
        let result = Ok([Output::new(".txt", content)].into());
        let attempt = Attempt { started: 1 << 50, nanos: 1000, peak_memory: 0, log: None, result };
        (Key::new(&name), Record { fingerprint, input_size: 100, attempt })
    };
    let (signature, records) = (Digest::of(b"step"), (0..size).map(record).collect());
    Batch { number, signature, observed: Vec::new(), machine: "node".into(), records }
}
