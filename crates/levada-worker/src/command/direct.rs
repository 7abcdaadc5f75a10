//! Runs a plain command with no shell. Bash gets each call that turns out to be in doubt.

use super::Stop;
use super::builtins::{Builtin, Outcome, may_be_per_process};
use super::execute::{Execution, Streams};
use super::monitor::Monitor;
use super::plain::{Call, Pipeline, Redirection, Script, Word};
use anyhow::Result;
use levada_model::Content;
use levada_store::PACKED_BYTES;
use std::ffi::{CStr, CString, OsStr};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

const STREAMS: usize = 3;

/// Where a call's standard descriptors lead.
struct Redirected {
    /// Each among the three streams followed by the files.
    positions: [usize; STREAMS],
    files: Vec<File>,
}

impl Execution<'_, '_> {
    pub(super) fn script(&mut self, script: &Script, monitor: &mut Monitor) -> Result<i32, Stop> {
        let mut status = 0;
        for chain in &script.0 {
            status = 0;
            for (at, link) in chain.iter().enumerate() {
                if link.needs_failure == (status != 0) {
                    status = self.pipeline(&link.pipeline, monitor)?;
                    // With `-e`, only a failure of a chain's last link ends the script.
                    if status != 0 && at + 1 == chain.len() {
                        return Ok(status);
                    }
                }
            }
        }
        Ok(status)
    }

    fn pipeline(&mut self, pipeline: &Pipeline, monitor: &mut Monitor) -> Result<i32, Stop> {
        if let [call] = &pipeline[..]
            && let Some(status) = self.lone_builtin(call, monitor)?
        {
            return Ok(status);
        }
        let first = self.family.children.len();
        let mut input: Option<io::PipeReader> = None;
        for (at, call) in pipeline.iter().enumerate() {
            let mut pipe = (at + 1 < pipeline.len()).then(io::pipe).transpose()?;
            if let Some((_, writer)) = &mut pipe
                && let Some(echoed) = self.builtin(call)
            {
                writer.write_all(&echoed.output)?;
            } else {
                let streams = [
                    input.as_ref().map_or(self.stdin.as_fd(), AsFd::as_fd),
                    pipe.as_ref().map_or(monitor.stdout(), |pipe| pipe.1.as_fd()),
                    monitor.stderr(),
                ];
                // Bash says why a call cannot start, or knows another way to start it.
                if call.builtin.is_some() || !self.start_directly(call, streams)? {
                    self.start_bash(&call.source, streams)?;
                }
            }
            input = pipe.map(|pipe| pipe.0);
            // A cancellation kills only those that had started by then.
            if self.slot.is_cancelled() {
                return Err(Stop::Cancelled);
            }
        }
        monitor.wait(&self.family.children[first..], self.slot)
    }

    fn builtin(&self, call: &Call) -> Option<Outcome> {
        let builtin = call.builtin?;
        let args = call.args[1..].iter().map(|word| word.expand(self.variables));
        let args = args.collect::<Option<Vec<_>>>()?;
        builtin.run(&Vec::from_iter(args.iter().map(Vec::as_slice)), &self.folder.path)
    }

    /// Returns its status, unless it is left to bash.
    fn lone_builtin(&mut self, call: &Call, monitor: &mut Monitor) -> Result<Option<i32>, Stop> {
        // A test would have to see the files that its redirections make.
        let is_test = matches!(call.builtin, Some(Builtin::Test { .. }));
        let outcome = self.builtin(call).filter(|_| !is_test || call.redirections.is_empty());
        let Some(Outcome { status, output }) = outcome else { return Ok(None) };
        let Some(Redirected { positions, mut files }) = self.redirect(call)? else {
            return Ok(None);
        };
        match positions[1].checked_sub(STREAMS) {
            Some(at) => Ok(files[at].write_all(&output).ok().map(|()| status)),
            None => Ok(monitor.print(&output, positions[1] == 1).map(|()| Some(status))?),
        }
    }

    fn start_directly(&mut self, call: &Call, streams: Streams) -> Result<bool, Stop> {
        let expand = |word: &Word| CString::new(word.expand(self.variables)?).ok();
        let args: Option<Vec<CString>> = call.args.iter().map(expand).collect();
        let (Some(program), Some(args)) = (self.command.located.get(&call.program), args) else {
            return Ok(false);
        };
        let Some(Redirected { positions, files }) = self.redirect(call)? else { return Ok(false) };
        let streams = positions.map(|at| match streams.get(at) {
            Some(stream) => *stream,
            None => files[at - STREAMS].as_fd(),
        });
        self.variables.set("_", program.as_bytes())?;
        self.variables.set("SHLVL", "0")?;
        let args: Vec<&CStr> = args.iter().map(CString::as_c_str).collect();
        Ok(self.start(program, &args, streams, false).is_ok())
    }

    fn redirect(&mut self, call: &Call) -> Result<Option<Redirected>> {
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
            let Some(file) = file else { return Ok(None) };
            positions[descriptor] = STREAMS + files.len();
            files.push(file);
        }
        Ok(Some(Redirected { positions, files }))
    }

    /// Only an ordinary file: opening a pipe could block, and `/dev/stdout` would be our own.
    fn open(&self, path: &Word, options: &OpenOptions) -> Option<File> {
        let path = path.expand(self.variables)?;
        let path = Path::new(OsStr::from_bytes(&path));
        if path == "/dev/null" {
            return options.open(path).ok();
        }
        let full = self.folder.path.join(path);
        let is_ordinary = !may_be_per_process(path)
            && match std::fs::symlink_metadata(&full) {
                Ok(file) => file.is_file(),
                Err(error) => error.kind() == ErrorKind::NotFound,
            };
        is_ordinary.then(|| options.open(full).ok())?
    }

    pub(super) fn fed_as(&self, name: &str) -> Option<usize> {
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
}
