//! The join file, the secrets behind it, and the address that it names.

use super::{Certified, Contact, Link, Refused, random_hex};
use crate::wire::Purpose;
use anyhow::{Context, Result, anyhow};
use serde::{Deserialize, Serialize};
use std::io::Write;
use std::net::{IpAddr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::Path;

pub const DEFAULT_LISTEN: &str = "127.0.0.1";

#[derive(Clone, Serialize, Deserialize)]
pub struct Credentials {
    pub certified: Certified,
    pub token: String,
}

impl Credentials {
    pub fn new() -> Result<Self> {
        Ok(Self { certified: Certified::new()?, token: random_hex()? })
    }

    /// Marks the jobs that were started to join with these, and gives nothing away.
    pub fn label(&self) -> String {
        blake3::hash(self.certified.certificate.as_bytes()).to_hex()[..12].to_owned()
    }

    pub fn invitation(&self, addresses: Vec<String>) -> Invitation {
        let (certificate, token) = (self.certified.certificate.clone(), self.token.clone());
        Invitation { addresses, certificate, token }
    }
}

/// What the join file holds.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Invitation {
    /// Any of them will do.
    pub addresses: Vec<String>,
    pub certificate: String,
    pub token: String,
}

impl Invitation {
    pub fn read(file: &Path) -> Result<Self> {
        serde_json::from_slice(&fs_err::read(file)?).map_err(|_| {
            let file = file.display();
            Refused(format!("{file} is not a join file; give `join` in the coordinator's home"))
                .into()
        })
    }

    /// Also says which address answered.
    pub fn open(&self, purpose: Purpose) -> Result<(Link, Contact)> {
        let mut failures = Vec::new();
        for address in &self.addresses {
            let contact =
                Contact { address: address.clone(), certificate: self.certificate.clone() };
            match Link::open(&contact, &self.token, purpose) {
                Ok(link) => return Ok((link, contact)),
                Err(error) if error.is::<Refused>() => return Err(error),
                Err(error) => failures.push(format!("{error:#}")),
            }
        }
        Err(anyhow!(failures.join("; ")))
    }
}

/// Atomically, and for its owner alone.
pub fn write_private(file: &Path, value: &impl Serialize) -> Result<()> {
    let write = || {
        let mut draft = tempfile::NamedTempFile::new_in(file.with_file_name(""))?;
        draft.write_all((serde_json::to_string_pretty(value)? + "\n").as_bytes())?;
        draft.as_file().sync_all()?;
        anyhow::Ok(draft.persist(file).map(drop)?)
    };
    write().with_context(|| format!("cannot write {}", file.display()))
}

/// With no port given, the last one is tried first, since workers may be waiting for it.
pub fn bind(listen: &str, last_port: u16) -> Result<TcpListener> {
    let bind = || {
        let with_port = listen.to_socket_addrs().map(Vec::from_iter);
        let host = listen.trim_matches(['[', ']']);
        let wanted = with_port.or_else(|_| (host, 0).to_socket_addrs().map(Vec::from_iter))?;
        let again = wanted.iter().filter(|it| it.port() == 0).map(|it| (it.ip(), last_port).into());
        TcpListener::bind(&*again.chain(wanted.iter().copied()).collect::<Vec<SocketAddr>>())
    };
    bind().with_context(|| format!("cannot listen on `{listen}`; give HOST or HOST:PORT"))
}

/// Where others can reach a listener. `advertise` is a host, with or without a port.
pub fn addresses_of(bound: SocketAddr, advertise: Option<&str>) -> Result<Vec<String>> {
    let with_port = |ip: IpAddr| SocketAddr::new(ip, bound.port()).to_string();
    Ok(match advertise {
        Some(host) if let Ok(ip) = host.parse() => vec![with_port(ip)],
        Some(address) if address.contains(':') => vec![address.to_owned()],
        Some(host) => vec![format!("{host}:{}", bound.port())],
        None if bound.ip().is_unspecified() => {
            let mut own = if_addrs::get_if_addrs()?;
            own.retain(|it| !it.is_link_local() && (it.ip().is_ipv4() || bound.is_ipv6()));
            own.sort_by_key(|it| it.is_loopback());
            own.iter().map(|it| with_port(it.ip())).collect()
        }
        None => vec![bound.to_string()],
    })
}
