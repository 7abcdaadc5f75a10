//! Compiles a workflow file to a [`Plan`], or says what is wrong with it and where.
//!
//! `yaml` reads a file into a tree of `node`s. `input`, `step` and their helpers read the parts of
//! that tree, `arrange` orders the steps and finds the loops, and `compiler` resolves the names.

mod action;
mod arrange;
mod binding;
mod compiler;
mod condition;
mod cwl;
mod diagnostics;
mod environments;
mod errors;
pub mod graph;
mod inner;
mod input;
mod keys;
mod limits;
mod node;
mod out;
mod outputs;
mod params;
mod question;
mod schema;
mod settings;
mod sheet;
mod step;
mod streams;
mod templates;
mod units;
mod yaml;

pub use diagnostics::Diagnostics;
pub use schema::json_schema;
pub use units::{parse_duration, parse_size};

use levada_model::Plan;
use std::path::{Path, PathBuf};

/// What the command line changes in a workflow. Of two values for one name, the later counts.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// Each takes the type of its default, and wins over `params_file`.
    pub params: Vec<(String, String)>,
    /// A YAML or JSON mapping of params.
    pub params_file: Option<PathBuf>,
    /// Each replaces an input's pattern or path, and is relative to the current directory.
    pub inputs: Vec<(String, String)>,
    /// The tools of `cwl:` steps run on the host even if they hint at a container.
    pub forbids_cwl_containers: bool,
    /// Params and inputs that must be given may be missing, for a plan that is not run itself.
    pub is_outline: bool,
}

pub fn compile(file: &Path, overrides: &Overrides) -> Result<Plan, Diagnostics> {
    compiler::Compiler::compile(file, overrides)
}
