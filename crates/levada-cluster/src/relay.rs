//! Running a command for a client, which is sent what it prints.

use crate::link::PULSE;
use anyhow::{Context, Result};
use std::io::Read;
use std::process::{Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};

const PIECE_BYTES: usize = 64 << 10;

pub enum Printed {
    Output(Vec<u8>),
    Message(Vec<u8>),
    /// For a while. The client may have gone meanwhile.
    Nothing,
}

/// Returns the exit status. If `send` fails, the command is ended.
pub fn relay(mut command: Command, mut send: impl FnMut(Printed) -> Result<()>) -> Result<u8> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn()?;
    let (output, messages) = child.stdout.take().zip(child.stderr.take()).context("no pipes")?;
    let sent = std::thread::scope(|scope| {
        let (of_output, pieces) = sync_channel(2);
        let of_messages = of_output.clone();
        scope.spawn(move || read(output, Printed::Output, &of_output));
        scope.spawn(move || read(messages, Printed::Message, &of_messages));
        let next = || match pieces.recv_timeout(PULSE / 5) {
            Err(RecvTimeoutError::Disconnected) => None,
            piece => Some(piece.unwrap_or(Ok(Printed::Nothing))),
        };
        let sent = std::iter::from_fn(next).try_for_each(|piece| send(piece?));
        sent.inspect_err(|_| _ = child.kill())
    });
    let status = child.wait()?;
    sent?;
    Ok(status.code().with_context(|| format!("the command ended with {status}"))? as u8)
}

fn read(mut pipe: impl Read, wrap: fn(Vec<u8>) -> Printed, to: &SyncSender<Result<Printed>>) {
    let mut buffer = vec![0; PIECE_BYTES];
    loop {
        let piece = match pipe.read(&mut buffer) {
            Ok(0) => return,
            read => read.map(|length| wrap(buffer[..length].to_vec())).map_err(Into::into),
        };
        if to.send(piece).is_err() {
            return;
        }
    }
}
