//! The servers that a command asks: those of a join file, or one by its API.

use crate::args::HomeArg;
use crate::exit::invalid;
use anyhow::Result;
use levada_cluster::client::{Client, ServerState, Standing};
use levada_cluster::{Package, Start};
use levada_journal::Version;
use levada_model::Plan;
use levada_model::record::RunId;
use levada_web::client::{Remote, escaped};
use std::path::Path;

pub enum Contact {
    Link(Client),
    Api(Remote),
}

impl Contact {
    pub fn new(home: &HomeArg) -> Result<Self> {
        Ok(match home.url() {
            Some(url) => Self::Api(Remote::new(url)?),
            None => Self::Link(Client::new(&home.join_file())),
        })
    }

    /// For what the API does not offer. `instead` says what to do with it.
    pub fn link(home: &HomeArg, instead: &str) -> Result<Client> {
        match home.url() {
            Some(_) => Err(invalid(format!("that needs a join file as --server{instead}"))),
            None => Ok(Client::new(&home.join_file())),
        }
    }

    pub fn command(&self, words: Vec<String>) -> Result<u8> {
        match self {
            Self::Link(client) => client.command(words),
            Self::Api(remote) => remote.command(words),
        }
    }

    /// The API knows who it is.
    pub fn publish(&self, package: &Package, by: &str) -> Result<Version> {
        match self {
            Self::Link(client) => client.publish(package, by),
            Self::Api(remote) => remote.publish(package),
        }
    }

    pub fn workflows(&self, name: Option<&str>) -> Result<Vec<Version>> {
        match (self, name) {
            (Self::Link(client), _) => client.workflows(name),
            (Self::Api(remote), None) => remote.get("/api/workflows"),
            (Self::Api(remote), Some(it)) => remote.get(&format!("/api/workflows/{}", escaped(it))),
        }
    }

    pub fn start(&self, starts: Vec<Start>) -> Result<Vec<RunId>> {
        match self {
            Self::Link(client) => client.start(starts),
            Self::Api(remote) => remote.start(starts),
        }
    }

    pub fn plan(&self, run: RunId) -> Result<Plan> {
        match self {
            Self::Link(client) => client.plan(run),
            Self::Api(remote) => remote.get(&format!("/api/runs/{}/plan", run.0)),
        }
    }

    pub fn standing(&self, run: RunId) -> Result<Standing> {
        match self {
            Self::Link(client) => client.standing(run),
            Self::Api(remote) => remote.get(&format!("/api/runs/{}/standing", run.0)),
        }
    }

    pub fn cancel(&self, run: RunId) -> Result<()> {
        match self {
            Self::Link(client) => client.cancel(run),
            Self::Api(remote) => remote.cancel(run),
        }
    }

    pub fn servers(&self) -> Result<Vec<ServerState>> {
        match self {
            Self::Link(client) => client.servers(),
            Self::Api(remote) => remote.get("/api/servers"),
        }
    }

    pub fn results(&self, run: RunId, folder: &Path) -> Result<u64> {
        match self {
            Self::Link(client) => client.results(run, folder),
            Self::Api(remote) => remote.results(run, folder),
        }
    }
}
