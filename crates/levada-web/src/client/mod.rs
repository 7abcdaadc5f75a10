//! Asking a server over HTTP, with no runtime.

mod calls;

pub use crate::api::signals::Addressee;
pub use crate::api::tasks::TaskChoice;

use crate::data::RESERVED;
use crate::error::Failure;
use anyhow::{Context, Result, anyhow, bail, ensure};
use levada_cluster::Refused;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;
use ureq::http::{Method, Request, Uri, header};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, AsSendBody, Body};

const TOKEN: &str = "LEVADA_TOKEN";
const CERTIFICATE: &str = "LEVADA_CERTIFICATE";
const PLAIN: &str = "LEVADA_PLAIN_HTTP";
const CONNECT_TIME: Duration = Duration::from_secs(10);
const ANSWER_TIME: Duration = Duration::from_secs(600);

/// What the server refuses is a [`Refused`].
pub struct Remote {
    url: String,
    authorization: header::HeaderValue,
    agent: Agent,
}

/// For a name that goes into an address.
pub fn escaped(part: &str) -> String {
    percent_encoding::utf8_percent_encode(part, RESERVED).to_string()
}

impl Remote {
    /// The token and the certificate to trust come from the environment.
    pub fn new(url: &str) -> Result<Self> {
        let uri = url.parse::<Uri>().ok().filter(|uri| uri.path() == "/" && uri.query().is_none());
        let uri = uri.filter(|_| !url.contains('@')).ok_or_else(|| {
            Refused("give --server as https://HOST or https://HOST:PORT, with nothing more".into())
        })?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let has_tls = uri.scheme_str() == Some("https");
        ensure!(
            has_tls || is_local || std::env::var(PLAIN).is_ok_and(|value| value == "1"),
            Refused(format!("{url} would get your token in clear; use https://, or set {PLAIN}=1"))
        );
        let token = std::env::var(TOKEN).ok().filter(|token| !token.trim().is_empty());
        let authorization = token.and_then(|token| format!("Bearer {}", token.trim()).parse().ok());
        let authorization = authorization
            .ok_or_else(|| Refused(format!("set {TOKEN} to a token of `levada tokens add`")))?;

        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(Some(CONNECT_TIME))
            .timeout_await_100(Some(CONNECT_TIME))
            .timeout_recv_response(Some(ANSWER_TIME));
        if has_tls {
            let tls = TlsConfig::builder().root_certs(trusted()?);
            let tls = tls.unversioned_rustls_crypto_provider(levada_cluster::tls_provider());
            config = config.tls_config(tls.build());
        }
        if !has_tls || is_local {
            config = config.proxy(None);
        }
        Ok(Self {
            url: url.trim_end_matches('/').into(),
            authorization,
            agent: config.build().into(),
        })
    }

    pub fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.parse(self.send(Method::GET, path, &[], ())?)
    }

    pub fn download(&self, path: &str) -> Result<impl Read + use<>> {
        Ok(self.send(Method::GET, path, &[], ())?.into_reader())
    }

    pub fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.parse(self.send_json(Method::POST, path, body)?)
    }

    pub fn patch<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.parse(self.send_json(Method::PATCH, path, body)?)
    }

    pub fn delete(&self, path: &str) -> Result<()> {
        self.send(Method::DELETE, path, &[], ()).map(drop)
    }

    /// The server may refuse before any of the body is sent.
    fn upload<T: DeserializeOwned>(
        &self,
        path: &str,
        media_type: &str,
        body: impl AsSendBody,
    ) -> Result<T> {
        let headers = [("content-type", media_type), ("expect", "100-continue")];
        self.parse(self.send(Method::POST, path, &headers, body)?)
    }

    fn send_json(&self, method: Method, path: &str, body: &impl Serialize) -> Result<Body> {
        self.send(method, path, &[("content-type", "application/json")], serde_json::to_vec(body)?)
    }

    fn send(
        &self,
        method: Method,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsSendBody,
    ) -> Result<Body> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.url));
        request = request.header(header::AUTHORIZATION, &self.authorization);
        request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = self.agent.run(request.body(body)?).map_err(|error| {
            let is_untrusted = error.to_string().contains("certificate");
            let advice = format!("; to trust a self-signed one, set {CERTIFICATE} to its file");
            anyhow!("cannot reach {}: {error}{}", self.url, if is_untrusted { &advice } else { "" })
        })?;
        let status = response.status();
        if status.is_success() {
            return Ok(response.into_body());
        }
        match self.parse(response.into_body()) {
            Ok(Failure { error }) if status.is_client_error() => bail!(Refused(error)),
            Ok(Failure { error }) => bail!(error),
            Err(_) => bail!("{} answered {status}", self.url),
        }
    }

    fn parse<T: DeserializeOwned>(&self, body: Body) -> Result<T> {
        serde_json::from_reader(std::io::BufReader::new(body.into_reader()))
            .with_context(|| format!("{} did not answer as this version of Levada does", self.url))
    }
}

fn trusted() -> Result<RootCerts> {
    let found = match std::env::var_os(CERTIFICATE).filter(|file| !file.is_empty()) {
        None => rustls_native_certs::load_native_certs().certs,
        Some(file) => {
            let found = rustls_native_certs::load_certs_from_paths(Some(Path::new(&file)), None);
            let why =
                format!("{CERTIFICATE} names {}, which is no PEM certificate", file.display());
            ensure!(!found.certs.is_empty(), Refused(why));
            found.certs
        }
    };
    Ok(found.iter().map(|der| Certificate::from_der(der).to_owned()).into())
}
