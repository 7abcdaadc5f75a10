//! Files on their way to a worker that asks, and from one that was asked.

use super::crew::RunCrew;
use super::depot::Whereabouts;
use crate::link::{Inlet, Link, Outlet, PULSE};
use crate::wire::{Pushed, Wanted};
use anyhow::{Result, ensure};
use levada_engine::fleet::News;
use levada_model::fleet::WorkerId;
use levada_model::{Content, Digest, Place, TaskId};
use parking_lot::MutexGuard;
use std::io::{BufWriter, Write};
use std::time::{Duration, Instant};

/// A shared file system may show another machine's file late. After this, it is sent instead.
const SHOWING_TIME: Duration = Duration::from_secs(5);

pub fn serve_fetch(crew: &RunCrew, Link { mut inlet, mut outlet }: Link) -> Result<()> {
    let (Wanted { task, digests }, store) = (inlet.receive()?, &crew.assignment.store);
    let mut reader = store.reader();
    for digest in digests {
        let file = match task {
            Some(task) => locate(crew, task, digest, &mut outlet)?,
            None => crew.project_files.get(&digest).cloned(),
        };
        let Some(file) = file else {
            outlet.send(&None::<u64>)?;
            continue;
        };
        // This may have to bring it from S3, or hash it.
        let checked = outlet.pulse_during(|| match file.place {
            Place::Object => store.confirm(&file),
            _ if store.file_of(&file).is_some() => store.confirm(&file),
            _ => reader.read(&file).map(drop),
        });
        if let Err(error) = checked {
            crew.tell(News::Fault(error));
            return outlet.send(&None::<u64>);
        }
        outlet.send(&Some(file.size))?;
        let mut pieces = BufWriter::with_capacity(256 << 10, &mut outlet);
        reader.copy_to(&file, &mut pieces)?;
        pieces.flush()?;
    }
    Ok(())
}

/// Waits for a file that only another worker has: the two may not be able to reach each other.
fn locate(
    crew: &RunCrew,
    task: TaskId,
    digest: Digest,
    outlet: &mut Outlet,
) -> Result<Option<Content>> {
    let mut state = crew.state.lock();
    while let Some(file) = state.tasks.get(&task).and_then(|it| it.files.get(digest)).cloned() {
        let whereabouts = state.depot.summon(&file);
        state.run_errands(&crew.assignment.tell);
        match whereabouts {
            Whereabouts::Here(file) => return Ok(Some(file)),
            Whereabouts::Lost => break,
            Whereabouts::Coming => _ = crew.changed.wait_for(&mut state, PULSE),
        }
        MutexGuard::unlocked(&mut state, || outlet.pulse())?;
    }
    Ok(None)
}

/// Without this link the worker's files cannot come, so its session ends with it.
pub fn take_pushes(crew: &RunCrew, worker: WorkerId, mut link: Link) {
    while take_push(crew, worker, &mut link.inlet).is_ok() {}
    if let Some(session) = crew.state.lock().sessions.get(&worker) {
        let _ = session.socket.shutdown(std::net::Shutdown::Both);
    }
}

fn take_push(crew: &RunCrew, worker: WorkerId, inlet: &mut Inlet) -> Result<()> {
    let (digest, file) = match inlet.receive()? {
        Pushed::Bytes(digest, size) => {
            let stored = receive(crew, digest, size, inlet)?;
            (digest, Some(stored.map_err(|error| fail(crew, error))?))
        }
        Pushed::Deposited(digest, size) => {
            let file = Content { digest, size, executable: false, place: Place::Object };
            let asked = Instant::now();
            while !crew.assignment.store.has(&file) && asked.elapsed() < SHOWING_TIME {
                std::thread::sleep(Duration::from_millis(50));
            }
            (digest, crew.assignment.store.has(&file).then_some(file))
        }
        Pushed::Missing(digest) => {
            let mut state = crew.state.lock();
            state.depot.is_missing(digest, worker);
            crew.settle(&mut state);
            return Ok(());
        }
    };
    let mut state = crew.state.lock();
    if let (None, Some(session)) = (&file, state.sessions.get_mut(&worker)) {
        session.may_deposit = false;
    }
    state.depot.arrived(digest, file);
    crew.settle(&mut state);
    Ok(())
}

/// The outer error is the worker's or the link's, the inner one this machine's.
fn receive(
    crew: &RunCrew,
    digest: Digest,
    size: u64,
    inlet: &mut Inlet,
) -> Result<Result<Content>> {
    let mut draft = match tempfile::NamedTempFile::new_in(&crew.assignment.scratch) {
        Ok(draft) => draft,
        Err(error) => return Ok(Err(error.into())),
    };
    let written = inlet.pour(size, &mut draft)?;
    let is_kept = crew.state.lock().depot.is_promised(digest);
    let store = if is_kept { &crew.assignment.store } else { &crew.passing };
    let readable = std::os::unix::fs::PermissionsExt::from_mode(0o644);
    let written = written.and_then(|()| draft.as_file().set_permissions(readable));
    let stored = written.map_err(Into::into).and_then(|()| store.adopt_whole(draft.path()));
    ensure!(stored.iter().all(|file| file.digest == digest), "a file was damaged on its worker");
    Ok(stored)
}

fn fail(crew: &RunCrew, error: anyhow::Error) -> anyhow::Error {
    crew.tell(News::Fault(error.context("cannot store a worker's output")));
    anyhow::anyhow!("the run has failed")
}
