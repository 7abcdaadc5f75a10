//! `levada publish`, `workflows` and `start`.

use super::contact::Contact;
use super::submit;
use crate::args::{HomeArg, PublishArgs, StartArgs, WorkflowsArgs};
use crate::exit::{self, invalid};
use crate::failure::Pointer;
use crate::output::{self, Paint};
use crate::{text, workflow};
use anyhow::{Context, Result};
use levada_cluster::{Desk, Package, Start};
use levada_journal::Version;
use serde_json::json;

pub fn publish(args: &PublishArgs, home: &HomeArg) -> Result<()> {
    let file = workflow::locate(args.file.as_deref())?;
    let package = Package::of(&file, args.name.as_deref(), &home.locate()?)?;
    let by = std::env::var("USER").unwrap_or_default();
    let contact = Contact::new(home)?;
    // If this fails, so does publishing, which says better why.
    let before = contact.workflows(None).unwrap_or_default();
    let published = contact.publish(&package, &by)?;
    let name = format!("{}@{}", published.name, published.version);
    let options = Pointer::new(home, None).options();
    let news = match before.contains(&published) {
        true => format!("nothing has changed since {name}"),
        false => format!("published {name}"),
    };
    output::tell(&format!("{news}; `levada start {name}{options}` starts it\n"));
    match args.format.json {
        true => output::print_json(&json!(published)),
        false => output::print(&format!("{name}\n")),
    }
}

pub fn workflows(args: &WorkflowsArgs, home: &HomeArg) -> Result<()> {
    let versions = Contact::new(home)?.workflows(args.name.as_deref())?;
    if args.format.json {
        return output::print_json(&json!(versions));
    } else if versions.is_empty() {
        output::tell("nothing is published; `levada publish` stores a workflow\n");
        return Ok(());
    }
    let row = |Version { name, version, published, by, params, inputs, .. }| {
        let params = params.iter().map(|(name, default)| match default.is_null() {
            true => name.clone(),
            false => format!("{name}={default}"),
        });
        let params = Vec::from_iter(params).join(" ");
        let cells =
            [name, version.to_string(), text::time(published), by, params, inputs.join(" ")];
        cells.iter().map(|cell| text::line(cell).into_owned()).collect()
    };
    let headings = ["workflow", ">version", "published", "by", "params", "inputs"];
    let rows = versions.into_iter().map(row).collect();
    output::print(&output::table(&headings, rows, Paint::stdout()))
}

pub fn start(args: &StartArgs, home: &HomeArg) -> Result<u8> {
    let (client, (name, version)) = (Contact::new(home)?, args.workflow.clone());
    let inputs = args.input.iter().map(|(name, path)| Ok((name.clone(), absolute(path)?)));
    let inputs = inputs.collect::<Result<_>>()?;
    let start = Start {
        name,
        version,
        params: args.param.clone(),
        inputs,
        priority: args.handling.priority,
        force: args.force.clone(),
    };
    if let Some((param, file)) = &args.each {
        return start_each(&client, start, param, file, args.format.json).map(|()| exit::DONE);
    }
    let name = text::line(&args.workflow.0);
    let run = client.start(vec![start])?.pop().context("the server started no run")?;
    if args.handling.wait {
        let why = Some("a run that was started by name writes no folder");
        return submit::follow(&client, run, &client.plan(run)?, why, &args.format, home);
    }
    let options = Pointer::new(home, Some(run)).options();
    output::tell(&format!("started run {} of {name}; see `levada status{options}`\n", run.0));
    submit::print_number(run, &args.format).map(|()| exit::DONE)
}

fn start_each(
    client: &Contact,
    mut start: Start,
    param: &str,
    file: &str,
    json: bool,
) -> Result<()> {
    let lines = fs_err::read_to_string(file).map_err(|error| invalid(error.to_string()))?;
    let lines = lines.trim_start_matches('\u{feff}').lines().filter(|it| !it.trim().is_empty());
    let values = Vec::from_iter(lines);
    anyhow::ensure!(!values.is_empty(), invalid(format!("{file} has no lines")));
    // All get one version, even if another is published meanwhile.
    let latest = client.workflows(Some(&start.name))?.first().map(|latest| latest.version);
    start.version = start.version.or(latest);
    let with = |value: &&str| {
        let mut start = start.clone();
        start.params.push((param.to_owned(), (*value).to_owned()));
        start
    };
    let mut runs = Vec::new();
    for values in values.chunks(Desk::MOST_STARTS) {
        let started = client.start(values.iter().map(with).collect());
        let so_far = || format!("only the runs of the first {} lines were started", runs.len());
        let started = if runs.is_empty() { started } else { started.with_context(so_far) };
        runs.extend(started?);
    }
    output::tell(&format!("started {}\n", text::count(runs.len() as u64, "run")));
    match json {
        true => output::print_json(&json!({"runs": runs})),
        false => output::print(&String::from_iter(runs.iter().map(|run| format!("{}\n", run.0)))),
    }
}

/// The server's current folder is not the user's.
fn absolute(pattern: &str) -> Result<String> {
    if pattern.starts_with('/') || pattern.contains("://") {
        return Ok(pattern.to_owned());
    }
    let (folder, rest) = match pattern.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => (home, rest),
        None => (std::env::current_dir()?, pattern),
    };
    Ok(folder.join(rest).to_string_lossy().into_owned())
}
