//! `levada cancel`, `move`, `servers` and `results`, and commands that a server carries out.

use super::contact::Contact;
use crate::args::{Format, HomeArg};
use crate::exit::invalid;
use crate::output::{self, Paint};
use crate::standing::status_name;
use crate::text;
use anyhow::{Result, bail};
use levada_cluster::client::{ServerState, Standing};
use levada_model::record::RunId;
use std::path::Path;
use std::time::{Duration, Instant};

/// How long a run may take to do as it was asked.
const PATIENCE: Duration = Duration::from_secs(60);

pub fn forward(home: &HomeArg) -> Result<u8> {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    Contact::new(home)?.command(words.collect())
}

pub fn cancel(run: u32, home: &HomeArg) -> Result<()> {
    let (client, run) = (Contact::new(home)?, RunId(run));
    client.cancel(run)?;
    let Standing { progress, .. } = await_standing(&client, run, |it| it.holder.is_none())?;
    output::tell(&format!("run {} is {}\n", run.0, status_name(progress.status)));
    Ok(())
}

pub fn move_run(run: u32, to: &str, home: &HomeArg) -> Result<()> {
    let (client, run) = (Contact::link(home, "")?, RunId(run));
    client.move_to(run, to)?;
    let client = Contact::Link(client);
    let has_landed =
        |it: &Standing| it.holder.as_ref().is_none_or(|holder| !holder.is_empty() && !it.is_moving);
    await_standing(&client, run, has_landed)?;
    // A server that cannot do the run passes it on at once.
    std::thread::sleep(Duration::from_millis(300));
    let Standing { holder, progress, .. } = await_standing(&client, run, has_landed)?;
    match holder {
        Some(holder) if holder == to => {
            output::tell(&format!("run {} is on {}\n", run.0, text::line(to)))
        }
        Some(holder) => {
            bail!("{to} could not take run {}, and its log says why; the run is on {holder}", run.0)
        }
        None => bail!("run {} has ended: {}", run.0, status_name(progress.status)),
    }
    Ok(())
}

fn await_standing(
    client: &Contact,
    run: RunId,
    is_due: impl Fn(&Standing) -> bool,
) -> Result<Standing> {
    let asked = Instant::now();
    while asked.elapsed() < PATIENCE {
        let standing = client.standing(run)?;
        if is_due(&standing) {
            return Ok(standing);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    bail!("run {} has been asked, but has not done so yet; see `levada servers`", run.0)
}

pub fn servers(format: &Format, home: &HomeArg) -> Result<()> {
    let servers = Contact::new(home)?.servers()?;
    if format.json {
        return output::print_json(&serde_json::to_value(servers)?);
    }
    let row = |server: ServerState| {
        let runs = Vec::from_iter(server.runs.iter().map(|run| run.0.to_string()));
        let state = if server.is_alive { "up" } else { "silent" };
        let cells = [
            server.name,
            state.into(),
            server.site.unwrap_or_default(),
            server.addresses.join(" "),
            runs.join(" "),
        ];
        cells.iter().map(|cell| text::line(cell).into_owned()).collect()
    };
    let headings = ["server", "state", "site", "addresses", "runs"];
    output::print(&output::table(
        &headings,
        servers.into_iter().map(row).collect(),
        Paint::stdout(),
    ))
}

pub fn results(run: u32, dir: &Path, home: &HomeArg) -> Result<()> {
    if std::fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_some()) {
        return Err(invalid(format!("{} is not empty; name another folder", text::path(dir))));
    }
    let count = Contact::new(home)?.results(RunId(run), dir)?;
    output::tell(&format!("{}/: {} written\n", text::path(dir), text::number(count)));
    Ok(())
}
