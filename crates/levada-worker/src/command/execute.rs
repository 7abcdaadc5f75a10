//! Starts a command's processes, through bash unless it is plain, and ends them.

use super::folder::WorkFolder;
use super::monitor::Monitor;
use super::stage::INPUTS;
use super::{Command, Stop};
use crate::container::Container;
use crate::environment::Variables;
use crate::slot::{Slot, Watch};
use levada_model::Content;
use levada_store::{Reader, Store};
use levada_sys::{Child, Launch};
use std::ffi::{CStr, CString};
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

pub const BASH_OPTIONS: [&CStr; 3] = [c"--norc", c"-euo", c"pipefail"];

pub struct Execution<'a, 'r> {
    pub command: &'a Command,
    pub slot: &'a Slot,
    pub folder: &'a WorkFolder,
    pub variables: &'a mut Variables,
    pub reader: &'a mut Reader<'r>,
    pub fed: &'a [(&'a str, &'a Content)],
    pub stdin: &'a File,
    pub family: Family<'a>,
}

/// An activation's processes, in one group. Dropping it kills whatever is left of them.
#[derive(Default)]
pub struct Family<'a> {
    watch: Option<Watch<'a>>,
    pub(super) children: Vec<Child>,
    /// What the command is to run in. It ends after the processes.
    pub container: Option<Container>,
}

impl Family<'_> {
    /// Call when all have ended. Only the leader stays, as the group's name. Returns how many do.
    pub(super) fn release_ended(&mut self) -> usize {
        self.children.truncate(1);
        self.children.len()
    }
}

impl Drop for Family<'_> {
    fn drop(&mut self) {
        self.watch = None;
        self.children.first().into_iter().for_each(|leader| leader.group().kill());
        // The leader goes last, since it waits for the group to empty.
        while self.children.pop().is_some() {}
    }
}

pub type Streams<'s> = [BorrowedFd<'s>; 3];

impl Execution<'_, '_> {
    /// Returns the status as a shell gives it, and on success any standard output that is kept.
    pub fn run(
        mut self,
        mut monitor: Monitor,
        store: &Store,
    ) -> Result<(i32, Option<Content>), Stop> {
        self.variables.set("PWD", self.folder.c_path.as_bytes())?;
        let mut status = match &self.command.script {
            Some(script) => script.run(&mut self, &mut monitor),
            None => {
                let streams = [self.stdin.as_fd(), monitor.stdout(), monitor.stderr()];
                match self.family.container.as_ref().map(|container| container.spawn(streams)) {
                    Some(Ok(child)) => self.adopt(child),
                    Some(Err(error)) => {
                        return Err(Stop::invalid(format!("cannot start the container: {error}")));
                    }
                    None => self.start_bash(&self.command.shell_text(), &streams)?,
                }
                monitor.wait(&self.family.children, self.slot)
            }
        };
        if let (Some(container), Ok(status)) = (&mut self.family.container, &status) {
            container.ended_with(*status);
        }
        if let (Some(leader), Ok(0)) = (self.family.children.first(), &status)
            && self.command.collects_files()
        {
            let root = &self.folder.path;
            let outputs = || self.command.outputs_so_far(root);
            status = monitor.await_writers(leader, self.slot, root, outputs).map(|()| 0);
        }
        drop(self.family);
        if self.slot.is_cancelled() {
            return Err(Stop::Cancelled);
        }
        monitor.drain()?;
        match status? {
            0 => Ok((0, monitor.store_stdout(store)?)),
            status => Ok((status, None)),
        }
    }

    pub(super) fn start_bash(
        &mut self,
        text: &str,
        descriptors: &[BorrowedFd],
    ) -> Result<(), Stop> {
        for (name, content) in self.fed {
            if self.variables.get(name).is_none() {
                let path = format!("{INPUTS}/{name}");
                fs_err::create_dir_all(self.folder.path.join(INPUTS))?;
                self.reader.materialise(content, &self.folder.path.join(&path))?;
                self.variables.set(name, path)?;
            }
        }
        // From this level, every program sees 0, whether bash forks for it or becomes it.
        self.variables.set("SHLVL", "-1")?;
        self.variables.unset("_");
        // Only through `/proc` can a script tell the two apart.
        let may_be_warm = !text.contains("/proc/");
        let text = CString::new(text)
            .map_err(|_| Stop::invalid("`run:` holds a NUL character; take it out".into()))?;
        let args = [&[c"bash"], &BASH_OPTIONS[..], &[c"-c", c"--", &text]].concat();
        let bash = &self.command.bash;
        self.start(bash, &args, None, descriptors, may_be_warm).map_err(|error| {
            match error.kind() {
                ErrorKind::ArgumentListTooLong => Stop::invalid(
                    "the command and its variables are too long for the system; \
                 move the text to a script in bin/, or pass long values as documents"
                        .into(),
                ),
                _ => Stop::invalid(format!("cannot start {}: {error}", bash.to_string_lossy())),
            }
        })
    }

    /// With `changed` in place of the given variables, if it is there.
    pub(super) fn start(
        &mut self,
        program: &CStr,
        args: &[&CStr],
        changed: Option<&Variables>,
        descriptors: &[BorrowedFd],
        may_be_warm: bool,
    ) -> io::Result<()> {
        let (env, dir) = (&changed.unwrap_or(self.variables).entries(), &self.folder.c_path);
        let launch = Launch { program, args, env, dir, descriptors };
        let child = match self.family.children.first() {
            Some(leader) => leader.spawn_beside(&launch)?,
            None if may_be_warm => self.slot.shells.lock().spawn(&launch)?,
            None => Child::spawn(&launch)?,
        };
        self.adopt(child);
        Ok(())
    }

    fn adopt(&mut self, child: Child) {
        self.family.watch.get_or_insert_with(|| self.slot.watch(child.group()));
        self.family.children.push(child);
    }
}
