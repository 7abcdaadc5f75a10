//! Asking a server. Any of those in the join file will do.

use crate::link::{Contact, Invitation, Link, Refused};
use crate::parcel::{self, Folder, Inputs, Parcel};
use crate::registry::{Package, Start};
use crate::wire::Purpose;
use anyhow::{Context, Result, bail, ensure};
use levada_journal::{Progress, Version};
use levada_model::record::RunId;
use levada_model::{Identity, Plan, StepId};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Sees(Folder),
    Submit(Box<Submitted>),
    Cancel(RunId),
    Move(RunId, String),
    Servers,
    Standing(RunId),
    /// The words of a `levada` command that looks at the home.
    Command(Vec<String>),
    Results(RunId),
    Publish {
        package: ByteBuf,
        by: String,
    },
    /// The versions of one, or else the latest of all.
    Workflows(Option<String>),
    Start(Vec<Start>),
    Plan(RunId),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Output(ByteBuf),
    Message(ByteBuf),
    /// The output that follows is this file's; it is executable or not.
    File(PathBuf, bool),
    /// The answer as JSON, or why there is none.
    Done(Result<String, String>),
}

/// What the journal keeps of a run until it has ended, so that any server can take it.
#[derive(Serialize, Deserialize)]
pub(crate) struct Submitted {
    pub parcel: Parcel,
    pub choices: Choices,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Choices {
    pub priority: i32,
    pub until: Vec<StepId>,
    pub force: Vec<StepId>,
    pub fail_fast: bool,
}

#[derive(Serialize, Deserialize)]
pub struct ServerState {
    pub name: String,
    pub site: Option<String>,
    pub addresses: Vec<String>,
    pub is_alive: bool,
    pub runs: Vec<RunId>,
}

#[derive(Serialize, Deserialize)]
pub struct Standing {
    pub progress: Progress,
    /// Until it is closed; empty between two servers.
    pub holder: Option<String>,
    pub is_moving: bool,
    /// It only waits for people or events, and no server has to hold it.
    pub is_unloaded: bool,
}

pub struct Client {
    join: PathBuf,
}

impl Client {
    pub fn new(join: &Path) -> Self {
        Self { join: join.to_owned() }
    }

    /// Also says whether the servers see the project, and so write its results in place.
    pub fn submit(
        &self,
        plan: &Plan,
        identities: &[Identity],
        home: &levada_engine::Home,
        choices: Choices,
    ) -> Result<(RunId, bool)> {
        // A folder that cannot be written to is known without a mark.
        let mark = tempfile::Builder::new().prefix(".levada-").tempfile_in(plan.dir()).ok();
        let folder = Folder::at(plan.dir(), mark.as_ref().map(|mark| mark.path()))?;
        let is_seen = self.ask(Request::Sees(folder))?;
        drop(mark);
        let parcel = parcel::gather(
            plan,
            identities,
            home,
            if is_seen { Inputs::Stay } else { Inputs::Enclosed },
            None,
        )?;
        Ok((self.ask(Request::Submit(Box::new(Submitted { parcel, choices })))?, is_seen))
    }

    pub fn publish(&self, package: &Package, by: &str) -> Result<Version> {
        self.ask(Request::Publish { package: package.to_bytes()?.into(), by: by.to_owned() })
    }

    /// The versions of one, or else the latest of all.
    pub fn workflows(&self, name: Option<&str>) -> Result<Vec<Version>> {
        self.ask(Request::Workflows(name.map(str::to_owned)))
    }

    /// All or none.
    pub fn start(&self, starts: Vec<Start>) -> Result<Vec<RunId>> {
        self.ask(Request::Start(starts))
    }

    pub fn plan(&self, run: RunId) -> Result<Plan> {
        self.ask(Request::Plan(run))
    }

    pub fn cancel(&self, run: RunId) -> Result<()> {
        self.ask(Request::Cancel(run))
    }

    pub fn move_to(&self, run: RunId, server: &str) -> Result<()> {
        self.ask(Request::Move(run, server.to_owned()))
    }

    pub fn servers(&self) -> Result<Vec<ServerState>> {
        self.ask(Request::Servers)
    }

    pub fn standing(&self, run: RunId) -> Result<Standing> {
        self.ask(Request::Standing(run))
    }

    /// Passes on what the command prints, and returns its exit status.
    pub fn command(&self, words: Vec<String>) -> Result<u8> {
        self.converse(Request::Command(words), |reply| match reply {
            Reply::Output(bytes) => Ok(std::io::stdout().write_all(&bytes)?),
            Reply::Message(bytes) => Ok(std::io::stderr().write_all(&bytes)?),
            _ => Ok(()),
        })
    }

    /// Writes a run's results into a folder, never over a file. Returns how many there were.
    pub fn results(&self, run: RunId, folder: &Path) -> Result<u64> {
        let mut file = None;
        self.converse(Request::Results(run), |reply| match reply {
            Reply::File(path, executable) => {
                let is_inside = path.components().all(|part| matches!(part, Component::Normal(_)));
                ensure!(is_inside, "the server named the file {}", path.display());
                let path = folder.join(path);
                fs_err::create_dir_all(path.with_file_name(""))?;
                let made = file.insert(fs_err::File::create_new(path)?);
                let mut permissions = made.metadata()?.permissions();
                permissions.set_mode(permissions.mode() | if executable { 0o111 } else { 0 });
                Ok(made.set_permissions(permissions)?)
            }
            Reply::Output(bytes) => {
                Ok(file.as_mut().context("no file was named")?.write_all(&bytes)?)
            }
            _ => Ok(()),
        })
    }

    fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.converse(request, |_| Ok(()))
    }

    /// The first server that is in touch with the journal.
    fn reach(&self) -> Result<(Link, Contact)> {
        let (mut invitation, mut failures) = (Invitation::read(&self.join)?, Vec::new());
        loop {
            let (mut link, contact) = match invitation.open(Purpose::Request) {
                Err(error) if failures.is_empty() => return Err(error.context("no server answers")),
                Err(_) => bail!("no server can answer: {}", failures.join("; ")),
                Ok(opened) => opened,
            };
            failures.push(match link.inlet.receive() {
                Ok(true) => return Ok((link, contact)),
                Ok(false) => format!("{} cannot reach its journal", contact.address),
                Err(_) => format!("{} is not `levada serve`", contact.address),
            });
            invitation.addresses.retain(|address| *address != contact.address);
        }
    }

    fn converse<T: DeserializeOwned>(
        &self,
        request: Request,
        mut each: impl FnMut(Reply) -> Result<()>,
    ) -> Result<T> {
        if !self.join.exists() {
            bail!(Refused(format!(
                "there is no {}; start a server with `levada serve`, or give its join file as --server",
                self.join.display()
            )));
        }
        let (Link { mut inlet, mut outlet }, contact) = self.reach()?;
        let unanswered = || format!("{} did not answer", contact.address);
        outlet.send(&request).with_context(unanswered)?;
        loop {
            match inlet.receive().with_context(unanswered)? {
                Reply::Done(Ok(answer)) => return Ok(serde_json::from_str(&answer)?),
                Reply::Done(Err(why)) => bail!(Refused(why)),
                reply => each(reply)?,
            }
        }
    }
}
