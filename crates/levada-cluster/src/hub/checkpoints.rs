//! Keeps the checkpoints of a run's workers.

use crate::link::{Inlet, Link, Outlet};
use crate::wire::{CheckpointCall, Told};
use anyhow::Result;
use levada_engine::Checkpoints;
use levada_model::checkpoint::Manifest;
use levada_worker::checkpoint::Keeper;
use parking_lot::Mutex;

pub fn serve(checkpoints: &Checkpoints, Link { mut inlet, mut outlet }: Link) -> Result<()> {
    match inlet.receive()? {
        CheckpointCall::Find(name) => {
            let found = outlet.pulse_during(|| checkpoints.find(name));
            outlet.send(&told(found))
        }
        CheckpointCall::Fetch(manifest) => send_files(checkpoints, &manifest, &mut outlet),
        CheckpointCall::Save(manifest) => {
            let saved = take_files(checkpoints, manifest, &mut inlet, &mut outlet);
            outlet.send(&told(saved.map(|()| Vec::<String>::new())))
        }
        CheckpointCall::Tell(notice) => {
            checkpoints.tell(notice);
            outlet.send(&told(Ok(())))
        }
    }
}

fn told<T>(result: Result<T>) -> Told<T> {
    result.map_err(|error| format!("{error:#}"))
}

fn send_files(checkpoints: &Checkpoints, manifest: &Manifest, outlet: &mut Outlet) -> Result<()> {
    for (_, content) in manifest.files() {
        match outlet.pulse_during(|| checkpoints.open_file(manifest.name, content)) {
            Ok(file) => {
                outlet.send(&told(Ok(())))?;
                outlet.stream(file, content.size)?;
            }
            Err(error) => return outlet.send(&told::<()>(Err(error))),
        }
    }
    Ok(())
}

/// The worker hears a pulse all the while, since hashing, syncing and uploading take their time.
fn take_files(
    checkpoints: &Checkpoints,
    manifest: Manifest,
    inlet: &mut Inlet,
    outlet: &mut Outlet,
) -> Result<()> {
    let outlet = Mutex::new(outlet);
    let store = || {
        checkpoints.store(manifest, |draft| {
            let lacking = draft.lacking.clone();
            if !lacking.is_empty() {
                outlet.lock().send(&told(Ok(Vec::from_iter(lacking.iter().map(|it| it.0)))))?;
            }
            lacking.into_iter().try_for_each(|(_, content)| {
                draft.add(content, |file| Ok(inlet.pour(content.size, file)??))
            })
        })
    };
    crate::link::pulsing(|| _ = outlet.lock().pulse(), store)
}
