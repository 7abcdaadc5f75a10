//! Making a coordinator's work durable behind it: the uploads, the sync, then a fenced commit.

use super::crew::Crew;
use super::{Affair, World};
use crate::Bug;
use crate::home::Group;
use levada_model::record::RunId;
use levada_model::{Content, Place};

#[derive(Default)]
pub struct Scribe {
    pub unsent: Group,
    /// How many reports the core has had.
    pub mark: u64,
    submitted: Option<(Group, u64)>,
    is_secured: bool,
    /// Its next step is on the agenda.
    is_due: bool,
}

impl Scribe {
    pub fn is_idle(&self) -> bool {
        self.submitted.is_none() && self.unsent.is_empty()
    }

    pub fn wake(&mut self, crew: &Crew, world: &mut World) {
        if !self.is_idle() && !std::mem::replace(&mut self.is_due, true) {
            crew.plan(600, Affair::Write, world);
        }
    }

    /// Takes one step, with the database in reach. Says whether the lease still holds.
    pub fn write(
        &mut self,
        run: RunId,
        crew: &mut Crew,
        world: &mut World,
    ) -> Result<bool, String> {
        self.is_due = false;
        let bug = world.conditions.bug;
        match self.submitted.take() {
            None => self.submitted = Some((std::mem::take(&mut self.unsent), self.mark)),
            Some((mut group, mark)) if !self.is_secured => {
                self.is_secured =
                    bug == Some(Bug::RecordBeforeUpload) || secure(&mut group, crew, world);
                if bug != Some(Bug::RecordBeforeSync) {
                    crew.unsynced.drain(..).for_each(|pack| world.home.sync_pack(pack));
                }
                self.submitted = Some((group, mark));
            }
            Some(_) if crew.epoch != world.epoch && bug != Some(Bug::NoFencing) => {
                return Ok(false);
            }
            Some((group, mark)) => {
                world.note(
                    "commit",
                    format_args!("{} batches by {}", group.batches.len(), crew.epoch),
                );
                world.home.commit(run, group)?;
                self.is_secured = false;
                acknowledge(mark, crew, world);
            }
        }
        self.wake(crew, world);
        Ok(true)
    }
}

/// Says whether each kept file has arrived, or has now been marked as lost.
fn secure(group: &mut Group, crew: &Crew, world: &World) -> bool {
    let records = group.batches.iter_mut().flat_map(|batch| &mut batch.records);
    let outputs = records.flat_map(|(_, record)| record.attempt.result.iter_mut().flatten());
    let is_missing = |it: &&mut Content| it.place == Place::Object && !world.home.has(it);
    let missing: Vec<_> = outputs.map(|output| &mut output.content).filter(is_missing).collect();
    let is_settled = !missing.iter().any(|it| crew.files.is_awaited(it.digest, world.home));
    if is_settled {
        missing.into_iter().for_each(|content| content.place = Place::Lost);
    }
    is_settled
}

fn acknowledge(mark: u64, crew: &Crew, world: &mut World) {
    let is_durable = |(epoch, reported)| epoch == crew.epoch && reported <= mark;
    for &worker in crew.stays.keys() {
        if let Some(at) = crew.reach(worker, world) {
            world.machines[at].memos.retain(|_, memo| !memo.reported.is_some_and(is_durable));
        }
    }
}
