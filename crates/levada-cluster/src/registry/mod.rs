//! Published workflows. A `package` is what is stored; an `edition` is its copy on one server, from
//! which the plan of each run is compiled.

mod edition;
mod package;

pub use edition::Edition;
pub use package::Package;

use crate::Refused;
use anyhow::Result;
use levada_lang::Overrides;
use levada_model::Plan;
use serde::{Deserialize, Serialize};
use std::path::Path;

/// A run of a published workflow. With its version filled in, it is all that the journal keeps for
/// a server to load the run.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Start {
    pub name: String,
    /// By default, the latest.
    pub version: Option<u32>,
    /// As for `-p`.
    pub params: Vec<(String, String)>,
    /// As for `-i`, but absolute or in S3.
    pub inputs: Vec<(String, String)>,
    pub priority: i32,
    /// As for `--force`.
    pub force: Vec<String>,
}

impl Start {
    pub(crate) fn forced(&self, plan: &Plan) -> Result<Vec<levada_model::StepId>> {
        let unknown = |name: &str| {
            let known = Vec::from_iter(plan.steps.iter().map(|step| step.name.as_str())).join(", ");
            Refused(format!("no step `{}` to force; choose from {known}", name.escape_debug()))
        };
        self.force
            .iter()
            .map(|name| Ok(plan.step_named(name).ok_or_else(|| unknown(name))?))
            .collect()
    }
}

/// Messages name files without `root`, which may be empty.
fn compile(file: &Path, root: &Path, overrides: &Overrides) -> Result<Plan> {
    levada_lang::compile(file, overrides).map_err(|mistakes| {
        let text = mistakes.render(false).replace(&*root.to_string_lossy(), "");
        Refused(text.trim_end().trim_start_matches("error: ").to_owned()).into()
    })
}

fn outline() -> Overrides {
    Overrides { is_outline: true, ..Overrides::default() }
}
