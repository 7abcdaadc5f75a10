//! Moving files: from other workers, the shared store or the hub, and to them.

use super::Node;
use super::depot::{Depot, Pin};
use crate::link::{Contact, Link, Outlet};
use crate::wire::{Purpose, Pushed, Wanted};
use anyhow::{Context, Result};
use levada_model::fleet::WorkerId;
use levada_model::record::RunId;
use levada_model::{Content, Digest, Place, TaskId};
use levada_store::Store;
use parking_lot::Mutex;
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

/// A worker that could not be reached is not tried again for so long.
const SHUNNED: Duration = Duration::from_secs(60);

/// With so many at once, probably none can be.
const FIREWALLED: usize = 3;

/// How one session reaches what its run holds.
pub struct Route {
    pub run: RunId,
    pub worker: WorkerId,
    pub hub: Contact,
    pub token: String,
    /// The store's folder, if this machine sees it.
    pub store: Option<PathBuf>,
    pub unreachable: Mutex<Vec<(String, Instant)>>,
}

/// Returns pins on those of the files that it could get. An error is this machine's own.
pub fn fetch(
    node: &Node,
    route: &Route,
    task: Option<TaskId>,
    digests: &[Digest],
    holders: &[(Contact, Vec<Digest>)],
) -> Result<Vec<Pin>> {
    let mut pins = Vec::new();
    let errand = node.depot.undertake(digests, &mut pins);
    let mut fetcher =
        Fetcher { node, route, task, lacking: errand.digests.iter().copied().collect(), pins };
    for (holder, held) in holders {
        route.unreachable.lock().retain(|(_, since)| since.elapsed() < SHUNNED);
        let shunned = route.unreachable.lock().clone();
        let is_shunned = shunned.len() >= FIREWALLED
            || shunned.iter().any(|(address, _)| *address == holder.address);
        if !is_shunned && !fetcher.ask(holder, held, &node.traffic.from_workers)? {
            route.unreachable.lock().push((holder.address.clone(), Instant::now()));
        }
    }
    if let Some(folder) = route.store.as_ref().filter(|_| task.is_some()) {
        fetcher.copy_from(&Store::read_only(folder), &errand.digests)?;
    }
    fetcher.ask(&route.hub, &errand.digests, &node.traffic.from_coordinator)?;
    Ok(fetcher.pins)
}

struct Fetcher<'a> {
    node: &'a Node,
    route: &'a Route,
    task: Option<TaskId>,
    lacking: rustc_hash::FxHashSet<Digest>,
    pins: Vec<Pin>,
}

impl Fetcher<'_> {
    /// Says whether the link held.
    fn ask(&mut self, whom: &Contact, digests: &[Digest], count: &AtomicU64) -> Result<bool> {
        let digests: Vec<_> =
            digests.iter().copied().filter(|it| self.lacking.contains(it)).collect();
        if digests.is_empty() {
            return Ok(true);
        }
        let wanted = Wanted { task: self.task, digests };
        let link = Link::open(whom, &self.route.token, Purpose::Fetch(self.route.run));
        let Ok(mut link) = link.and_then(|mut it| it.outlet.send(&wanted).map(|()| it)) else {
            return Ok(false);
        };
        for digest in wanted.digests {
            let Ok(size) = link.inlet.receive::<Option<u64>>() else { return Ok(false) };
            let Some(size) = size else { continue };
            let mut draft = tempfile::NamedTempFile::new_in(&self.node.folder)?;
            let Ok(written) = link.inlet.pour(size, &mut draft) else { return Ok(false) };
            written.with_context(|| format!("cannot write in {}", self.node.folder.display()))?;
            self.keep(digest, &self.node.depot.store.adopt_whole(draft.path())?, count)?;
        }
        Ok(true)
    }

    fn copy_from(&mut self, shared: &Store, digests: &[Digest]) -> Result<()> {
        let Node { depot, folder, traffic, .. } = self.node;
        for &digest in digests {
            let file = shared.file_of(&Content {
                digest,
                size: 0,
                executable: false,
                place: Place::Object,
            });
            let file = file.filter(|_| self.lacking.contains(&digest));
            if let Some(Ok(copy)) = file.map(|file| depot.store.copy_in(&file, folder)) {
                self.keep(digest, &copy, &traffic.from_shared_store)?;
            }
        }
        Ok(())
    }

    /// Wrong bytes count as none.
    fn keep(&mut self, digest: Digest, file: &Content, count: &AtomicU64) -> Result<()> {
        count.fetch_add(file.size, Ordering::Relaxed);
        if file.digest == digest {
            self.pins.push(self.node.depot.take_in(file)?);
            self.lacking.remove(&digest);
        }
        Ok(())
    }
}

pub fn serve_peer(node: &Node, Link { mut inlet, mut outlet }: Link) -> Result<()> {
    for digest in inlet.receive::<Wanted>()?.digests {
        let pin = node.depot.pin(digest);
        outlet.send(&pin.as_ref().map(|pin| pin.1))?;
        pin.iter().try_for_each(|pin| pour(node, pin, &mut outlet))?;
    }
    Ok(())
}

fn pour(node: &Node, pin: &Pin, outlet: &mut Outlet) -> Result<()> {
    let mut pieces = BufWriter::with_capacity(256 << 10, outlet);
    node.depot.store.reader().copy_to(&Depot::content(pin), &mut pieces)?;
    Ok(pieces.flush()?)
}

/// Sends what the hub asks for, each with whether it may go straight to the store. Returns when the
/// session has ended, or fails when it must.
pub fn push(node: &Node, route: &Route, asked: Receiver<(Digest, bool)>) -> Result<()> {
    let Ok(first) = asked.recv() else { return Ok(()) };
    let link = Link::open(&route.hub, &route.token, Purpose::Push(route.run, route.worker))?;
    let send = |outlet: &mut Outlet, (digest, to_store): (Digest, bool)| {
        let Some(pin) = node.depot.pin(digest) else {
            return outlet.send(&Pushed::Missing(digest));
        };
        if let Some(folder) = route.store.as_ref().filter(|_| to_store)
            && outlet.pulse_during(|| node.depot.store.deposit(digest, folder)).is_ok()
        {
            node.traffic.to_shared_store.fetch_add(pin.1, Ordering::Relaxed);
            return outlet.send(&Pushed::Deposited(digest, pin.1));
        }
        outlet.send(&Pushed::Bytes(digest, pin.1))?;
        node.traffic.to_coordinator.fetch_add(pin.1, Ordering::Relaxed);
        pour(node, &pin, outlet)
    };
    let mut outlet = link.outlet;
    send(&mut outlet, first)?;
    outlet.relay(asked, send);
    Ok(())
}
