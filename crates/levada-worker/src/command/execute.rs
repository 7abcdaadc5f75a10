//! Starts a command's processes: directly where that cannot be told from bash, or else through it.

use super::folder::WorkFolder;
use super::monitor::Monitor;
use super::plain::{Call, Pipeline, Redirection, Script, Word};
use super::stage::INPUTS;
use super::{Command, Stop};
use crate::container::Container;
use crate::environment::Variables;
use crate::slot::{Slot, Watch};
use anyhow::Result;
use levada_model::Content;
use levada_store::{PACKED_BYTES, Reader, Store};
use levada_sys::{Child, Launch};
use std::ffi::{CStr, CString, OsStr};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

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
    children: Vec<Child>,
    /// What the command is to run in. It ends after the processes.
    pub container: Option<Container>,
}

impl Drop for Family<'_> {
    fn drop(&mut self) {
        self.watch = None;
        self.children.first().into_iter().for_each(|leader| leader.group().kill());
        // The leader goes last, since it waits for the group to empty.
        while self.children.pop().is_some() {}
    }
}

type Streams<'s> = [BorrowedFd<'s>; 3];

impl Execution<'_, '_> {
    /// Returns the status as a shell gives it, and on success any standard output that is kept.
    pub fn run(
        mut self,
        mut monitor: Monitor,
        store: &Store,
    ) -> Result<(i32, Option<Content>), Stop> {
        self.variables.set("PWD", self.folder.c_path.as_bytes())?;
        let is_set = |name| self.variables.get(name).is_some() || self.fed_as(name).is_some();
        let status = match self.command.script.as_ref().filter(|s| s.variables().all(is_set)) {
            Some(script) => self.script(script, &mut monitor),
            None => {
                let streams = [self.stdin.as_fd(), monitor.stdout(), monitor.stderr()];
                match self.family.container.as_ref().map(|container| container.spawn(streams)) {
                    Some(Ok(child)) => self.adopt(child),
                    Some(Err(error)) => {
                        return Err(Stop::invalid(format!("cannot start the container: {error}")));
                    }
                    None => self.start_bash(&self.command.text, streams)?,
                }
                monitor.wait(&self.family.children, self.slot)
            }
        };
        if let (Some(container), Ok(status)) = (&mut self.family.container, &status) {
            container.ended_with(*status);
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

    fn script(&mut self, script: &Script, monitor: &mut Monitor) -> Result<i32, Stop> {
        let mut status = 0;
        for chain in &script.0 {
            for (at, pipeline) in chain.iter().enumerate() {
                status = self.pipeline(pipeline, monitor)?;
                // With `-e`, a failure before an `&&` ends only its own chain.
                match status {
                    0 => {}
                    _ if at + 1 < chain.len() => break,
                    _ => return Ok(status),
                }
            }
        }
        Ok(status)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, monitor: &mut Monitor) -> Result<i32, Stop> {
        let first = self.family.children.len();
        let mut input: Option<io::PipeReader> = None;
        for (at, call) in pipeline.iter().enumerate() {
            let pipe = (at + 1 < pipeline.len()).then(io::pipe).transpose()?;
            let streams = [
                input.as_ref().map_or(self.stdin.as_fd(), AsFd::as_fd),
                pipe.as_ref().map_or(monitor.stdout(), |pipe| pipe.1.as_fd()),
                monitor.stderr(),
            ];
            // Bash says why a call cannot start, or knows another way to start it.
            if !self.start_directly(call, streams)? {
                self.start_bash(&call.source, streams)?;
            }
            input = pipe.map(|pipe| pipe.0);
            // A cancellation kills only those that had started by then.
            if self.slot.is_cancelled() {
                return Err(Stop::Cancelled);
            }
        }
        monitor.wait(&self.family.children[first..], self.slot)
    }

    fn start_directly(&mut self, call: &Call, streams: Streams) -> Result<bool, Stop> {
        let expand = |word: &Word| CString::new(word.expand(self.variables)?).ok();
        let args: Option<Vec<CString>> = call.args.iter().map(expand).collect();
        let (Some(program), Some(args)) = (self.command.located.get(&call.program), args) else {
            return Ok(false);
        };
        // Each descriptor is a position among the three streams followed by the files.
        let (mut files, mut positions) = (Vec::new(), [0, 1, 2]);
        for redirection in &call.redirections {
            let (descriptor, file) = match redirection {
                Redirection::Copy { descriptor, of } => {
                    positions[*descriptor] = positions[*of];
                    continue;
                }
                Redirection::Read(path) => {
                    match path.sole_variable().and_then(|n| self.fed_as(n)) {
                        Some(at) => (0, self.open_fed(self.fed[at].1)?),
                        None => (0, self.open(path, File::options().read(true))),
                    }
                }
                Redirection::Write { descriptor, path, append } => {
                    let mut options = File::options();
                    options.create(true).write(true).append(*append).truncate(!append);
                    (*descriptor, self.open(path, &options))
                }
            };
            let Some(file) = file else { return Ok(false) };
            positions[descriptor] = streams.len() + files.len();
            files.push(file);
        }
        let streams = positions.map(|at| match streams.get(at) {
            Some(stream) => *stream,
            None => files[at - streams.len()].as_fd(),
        });
        self.variables.set("_", program.as_bytes())?;
        self.variables.set("SHLVL", "0")?;
        let args: Vec<&CStr> = args.iter().map(CString::as_c_str).collect();
        Ok(self.start(program, &args, streams, false).is_ok())
    }

    /// Only an ordinary file: opening a pipe could block, and `/dev/stdout` would be our own.
    fn open(&self, path: &Word, options: &OpenOptions) -> Option<File> {
        let path = path.expand(self.variables)?;
        let path = Path::new(OsStr::from_bytes(&path));
        if path == "/dev/null" {
            return options.open(path).ok();
        }
        let full = self.folder.path.join(path);
        let is_ordinary = path.is_relative()
            && match std::fs::symlink_metadata(&full) {
                Ok(file) => file.is_file(),
                Err(error) => error.kind() == ErrorKind::NotFound,
            };
        is_ordinary.then(|| options.open(full).ok())?
    }

    fn fed_as(&self, name: &str) -> Option<usize> {
        self.fed.iter().position(|(fed, _)| *fed == name)
    }

    /// A copy, since a program can reopen its standard input for writing.
    fn open_fed(&mut self, content: &Content) -> Result<Option<File>> {
        if content.is_directory() {
            return Ok(None);
        }
        if content.size <= PACKED_BYTES {
            let file = levada_sys::memory_file()?;
            file.write_all_at(self.reader.read(content)?, 0)?;
            return Ok(Some(file));
        }
        let copy = self.slot.folder.join("stdin");
        self.reader.materialise(content, &copy)?;
        let file = fs_err::File::open(&copy)?;
        fs_err::remove_file(&copy)?;
        Ok(Some(file.into()))
    }

    fn start_bash(&mut self, text: &str, streams: Streams) -> Result<(), Stop> {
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
        // Only through `/proc` can a script tell, or change what its shell shares with the next.
        let may_be_warm = !text.contains("/proc");
        let text = CString::new(text)
            .map_err(|_| Stop::invalid("`run:` holds a NUL character; take it out".into()))?;
        let args = [&[c"bash"], &BASH_OPTIONS[..], &[c"-c", c"--", &text]].concat();
        let bash = &self.command.bash;
        self.start(bash, &args, streams, may_be_warm).map_err(|error| match error.kind() {
            ErrorKind::ArgumentListTooLong => Stop::invalid(
                "the command and its variables are too long for the system; \
                 move the text to a script in bin/, or pass long values as documents"
                    .into(),
            ),
            _ => Stop::invalid(format!("cannot start {}: {error}", bash.to_string_lossy())),
        })
    }

    fn start(
        &mut self,
        program: &CStr,
        args: &[&CStr],
        streams: Streams,
        may_be_warm: bool,
    ) -> io::Result<()> {
        let (env, dir) = (&self.variables.entries(), &self.folder.c_path);
        let launch = Launch { program, args, env, dir, descriptors: &streams };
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
