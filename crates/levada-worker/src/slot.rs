//! One place where activations run, one after another, and the switch that stops them.

use crate::command::Copies;
use levada_model::TaskId;
use levada_sys::{Group, WarmStarts};
use parking_lot::Mutex;
use std::path::{Path, PathBuf};

pub struct Slot {
    pub index: usize,
    /// Private to this slot, on the store's file system. Commands use `work` and `stdout` in it,
    /// and its [`Copies`] wait there.
    pub folder: PathBuf,
    /// Keeps bash loaded for its commands.
    pub shells: Mutex<WarmStarts>,
    pub copies: Mutex<Copies>,
    switch: Mutex<Switch>,
}

#[derive(Default)]
struct Switch {
    task: Option<TaskId>,
    cancelled: bool,
    running: Option<Group>,
    is_able_to_save: bool,
    is_suspended: bool,
}

/// While this lives, cancelling the slot's task kills a process group.
pub struct Watch<'s>(&'s Slot);

impl Slot {
    pub fn new(index: usize, scratch: &Path) -> Self {
        let folder = scratch.join(format!("slot-{index}"));
        let copies = Copies::new(&folder).into();
        Self { index, folder, copies, shells: Mutex::default(), switch: Mutex::default() }
    }

    pub fn begin(&self, task: TaskId) {
        *self.switch.lock() = Switch { task: Some(task), ..Switch::default() };
    }

    /// Stops that task, if it is the current one; with `None`, whichever is.
    pub fn cancel(&self, task: Option<TaskId>) {
        let mut switch = self.switch.lock();
        if task.is_none() || task == switch.task {
            switch.cancelled = true;
            switch.running.into_iter().for_each(Group::kill);
        }
    }

    /// Asks that task to take a checkpoint and stop, and says whether it may. If it cannot take
    /// one, it is cancelled.
    pub fn suspend(&self, task: TaskId) -> bool {
        let mut switch = self.switch.lock();
        if switch.task == Some(task) && switch.is_able_to_save {
            switch.is_suspended = true;
            return true;
        }
        drop(switch);
        self.cancel(Some(task));
        false
    }

    pub fn is_suspended(&self) -> bool {
        self.switch.lock().is_suspended
    }

    pub fn is_able_to_save(&self) -> bool {
        self.switch.lock().is_able_to_save
    }

    /// A suspended task goes no further than the activation that was able to save.
    pub fn set_able_to_save(&self, is_able: bool) {
        let mut switch = self.switch.lock();
        switch.is_able_to_save = is_able;
        switch.cancelled |= switch.is_suspended;
    }

    pub fn is_cancelled(&self) -> bool {
        self.switch.lock().cancelled
    }

    /// Kills the group at once if the task is already cancelled. Drop the result before the child
    /// that leads the group.
    pub fn watch(&self, group: Group) -> Watch<'_> {
        let mut switch = self.switch.lock();
        switch.running = Some(group);
        if switch.cancelled {
            group.kill();
        }
        Watch(self)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.0.switch.lock().running = None;
    }
}
