//! The options of the web server.

use clap::{Args, ValueHint};
use std::path::PathBuf;

#[derive(Args)]
#[command(next_help_heading = "Web page and API")]
pub struct WebArgs {
    /// The HOST or HOST:PORT of the web page and the API, or `off`
    #[arg(long, value_name = "ADDRESS", default_value = levada_cluster::DEFAULT_LISTEN)]
    pub web: String,
    /// The address by which people reach it, if that is another
    #[arg(long, value_name = "URL")]
    pub web_url: Option<String>,
    /// A PEM certificate chain [default: beyond loopback, a self-signed one]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "web_key")]
    pub web_certificate: Option<PathBuf>,
    /// The certificate's PEM key
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "web_certificate")]
    pub web_key: Option<PathBuf>,
    /// Serve without TLS beyond loopback too, behind a proxy that has it
    #[arg(long, conflicts_with = "web_certificate")]
    pub web_plain: bool,
}
