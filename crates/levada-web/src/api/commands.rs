//! Reporting commands that the server carries out for `levada --server URL`.

use crate::{App, Caller, Json, Result, data};
use axum::extract::State;
use axum::response::Response;
use levada_cluster::Printed;
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::process::Command;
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
    Ok(data::file("frames", data::streamed(move |out| (send_frames(command, out), turn).0)))
}

fn send_frames(command: Command, out: &mut impl Write) -> anyhow::Result<()> {
    let mut frame = |kind: u8, bytes: &[u8]| {
        out.write_all(&[kind])?;
        out.write_all(&(bytes.len() as u32).to_be_bytes())?;
        anyhow::Ok(out.write_all(bytes)?)
    };
    let status = levada_cluster::relay(command, |printed| match printed {
        Printed::Output(bytes) => frame(OUTPUT, &bytes),
        Printed::Message(bytes) => frame(MESSAGE, &bytes),
        Printed::Nothing => Ok(()),
    })?;
    frame(EXIT, &[status])
}
