//! Which home a command means, here or on a server.

use crate::exit::invalid;
use anyhow::Result;
use clap::{Args, ValueHint};
use levada_engine::Home;
use levada_settings::Settings;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A server sets this for the commands that it carries out for its clients.
const SERVED: &str = "LEVADA_SERVED";

#[derive(Args)]
pub struct HomeArg {
    /// The folder of the journal and the store [default: .levada]
    #[arg(long = "home", global = true, env = "LEVADA_HOME", hide_env_values = true)]
    #[arg(value_name = "DIR", value_hint = ValueHint::DirPath, display_order = 100)]
    pub given: Option<PathBuf>,
    /// The settings file [default: levada.toml here, or else in ~/.config]
    #[arg(long, global = true, env = "LEVADA_SETTINGS", hide_env_values = true)]
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath, display_order = 101)]
    pub settings: Option<PathBuf>,
    /// Ask the servers of this join file, or the one at this URL with LEVADA_TOKEN
    #[arg(long, global = true, env = "LEVADA_SERVER", hide_env_values = true)]
    #[arg(value_name = "FILE|URL", value_hint = ValueHint::FilePath, display_order = 102)]
    pub server: Option<PathBuf>,
}

/// A server's home.
#[derive(Serialize, Deserialize)]
pub struct Served {
    pub root: PathBuf,
    pub settings: Option<PathBuf>,
    pub store: Option<String>,
    pub journal: Option<String>,
}

impl Served {
    pub fn home(&self) -> Result<Home> {
        let settings = load(self.settings.as_deref())?;
        let home = at(&self.root, &Settings { store: self.store.clone(), ..settings })?;
        Ok(self.journal.iter().fold(home, |home, journal| home.sharing(journal)))
    }

    /// The variable that makes a command use this home.
    pub fn variable(&self) -> Result<(&'static str, String)> {
        Ok((SERVED, serde_json::to_string(self)?))
    }
}

impl HomeArg {
    /// A server sets this for the command of a user who may read only the runs of their tasks.
    pub const REVIEWER: &str = "LEVADA_SERVED_REVIEWER";

    pub fn reviewer() -> Option<&'static str> {
        static NAME: LazyLock<Option<String>> =
            LazyLock::new(|| std::env::var(HomeArg::REVIEWER).ok());
        NAME.as_deref()
    }

    pub fn root(&self) -> &Path {
        self.given.as_deref().unwrap_or(Path::new(Home::DEFAULT_NAME))
    }

    pub fn load_settings(&self) -> Result<Settings> {
        load(self.settings.as_deref())
    }

    pub fn locate(&self) -> Result<Home> {
        match std::env::var(SERVED) {
            Ok(served) => serde_json::from_str::<Served>(&served)?.home(),
            Err(_) => at(self.root(), &self.load_settings()?),
        }
    }

    /// That of the API, if `--server` is one.
    pub fn url(&self) -> Option<&str> {
        let server = self.server.as_ref()?.to_str()?;
        (server.contains("://") && !Self::is_served()).then_some(server)
    }

    pub fn join_file(&self) -> PathBuf {
        self.server.clone().unwrap_or_else(|| self.root().join("join"))
    }

    /// Whether servers were named, or the home is that of a server whose journal lies elsewhere.
    pub fn is_remote(&self) -> bool {
        let is_servers =
            || self.root().join("port").exists() && !self.root().join("journal.db").exists();
        !Self::is_served() && (self.server.is_some() || is_servers())
    }

    pub fn is_served() -> bool {
        std::env::var_os(SERVED).is_some()
    }
}

fn load(file: Option<&Path>) -> Result<Settings> {
    Settings::load(file).map_err(|error| invalid(format!("{error:#}")))
}

fn at(root: &Path, settings: &Settings) -> Result<Home> {
    Home::at(root, settings).map_err(|error| invalid(format!("{error:#}")))
}
