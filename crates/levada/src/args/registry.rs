//! The options for published workflows, and for listing their many runs.

use super::cluster::Handling;
use super::{Format, assignment};
use clap::{Args, ValueHint};
use std::path::PathBuf;

#[derive(Args)]
pub struct PublishArgs {
    /// The workflow file, or its folder [default: levada.yaml]
    #[arg(value_hint = ValueHint::AnyPath)]
    pub file: Option<PathBuf>,
    /// The name to start it by [default: the workflow's own]
    #[arg(long)]
    pub name: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct WorkflowsArgs {
    /// List all versions of this one
    pub name: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct StartArgs {
    /// A published workflow; without a version, its latest
    #[arg(value_name = "NAME[@VERSION]", value_parser = name_and_version)]
    pub workflow: (String, Option<u32>),
    /// Set a param; the value takes the type of its default
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    pub param: Vec<(String, String)>,
    /// Replace an input's pattern or path with one that the servers see
    #[arg(short, long, value_name = "NAME=PATTERN", value_parser = assignment)]
    pub input: Vec<(String, String)>,
    /// Start one run for each line of FILE, with that line as the param NAME
    #[arg(long, value_name = "NAME=FILE", value_parser = assignment, conflicts_with = "wait")]
    pub each: Option<(String, String)>,
    /// Execute or ask this step even where it could be reused; may be repeated
    #[arg(long, value_name = "STEP")]
    pub force: Vec<String>,
    #[command(flatten)]
    pub handling: Handling,

    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct RunsArgs {
    /// List at most so many
    #[arg(long, value_name = "N", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    pub limit: u32,
    /// List only runs with a lower number
    #[arg(long, value_name = "ID")]
    pub before: Option<u32>,
    /// List only the runs of the workflow with this name
    #[arg(long, value_name = "NAME")]
    pub workflow: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

fn name_and_version(text: &str) -> Result<(String, Option<u32>), &'static str> {
    let (name, version) = text.split_once('@').unwrap_or((text, "latest"));
    let number = (version != "latest").then(|| version.parse()).transpose();
    Ok((name.to_owned(), number.map_err(|_| "a version is a number, as in tissue@3")?))
}
