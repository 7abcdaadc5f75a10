//! The settings file: what belongs to a place, where the workflow says what belongs to the work.

mod nodes;
mod profile;

pub use nodes::NodeType;
pub use profile::{Profile, System};

use anyhow::{Result, anyhow};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// A folder or an `s3://` prefix, in place of the home's own store.
    pub store: Option<String>,
    /// An `s3://` prefix that gets a copy of each workflow's results.
    pub results: Option<String>,
    /// The mean time between a worker's failures, until the history knows better.
    #[serde(deserialize_with = "profile::duration")]
    pub mtbf: Option<std::time::Duration>,
    pub s3: S3,
    pub server: Server,
    pub profiles: BTreeMap<String, Profile>,
    pub nodes: BTreeMap<String, NodeType>,
    /// Where these came from.
    #[serde(skip)]
    pub file: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct S3 {
    pub endpoint: Option<String>,
    pub region: Option<String>,
    /// Whether a cloud machine's metadata service may be asked for credentials.
    pub instance_metadata: bool,
    /// Sends requests unsigned, as public buckets allow.
    pub anonymous: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// The PostgreSQL database that several servers share.
    pub journal: Option<String>,
    pub listen: Option<String>,
    pub site: Option<String>,
    pub webhook: Option<Webhook>,
}

/// Where servers report that a run has ended or a task is due.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    pub url: String,
    /// Signs each request.
    pub secret: Option<String>,
}

impl Settings {
    const NAME: &str = "levada.toml";

    /// Reads the given file, or else the first there is of the current folder's and the user's.
    pub fn load(given: Option<&Path>) -> Result<Self> {
        let users = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
        let users = users.or_else(|| Some(std::env::home_dir()?.join(".config")));
        let mut usual = [Some(Self::NAME.into()), users.map(|folder| folder.join(Self::NAME))]
            .into_iter()
            .flatten();
        let found =
            given.map(Path::to_owned).or_else(|| usual.find(|file: &PathBuf| file.exists()));
        let Some(file) = found.map(std::path::absolute).transpose()? else {
            return Ok(Self::default());
        };
        let text = fs_err::read_to_string(&file)?;
        // The library's own message quotes the line, which may hold a password.
        let mut settings: Self = toml::from_str(&text).map_err(|error| {
            let line = 1 + text[..error.span().map_or(0, |span| span.start)].matches('\n').count();
            anyhow!("in the settings {}, line {line}: {}", file.display(), error.message())
        })?;
        if let Some(store) = settings.store.as_mut().filter(|store| !store.contains("://")) {
            let in_home =
                store.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
            let folder = in_home.unwrap_or_else(|| file.with_file_name("").join(&store));
            *store = folder.to_string_lossy().into_owned();
        }
        if settings.mtbf.is_some_and(|mtbf| mtbf.is_zero()) {
            return Err(anyhow!("in the settings {}: `mtbf` cannot be 0", file.display()));
        }
        settings.file = Some(file);
        Ok(settings)
    }
}
