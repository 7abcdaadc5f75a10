//! From a `postgres://` URL to a connection.

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use postgres::config::{Host, SslMode};
use postgres::{Client, Config, NoTls};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use std::sync::Arc;
use std::time::Duration;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone)]
pub struct Address {
    config: Config,
    /// The file of the authorities to trust, in place of the system's.
    roots: Option<String>,
}

impl Address {
    /// No error quotes anything that might be part of a password.
    pub fn parse(url: &str) -> Result<Self> {
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "its address is not a URL; write postgres://USER@HOST:PORT/DATABASE"
        );
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        ensure!(
            base.matches('@').count() <= 1 && !query.contains('@'),
            "its URL is ambiguous; in a name or password, write @ as %40 and ? as %3F"
        );
        // The library knows neither `sslrootcert` nor all values of `sslmode`.
        let (mut mode, mut roots, mut others) = (None, None, Vec::new());
        for option in query.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=') {
                Some(("sslmode", value)) => mode = Some(value),
                Some(("sslrootcert", path)) => {
                    roots = Some(percent_decode_str(path).decode_utf8()?)
                }
                _ => others.push(option),
            }
        }
        let mut config: Config = match format!("{base}?{}", others.join("&")).parse() {
            Ok(config) => config,
            Err(_) if query.contains("password=") => bail!("its URL is not valid"),
            Err(error) => return Err(anyhow!(error).context("its URL is not valid")),
        };
        config.ssl_mode(match mode {
            None if roots.is_some() => SslMode::Require,
            None | Some("disable") => SslMode::Disable,
            Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => bail!("its `sslmode` is not supported; write `require` or `disable`"),
        });
        fill_in(&mut config);
        Ok(Self { config, roots: roots.filter(|path| path != "system").map(String::from) })
    }

    pub fn connect(&self) -> Result<Client> {
        Ok(match self.config.get_ssl_mode() {
            SslMode::Disable => self.config.connect(NoTls)?,
            _ => self.config.connect(self.tls()?)?,
        })
    }

    /// The server's certificate and name are always checked.
    fn tls(&self) -> Result<MakeRustlsConnect> {
        let certificates = match &self.roots {
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect)
                .with_context(|| format!("cannot read `sslrootcert` {path}"))?,
            None => rustls_native_certs::load_native_certs().certs,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        ensure!(!roots.is_empty(), "found no authority to trust; give a PEM file as `sslrootcert`");
        #[allow(deprecated, reason = "the other provider needs a far heavier build")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let mut tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        tls.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(tls))
    }
}

/// Adds what the URL leaves open. The times are such that a cut is noticed within seconds.
fn fill_in(config: &mut Config) {
    let seconds = Duration::from_secs;
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("levada");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(seconds(3));
    }
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(seconds(5));
    }
    if config.get_keepalives_interval().is_none() {
        config.keepalives_idle(seconds(2)).keepalives_interval(seconds(1)).keepalives_retries(3);
    }
}

/// Without the password.
impl std::fmt::Display for Address {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (config, ports) = (&self.config, self.config.get_ports());
        let hosts = config.get_hosts().iter().enumerate().map(|(at, host)| {
            let port = ports.get(at).or(ports.first()).unwrap_or(&5432);
            match host {
                Host::Tcp(name) => format!("{name}:{port}"),
                Host::Unix(folder) => format!("{}:{port}", folder.display()),
            }
        });
        let user = config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        let (hosts, database) = (Vec::from_iter(hosts).join(","), config.get_dbname());
        write!(f, "postgres://{user}{hosts}/{}", database.unwrap_or_default())
    }
}
