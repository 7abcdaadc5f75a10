//! A running filter, and the exchange of frames with it.

use super::Stop;
use super::gauge::Gauge;
use super::host::Host;
use super::launch::{self, Ends};
use super::prints::Prints;
use super::request::HeldOutputs;
use crate::Context;
use crate::container::Container;
use crate::environment::Variables;
use crate::log::LIVE_PERIOD;
use levada_filter::protocol::{Frame, Reply, Request};
use levada_model::Fact;
use levada_model::record::{Cause, Failure};
use levada_sys::{Child, Interest, Status, poll};
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// No less than a pipe holds, so that one read empties it and never cuts a mark in two.
const PRINT_BYTES: usize = 1 << 20;
/// How long a process that closed its descriptors has to end by itself.
const LAST_WORDS: Duration = Duration::from_secs(2);

/// Dropping it kills the process with all that it started, and removes its folder.
pub struct Process {
    pub child: Child,
    container: Option<Container>,
    ends: Ends,
    /// Empty until it first prints.
    print_buffer: Vec<u8>,
    pub gpus: Vec<u32>,
    pub is_loaded: bool,
    /// No call has been made, so its state is what loading gave it.
    pub is_pristine: bool,
    /// The step and key of each stateful instance that it has begun.
    pub instances: BTreeSet<(u32, String)>,
    /// The steps whose code it has imported ahead of their first call.
    pub warmed: BTreeSet<u32>,
    pub held: HeldOutputs,
    /// By step, all that it was seen to use in this process.
    pub facts: BTreeMap<u32, BTreeSet<Fact>>,
    gauge: Gauge,
    folder: TempDir,
}

impl Process {
    pub fn start(
        context: &Context,
        host: &Host,
        variables: &Variables,
        gpus: &[u32],
    ) -> Result<Self, Stop> {
        let folder = tempfile::Builder::new().prefix("filter-").tempdir_in(&context.scratch)?;
        host.furnish(folder.path())?;
        let (child, ends, container) = match &host.contained {
            Some(contained) => {
                let (child, ends, container) = launch::in_container(
                    context,
                    (host, contained),
                    folder.path(),
                    variables,
                    gpus,
                )?;
                (child, ends, Some(container))
            }
            None => {
                let (child, ends) = launch::directly(host, folder.path(), variables)?;
                (child, ends, None)
            }
        };
        Ok(Self {
            child,
            container,
            ends,
            print_buffer: Vec::new(),
            gpus: gpus.to_owned(),
            is_loaded: false,
            is_pristine: true,
            instances: BTreeSet::new(),
            warmed: BTreeSet::new(),
            held: BTreeMap::new(),
            facts: BTreeMap::new(),
            gauge: Gauge::default(),
            folder,
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// That of the step's task, which has just ended.
    pub fn take_peak(&mut self, step: u32) -> u64 {
        self.gauge.take_peak(&self.child, step)
    }

    pub fn is_alive(&self) -> bool {
        !self.ends_within(Duration::ZERO)
    }

    fn ends_within(&self, time: Duration) -> bool {
        poll([Interest::Read(self.child.as_fd())], Some(time)).is_ok_and(|[ended]| ended)
    }
}

/// A time limit that began at some moment.
#[derive(Clone, Copy)]
pub struct Deadline {
    pub began: Instant,
    pub limit: Duration,
}

impl Deadline {
    pub fn after(limit: Duration) -> Self {
        Self { began: Instant::now(), limit }
    }
}

/// Talks to a process, and takes in its prints while it waits.
pub struct Link<'a, 'p> {
    pub process: &'a mut Process,
    prints: &'a mut Prints<'p>,
    deadline: Option<Deadline>,
    /// Ours, not the filter's.
    fault: Option<anyhow::Error>,
}

impl<'a, 'p> Link<'a, 'p> {
    pub fn new(
        process: &'a mut Process,
        prints: &'a mut Prints<'p>,
        deadline: Option<Deadline>,
    ) -> Self {
        Self { process, prints, deadline, fault: None }
    }

    pub fn send(&mut self, frame: &Frame<Request>) -> Result<(), Stop> {
        frame.write(self).map_err(|error| match error.kind() {
            ErrorKind::InvalidData => {
                Failure::invalid(format!("cannot give the filter its inputs: {error}")).into()
            }
            _ => self.explain(error),
        })
    }

    pub fn receive(&mut self) -> Result<Frame<Reply>, Stop> {
        Frame::read_with(self, levada_inputs::exact_json).map_err(|error| self.explain(error))
    }

    /// Takes in what was printed up to now.
    pub fn drain_prints(&mut self) {
        let Process { ends, print_buffer, .. } = &mut *self.process;
        let is_silent = || {
            poll([Interest::Read(ends.prints.as_fd())], Some(Duration::ZERO))
                .is_ok_and(|[has_printed]| !has_printed)
        };
        if print_buffer.is_empty() && is_silent() {
            return;
        }
        print_buffer.resize(PRINT_BYTES, 0);
        if let Ok(length) = ends.prints.read(print_buffer) {
            self.prints.push(&print_buffer[..length]);
        }
    }

    fn explain(&mut self, error: io::Error) -> Stop {
        let stop = match (self.fault.take(), error.kind(), self.deadline) {
            (Some(fault), ..) => Stop::Fatal(fault),
            (_, ErrorKind::InvalidData, _) => Stop::breach(error),
            (_, ErrorKind::TimedOut, Some(Deadline { limit, .. })) => {
                let text =
                    format!("still running after its `timeout` of {limit:?}, so it was killed");
                Failure::new(Cause::Timeout, text).into()
            }
            _ if self.process.ends_within(LAST_WORDS) => match self.process.child.wait() {
                Ok(exit) => death(exit.status, self.process.container.is_some()).into(),
                Err(error) => error.into(),
            },
            _ => Stop::breach("it closed the protocol's descriptors"),
        };
        self.drain_prints();
        stop
    }

    /// Repeats a read or write until it need not wait.
    fn patiently(
        &mut self,
        interest: fn(&Ends) -> Interest<'_>,
        mut transfer: impl FnMut(&Ends) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            let left = self.deadline.map(|d| d.limit.saturating_sub(d.began.elapsed()));
            if left == Some(Duration::ZERO) {
                return Err(ErrorKind::TimedOut.into());
            }
            let Process { ends, child, gauge, .. } = &mut *self.process;
            match transfer(ends) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                done => return done,
            }
            let others = [ends.prints.as_fd(), child.as_fd()].map(Interest::Read);
            let patience = left.unwrap_or(LIVE_PERIOD).min(gauge.tick(child));
            let [is_ready, has_printed, has_ended] =
                poll([interest(ends), others[0], others[1]], Some(patience))?;
            if has_printed {
                self.drain_prints();
            }
            // A child of its own may keep the socket open.
            if has_ended && !is_ready {
                return Err(ErrorKind::BrokenPipe.into());
            }
            if let Err(fault) = self.prints.tick() {
                self.fault = Some(fault);
                return Err(ErrorKind::Other.into());
            }
        }
    }
}

impl Read for Link<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.patiently(
            |ends| Interest::Read(ends.replies.as_fd()),
            |ends| (&ends.replies).read(buffer),
        )
    }
}

impl Write for Link<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.patiently(
            |ends| Interest::Write(ends.requests.as_fd()),
            |ends| (&ends.requests).write(bytes),
        )
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn death(status: Status, is_contained: bool) -> Box<Failure> {
    match status {
        // That is how a container's runtime tells of a signal.
        Status::Exited(code @ 129..160) if is_contained => {
            death(Status::Signalled(code - 128), false)
        }
        Status::Exited(code) => {
            Failure::new(Cause::Exit(code), format!("its process ended with exit status {code}"))
        }
        Status::Signalled(signal) => Failure::new(
            Cause::Signal(signal),
            format!("its process was killed by {}", levada_sys::describe_signal(signal)),
        ),
    }
}
