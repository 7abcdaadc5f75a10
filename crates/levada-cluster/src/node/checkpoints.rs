//! A worker's checkpoints, which the coordinator keeps, so that no disk need be shared.

use super::fetching::Route;
use crate::link::Link;
use crate::wire::{CheckpointCall, Posting, Purpose, Told};
use anyhow::{Result, anyhow};
use levada_model::Fingerprint;
use levada_model::checkpoint::{Happened, Manifest, Name, Notice};
use levada_model::record::RunId;
use levada_worker::checkpoint::{Keeper, Periods, unpack};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// One for each run of servers, and one for all the runs of `levada run`, which follow one another.
#[derive(Default)]
pub struct Couriers(Mutex<BTreeMap<Option<RunId>, Weak<Courier>>>);

/// It outlives a session, so that work for a coordinator that is gone is saved with the next.
pub struct Courier {
    route: Mutex<Arc<Route>>,
    /// Those that the coordinator may have, of the activations that were ordered.
    stored: Mutex<BTreeSet<Name>>,
    periods: Periods,
    highest_cost: Mutex<Duration>,
    /// The activations that have saved since the worker was told to stop.
    last_saves: Mutex<Option<BTreeSet<Fingerprint>>>,
}

impl Couriers {
    pub fn lead_to(&self, posting: Posting, route: &Arc<Route>) -> Arc<Courier> {
        let (mut all, run) = (self.0.lock(), (posting.epoch > 0).then_some(posting.run));
        all.retain(|_, courier| courier.strong_count() > 0);
        let courier = all.get(&run).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (stored, periods, highest_cost, last_saves) = Default::default();
            Arc::new(Courier {
                route: Mutex::new(route.clone()),
                stored,
                periods,
                highest_cost,
                last_saves,
            })
        });
        *courier.route.lock() = route.clone();
        all.insert(run, Arc::downgrade(&courier));
        courier
    }

    fn all(&self) -> Vec<Arc<Courier>> {
        self.0.lock().values().filter_map(Weak::upgrade).collect()
    }

    /// How long the slowest checkpoint has taken here.
    pub fn highest_cost(&self) -> Duration {
        self.all().iter().map(|courier| *courier.highest_cost.lock()).max().unwrap_or_default()
    }

    /// `None` until a checkpoint of the step has been timed somewhere.
    pub fn forecast_cost(&self, step: &str) -> Option<Duration> {
        self.all().iter().filter_map(|courier| courier.periods.get(step).cost).max()
    }

    pub fn await_last_saves(&self) {
        self.all().iter().for_each(|courier| *courier.last_saves.lock() = Some(BTreeSet::new()));
    }

    pub fn has_last_save(&self, activation: &Fingerprint) -> bool {
        let has_it = |saves: &BTreeSet<Fingerprint>| saves.contains(activation);
        self.all().iter().any(|courier| courier.last_saves.lock().as_ref().is_some_and(has_it))
    }
}

impl Courier {
    pub fn expect(&self, names: Vec<Name>) {
        self.stored.lock().extend(names);
    }

    fn call(&self, call: &CheckpointCall) -> Result<Link> {
        let route = self.route.lock().clone();
        let mut link = Link::open(&route.hub, &route.token, Purpose::Checkpoints(route.run))?;
        link.outlet.send(call)?;
        Ok(link)
    }
}

fn answer<T: DeserializeOwned>(link: &mut Link) -> Result<T> {
    link.inlet.receive::<Told<T>>()?.map_err(|why| anyhow!(why))
}

impl Keeper for Courier {
    fn find(&self, name: Name) -> Result<Option<Manifest>> {
        if !self.stored.lock().contains(&name) {
            return Ok(None);
        }
        answer(&mut self.call(&CheckpointCall::Find(name))?)
    }

    fn fetch(&self, manifest: &Manifest, folder: &Path) -> Result<()> {
        let mut link = self.call(&CheckpointCall::Fetch(manifest.clone()))?;
        unpack(manifest, folder, |content, file| {
            answer::<()>(&mut link)?;
            Ok(link.inlet.pour(content.size, file)??)
        })
    }

    fn save(&self, manifest: Manifest, folder: &Path) -> Result<()> {
        let mut link = self.call(&CheckpointCall::Save(manifest.clone()))?;
        self.stored.lock().insert(manifest.name);
        let sizes = BTreeMap::from_iter(manifest.files().map(|(path, file)| (path, file.size)));
        let lacking: Vec<String> = answer(&mut link)?;
        if lacking.is_empty() {
            return Ok(());
        }
        for (path, &size) in lacking.iter().filter_map(|path| sizes.get_key_value(path.as_str())) {
            link.outlet.stream(fs_err::File::open(folder.join(path))?, size)?;
        }
        answer::<Vec<String>>(&mut link).map(drop)
    }

    fn tell(&self, notice: Notice) {
        if let Happened::Saved { seconds, .. } = notice.what {
            let highest = &mut *self.highest_cost.lock();
            *highest = Duration::from_secs_f64(seconds).max(*highest);
            self.last_saves.lock().iter_mut().for_each(|it| _ = it.insert(notice.fingerprint));
        }
        // The answer is awaited, so that the notice is there before the activation's report.
        let _ = self.call(&CheckpointCall::Tell(notice)).and_then(|mut it| answer::<()>(&mut it));
    }

    fn periods(&self) -> &Periods {
        &self.periods
    }
}
