//! The options of `levada cwl`.

use clap::{Args, ValueHint};
use std::path::PathBuf;

#[derive(Args)]
pub struct CwlArgs {
    /// Where the output files go
    #[arg(long, default_value = ".", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub outdir: PathBuf,
    /// Show only failures and warnings
    #[arg(short, long)]
    pub quiet: bool,
    /// Run tools on this machine even if they hint at a container
    #[arg(long)]
    pub no_container: bool,
    /// Execute every tool, and reuse nothing
    #[arg(long)]
    pub force: bool,
    /// Check the document, and the inputs if any are given, and run nothing
    #[arg(long)]
    pub validate: bool,
    /// How many cores to use [default: all]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    pub jobs: Option<u32>,
    /// The longest that one JavaScript expression may take
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    pub eval_timeout: u32,
    /// Print the version
    #[arg(long)]
    pub version: bool,
    /// The CWL document, then a job file (`-` for standard input), inputs as `--NAME VALUE`, or both
    #[arg(value_name = "DOCUMENT", trailing_var_arg = true, required_unless_present = "version")]
    #[arg(value_hint = ValueHint::FilePath)]
    pub words: Vec<String>,
}
