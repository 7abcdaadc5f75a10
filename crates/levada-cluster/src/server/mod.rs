//! `levada serve`: one of several equal servers, each of which holds some runs under leases.

mod holding;
mod leases;
mod requests;

use crate::hub::Hub;
use crate::link::{self, Credentials};
use crate::node::OwnWorker;
use anyhow::{Result, ensure};
use leases::{Keeper, LEASE};
use levada_engine::Home;
use levada_settings::Profile;
use parking_lot::{Condvar, Mutex};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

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
    /// Makes the process that answers a client's `status`, `cat` and the like.
    pub command: Box<dyn Fn() -> std::process::Command + Send + Sync>,
    pub log: Box<dyn Fn(&str) + Send + Sync>,
}

struct Server {
    name: String,
    addresses: Vec<String>,
    credentials: Credentials,
    home: Home,
    hub: Arc<Hub>,
    options: ServerOptions,
    /// Set when the next round should not wait.
    nudge: (Mutex<bool>, Condvar),
}

impl Server {
    fn log(&self, line: &str) {
        (self.options.log)(line);
    }

    fn nudge(&self) {
        *self.nudge.0.lock() = true;
        self.nudge.1.notify_one();
    }
}

/// When `stop` is set, it leaves its runs to the other servers, or to its own next start.
pub fn serve(home: Home, options: ServerOptions, stop: &AtomicBool) -> Result<()> {
    let _hold = home.hold("serving")?;
    home.clear_scratch();
    let journal = home.journal_to_write()?;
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

    let hub = Hub::open(listener, &credentials)?;
    let server = Arc::new(Server {
        name,
        addresses,
        credentials,
        home,
        hub,
        options,
        nudge: Default::default(),
    });
    let answering = server.clone();
    server.hub.requests.get_or_init(|| Box::new(move |link| requests::answer(&answering, link)));
    journal.be_impatient();
    let mut keeper = Keeper::new(server.clone(), journal);
    keeper.announce()?;

    let Server { home, hub, options, name, addresses, .. } = &*server;
    if let Some(profile) = &options.profile {
        let label = blake3::hash(format!("{} {name}", server.credentials.label()).as_bytes());
        hub.supply_from(profile.clone(), label.to_hex()[..12].to_owned(), home.root())?;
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
        keeper.round();
        let mut is_nudged = server.nudge.0.lock();
        server.nudge.1.wait_while_for(&mut is_nudged, |is_nudged| !*is_nudged, ROUND);
        *is_nudged = false;
    }
    keeper.retire();
    hub.close(true);
    own_worker.iter().for_each(OwnWorker::stop);
    Ok(())
}
