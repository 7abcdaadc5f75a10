//! Messages on a connection: a length, then postcard. An empty one only says "still here".

use super::tls::{Inlet, Outlet};
use anyhow::{Result, anyhow, ensure};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::Duration;

pub const PULSE: Duration = Duration::from_millis(500);
/// A peer that says nothing for so long is taken to be gone.
pub const SILENCE: Duration = Duration::from_secs(10);
const MESSAGE_BYTES: usize = 2 << 30;

impl Inlet {
    pub fn receive<T: DeserializeOwned>(&mut self) -> Result<T> {
        loop {
            let frame = self.frame(MESSAGE_BYTES)?;
            if !frame.is_empty() {
                return Ok(postcard::from_bytes(&frame)?);
            }
        }
    }

    pub(super) fn frame(&mut self, most: usize) -> Result<Vec<u8>> {
        let mut length = [0; 4];
        self.read_exact(&mut length).map_err(explain)?;
        let length = u32::from_le_bytes(length) as usize;
        ensure!(length <= most, "a message has {length} bytes; the limit is {most}");
        let mut frame = vec![0; length];
        self.read_exact(&mut frame).map_err(explain)?;
        Ok(frame)
    }

    /// For the bytes that follow a message. The outer error is the link's, the inner the target's.
    pub fn pour(&mut self, size: u64, target: &mut impl Write) -> Result<io::Result<()>> {
        let (mut piece, mut left) = (vec![0; size.min(256 << 10) as usize], size);
        while left > 0 {
            let length = left.min(piece.len() as u64) as usize;
            self.read_exact(&mut piece[..length]).map_err(explain)?;
            if let Err(error) = target.write_all(&piece[..length]) {
                return Ok(Err(error));
            }
            left -= length as u64;
        }
        Ok(Ok(()))
    }
}

fn explain(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            anyhow!("it was silent for {} s", SILENCE.as_secs())
        }
        ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset => anyhow!("its connection closed"),
        _ => error.into(),
    }
}

/// A thread that pulses for a link while its owner is busy. It ends with the link.
pub(super) struct Pulser {
    /// Locked during a pulse, so that the owner never writes into one.
    is_on: Arc<Mutex<bool>>,
    _link_lives: Sender<()>,
}

impl Pulser {
    fn start(mut outlet: Outlet) -> Result<Self> {
        let (is_on, (_link_lives, link_ends)) = (Arc::new(Mutex::new(false)), channel());
        let switch = is_on.clone();
        super::spawn("pulse", move || {
            while link_ends.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                let is_on = switch.lock();
                if *is_on {
                    let _ = outlet.pulse();
                }
            }
        })?;
        Ok(Self { is_on, _link_lives })
    }
}

impl Outlet {
    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        self.frame(postcard::to_extend(message, vec![0; 4])?)
    }

    /// The first four bytes are left for the length.
    pub(super) fn frame(&mut self, mut frame: Vec<u8>) -> Result<()> {
        let length = frame.len() - 4;
        ensure!(length <= MESSAGE_BYTES, "a message has {length} bytes; the limit is 2 GiB");
        frame[..4].copy_from_slice(&(length as u32).to_le_bytes());
        Ok(self.write_all(&frame)?)
    }

    pub fn pulse(&mut self) -> Result<()> {
        self.frame(vec![0; 4])
    }

    /// Keeps the peer from giving up while `work` takes its time.
    pub fn pulse_during<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let pulser = self.pulser.take().or_else(|| Pulser::start(self.twin()).ok());
        pulser.iter().for_each(|pulser| *pulser.is_on.lock() = true);
        let result = work();
        pulser.iter().for_each(|pulser| *pulser.is_on.lock() = false);
        self.pulser = pulser;
        result
    }

    /// Sends the bytes that follow a message, for [`Inlet::pour`].
    pub fn stream(&mut self, source: impl Read, size: u64) -> Result<()> {
        let mut pieces = io::BufWriter::with_capacity(256 << 10, self);
        let sent = io::copy(&mut source.take(size), &mut pieces)?;
        ensure!(sent == size, "a file changed while it was being sent");
        Ok(pieces.flush()?)
    }

    /// Calls `each` for all items, even once the link is broken, and pulses in between. A failure
    /// closes both directions, so that the reader learns of it.
    pub fn relay<T>(
        mut self,
        items: Receiver<T>,
        mut each: impl FnMut(&mut Self, T) -> Result<()>,
    ) {
        loop {
            let sent = match items.recv_timeout(PULSE) {
                Ok(item) => each(&mut self, item),
                Err(RecvTimeoutError::Timeout) => self.pulse(),
                Err(RecvTimeoutError::Disconnected) => {
                    return drop(self.socket.shutdown(Shutdown::Write));
                }
            };
            if sent.is_err() {
                let _ = self.socket.shutdown(Shutdown::Both);
            }
        }
    }
}

/// Calls `pulse` at the pace that a peer expects, for as long as `work` takes.
pub fn pulsing<T>(mut pulse: impl FnMut() + Send, work: impl FnOnce() -> T) -> T {
    let (working, done) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while done.recv_timeout(PULSE) == Err(RecvTimeoutError::Timeout) {
                pulse();
            }
        });
        let _working = working;
        work()
    })
}
