//! Runs a pipeline with no shell: its builtins, its programs and their redirections.

use super::builtins::{Builtin, Outcome, may_be_per_process};
use super::expand::doubt_if;
use super::flow::{Assigned, Flow, Leave, Shell};
use super::hand_over::{start_bash_with, state_of};
use super::{Call, Form, Link, List, Redirection, Word};
use crate::command::execute::{Execution, Streams};
use crate::stop::Stop;
use anyhow::Result;
use levada_model::Content;
use levada_store::PACKED_BYTES;
use levada_sys::Status;
use std::ffi::{CStr, CString, OsStr};
use std::fs::{File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::Path;

const STREAMS: usize = 3;
/// Any pipe takes so much at once.
const MAX_FED_BYTES: usize = 4096;
const INTERRUPT: i32 = 2;

/// A call with the values of its words.
struct Expanded<'c> {
    call: &'c Call,
    args: Vec<Vec<u8>>,
    assignments: Vec<(&'c str, Vec<u8>)>,
    /// One for each redirection, and empty where that has none.
    paths: Vec<Vec<u8>>,
}

/// Where a call's standard descriptors lead.
struct Redirected {
    /// Each among the three streams followed by the files.
    positions: [usize; STREAMS],
    files: Vec<File>,
}

impl Shell<'_, '_, '_, '_, '_> {
    pub fn pipeline(&mut self, calls: &[Call]) -> Flow<i32> {
        let calls = calls.iter().map(|call| self.expand_call(call)).collect::<Flow<Vec<_>>>()?;
        let mut input = None;
        let programs = match (&calls[..], calls[0].call.builtin) {
            ([lone], Some(builtin)) => return self.lone_builtin(builtin, lone),
            ([feeder, programs @ ..], Some(builtin)) => {
                let output = self.builtin(builtin, feeder)?.output;
                doubt_if(output.len() > MAX_FED_BYTES)?;
                let (reader, mut writer) = io::pipe()?;
                writer.write_all(&output)?;
                input = Some(reader);
                programs
            }
            (programs, _) => programs,
        };
        let Shell { execution, monitor, assigned, .. } = self;
        let first = execution.family.release_ended();
        for (at, program) in programs.iter().enumerate() {
            let pipe = (at + 1 < programs.len()).then(io::pipe).transpose()?;
            let streams = [
                input.as_ref().map_or(execution.stdin.as_fd(), AsFd::as_fd),
                pipe.as_ref().map_or(monitor.stdout(), |pipe| pipe.1.as_fd()),
                monitor.stderr(),
            ];
            // Bash says why a call cannot start, or knows another way to start it.
            if !execution.start_directly(program, assigned, streams)? {
                doubt_if(calls.len() == 1)?;
                // Others may be running. In a pipeline it is a subshell, which leaves no state.
                start_bash_with(execution, &state_of(assigned), &program.call.source, streams)?;
            }
            input = pipe.map(|pipe| pipe.0);
            // A cancellation kills only those that had started by then.
            if execution.slot.is_cancelled() {
                return Err(Stop::Cancelled.into());
            }
        }
        Ok(monitor.wait(&execution.family.children[first..], execution.slot)?)
    }

    /// The subshell of a `$(...)` becomes its only program, and if that dies of SIGINT, so does bash.
    pub fn pass_on_interrupt(&self, list: &List, status: i32) -> Flow<()> {
        if let [Link { form: Form::Pipeline(calls), .. }] = &list[..]
            && let [Call { builtin: None, .. }] = calls[..]
            && let Some(child) = self.execution.family.children.last()
            && status == 128 + INTERRUPT
            && child.wait()?.status == Status::Signalled(INTERRUPT)
        {
            return Err(Leave::Interrupted(status));
        }
        Ok(())
    }

    /// In bash's order, which decides that of their `$(...)`.
    fn expand_call<'c>(&mut self, call: &'c Call) -> Flow<Expanded<'c>> {
        let (args, assignments) = (self.fields(&call.args)?, self.values(&call.assignments)?);
        let paths = call.redirections.iter().map(|it| self.path(it.path())).collect::<Flow<_>>()?;
        Ok(Expanded { call, args, assignments, paths })
    }

    fn path(&mut self, word: Option<&Word>) -> Flow<Vec<u8>> {
        let Some(word) = word.filter(|word| self.execution.fed_as(word).is_none()) else {
            return Ok(Vec::new());
        };
        let [path] = self.fields(std::slice::from_ref(word))?.try_into().or(Err(Leave::Doubt))?;
        Ok(path)
    }

    fn builtin(&self, builtin: Builtin, expanded: &Expanded) -> Flow<Outcome> {
        let args = Vec::from_iter(expanded.args[1..].iter().map(Vec::as_slice));
        builtin.run(&args, &self.execution.folder.path).ok_or(Leave::Doubt)
    }

    fn lone_builtin(&mut self, builtin: Builtin, expanded: &Expanded) -> Flow<i32> {
        // A test would have to see the files that its redirections make.
        doubt_if(matches!(builtin, Builtin::Test { .. }) && !expanded.paths.is_empty())?;
        let Outcome { status, output } = self.builtin(builtin, expanded)?;
        let Redirected { positions, mut files } =
            self.execution.redirect(expanded)?.ok_or(Leave::Doubt)?;
        match positions[1].checked_sub(STREAMS) {
            _ if output.is_empty() => {}
            Some(at) => files[at].write_all(&output).or(Err(Leave::Doubt))?,
            None => self.monitor.print(&output, positions[1] == 1)?,
        }
        if builtin == Builtin::Exit { Err(Leave::Exit(status)) } else { Ok(status) }
    }
}

impl<'a> Execution<'a, '_> {
    fn start_directly(
        &mut self,
        expanded: &Expanded,
        assigned: &Assigned,
        streams: Streams,
    ) -> Result<bool, Stop> {
        let args: Option<Vec<_>> =
            expanded.args.iter().map(|it| CString::new(&**it).ok()).collect();
        let (Some(program), Some(args)) = (self.command.located.get(&expanded.call.program), args)
        else {
            return Ok(false);
        };
        self.variables.set("_", program.as_bytes())?;
        self.variables.set("SHLVL", "0")?;
        let exported = assigned.iter().filter(|(_, variable)| variable.is_exported);
        let exported = exported.map(|(name, variable)| (name.as_str(), &variable.value));
        let mut changed = None;
        for (name, value) in exported.chain(expanded.assignments.iter().map(|it| (it.0, &it.1))) {
            if changed.get_or_insert_with(|| self.variables.clone()).set(name, value).is_err() {
                return Ok(false);
            }
        }
        let Some(Redirected { positions, files }) = self.redirect(expanded)? else {
            return Ok(false);
        };
        let streams = positions.map(|at| match streams.get(at) {
            Some(stream) => *stream,
            None => files[at - STREAMS].as_fd(),
        });
        let args: Vec<&CStr> = args.iter().map(CString::as_c_str).collect();
        Ok(self.start(program, &args, changed.as_ref(), &streams, false).is_ok())
    }

    fn redirect(&mut self, expanded: &Expanded) -> Result<Option<Redirected>> {
        let (mut files, mut positions) = (Vec::new(), [0, 1, 2]);
        for (redirection, path) in expanded.call.redirections.iter().zip(&expanded.paths) {
            let (descriptor, file) = match redirection {
                Redirection::Copy { descriptor, of } => {
                    positions[*descriptor] = positions[*of];
                    continue;
                }
                Redirection::Read(word) => match self.fed_as(word) {
                    Some(content) => (0, self.open_fed(content)?),
                    None => (0, self.open(path, File::options().read(true))),
                },
                Redirection::Write { descriptor, append, .. } => {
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
    fn open(&self, path: &[u8], options: &OpenOptions) -> Option<File> {
        let path = Path::new(OsStr::from_bytes(path));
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

    fn fed_as(&self, word: &Word) -> Option<&'a Content> {
        let name = word.sole_variable()?;
        self.fed.iter().find(|(fed, _)| *fed == name).map(|(_, content)| *content)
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
