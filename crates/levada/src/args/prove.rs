//! The options of `levada prove`.

use super::{Format, assignment};
use clap::{Args, ValueHint};
use levada_petri::Prover;
use std::path::PathBuf;

#[derive(Args)]
pub struct ProveArgs {
    /// A workflow, a PNML net, or a DAX or WfFormat file [default: levada.yaml]
    #[arg(value_hint = ValueHint::AnyPath)]
    pub file: Option<PathBuf>,
    /// A query in DS3, such as 'P(F done_align)', 'T(dead)' or '[*] !failed_trim'
    #[arg(value_name = "FORMULA")]
    pub formulas: Vec<String>,
    /// A JSON file that maps transitions to rates
    #[arg(long, value_name = "JSON", value_hint = ValueHint::FilePath)]
    pub rates: Option<PathBuf>,
    /// Say whether these two transitions can run at once
    #[arg(long, num_args = 2, value_names = ["ONE", "OTHER"], action = clap::ArgAction::Set)]
    pub parallel: Vec<String>,
    /// Past so many markings, simulate or answer "unknown"
    #[arg(long, value_name = "N", default_value_t = Prover::DEFAULT_LIMIT as u32)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=150_000_000))]
    pub max_states: u32,
    /// Also draw the net, into a .svg, .dot or .mmd file
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub draw: Option<PathBuf>,
    /// Set a param of the workflow
    #[arg(short, long = "param", value_name = "NAME=VALUE", value_parser = assignment)]
    pub param: Vec<(String, String)>,
    #[command(flatten)]
    pub format: Format,
}
