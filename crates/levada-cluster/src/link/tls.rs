//! A TLS connection whose two directions can be used by two threads.

use super::frames::Pulser;
use anyhow::Result;
use parking_lot::Mutex;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, Connection, RootCertStore, ServerConfig};
use serde::{Deserialize, Serialize};
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

/// Every certificate has this name: a peer is known by its certificate, not by its address.
const NAME: &str = "levada";
const PIECE_BYTES: usize = 256 << 10;

/// A self-signed certificate and its key, as PEM.
#[derive(Clone, Serialize, Deserialize)]
pub struct Certified {
    pub certificate: String,
    key: String,
}

impl Certified {
    pub fn new() -> Result<Self> {
        let made = rcgen::generate_simple_self_signed([NAME.to_owned()])?;
        Ok(Self { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() })
    }

    pub fn server(&self) -> Result<Arc<ServerConfig>> {
        let chain = vec![CertificateDer::from_pem_slice(self.certificate.as_bytes())?];
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        let builder = ServerConfig::builder_with_provider(provider())
            .with_protocol_versions(&[&rustls::version::TLS13])?;
        let mut config = builder.with_no_client_auth().with_single_cert(chain, key)?;
        config.send_tls13_tickets = 0;
        Ok(Arc::new(config))
    }
}

/// Trusts this one certificate.
pub fn client(certificate: &str) -> Result<Connection> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(certificate.as_bytes())?)?;
    let builder = ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])?;
    let config = builder.with_root_certificates(roots).with_no_client_auth();
    Ok(ClientConnection::new(Arc::new(config), NAME.try_into()?)?.into())
}

// It lacks post-quantum key exchange, but the alternative takes minutes to build.
#[allow(deprecated)]
pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn shake_hands(mut tls: Connection, mut socket: TcpStream) -> io::Result<(Inlet, Outlet)> {
    while tls.is_handshaking() {
        tls.complete_io(&mut socket)?;
    }
    tls.set_buffer_limit(None);
    let (tls, socket) = (Arc::new(Mutex::new(tls)), Arc::new(socket));
    let outlet =
        Outlet { tls: tls.clone(), socket: socket.clone(), sealed: Vec::new(), pulser: None };
    Ok((Inlet { tls, socket, sealed: vec![0; PIECE_BYTES / 4].into(), unread: 0..0 }, outlet))
}

pub struct Inlet {
    tls: Arc<Mutex<Connection>>,
    pub socket: Arc<TcpStream>,
    sealed: Box<[u8]>,
    unread: std::ops::Range<usize>,
}

pub struct Outlet {
    tls: Arc<Mutex<Connection>>,
    pub socket: Arc<TcpStream>,
    sealed: Vec<u8>,
    pub(super) pulser: Option<Pulser>,
}

impl Outlet {
    /// The two must not write at the same time.
    pub(super) fn twin(&self) -> Self {
        Self {
            tls: self.tls.clone(),
            socket: self.socket.clone(),
            sealed: Vec::new(),
            pulser: None,
        }
    }
}

// Neither side holds the lock while it waits for the socket.
impl Read for Inlet {
    fn read(&mut self, plain: &mut [u8]) -> io::Result<usize> {
        loop {
            let mut tls = self.tls.lock();
            match tls.reader().read(plain) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                result => return result,
            }
            if self.unread.is_empty() {
                drop(tls);
                self.unread = 0..(&*self.socket).read(&mut self.sealed)?;
                if self.unread.is_empty() {
                    return Ok(0);
                }
            } else {
                self.unread.start += tls.read_tls(&mut &self.sealed[self.unread.clone()])?;
                tls.process_new_packets().map_err(io::Error::other)?;
            }
        }
    }
}

impl Write for Outlet {
    fn write(&mut self, plain: &[u8]) -> io::Result<usize> {
        let mut tls = self.tls.lock();
        let taken = tls.writer().write(&plain[..plain.len().min(PIECE_BYTES)])?;
        self.sealed.clear();
        while tls.wants_write() {
            tls.write_tls(&mut self.sealed)?;
        }
        drop(tls);
        (&*self.socket).write_all(&self.sealed)?;
        Ok(taken)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
