//! What all handlers share.

use crate::accounts::Attempts;
use crate::{Address, Error, Hooks, Result};
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use levada_cluster::Desk;
use levada_engine::Home;
use levada_inspect::index::Indexes;
use levada_journal::Journal;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use tokio::sync::Semaphore;

/// Each kind of work that can take minutes queues by itself, so that it holds up no other.
#[derive(Clone, Copy)]
pub(crate) enum Lane {
    /// Signing in, tasks, answers and events.
    Quick,
    /// Publishing and starting, which list inputs and wait for `gc`.
    Starts,
    /// What may have to index a run or read much of the journal.
    Inspection,
    /// Copying an answer's files into the journal.
    Uploads,
}

/// The most connections to the journal for each [`Lane`], in its order.
const CONNECTIONS: [usize; 4] = [8, 4, 8, 2];

/// The most processes for reporting commands.
const COMMANDS: usize = 16;

#[derive(Clone)]
pub struct App(Arc<Shared>);

pub struct Shared {
    pub home: Home,
    pub(crate) address: Address,
    pub(crate) hooks: Hooks,
    pub(crate) attempts: Attempts,
    pub(crate) indexes: Indexes,
    /// How many have been sent, by status.
    pub(crate) responses: Mutex<BTreeMap<u16, u64>>,
    pub(crate) commands: Arc<Semaphore>,
    desk: Desk,
    turns: [Arc<Semaphore>; CONNECTIONS.len()],
}

impl std::ops::Deref for App {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl App {
    pub(crate) fn new(home: Home, address: Address, hooks: Hooks) -> Self {
        Self(Arc::new(Shared {
            desk: Desk::new(home.clone()),
            commands: Arc::new(Semaphore::new(COMMANDS)),
            home,
            address,
            hooks,
            attempts: Attempts::default(),
            indexes: Indexes::within(crate::pages::INDEX_BYTES),
            responses: Mutex::default(),
            turns: CONNECTIONS.map(|most| Arc::new(Semaphore::new(most))),
        }))
    }

    /// Does `work` on a thread that may block, with one of a few connections to the journal.
    pub async fn journal<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Journal, &Home) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.journal_in(Lane::Quick, work).await
    }

    pub(crate) async fn journal_in<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(&mut Journal, &Home) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_turn(lane, move |desk| work(&mut *desk.journal()?, desk.home())).await
    }

    /// The same, for what the servers are asked to do.
    pub(crate) async fn desk<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(&Desk) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T> {
        self.in_turn(lane, move |desk| Ok(work(desk)?)).await
    }

    async fn in_turn<T: Send + 'static>(
        &self,
        lane: Lane,
        work: impl FnOnce(&Desk) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (turn, app) = (self.turns[lane as usize].clone().acquire_owned().await?, self.clone());
        blocking(move || (work(&app.desk), turn).0).await
    }

    /// Makes the server look at the journal now.
    pub(crate) fn nudge(&self) {
        (self.hooks.nudge)();
    }
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Counts responses, and logs the server's own failures.
pub async fn observe(State(app): State<App>, request: Request, next: Next) -> Response {
    // The query is left out, since that of a link is a secret.
    let asked = format!("{} {}", request.method(), request.uri().path());
    let response = next.run(request).await;
    *app.responses.lock().entry(response.status().as_u16()).or_default() += 1;
    let error = response.extensions().get::<Error>();
    if let Some(error) = error.filter(|error| error.status.is_server_error()) {
        (app.hooks.log)(&format!("{asked} failed: {}", error.message));
    }
    response
}
