//! Watches over running processes: their output, their memory and the time limit.

use super::Stop;
use super::spool::Spool;
use crate::log::Log;
use crate::sampling::Sampling;
use crate::slot::Slot;
use anyhow::{Context, Result};
use levada_model::Content;
use levada_model::record::{Cause, Failure};
use levada_store::Store;
use levada_sys::{Child, Interest, Status, poll};
use std::io::{PipeReader, PipeWriter, Read, pipe};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::time::Duration;

pub const READ_BYTES: usize = 64 << 10;
/// Enough for the largest pipe. A process that left its group could go on writing for ever.
const FINAL_READS: usize = 32;

pub struct Monitor<'a, 'l> {
    log: &'a mut Log<'l>,
    log_pipe: (PipeReader, PipeWriter),
    /// Present if standard output is a document.
    stdout: Option<Stdout>,
    /// Of each `$(...)` that is under way. The last stands in for standard output.
    captures: Vec<Stdout>,
    buffer: &'a mut [u8],
    sampling: Sampling,
    timeout: Option<Duration>,
    peak_memory: &'a mut u64,
}

struct Stdout {
    pipe: (PipeReader, PipeWriter),
    spool: Spool,
}

impl<'a, 'l> Monitor<'a, 'l> {
    /// With a path to `spill` to, standard output is kept apart from the log.
    pub fn new(
        log: &'a mut Log<'l>,
        buffer: &'a mut [u8],
        spill: Option<PathBuf>,
        timeout: Option<Duration>,
        peak_memory: &'a mut u64,
    ) -> Result<Self> {
        Ok(Self {
            log,
            log_pipe: pipe()?,
            stdout: spill.map(Stdout::new).transpose()?,
            captures: Vec::new(),
            buffer,
            sampling: Sampling::begin(),
            timeout,
            peak_memory,
        })
    }

    pub fn stdout(&self) -> BorrowedFd<'_> {
        let stdout = self.captures.last().or(self.stdout.as_ref());
        stdout.map_or(self.stderr(), |stdout| stdout.pipe.1.as_fd())
    }

    pub fn stderr(&self) -> BorrowedFd<'_> {
        self.log_pipe.1.as_fd()
    }

    /// Adds to standard output or error, after what the processes have written so far.
    pub fn print(&mut self, bytes: &[u8], is_stdout: bool) -> Result<()> {
        self.drain()?;
        match self.captures.last_mut().or(self.stdout.as_mut()).filter(|_| is_stdout) {
            Some(stdout) => stdout.spool.push(bytes)?,
            None => self.log.push(bytes),
        }
        Ok(())
    }

    /// Sets standard output aside until [`Self::end_capture`]. Much of it goes to a file in `folder`.
    pub(super) fn begin_capture(&mut self, folder: &Path) -> Result<()> {
        self.captures.push(Stdout::new(folder.join(format!("capture-{}", self.captures.len())))?);
        Ok(())
    }

    pub(super) fn is_capturing(&self) -> bool {
        !self.captures.is_empty()
    }

    /// As bash does, waits until the pipe is closed, also by what was left in the background.
    pub(super) fn end_capture(&mut self, slot: &Slot) -> Result<Spool, Stop> {
        let Stdout { pipe: (mut reader, writer), mut spool } =
            self.captures.pop().context("no output is being captured")?;
        drop(writer);
        loop {
            let patience = self.check(slot)?;
            if self.pump(Interest::Read(reader.as_fd()), patience)?.0
                && spool.read_from(&mut reader, self.buffer)? == 0
            {
                return Ok(spool);
            }
        }
    }

    /// Looks for a cancellation or the time limit while no child runs, as [`Self::tick`] does.
    pub(super) fn check(&mut self, slot: &Slot) -> Result<Duration, Stop> {
        if slot.is_cancelled() { Err(Stop::Cancelled) } else { self.tick(&[]) }
    }

    /// Takes output for up to so long, with the same looks.
    pub(super) fn linger(&mut self, slot: &Slot, time: Duration) -> Result<(), Stop> {
        let patience = self.check(slot)?;
        self.pump(Interest::Nothing, patience.min(time))?;
        Ok(())
    }

    /// Waits for all of a pipeline, and returns its status as bash does with `pipefail`.
    pub fn wait(&mut self, pipeline: &[Child], slot: &Slot) -> Result<i32, Stop> {
        let mut status = 0;
        for (at, child) in pipeline.iter().enumerate() {
            loop {
                let patience = self.tick(&pipeline[at..])?;
                if self.pump(Interest::Read(child.as_fd()), patience)?.0 {
                    break;
                }
                // The kill did not reach one that has left the group.
                if slot.is_cancelled() {
                    return Err(Stop::Cancelled);
                }
            }
            let exit = child.wait()?;
            *self.peak_memory = exit.peak_memory.max(*self.peak_memory);
            match exit.status {
                Status::Exited(0) => {}
                Status::Exited(code) => status = code,
                Status::Signalled(signal) => status = 128 + signal,
            }
        }
        Ok(status)
    }

    /// Does what is due, and says how long it is until something is again.
    fn tick(&mut self, running: &[Child]) -> Result<Duration, Stop> {
        let now = self.sampling.elapsed();
        if let Some(limit) = self.timeout.filter(|&limit| now >= limit) {
            let message =
                format!("still running after its `timeout` of {limit:?}, so it was killed");
            return Err(Failure::new(Cause::Timeout, message).into());
        }
        let (is_due, until_next) = self.sampling.tick();
        if is_due {
            let memory: u64 = running.iter().map(Child::sample_memory).sum();
            *self.peak_memory = memory.max(*self.peak_memory);
            self.log.tick()?;
        }
        Ok(until_next.min(self.timeout.unwrap_or(Duration::MAX) - now))
    }

    /// Says whether `other` is ready, and whether there was output.
    fn pump(&mut self, other: Interest, patience: Duration) -> Result<(bool, bool)> {
        let [stdout, capture] = [self.stdout.as_ref(), self.captures.last()]
            .map(|it| it.map_or(Interest::Nothing, |it| Interest::Read(it.pipe.0.as_fd())));
        let log = Interest::Read(self.log_pipe.0.as_fd());
        let [is_ready, has_log, has_stdout, has_capture] =
            poll([other, log, stdout, capture], Some(patience))?;
        if has_log {
            let length = self.log_pipe.0.read(self.buffer)?;
            self.log.push(&self.buffer[..length]);
        }
        let stdout = self.stdout.as_mut().filter(|_| has_stdout);
        let capture = self.captures.last_mut().filter(|_| has_capture);
        for Stdout { pipe, spool } in stdout.into_iter().chain(capture) {
            spool.read_from(&mut pipe.0, self.buffer)?;
        }
        Ok((is_ready, has_log || has_stdout || has_capture))
    }

    /// Reads what is left in the pipes once the processes are gone.
    pub fn drain(&mut self) -> Result<()> {
        for _ in 0..FINAL_READS {
            if !self.pump(Interest::Nothing, Duration::ZERO)?.1 {
                break;
            }
        }
        Ok(())
    }

    pub fn store_stdout(&mut self, store: &Store) -> Result<Option<Content>> {
        self.stdout.as_mut().map(|stdout| stdout.spool.store(store)).transpose()
    }
}

impl Stdout {
    fn new(spill_path: PathBuf) -> std::io::Result<Self> {
        Ok(Self { pipe: pipe()?, spool: Spool::new(spill_path) })
    }
}
