//! Turning a task into an order for a worker, and its outcome back into attempts.

use super::crew::RunCrew;
use super::depot::Abroad;
use super::state::State;
use crate::wire::{self, CARRIED_IN_ALL, Order};
use anyhow::Result;
use levada_model::fleet::WorkerId;
use levada_model::record::Attempt;
use levada_model::{Arg, CARRIED_BYTES, Content, Digest, Errand, INLINE_BYTES, Place, Task};
use levada_store::{Reader, Store};
use rustc_hash::FxHashMap;
use std::any::Any;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

pub type Files = FxHashMap<Digest, Content>;

/// The files that a task's worker may ask for.
pub struct Offered {
    /// Those that it has not been told of before.
    pub news: Files,
    shared: Vec<Arc<Files>>,
}

impl Offered {
    pub fn get(&self, digest: Digest) -> Option<&Content> {
        self.news.get(&digest).or_else(|| self.shared.iter().find_map(|files| files.get(&digest)))
    }
}

/// Remembers which shared arguments one worker has been sent.
#[derive(Default)]
pub struct Packer {
    /// By address, which the weak reference keeps from being used again.
    sent: FxHashMap<usize, Sent>,
    last_number: u32,
    swept_at: usize,
}

struct Sent {
    arg: Weak<dyn Any + Send + Sync>,
    number: u32,
    /// Those that were not carried.
    files: Arc<Files>,
}

impl Packer {
    pub fn pack(&mut self, crew: &RunCrew, task: &Task) -> Result<(Order, Offered)> {
        let (shared, newly_shared, holders) = Default::default();
        let no_longer_shared = self.sweep();
        let checkpoints = crew.assignment.checkpoints.names_in(task).map(|it| it.1).collect();
        let mut order = Order {
            task: task.clone(),
            shared,
            newly_shared,
            no_longer_shared,
            holders,
            checkpoints,
        };
        let reader = crew.assignment.store.reader();
        let mut load = Load { reader, room: CARRIED_IN_ALL, files: Files::default() };
        if task.errand == Errand::Collect {
            order
                .task
                .activations
                .iter_mut()
                .for_each(|it| (it.args, it.feed) = Default::default());
        }
        let mut listed = BTreeMap::new();
        let mut visit = |arg: &mut Arg, is_shared: bool| {
            if !is_shared {
                *arg = wire::map_files(arg, &mut |file| load.carry(file))?;
                return anyhow::Ok(());
            }
            let arg = std::mem::replace(arg, Arg::Missing);
            let Some(identity) = identity_of(&arg) else {
                order.shared.push(0);
                return Ok(());
            };
            let address = Arc::as_ptr(&identity).cast::<()>() as usize;
            if !self.sent.contains_key(&address) {
                let own = std::mem::take(&mut load.files);
                self.last_number += 1;
                let (number, packed) =
                    (self.last_number, wire::map_files(&arg, &mut |it| load.carry(it))?);
                order.newly_shared.push((number, packed));
                let files = Arc::new(std::mem::replace(&mut load.files, own));
                load.files.extend(files.iter().map(|(digest, file)| (*digest, file.clone())));
                self.sent.insert(address, Sent { arg: Arc::downgrade(&identity), number, files });
            }
            let Sent { number, files, .. } = &self.sent[&address];
            listed.entry(*number).or_insert_with(|| files.clone());
            order.shared.push(*number);
            Ok(())
        };
        wire::each_arg(&crew.assignment.plan[task.step], &mut order.task.activations, &mut visit)?;
        Ok((order, Offered { news: load.files, shared: listed.into_values().collect() }))
    }

    /// Returns the numbers of those that no task can have again.
    fn sweep(&mut self) -> Vec<u32> {
        if self.sent.len() > 64 && self.sent.len() < 2 * self.swept_at {
            return Vec::new();
        }
        let gone = self.sent.extract_if(|_, sent| sent.arg.strong_count() == 0);
        let numbers = gone.map(|(_, sent)| sent.number).collect();
        self.swept_at = self.sent.len();
        numbers
    }
}

fn identity_of(arg: &Arg) -> Option<Arc<dyn Any + Send + Sync>> {
    match arg {
        Arg::Document(document) => Some(document.clone()),
        Arg::Collection(collection) => Some(collection.clone()),
        Arg::Missing => None,
    }
}

struct Load<'a> {
    reader: Reader<'a>,
    room: u64,
    files: Files,
}

impl Load<'_> {
    fn carry(&mut self, file: &Content) -> Result<Content> {
        let is_here = match &file.place {
            Place::Inline(_) => return Ok(file.clone()),
            Place::Passing { hold, .. } => hold.get::<Abroad>().is_none(),
            place => *place != Place::Object,
        };
        if is_here && file.size <= CARRIED_BYTES.min(self.room) {
            self.room -= file.size;
            return Ok(file.moved(Place::Inline(self.reader.read(file)?.into())));
        }
        self.files.insert(file.digest, file.clone());
        Ok(if let Place::Source { .. } = file.place {
            file.clone()
        } else {
            file.moved(Place::Object)
        })
    }
}

/// Names other workers that have these files.
pub fn add_holders(order: &mut Order, files: &Files, state: &State) {
    let mut held = BTreeMap::<WorkerId, Vec<Digest>>::new();
    for &digest in files.keys() {
        let others = state.depot.holders(digest).filter(|&holder| holder != order.task.worker);
        others.for_each(|holder| held.entry(holder).or_default().push(digest));
    }
    let contact =
        |(holder, digests)| Some((state.sessions.get(&holder)?.worker.contact.clone(), digests));
    order.holders = held.into_iter().filter_map(contact).collect();
}

/// Puts the bytes that came with these attempts into the store, as one batch.
pub fn store_carried(attempts: &mut [Attempt], outputs_to: &Store, logs_to: &Store) -> Result<()> {
    fn carried(file: &Content) -> Option<&[u8]> {
        let Place::Inline(bytes) = &file.place else { return None };
        (bytes.len() > INLINE_BYTES).then_some(bytes)
    }
    let (mut buffer, mut ranges) = (Vec::new(), Vec::new());
    buffer.reserve_exact(wire::output_files(attempts).filter_map(carried).map(<[u8]>::len).sum());
    for bytes in wire::output_files(attempts).filter_map(carried) {
        ranges.push(buffer.len()..buffer.len() + bytes.len());
        buffer.extend_from_slice(bytes);
    }
    let mut stored = outputs_to.put_many(buffer, &ranges)?.into_iter();
    for attempt in attempts {
        for output in attempt.result.iter_mut().flatten().filter(|_| !ranges.is_empty()) {
            output.content = output.content.map_files(|file| {
                let Some(stored) = carried(file).and_then(|_| stored.next()) else {
                    return Ok(file.clone());
                };
                anyhow::ensure!(stored.digest == file.digest, "a document was damaged on its way");
                Ok(file.moved(stored.place))
            })?;
        }
        if let Some(log) = &mut attempt.log
            && let Some(bytes) = carried(log)
        {
            **log = logs_to.put_lasting(bytes.to_vec())?;
        }
    }
    Ok(())
}
