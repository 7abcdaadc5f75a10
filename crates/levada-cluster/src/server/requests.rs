//! Answering clients. All is read from the journal and the store, so any server answers for all.

use super::Server;
use super::holding::settle;
use super::leases::LEASE;
use crate::client::{Reply, Request, Submitted};
use crate::desk::{ask_of_open_run, no_such};
use crate::link::{Link, Outlet};
use crate::registry::Package;
use crate::{Printed, relay};
use anyhow::{Context, Result, anyhow, ensure};
use levada_engine::Error;
use levada_journal::{NewSubmission, Progress};
use levada_model::record::{RunId, Tally};
use serde_bytes::ByteBuf;
use serde_json::{Value, json};
use std::io::Read;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};

const GONE: &str = "the client has gone";

type Replies = SyncSender<Reply>;

pub fn answer(server: &Server, Link { mut inlet, mut outlet }: Link) {
    // The client asks another, and nothing is done behind its back when the journal returns.
    let is_in_touch = server.touch.lock().is_unbroken();
    if outlet.send(&is_in_touch).is_err() || !is_in_touch {
        return;
    }
    let Ok(request) = inlet.receive() else { return };
    let (replies, to_send) = sync_channel::<Reply>(4);
    let has_gone = &AtomicBool::new(false);
    let send = |outlet: &mut Outlet, reply| {
        outlet.send(&reply).inspect_err(|_| has_gone.store(true, Ordering::Relaxed))
    };
    std::thread::scope(|scope| {
        scope.spawn(move || outlet.relay(to_send, send));
        let answer = server.answer(request, &replies, has_gone);
        let _ = replies
            .send(Reply::Done(answer.map(|it| it.to_string()).map_err(|it| format!("{it:#}"))));
        drop(replies);
    });
}

impl Server {
    fn answer(&self, request: Request, replies: &Replies, has_gone: &AtomicBool) -> Result<Value> {
        let journal = || self.desk.journal();
        Ok(match request {
            Request::Sees(folder) => json!(folder.is_here()),
            Request::Submit(submitted) => self.nudged(self.accept(&submitted)?),
            Request::Publish { package, by } => {
                json!(self.desk.publish(&Package::from_bytes(&package)?, &by)?)
            }
            Request::Workflows(None) => json!(self.desk.workflows()?),
            Request::Workflows(Some(name)) => json!(self.desk.versions(&name)?),
            Request::Start(starts) => self.nudged(self.desk.start_all(&starts)?),
            Request::Plan(run) => json!(journal()?.run(run)?.with_context(|| no_such(run))?.plan),
            Request::Cancel(run) => self.nudged(self.desk.cancel(run)?),
            Request::Move(run, to) => {
                let journal = journal()?;
                let alive = journal.servers()?.into_iter().filter(|it| it.silent_for < LEASE);
                let names: Vec<_> = alive.map(|server| server.name).collect();
                ensure!(
                    names.contains(&to),
                    "no server `{to}` is up; there are: {}",
                    names.join(", ")
                );
                ensure!(
                    !journal.is_unloaded(run)?,
                    "run {} only waits, so no server holds it",
                    run.0
                );
                self.nudged(ask_of_open_run(&journal, run, |it| it.request_move(run, &to, true))?)
            }
            Request::Servers => json!(self.desk.servers()?),
            Request::Standing(run) => json!(self.desk.standing(run)?),
            Request::Command(words) => json!(self.command(&words, replies, has_gone)?),
            Request::Results(run) => json!(self.results(run, replies)?),
        })
    }

    /// What would stop the run from starting here is refused now, while the user is there.
    fn accept(&self, submitted: &Submitted) -> Result<RunId> {
        let (plan, choices) = (settle(submitted, &self.home)?, &submitted.choices);
        let checked = levada_engine::check(plan.clone(), &self.home)
            .map_err(|(Error::Invalid(error) | Error::Fault(error))| error)
            .with_context(|| {
                format!(
                    "on the server {}, to which large inputs and sheets with `files` are not sent",
                    self.name
                )
            })?;
        let progress =
            Progress::new(vec![Tally::default(); plan.steps.len()], choices.force.clone());
        let (file, parcel) = (submitted.parcel.plan()?.file, postcard::to_stdvec(submitted)?);
        let run = NewSubmission {
            file: &file.to_string_lossy(),
            plan: &plan,
            identities: &checked.identities,
            progress: &progress,
            parcel: &parcel,
            version: None,
            priority: choices.priority,
        };
        self.desk.submit(&[run])?.pop().context("the journal took no run")
    }

    /// For a request that has left something for the next round.
    fn nudged(&self, answer: impl serde::Serialize) -> Value {
        self.nudge();
        json!(answer)
    }

    fn command(&self, words: &[String], replies: &Replies, has_gone: &AtomicBool) -> Result<u8> {
        let mut command = (self.options.command)();
        command.args(words);
        relay(command, |printed| {
            ensure!(!has_gone.load(Ordering::Relaxed), GONE);
            send(
                replies,
                match printed {
                    Printed::Output(bytes) => Reply::Output(bytes.into()),
                    Printed::Message(bytes) => Reply::Message(bytes.into()),
                    // Only a write shows that the client has gone, and `--watch` never ends by itself.
                    Printed::Nothing => Reply::Message(ByteBuf::new()),
                },
            )
        })
    }

    fn results(&self, run: RunId, replies: &Replies) -> Result<u64> {
        let project = self.home.new_scratch()?;
        let changes = levada_engine::write_results_again(&self.home, run, project.path())?;
        let entries =
            walkdir::WalkDir::new(&changes.folder).into_iter().filter(|_| changes.written > 0);
        for entry in entries.filter(|entry| entry.iter().all(|it| it.file_type().is_file())) {
            let entry = entry?;
            let executable = levada_store::is_executable(&entry.metadata()?);
            let name = entry.path().strip_prefix(&changes.folder)?.to_owned();
            send(replies, Reply::File(name, executable))?;
            let (mut file, mut piece) = (fs_err::File::open(entry.path())?, vec![0; 256 << 10]);
            while let length @ 1.. = file.read(&mut piece)? {
                send(replies, Reply::Output(ByteBuf::from(&piece[..length])))?;
            }
        }
        Ok(changes.written)
    }
}

fn send(replies: &Replies, reply: Reply) -> Result<()> {
    replies.send(reply).map_err(|_| anyhow!(GONE))
}
