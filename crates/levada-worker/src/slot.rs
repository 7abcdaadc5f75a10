//! One place where activations run, one after another, and the switch that stops them.

use levada_model::TaskId;
use levada_sys::Group;
use parking_lot::Mutex;
use std::path::{Path, PathBuf};

pub struct Slot {
    pub index: usize,
    /// Private to this slot, on the store's file system. It exists while a task runs. Commands use
    /// `work` and `stdout` in it.
    pub folder: PathBuf,
    switch: Mutex<Switch>,
}

#[derive(Default)]
struct Switch {
    task: Option<TaskId>,
    cancelled: bool,
    running: Option<Group>,
}

/// While this lives, cancelling the slot's task kills a process group.
pub struct Watch<'s>(&'s Slot);

impl Slot {
    pub fn new(index: usize, scratch: &Path) -> Self {
        Self { index, folder: scratch.join(format!("slot-{index}")), switch: Mutex::default() }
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
