//! Reporting commands that the server carries out for `levada --server URL`.

use crate::{App, Caller, Json, Result, data};
use anyhow::Context;
use axum::extract::State;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use std::io::{self, Read, Seek, Write};
use std::process::{Command, Stdio};
use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

/// The kinds of frame.
pub const OUTPUT: u8 = 1;
pub const MESSAGE: u8 = 2;
pub const EXIT: u8 = 0;

pub fn endpoints() -> OpenApiRouter<App> {
    OpenApiRouter::new().routes(routes!(run_command))
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CommandLine {
    /// Such as `["ls", "mask", "--json"]`.
    pub words: Vec<String>,
}

/// Carry out a reporting command within the caller's rights
///
/// The answer is frames: a kind, a length in four bytes with the highest first, and so many bytes.
/// Kind 1 is standard output, 2 is standard error, and 0 is the exit status, which comes last.
#[utoipa::path(post, path = "/api/commands", tag = "command", request_body = CommandLine,
    responses((status = OK, content_type = "application/octet-stream")))]
async fn run_command(
    State(app): State<App>,
    caller: Caller,
    Json(CommandLine { words }): Json<CommandLine>,
) -> Result<Response> {
    let command = (app.hooks.command)(&words, &caller)?;
    let turn = app.commands.clone().acquire_owned().await?;
    Ok(data::file("frames", data::streamed(move |out| (relay(command, out), turn).0)))
}

fn relay(mut command: Command, out: &mut impl Write) -> anyhow::Result<()> {
    let mut messages = tempfile::tempfile()?;
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(messages.try_clone()?);
    let mut child = command.spawn()?;
    // If the client goes, this closes the pipe, which ends the command.
    let sent = child.stdout.take().map_or(Ok(()), |output| frames(OUTPUT, output, out));
    let status = child.wait()?;
    sent?;
    messages.rewind()?;
    frames(MESSAGE, messages, out)?;
    let code = status.code().with_context(|| format!("the command ended with {status}"))?;
    Ok(frames(EXIT, &[code as u8][..], out)?)
}

fn frames(kind: u8, mut source: impl Read, out: &mut impl Write) -> io::Result<()> {
    let mut piece = vec![0; 64 << 10];
    while let length @ 1.. = source.read(&mut piece)? {
        out.write_all(&[kind])?;
        out.write_all(&(length as u32).to_be_bytes())?;
        out.write_all(&piece[..length])?;
    }
    Ok(())
}
