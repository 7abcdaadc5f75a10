//! Starts a tool's one process, on this machine or in its container.

use super::{Bench, CwlStep, refusal};
use crate::Context;
use crate::command::{Monitor, READ_BYTES};
use crate::container::{Mount, Request};
use crate::environment::{Variables, c_path, find_program};
use crate::log::Log;
use crate::stop::Stop;
use levada_cwl::tool::{Folders, Invocation};
use levada_sys::{Child, Launch};
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const STDERR_BYTES: u64 = 64 << 10;

impl CwlStep {
    /// Returns the status as a shell gives it.
    pub(super) fn execute(
        &self,
        bench: &mut Bench,
        call: &Invocation,
        folders: &Folders,
        success_codes: &[i32],
    ) -> Result<i32, Stop> {
        let Bench { context, slot, task, .. } = *bench;
        let variables = self.variables(context, &task.gpus, call, true)?;
        let unusable = |error: io::Error| refusal(error.into());
        let stdin = fs_err::File::open(call.stdin.as_deref().unwrap_or(Path::new("/dev/null")));
        let stdin = stdin.map_err(unusable)?;
        let create = |path: &PathBuf| {
            fs_err::create_dir_all(
                path.parent().filter(|it| *it != folders.output).unwrap_or(Path::new("")),
            )?;
            fs_err::OpenOptions::new().read(true).write(true).create(true).truncate(true).open(path)
        };
        let stdout = call.stdout.as_ref().map(create).transpose().map_err(unusable)?;
        let is_merged = call.stderr.is_some() && call.stderr == call.stdout;
        let stderr = call.stderr.as_ref().filter(|_| !is_merged).map(create);
        let stderr = stderr.transpose().map_err(unusable)?;

        let timeout = call.time_limit.into_iter().chain(self.step.settings.timeout).min();
        let buffer = &mut vec![0; READ_BYTES];
        let mut monitor = Monitor::new(bench.log, buffer, None, timeout, bench.peak_memory)?;
        let out = stdout.as_ref().map_or(monitor.stderr(), AsFd::as_fd);
        let err =
            stderr.as_ref().map_or(if is_merged { out } else { monitor.stderr() }, AsFd::as_fd);
        let streams = [stdin.as_fd(), out, err];
        let container = self.image.as_ref().map(|image| {
            let gpus = context.gpu_ids(&task.gpus);
            with_request(call, folders, &variables, &gpus, |it| image.container(it, &slot.folder))
        });
        let mut container = container.transpose().map_err(refusal)?;
        let child = match &container {
            Some(container) => container.spawn(streams),
            None => spawn(self.program.clone(), &call.words, &variables, &folders.output, &streams),
        };
        let program = call.words.first().map_or("the tool", String::as_str);
        let child =
            child.map_err(|error| Stop::invalid(format!("cannot start `{program}`: {error}")))?;
        let watch = slot.watch(child.group());
        let status = monitor.wait(std::slice::from_ref(&child), slot).and_then(|status| {
            let streams = || call.stdout.iter().chain(&call.stderr);
            let is_output =
                |file: &Path| file.starts_with(&folders.output) && streams().all(|it| it != file);
            if success_codes.contains(&status) {
                monitor.await_writers(&child, slot, &folders.output, || is_output)?;
            }
            Ok(status)
        });
        drop(watch);
        child.group().kill();
        drop(child);
        if let (Some(container), Ok(status)) = (&mut container, &status) {
            container.ended_with(*status);
        }
        drop(container);
        if slot.is_cancelled() {
            return Err(Stop::Cancelled);
        }
        monitor.drain()?;
        drop(monitor);
        let has_failed = !status.as_ref().is_ok_and(|status| success_codes.contains(status));
        if let Some(file) = (if is_merged { stdout } else { stderr }).filter(|_| has_failed) {
            self.log_end_of(file, bench.log)?;
        }
        status
    }

    /// A failed tool has no outputs, so what it wrote to its `stderr` file would be lost.
    fn log_end_of(&self, mut file: fs_err::File, log: &mut Log) -> anyhow::Result<()> {
        let length = file.metadata()?.len();
        // The log would not know a secret that is cut in two.
        let is_cut = self.environment.secret_values.is_empty();
        let start = if is_cut { length.saturating_sub(STDERR_BYTES) } else { 0 };
        file.seek(SeekFrom::Start(start))?;
        let (mut rest, mut buffer) = (file.take(length - start), vec![0; READ_BYTES]);
        loop {
            match rest.read(&mut buffer)? {
                0 => return Ok(()),
                read => log.push(&buffer[..read]),
            }
        }
    }

    /// What the standard gives a tool, and beyond that only what a `cwl:` step asks for.
    pub(super) fn variables(
        &self,
        context: &Context,
        gpus: &[u32],
        call: &Invocation,
        with_secrets: bool,
    ) -> Result<Variables, Stop> {
        let (settings, loaded) = (&self.step.settings, &self.step.surroundings.loaded);
        let usual = match with_secrets {
            true => self.environment.variables(context, settings.cpus, gpus, &[])?,
            false => {
                self.environment.variables_without_secrets(context, settings.cpus, gpus, &[])?
            }
        };
        let is_asked = |name: &str| {
            name == "PATH"
                || (name == "CUDA_VISIBLE_DEVICES" && !gpus.is_empty())
                || settings.env.contains_key(name)
                || settings.secrets.iter().any(|secret| secret == name)
                || loaded.contains_key(name)
        };
        let own = call.variables.iter().map(|(name, value)| (&**name, value.as_bytes()));
        let mut variables = Variables::default();
        for (name, value) in usual.iter().filter(|(name, _)| is_asked(name)).chain(own) {
            variables.set(name, value)?;
        }
        Ok(variables)
    }
}

pub fn with_request<T>(
    call: &Invocation,
    folders: &Folders,
    variables: &Variables,
    gpus: &[String],
    carry_out: impl FnOnce(&Request) -> T,
) -> T {
    let mut mounts = vec![
        Mount::writable(&folders.output, &folders.output_as_seen),
        Mount::writable(&folders.temporary, &folders.temporary),
        Mount::read_only(&folders.inputs, &folders.inputs),
    ];
    mounts.extend(call.mounts.iter().map(|(source, target)| Mount::writable(source, target)));
    carry_out(&Request {
        command: &Vec::from_iter(call.words.iter().map(OsString::from)),
        uses_entrypoint: true,
        mounts: &mounts,
        folder: &folders.output_as_seen,
        variables,
        has_network: call.has_network,
        gpus,
    })
}

fn spawn(
    located: Option<PathBuf>,
    words: &[String],
    variables: &Variables,
    dir: &Path,
    streams: &[BorrowedFd],
) -> io::Result<Child> {
    let name = words.first().ok_or_else(|| io::Error::other("its command line is empty"))?;
    let path = std::env::split_paths(OsStr::from_bytes(variables.get("PATH").unwrap_or_default()));
    let program = match name.contains('/') {
        true => Some(dir.join(name)),
        false => {
            located.or_else(|| find_program(name, &Vec::from_iter(path.map(|it| dir.join(it)))))
        }
    };
    let program = c_path(&program.ok_or_else(|| io::Error::other("it is not on PATH"))?)?;
    let args = words.iter().map(|word| CString::new(&**word)).collect::<Result<Vec<_>, _>>()?;
    let args = Vec::from_iter(args.iter().map(CString::as_c_str));
    let (env, dir) = (&variables.entries(), &c_path(dir)?);
    Child::spawn(&Launch { program: &program, args: &args, env, dir, descriptors: streams })
}
