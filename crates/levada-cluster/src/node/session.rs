//! The thread that joins a run, readies its steps for this machine, and reads its orders.

use super::checkpoints::Courier;
use super::fetching::{self, Route};
use super::floor::Refusal;
use super::shift::{Finished, Shift};
use super::{Event, Node, ShiftId};
use crate::link::{self, Invitation, Link};
use crate::wire::{self, Brief, Order, Posting, Purpose, ToHub, ToWorker};
use anyhow::{Context as _, Result, ensure};
use levada_model::{Arg, Content, Digest, Errand, Fact, Identity, Place, Plan, Stamp};
use levada_worker::checkpoint::Keeper;
use levada_worker::{Context, Worker};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::convert::Infallible;
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::mpsc::channel;

/// Ends with [`Event::Ended`], whatever happens.
pub fn attend(node: Arc<Node>, id: ShiftId, posting: Posting, invitation: Invitation) {
    let refusal = take_part(&node, id, posting, invitation).ok().flatten();
    node.tell(Event::Ended(id, posting, refusal));
}

/// Fails when the link does. Otherwise returns why the worker cannot do this run's work, if so.
fn take_part(
    node: &Arc<Node>,
    id: ShiftId,
    posting: Posting,
    invitation: Invitation,
) -> Result<Option<Refusal>> {
    let (Link { mut inlet, mut outlet }, hub) = invitation.open(Purpose::Session(posting))?;
    outlet.send(&node.introduce(inlet.socket.local_addr()?.ip(), &invitation.token)?)?;
    let brief: Brief = inlet.receive()?;
    let (outbox, outgoing) = channel::<ToHub>();
    link::spawn("reports", move || outlet.relay(outgoing, |outlet, it| outlet.send(&it)))?;
    let store = brief.store.clone().filter(|(_, mark)| mark.exists()).map(|(folder, _)| folder);
    let (run, worker, token) = (posting.run, brief.worker, invitation.token);
    let route = Arc::new(Route { run, worker, hub, token, store, unreachable: Default::default() });

    let prepared = match prepare(node, id, &route, &brief) {
        Ok(prepared) => prepared.context("the project could not be fetched")?,
        Err(error) => {
            let why = format!("{error:#}");
            outbox.send(ToHub::Refusal(why.clone())).ok();
            // The hub closes the link once it has read that.
            while inlet.receive::<ToWorker>().is_ok() {}
            return Ok(Some(Refusal { why, may_pass: true }));
        }
    };
    let (plan, courier) = (prepared.plan.clone(), node.couriers.lead_to(posting, &route));
    prepared.worker.keep_checkpoints_with(courier.clone());
    let shift = Shift::new(posting, brief.priority, prepared, outbox, inlet.socket.clone());
    node.tell(Event::Prepared(id, Box::new(shift)));

    let (pushes, asked) = channel();
    let (pusher, socket) = ((node.clone(), route.clone()), inlet.socket.clone());
    link::spawn("pushes", move || {
        if fetching::push(&pusher.0, &pusher.1, asked).is_err() {
            let _ = socket.shutdown(Shutdown::Both);
        }
    })?;
    let mut unpacker = Unpacker { node, id, route, plan, courier, shared: FxHashMap::default() };
    loop {
        match inlet.receive()? {
            ToWorker::Order(order) => unpacker.unpack(order)?,
            ToWorker::Send { digest, to_store } => pushes.send((digest, to_store))?,
            ToWorker::Periods(all) => unpacker.courier.periods().replace(all),
            ToWorker::End(why) => {
                node.tell(Event::Told(id, ToWorker::End(None)));
                return Ok(why.map(|why| Refusal { why, may_pass: false }));
            }
            other => node.tell(Event::Told(id, other)),
        }
    }
}

pub struct Prepared {
    pub plan: Arc<Plan>,
    pub worker: Worker,
    /// For each step, as the coordinator has it.
    pub signatures: Vec<Digest>,
    pub differences: Vec<Vec<Fact>>,
    /// Dropped after the worker.
    pub scratch: tempfile::TempDir,
}

/// `None` if the hub went away meanwhile.
fn prepare(
    node: &Arc<Node>,
    id: ShiftId,
    route: &Route,
    brief: &Brief,
) -> Result<Option<Prepared>> {
    let (parcel, store) = (&brief.parcel, node.depot.store.clone());
    let plan = if parcel.is_in_place() {
        parcel.plan()?
    } else {
        let digests = match parcel.is_unpacked_in(&node.cache) {
            true => Vec::new(),
            false => {
                Vec::from_iter(BTreeSet::from_iter(parcel.files.iter().map(|it| it.content.digest)))
            }
        };
        let pins = fetching::fetch(node, route, None, &digests, &[])?;
        if pins.len() < digests.len() {
            return Ok(None);
        }
        parcel.unpack(&node.cache, &mut store.reader())?
    };
    let (plan, scratch) = (Arc::new(plan), tempfile::tempdir_in(&node.folder)?);
    // Nodes often have no way to a package index, but can use what the coordinator has built.
    let cache = if brief.cache.1.exists() { &brief.cache.0 } else { &node.cache };
    let context = Context {
        store,
        scratch: scratch.path().to_owned(),
        cache: cache.clone(),
        live_logs: scratch.path().join("logs"),
        gpus: node.gpus.clone(),
        look_only: false,
    };
    let reporter = node.clone();
    let on_report = move |report: Result<_>| {
        let finished = report.and_then(|report| Finished::new(report, &reporter.depot));
        reporter.tell(Event::Finished(id, finished));
    };
    let worker = Worker::prepare(own_part(&plan, node), context, Box::new(on_report))?;
    let expected: Vec<Identity> = serde_json::from_str(&brief.identities)?;
    let mut differences = Vec::new();
    for ((step, own), expected) in plan.steps.iter().zip(worker.identities()).zip(&expected) {
        let sight =
            |identity: &Identity| Identity { ingredients: Default::default(), ..identity.clone() };
        let is_elsewhere = step.settings.site.is_some() && step.settings.site != node.options.site;
        ensure!(
            is_elsewhere || sight(own) == sight(expected),
            "here, step `{}` takes other arguments",
            step.name
        );
        differences.push(if is_elsewhere { Vec::new() } else { differences_of(own, expected) });
    }
    let signatures = expected.iter().map(Identity::signature).collect();
    Ok(Some(Prepared { plan, worker, signatures, differences, scratch }))
}

/// Another site's steps may need what this machine lacks, and never run here.
fn own_part(plan: &Plan, node: &Node) -> Arc<Plan> {
    let mut plan = plan.clone();
    let is_elsewhere = |site: &Option<String>| site.is_some() && *site != node.options.site;
    for step in plan.steps.iter_mut().filter(|step| is_elsewhere(&step.settings.site)) {
        step.settings = Default::default();
        if !matches!(step.action, levada_model::plan::Action::Workflow { .. }) {
            step.action = Default::default();
        }
    }
    Arc::new(plan)
}

fn differences_of(own: &Identity, expected: &Identity) -> Vec<Fact> {
    let names = BTreeSet::from_iter(own.ingredients.keys().chain(expected.ingredients.keys()));
    let differing = names
        .into_iter()
        .filter(|&name| own.ingredients.get(name) != expected.ingredients.get(name));
    let fact = |name: &String| Fact {
        name: format!("version of {name}"),
        value: own.ingredients.get(name).map_or("none".into(), Digest::to_string),
    };
    differing.map(fact).collect()
}

struct Unpacker<'a> {
    node: &'a Arc<Node>,
    id: ShiftId,
    route: Arc<Route>,
    courier: Arc<Courier>,
    plan: Arc<Plan>,
    /// Each with the files that it needs.
    shared: FxHashMap<u32, SharedArg>,
}

struct SharedArg {
    whole: Arg,
    needs: Vec<Digest>,
    /// Only the first order names them, but the task of a later one may be the first to fetch.
    holders: Arc<[(link::Contact, Vec<Digest>)]>,
}

impl Unpacker<'_> {
    fn unpack(&mut self, order: Order) -> Result<()> {
        let Order { mut task, shared, newly_shared, no_longer_shared, holders, checkpoints } =
            order;
        self.courier.expect(checkpoints);
        no_longer_shared.iter().for_each(|number| _ = self.shared.remove(number));
        let holders = Arc::<[_]>::from(holders);
        for (number, mut arg) in newly_shared {
            let mut needs = FxHashSet::default();
            localise(&mut arg, &mut needs);
            let (needs, holders) = (needs.into_iter().collect(), holders.clone());
            self.shared.insert(number, SharedArg { whole: arg, needs, holders });
        }
        let (mut needs, mut numbers) = (FxHashSet::default(), shared.iter());
        let Ok(()) =
            wire::each_arg(&self.plan[task.step], &mut task.activations, &mut |arg, is_shared| {
                if !is_shared {
                    localise(arg, &mut needs);
                } else if let Some(SharedArg { whole, .. }) =
                    numbers.next().and_then(|it| self.shared.get(it))
                {
                    *arg = whole.clone();
                }
                Ok::<_, Infallible>(())
            });
        let used =
            Vec::from_iter(BTreeSet::from_iter(shared).iter().filter_map(|it| self.shared.get(it)));
        needs.extend(used.iter().flat_map(|arg| &arg.needs));
        let earlier =
            used.iter().map(|arg| arg.holders.clone()).filter(|it| !Arc::ptr_eq(it, &holders));
        let holders = Vec::from_iter([holders.clone()].into_iter().chain(earlier));

        let (node, route, shift, id) = (self.node.clone(), self.route.clone(), self.id, task.id);
        let pins: Option<Vec<_>> = needs.iter().map(|&digest| node.depot.pin(digest)).collect();
        let is_ready = pins.is_some() || task.errand == Errand::Collect;
        node.tell(Event::Task(shift, task, pins));
        if is_ready {
            return Ok(());
        }
        link::spawn("fetch", move || {
            let needs = Vec::from_iter(needs);
            let pins = fetching::fetch(&node, &route, Some(id), &needs, &holders.concat());
            let pins = pins.map(|pins| (pins.len() == needs.len()).then_some(pins));
            if let Ok(None) = pins {
                // The task may come straight back.
                std::thread::sleep(link::PULSE / 5);
            }
            node.tell(Event::Fetched(shift, id, pins));
        })
    }
}

/// A user's file is read where it lies if this machine sees the very same one.
fn localise(arg: &mut Arg, needs: &mut FxHashSet<Digest>) {
    let is_inline = |file: &Content| matches!(file.place, Place::Inline(_));
    if arg.documents().all(|document| document.content.files().all(is_inline)) {
        return;
    }
    let Ok(local) = wire::map_files(arg, &mut |file: &Content| {
        let is_here = match &file.place {
            Place::Source { file, .. } => {
                std::fs::metadata(&file.path).is_ok_and(|found| Stamp::from(&found) == file.stamp)
            }
            place => matches!(place, Place::Inline(_)),
        };
        needs.extend((!is_here).then_some(file.digest));
        Ok::<_, Infallible>(if is_here { file.clone() } else { file.moved(Place::Object) })
    });
    *arg = local;
}
