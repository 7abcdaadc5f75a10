//! From the command line to a plan.

use crate::args::WorkflowArgs;
use crate::exit::invalid;
use crate::output::Paint;
use anyhow::Result;
use levada_cwl::{Compiled, Job};
use levada_lang::{Diagnostics, Overrides};
use levada_model::Plan;
use std::path::{Path, PathBuf};

pub const DEFAULT_FILE: &str = "levada.yaml";

/// What is wrong with a workflow file, ready to show.
#[derive(Debug, thiserror::Error)]
#[error("{}", .rendered.trim_end())]
pub struct Mistakes {
    rendered: String,
    pub json: serde_json::Value,
    pub is_unsupported: bool,
}

impl From<Diagnostics> for Mistakes {
    fn from(diagnostics: Diagnostics) -> Self {
        let rendered = diagnostics.render(Paint::stderr().enabled);
        Self { rendered, json: diagnostics.to_json(), is_unsupported: false }
    }
}

pub fn compile(args: &WorkflowArgs) -> Result<Plan> {
    read(args, true)
}

/// A plan that is only drawn, for which a CWL process needs no inputs.
pub fn outline(args: &WorkflowArgs) -> Result<Plan> {
    read(args, args.job.is_some())
}

pub fn compile_cwl(file: &Path, options: &levada_cwl::Options) -> Result<Compiled> {
    levada_cwl::compile(file, options).map_err(|mistake| {
        Mistakes { is_unsupported: mistake.is_unsupported, ..Diagnostics::from(mistake).into() }
            .into()
    })
}

/// Callers of a CWL runner may give a `file:` IRI.
pub fn job_path(word: &str) -> PathBuf {
    levada_cwl::value::location::to_path(word).unwrap_or_else(|| word.into())
}

fn read_cwl(file: &Path, args: &WorkflowArgs, has_job: bool) -> Result<Plan> {
    if args.params_file.is_some() {
        return Err(invalid("a CWL process takes its inputs from a job file; leave out --params"));
    }
    let flags =
        args.param.iter().chain(&args.input).map(|(name, value)| format!("--{name}={value}"));
    let job =
        has_job.then(|| Job { file: args.job.as_deref().map(job_path), flags: flags.collect() });
    let options =
        levada_cwl::Options { job, allows_containers: !args.no_container, ..Default::default() };
    Ok(compile_cwl(file, &options)?.plan)
}

pub fn locate(given: Option<&Path>) -> Result<PathBuf> {
    match given {
        Some(folder) if folder.is_dir() => Ok(folder.join(DEFAULT_FILE)),
        Some(file) => Ok(file.to_owned()),
        None if std::fs::exists(DEFAULT_FILE)? => Ok(DEFAULT_FILE.into()),
        None => Err(invalid(format!(
            "there is no {DEFAULT_FILE} here; name a workflow file, or start one with `levada init`"
        ))),
    }
}

fn read(args: &WorkflowArgs, has_job: bool) -> Result<Plan> {
    let file = locate(args.file.as_deref())?;
    if levada_cwl::is_cwl(&file) {
        return read_cwl(&file, args, has_job);
    } else if let Some(job) = &args.job {
        return Err(invalid(format!(
            "unexpected argument `{job}`; only a .cwl file takes a job file"
        )));
    }
    let overrides = Overrides {
        forbids_cwl_containers: args.no_container,
        params: args.param.clone(),
        params_file: args.params_file.clone(),
        inputs: args.input.clone(),
        ..Overrides::default()
    };
    levada_lang::compile(&file, &overrides)
        .map_err(|diagnostics| Mistakes::from(diagnostics).into())
}
