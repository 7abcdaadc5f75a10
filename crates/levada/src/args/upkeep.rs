//! The options of the commands that look after a home: `backup`, `restore`, `gc` and `calibrate`.

use super::Format;
use clap::{Args, ValueHint};
use std::path::PathBuf;

#[derive(Args)]
pub struct BackupArgs {
    /// The backup's folder
    #[arg(value_hint = ValueHint::DirPath)]
    pub dir: PathBuf,
    /// The postgresql:// database, as for `levada serve` [default: SQLite in the home]
    #[arg(long, value_name = "URL", env = "LEVADA_JOURNAL", hide_env_values = true)]
    pub journal: Option<String>,
    /// The store's folder or s3:// prefix, as for `levada serve` [default: in the home]
    #[arg(long, value_name = "PLACE")]
    pub store: Option<String>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
#[command(
    after_help = "With no option, frees what no workflow's latest runs use. Options narrow one another."
)]
pub struct GcArgs {
    /// Free what no run has used for this long, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = levada_lang::parse_duration)]
    pub older_than: Option<std::time::Duration>,
    /// Free the longest unused first, until the store is this small
    #[arg(long, value_name = "SIZE", value_parser = levada_lang::parse_size)]
    pub max_size: Option<u64>,
    /// Free the documents of this step; may be repeated
    #[arg(long, value_name = "STEP")]
    pub step: Vec<String>,
    /// Free what this run used and no later one; may be repeated
    #[arg(long, value_name = "ID")]
    pub run: Vec<u32>,
    /// Say what would be freed, and change nothing
    #[arg(short = 'n', long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(Args)]
pub struct CalibrateArgs {
    /// How much to write and read in each round [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = levada_lang::parse_size)]
    pub size: Option<u64>,
    /// How many machines the store can serve as fast as this one, as a parallel file system can
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub store_machines: u32,
    /// Show what is on record for every machine, and measure nothing
    #[arg(long, conflicts_with_all = ["size", "store_machines"])]
    pub list: bool,
    #[command(flatten)]
    pub format: Format,
}
