//! One signed request to the webhook.

use anyhow::{Context, Result, anyhow, ensure};
use levada_journal::Notice;
use levada_settings::Webhook;
use ring::hmac;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

pub const TIMEOUT: Duration = Duration::from_secs(10);
const SECRET_VARIABLE: &str = "LEVADA_WEBHOOK_SECRET";
const SHORTEST_SECRET: usize = 16;

pub struct Sender {
    url: reqwest::Url,
    key: hmac::Key,
    client: reqwest::Client,
    runtime: tokio::runtime::Runtime,
}

impl Sender {
    /// No message shows the address, which often has a token in it.
    pub fn new(Webhook { url, secret }: &Webhook) -> Result<Self> {
        let url =
            reqwest::Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.context("the webhook's `url` must be an http:// or https:// address")?;
        let secret = secret.clone().or_else(|| std::env::var(SECRET_VARIABLE).ok());
        let secret = secret.filter(|secret| secret.len() >= SHORTEST_SECRET).with_context(|| {
            format!(
                "the webhook needs a secret of at least {SHORTEST_SECRET} characters, as `secret` \
                 in its settings or in {SECRET_VARIABLE}"
            )
        })?;
        let _ = Arc::unwrap_or_clone(crate::tls_provider()).install_default();
        let client = reqwest::Client::builder()
            .timeout(TIMEOUT)
            .redirect(reqwest::redirect::Policy::none())
            .pool_max_idle_per_host(0)
            .user_agent(concat!("levada/", env!("CARGO_PKG_VERSION")));
        let client = match url.scheme() {
            // The system's roots may be missing where they are not needed.
            "http" => client.tls_certs_only([]),
            _ => client,
        };
        Ok(Self {
            url,
            key: hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()),
            client: client.build().context("cannot set up the webhook")?,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
        })
    }

    pub fn send(&self, Notice { id, body, .. }: &Notice) -> Result<()> {
        let time = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
        let signature = hmac::sign(&self.key, format!("{id}.{time}.{body}").as_bytes());
        let hex = data_encoding::HEXLOWER.encode(signature.as_ref());
        let request = (self.client.post(self.url.clone()))
            .header("Content-Type", "application/json")
            .header("Levada-Id", id)
            .header("Levada-Time", time)
            .header("Levada-Signature", format!("sha256={hex}"))
            .body(body.clone());
        let answer = self.runtime.block_on(async { request.send().await });
        let status = answer.map_err(|error| anyhow!(error.without_url()))?.status();
        ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }
}
