//! Connections. Each is TLS to one known certificate, and starts with the token and the version.

mod frames;
mod joining;
mod tls;

pub use frames::{PULSE, SILENCE, pulsing};
pub use joining::{Credentials, DEFAULT_LISTEN, Invitation, addresses_of, bind, write_private};
pub use tls::{Certified, Inlet, Outlet, provider as tls_provider};

use crate::wire::Purpose;
use anyhow::{Context, Result, anyhow, bail};
use serde::{Deserialize, Serialize};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

/// Both sides must have the same. The number changes with the messages of `wire`.
const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), " (protocol 2)");
const GREETING_BYTES: usize = 4096;
const CONNECT_TIME: Duration = Duration::from_secs(2);
const HANDSHAKE_TIME: Duration = Duration::from_secs(4);
const WRITE_TIME: Duration = Duration::from_secs(120);
/// So many connections may be open that have not shown the token yet.
const STRANGERS: usize = 512;

pub struct Link {
    pub inlet: Inlet,
    pub outlet: Outlet,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Contact {
    pub address: String,
    pub certificate: String,
}

/// JSON, so that all versions can read it.
#[derive(Serialize, Deserialize)]
struct Greeting {
    token: String,
    version: String,
    purpose: serde_json::Value,
}

/// The other side was reached and said no, so trying again is of no use.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

impl Link {
    pub fn open(contact: &Contact, token: &str, purpose: Purpose) -> Result<Self> {
        let reach = || {
            let mut failure = anyhow!("the name has no address");
            for address in contact.address.to_socket_addrs()? {
                match TcpStream::connect_timeout(&address, CONNECT_TIME) {
                    Ok(socket) => return Self::over(tls::client(&contact.certificate)?, socket),
                    Err(error) => failure = error.into(),
                }
            }
            Err(failure)
        };
        let mut link = reach().with_context(|| format!("cannot reach {}", contact.address))?;
        let (token, version) = (token.to_owned(), VERSION.to_owned());
        link.say(&Greeting { token, version, purpose: serde_json::to_value(purpose)? })?;
        match serde_json::from_slice::<Option<String>>(&link.inlet.frame(GREETING_BYTES)?)? {
            Some(why) => bail!(Refused(format!("{} refused: {why}", contact.address))),
            None => Ok(link),
        }
    }

    fn over(tls: rustls::Connection, socket: TcpStream) -> Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(HANDSHAKE_TIME))?;
        socket.set_write_timeout(Some(WRITE_TIME))?;
        let (inlet, outlet) = tls::shake_hands(tls, socket).map_err(|error| {
            match error.get_ref().and_then(|cause| cause.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(_)) => {
                    anyhow!("it does not have the certificate of the join file")
                }
                _ => error.into(),
            }
        })?;
        inlet.socket.set_read_timeout(Some(SILENCE))?;
        Ok(Self { inlet, outlet })
    }

    fn say(&mut self, message: &impl Serialize) -> Result<()> {
        self.outlet.frame([vec![0; 4], serde_json::to_vec(message)?].concat())
    }

    fn admit(&mut self, token: &str) -> Result<Purpose> {
        let greeting: Greeting = serde_json::from_slice(&self.inlet.frame(GREETING_BYTES)?)?;
        // Hashes are compared in constant time.
        let refusal = if blake3::hash(greeting.token.as_bytes()) != blake3::hash(token.as_bytes()) {
            Some("the token is wrong; copy the join file again".to_owned())
        } else if greeting.version != VERSION {
            let yours = greeting.version;
            Some(format!("it has Levada {VERSION}, and you have {yours}; install the same on both"))
        } else {
            None
        };
        self.say(&refusal)?;
        match refusal {
            Some(why) => bail!(why),
            None => Ok(serde_json::from_value(greeting.purpose)?),
        }
    }
}

/// Calls `serve`, on a thread of its own, for each connection that has shown the token.
pub fn listen(
    listener: TcpListener,
    certified: &Certified,
    token: String,
    serve: impl Fn(Purpose, Link) + Send + Sync + 'static,
) -> Result<()> {
    levada_sys::allow_many_open_files();
    let (door, strangers) = (Arc::new((certified.server()?, token, serve)), Arc::new(()));
    spawn("listener", move || {
        loop {
            let Ok((socket, _)) = listener.accept() else {
                std::thread::sleep(Duration::from_millis(50));
                continue;
            };
            if Arc::strong_count(&strangers) > STRANGERS {
                continue;
            }
            let (door, stranger) = (door.clone(), strangers.clone());
            let _ = spawn("link", move || {
                let (config, token, serve) = &*door;
                let admit = || {
                    let tls = rustls::ServerConnection::new(config.clone())?;
                    let mut link = Link::over(tls.into(), socket)?;
                    anyhow::Ok((link.admit(token)?, link))
                };
                let admitted = admit();
                drop(stranger);
                admitted.into_iter().for_each(|(purpose, link)| serve(purpose, link));
            });
        }
    })
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    Ok(std::thread::Builder::new().name(name.into()).spawn(work).map(drop)?)
}

pub fn random_hex() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|error| anyhow!("cannot get random bytes: {error}"))?;
    Ok(blake3::Hash::from_bytes(bytes).to_hex().to_string())
}
