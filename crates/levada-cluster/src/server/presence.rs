//! Showing that a server lives, on a thread and a connection that nothing else can hold up.

use super::leases::LEASE;
use super::{ROUND, Server};
use crate::link;
use anyhow::Result;
use levada_journal::Journal;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// One that is silent for so long is no longer listed.
const FORGOTTEN: Duration = Duration::from_secs(24 * 3600);

/// A stretch in which the journal has answered without a break.
#[derive(Clone, Copy)]
pub struct Touch {
    pub since: Instant,
    pub last: Instant,
}

impl Touch {
    pub fn is_unbroken(&self) -> bool {
        self.last.elapsed() < LEASE / 2
    }
}

struct Presence {
    server: Arc<Server>,
    journal: Journal,
    /// The addresses of the others, as the join file and the lobby have them.
    announced: Option<Vec<Vec<String>>>,
}

/// Returns once the join file is written. The thread ends when the server stops.
pub fn start(server: Arc<Server>) -> Result<JoinHandle<()>> {
    let mut presence = Presence { journal: server.impatient_journal()?, server, announced: None };
    presence.announce()?;
    Ok(std::thread::Builder::new().name("presence".into()).spawn(move || presence.keep_up())?)
}

impl Presence {
    fn keep_up(mut self) {
        let mut was_answered = true;
        while !self.server.stop.load(Ordering::Relaxed) {
            std::thread::sleep(ROUND);
            let answer = self.announce();
            match (&answer, std::mem::replace(&mut was_answered, answer.is_ok())) {
                (Ok(()), false) => self.server.log("the journal answers again"),
                (Err(error), true) => self
                    .server
                    .log(&format!("the journal does not answer, so runs pause: {error:#}")),
                _ => {}
            }
        }
    }

    fn announce(&mut self) -> Result<()> {
        let Server { name, addresses, options, home, hub, credentials, touch, .. } = &*self.server;
        self.journal.heartbeat(name, addresses, options.site.as_deref())?;
        let (now, before) = (Instant::now(), *touch.lock());
        *touch.lock() =
            Touch { since: if before.is_unbroken() { before.since } else { now }, last: now };

        let servers = self.journal.servers()?;
        let others = servers.iter().filter(|other| other.name != *name && other.silent_for < LEASE);
        let others: Vec<_> = others.map(|other| other.addresses.clone()).collect();
        if self.announced.as_ref() != Some(&others) {
            let all = [addresses].into_iter().chain(&others).flatten().cloned().collect();
            link::write_private(&home.root().join("join"), &credentials.invitation(all))?;
            hub.lobby.change(|notice| notice.servers = others.clone());
            self.announced = Some(others);
        }
        let mut gone = servers.iter().filter(|server| server.silent_for > FORGOTTEN);
        gone.try_for_each(|gone| self.journal.retire(&gone.name))
    }
}
