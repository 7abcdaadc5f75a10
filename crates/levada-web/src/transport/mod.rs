//! Listening, with TLS wherever a network could be listening too.

mod certificate;
mod connections;

use crate::guard::Names;
use anyhow::{Context, Result, ensure};
use axum::http::Uri;
use serde::{Deserialize, Serialize};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// If it is taken, a free one is used.
pub const DEFAULT_PORT: u16 = 8470;

/// Where and how to serve.
pub struct Place {
    /// HOST or HOST:PORT.
    pub listen: String,
    /// By which people reach the server, if that is not its own address.
    pub url: Option<String>,
    /// PEM files of a certificate chain and its key.
    pub certificate: Option<(PathBuf, PathBuf)>,
    /// No TLS even beyond loopback, for a proxy that has it.
    pub is_plain: bool,
}

/// Where a server is reached. The file `web` in its home holds this.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub url: String,
    pub port: u16,
    /// The file of the certificate, if the server made its own.
    pub certificate: Option<PathBuf>,
}

impl Address {
    const FILE: &str = "web";

    /// That of the server that last used this home.
    pub fn of_home(root: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(root.join(Self::FILE)).ok()?).ok()
    }

    /// Servers on one host share the browser's cookies.
    pub(crate) fn cookie_name(&self) -> String {
        format!("levada-{}", &blake3::hash(self.url.as_bytes()).to_hex()[..8])
    }
}

pub(crate) struct Door {
    listener: TcpListener,
    tls: Option<Arc<rustls::ServerConfig>>,
    pub address: Address,
    pub names: Names,
}

impl Door {
    pub fn open(place: &Place, root: &Path) -> Result<Self> {
        let given = place.url.as_deref().map(origin_and_host).transpose()?;
        let last_port = Address::of_home(root).map_or(DEFAULT_PORT, |last| last.port);
        let listener = levada_cluster::bind(&place.listen, last_port)?;
        let bound = listener.local_addr()?;
        let own = levada_cluster::addresses_of(bound, None)?;
        let mut hosts = vec!["localhost".to_owned(), levada_sys::host_name()];
        hosts.extend(own.iter().chain([&place.listen]).filter_map(|it| host_of(it)));
        hosts.extend(given.iter().map(|(_, host)| host.clone()));

        let needs_tls = !place.is_plain && !bound.ip().is_loopback();
        let made = needs_tls && place.certificate.is_none();
        let made = made.then(|| certificate::own(root, &hosts)).transpose()?;
        let files = place.certificate.as_ref().or(made.as_ref());
        let tls = files.map(|(chain, key)| certificate::load(chain, key)).transpose()?;

        let origin = given.map(|(origin, _)| origin);
        let scheme = if tls.is_some() { "https" } else { "http" };
        let authority = match host_of(&place.listen) {
            Some(name) if !bound.ip().is_unspecified() && bound.is_ipv4() => {
                format!("{name}:{}", bound.port())
            }
            _ => own.first().cloned().unwrap_or(bound.to_string()),
        };
        let address = Address {
            url: origin.clone().unwrap_or(format!("{scheme}://{authority}")),
            port: bound.port(),
            certificate: made.map(|(chain, _)| chain),
        };
        levada_cluster::write_private(&root.join(Address::FILE), &address)?;
        let names = Names { hosts: tls.is_none().then_some(hosts), origin };
        Ok(Self { listener, tls, address, names })
    }
}

fn host_of(address: &str) -> Option<String> {
    let authority: axum::http::uri::Authority = address.parse().ok()?;
    Some(authority.host().trim_matches(['[', ']']).to_owned())
}

fn origin_and_host(url: &str) -> Result<(String, String)> {
    let advice = || format!("--web-url is `{url}`; write https://HOST or https://HOST:PORT");
    let uri: Uri = url.parse().with_context(advice)?;
    let (scheme, authority) = uri.scheme_str().zip(uri.authority()).with_context(advice)?;
    ensure!(matches!(scheme, "http" | "https") && uri.path() == "/", advice());
    Ok((format!("{scheme}://{authority}"), host_of(authority.as_str()).with_context(advice)?))
}
