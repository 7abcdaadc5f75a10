//! From the command line to a plan.

use crate::args::WorkflowArgs;
use crate::exit::invalid;
use crate::output::Paint;
use anyhow::Result;
use levada_lang::Overrides;
use levada_model::Plan;
use std::path::PathBuf;

pub const DEFAULT_FILE: &str = "levada.yaml";

/// What is wrong with a workflow file, ready to show.
#[derive(Debug)]
pub struct Mistakes {
    rendered: String,
    pub json: serde_json::Value,
}

impl std::fmt::Display for Mistakes {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.rendered.trim_end())
    }
}

impl std::error::Error for Mistakes {}

pub fn compile(args: &WorkflowArgs) -> Result<Plan> {
    let file = match &args.file {
        Some(folder) if folder.is_dir() => folder.join(DEFAULT_FILE),
        Some(file) => file.clone(),
        None if std::fs::exists(DEFAULT_FILE)? => PathBuf::from(DEFAULT_FILE),
        None => {
            return Err(invalid(format!(
                "there is no {DEFAULT_FILE} here; name a workflow file, or start one with `levada init`"
            )));
        }
    };
    let overrides = Overrides {
        params: args.param.clone(),
        params_file: args.params_file.clone(),
        inputs: args.input.clone(),
    };
    levada_lang::compile(&file, &overrides).map_err(|diagnostics| {
        let rendered = diagnostics.render(Paint::stderr().enabled);
        Mistakes { rendered, json: diagnostics.to_json() }.into()
    })
}
