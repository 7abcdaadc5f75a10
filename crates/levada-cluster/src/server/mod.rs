//! `levada serve`: one of several equal servers, each of which holds some runs under leases.

mod holding;
mod leases;
mod presence;
mod requests;
mod setback;
mod state;
mod webhook;

use crate::desk::Desk;
use crate::hub::Hub;
use crate::link::{self, Credentials};
use crate::node::OwnWorker;
use anyhow::{Result, ensure};
use leases::{Keeper, LEASE};
use levada_engine::Home;
use levada_journal::Journal;
use levada_settings::{Profile, Webhook};
use parking_lot::{Condvar, Mutex};
use presence::Touch;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// How often a server shows that it lives, and looks for runs to take or to give up.
const ROUND: Duration = Duration::from_millis(250);

pub struct ServerOptions {
    pub listen: String,
    pub advertise: Option<String>,
    /// By default, its host and port.
    pub name: Option<String>,
    pub site: Option<String>,
    /// This machine's share of the work.
    pub jobs: u32,
    pub profile: Option<Profile>,
    pub memory_tier: u64,
    /// The store's address, if it is no folder.
    pub s3_store: Option<String>,
    pub webhook: Option<Webhook>,
    /// Makes the process that answers a client's `status`, `cat` and the like.
    pub command: Box<dyn Fn() -> std::process::Command + Send + Sync>,
    pub log: Box<dyn Fn(&str) + Send + Sync>,
    /// Called just before the join file is written.
    pub on_start: Box<dyn Fn(Nudge) -> Result<()> + Send + Sync>,
}

/// Makes the server look at the journal now.
pub type Nudge = Arc<dyn Fn() + Send + Sync>;

struct Server {
    name: String,
    addresses: Vec<String>,
    credentials: Credentials,
    home: Home,
    hub: Arc<Hub>,
    options: ServerOptions,
    stop: Arc<AtomicBool>,
    touch: Mutex<Touch>,
    desk: Desk,
    /// Set when the next round should not wait.
    nudge: (Mutex<bool>, Condvar),
}

impl Server {
    fn log(&self, line: &str) {
        (self.options.log)(line);
    }

    fn impatient_journal(&self) -> Result<Journal> {
        let journal = self.home.journal_to_write()?;
        journal.be_impatient();
        Ok(journal)
    }

    fn nudge(&self) {
        *self.nudge.0.lock() = true;
        self.nudge.1.notify_one();
    }
}

/// When `stop` is set, it leaves its runs to the other servers, or to its own next start.
pub fn serve(home: Home, options: ServerOptions, stop: Arc<AtomicBool>) -> Result<()> {
    let sender = options.webhook.as_ref().map(webhook::Sender::new).transpose()?;
    // `levada run` can work beside it, but only on the same journal.
    let hold = home.shares_its_journal().then(|| home.hold("serving")).transpose()?;
    let _serving = home.hold_for_workers("serving", hold.is_some())?;
    let journal = home.journal_to_write()?;
    Journal::keep_connections(home.location())?;
    agree_on_store(&home, &journal, options.s3_store.as_deref())?;
    let proposed = serde_json::to_vec(&Credentials::new()?)?;
    let credentials: Credentials =
        serde_json::from_slice(&journal.secret("credentials", &proposed)?)?;

    let port_file = home.root().join("port");
    let last_port =
        std::fs::read_to_string(&port_file).ok().and_then(|port| port.trim().parse().ok());
    let listener = link::bind(&options.listen, last_port.unwrap_or(0))?;
    let bound = listener.local_addr()?;
    link::write_private(&port_file, &bound.port())?;
    let addresses = link::addresses_of(bound, options.advertise.as_deref())?;
    let name =
        options.name.clone().unwrap_or(format!("{}:{}", levada_sys::host_name(), bound.port()));
    let is_twin = |it: &levada_journal::ServerEntry| {
        it.name == name && it.addresses != addresses && it.silent_for < LEASE
    };
    ensure!(
        !journal.servers()?.iter().any(is_twin),
        "another server is called `{name}`; choose another --name"
    );

    drop(journal);
    let hub = Hub::open(listener, &credentials)?;
    let server = Arc::new(Server {
        name,
        addresses,
        credentials,
        desk: Desk::new(home.clone()),
        home,
        hub,
        options,
        stop,
        touch: Mutex::new(Touch { since: Instant::now(), last: Instant::now() }),
        nudge: Default::default(),
    });
    let answering = server.clone();
    server.hub.requests.get_or_init(|| Box::new(move |link| requests::answer(&answering, link)));
    sender.into_iter().try_for_each(|sender| webhook::start(server.clone(), sender))?;
    let mut keeper = Keeper::new(server.clone())?;
    let nudged = server.clone();
    (server.options.on_start)(Arc::new(move || nudged.nudge()))?;
    let presence = presence::start(server.clone())?;

    let Server { home, hub, options, name, addresses, stop, .. } = &*server;
    if let Some(profile) = &options.profile {
        let label = blake3::hash(format!("{} {name}", server.credentials.label()).as_bytes());
        hub.supply_from(profile.clone(), None, label.to_hex()[..12].to_owned(), home.root())?;
    }
    let own_worker = (options.jobs > 0)
        .then(|| OwnWorker::start(home.root(), options.jobs, options.site.clone()));
    let own_worker = own_worker.transpose()?;
    server.log(&format!(
        "server {name} listens on {}; its join file is {}",
        addresses.join(", "),
        home.root().join("join").display()
    ));

    while !stop.load(Ordering::Relaxed) {
        // A journal that does not answer is reported where the heartbeats are sent.
        let _ = keeper.round();
        let mut is_nudged = server.nudge.0.lock();
        server.nudge.1.wait_while_for(&mut is_nudged, |is_nudged| !*is_nudged, ROUND);
        *is_nudged = false;
    }
    let _ = presence.join();
    keeper.retire();
    hub.close(true);
    own_worker.iter().for_each(OwnWorker::stop);
    Ok(())
}

/// A server with another store would find all documents missing. Folders are known by a mark, since
/// one path can mean two folders, and two paths one.
fn agree_on_store(home: &Home, journal: &Journal, s3_store: Option<&str>) -> Result<()> {
    let Some(folder) = home.store_folder() else {
        let own = s3_store.unwrap_or_default().trim_end_matches('/').as_bytes();
        let agreed = journal.secret("store", own)?;
        ensure!(agreed == own, "the journal's servers have another store than this one");
        return Ok(());
    };
    let own = link::random_hex()?;
    let agreed = String::from_utf8(journal.secret("store", own.as_bytes())?)?;
    let mark = folder.join(format!("shared-{}", &blake3::hash(agreed.as_bytes()).to_hex()[..16]));
    if agreed == own {
        fs_err::create_dir_all(&folder)?;
        fs_err::File::create(&mark)?.sync_all()?;
        fs_err::File::open(&folder)?.sync_all()?;
    }
    // The first server may be making it just now.
    let asked = Instant::now();
    while !mark.exists() && !folder.starts_with(home.root()) {
        ensure!(
            asked.elapsed() < LEASE,
            "{} is not the store of the journal's other servers; give all the same --store, or if \
             that one is gone for good, create the empty file {}",
            folder.display(),
            mark.display()
        );
        std::thread::sleep(ROUND);
    }
    Ok(())
}
