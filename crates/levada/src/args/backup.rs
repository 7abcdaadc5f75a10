//! The options of `backup` and `restore`.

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
