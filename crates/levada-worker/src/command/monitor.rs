//! Watches over running processes: their output, their memory and the time limit.

use super::Stop;
use crate::log::{LIVE_PERIOD, Log};
use crate::slot::Slot;
use anyhow::Result;
use levada_model::Content;
use levada_model::record::{Cause, Failure};
use levada_store::{PACKED_BYTES, Store};
use levada_sys::{Child, Interest, Status, poll};
use std::io::{PipeReader, PipeWriter, Read, Write, pipe};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::PathBuf;
use std::time::{Duration, Instant};

pub const READ_BYTES: usize = 64 << 10;
/// Enough for the largest pipe. A process that left its group could go on writing for ever.
const FINAL_READS: usize = 32;
/// Samples of memory come ever more rarely from here on.
const FIRST_SAMPLE: Duration = Duration::from_millis(20);

pub struct Monitor<'a, 'l> {
    log: &'a mut Log<'l>,
    log_pipe: (PipeReader, PipeWriter),
    /// Present if standard output is a document.
    stdout: Option<Stdout>,
    buffer: &'a mut [u8],
    began: Instant,
    timeout: Option<Duration>,
    next_sample: Duration,
    peak_memory: &'a mut u64,
}

struct Stdout {
    pipe: (PipeReader, PipeWriter),
    bytes: Vec<u8>,
    spill_path: PathBuf,
    spill: Option<fs_err::File>,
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
        let stdout = |spill_path| {
            pipe().map(|pipe| Stdout { pipe, bytes: Vec::new(), spill_path, spill: None })
        };
        Ok(Self {
            log,
            log_pipe: pipe()?,
            stdout: spill.map(stdout).transpose()?,
            buffer,
            began: Instant::now(),
            timeout,
            next_sample: FIRST_SAMPLE,
            peak_memory,
        })
    }

    pub fn stdout(&self) -> BorrowedFd<'_> {
        self.stdout.as_ref().map_or(self.stderr(), |stdout| stdout.pipe.1.as_fd())
    }

    pub fn stderr(&self) -> BorrowedFd<'_> {
        self.log_pipe.1.as_fd()
    }

    /// Adds to standard output or error, after what the processes have written so far.
    pub fn print(&mut self, bytes: &[u8], is_stdout: bool) -> Result<()> {
        self.drain()?;
        match self.stdout.as_mut().filter(|_| is_stdout) {
            Some(stdout) => stdout.push(bytes)?,
            None => self.log.push(bytes),
        }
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
        let now = self.began.elapsed();
        if let Some(limit) = self.timeout.filter(|&limit| now >= limit) {
            let message =
                format!("still running after its `timeout` of {limit:?}, so it was killed");
            return Err(Failure::new(Cause::Timeout, message).into());
        }
        if now >= self.next_sample {
            let memory: u64 = running.iter().map(Child::sample_memory).sum();
            *self.peak_memory = memory.max(*self.peak_memory);
            self.next_sample = now + now.min(LIVE_PERIOD / 2);
            self.log.tick()?;
        }
        Ok(self.next_sample.min(self.timeout.unwrap_or(Duration::MAX)) - now)
    }

    /// Says whether `other` is ready, and whether there was output.
    fn pump(&mut self, other: Interest, patience: Duration) -> Result<(bool, bool)> {
        let stdout = self.stdout.as_ref().map(|stdout| Interest::Read(stdout.pipe.0.as_fd()));
        let log = Interest::Read(self.log_pipe.0.as_fd());
        let [is_ready, has_log, has_stdout] =
            poll([other, log, stdout.unwrap_or(Interest::Nothing)], Some(patience))?;
        if has_log {
            let length = self.log_pipe.0.read(self.buffer)?;
            self.log.push(&self.buffer[..length]);
        }
        if let (Some(stdout), true) = (&mut self.stdout, has_stdout) {
            let length = stdout.pipe.0.read(self.buffer)?;
            stdout.push(&self.buffer[..length])?;
        }
        Ok((is_ready, has_log || has_stdout))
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
        let stored = self.stdout.as_mut().map(|stdout| match stdout.spill {
            Some(_) => store.adopt(&stdout.spill_path),
            None => store.put(std::mem::take(&mut stdout.bytes)),
        });
        stored.transpose()
    }
}

impl Stdout {
    fn push(&mut self, bytes: &[u8]) -> Result<()> {
        if self.spill.is_none() && (self.bytes.len() + bytes.len()) as u64 > PACKED_BYTES {
            let file = self.spill.insert(fs_err::File::create(&self.spill_path)?);
            file.write_all(&std::mem::take(&mut self.bytes))?;
        }
        match &mut self.spill {
            Some(file) => file.write_all(bytes)?,
            None => self.bytes.extend_from_slice(bytes),
        }
        Ok(())
    }
}

impl Drop for Stdout {
    fn drop(&mut self) {
        if self.spill.is_some() {
            let _ = std::fs::remove_file(&self.spill_path);
        }
    }
}
