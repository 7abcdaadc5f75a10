//! S3 for inputs, results and the store. Every call blocks, and waits out an outage.

mod access;
mod backing;
mod bucket;
mod failure;
mod link;
mod parallel;
mod profile;
mod transfer;

pub use bucket::{Bucket, Depth, Object};
pub use link::give_up_when;
pub use parallel::{AT_ONCE, in_parallel};

use access::Access;
use anyhow::{Context, Result, bail, ensure};
use levada_store::Backing;
use link::Link;
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

pub const SCHEME: &str = "s3://";

/// Nothing is read or started until a bucket is opened.
#[derive(Clone)]
pub struct S3(Arc<Shared>);

struct Shared {
    settings: levada_settings::S3,
    link: Arc<Link>,
    buckets: Mutex<HashMap<String, Bucket>>,
}

impl S3 {
    pub fn new(settings: levada_settings::S3) -> Self {
        Self(Arc::new(Shared { settings, link: Arc::default(), buckets: Mutex::default() }))
    }

    /// The bucket that a URL names, and the rest of it, which is plain text. Sends no request.
    pub fn open<'u>(&self, url: &'u str) -> Result<(Bucket, &'u str)> {
        let Some(rest) = url.strip_prefix(SCHEME) else {
            // The rest of a URL may hold a password.
            let given = url.split_once("://").map_or(url.into(), |(it, _)| format!("{it}://"));
            bail!("`{given}` is not a place in S3; write it as `s3://bucket/prefix`");
        };
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        ensure!(
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c)),
            "`s3://` must be followed by a bucket's name: letters, digits, `.`, `-` and `_`"
        );
        let mut buckets = self.0.buckets.lock();
        if !buckets.contains_key(name) {
            let connect = || {
                let access = Access::find(&self.0.settings, &|name| std::env::var(name).ok())?;
                Bucket::new(name, &access, self.0.link.clone())
            };
            buckets.insert(name.into(), connect().with_context(|| format!("cannot use {url}"))?);
        }
        Ok((buckets[name].clone(), key))
    }

    /// Like [`S3::open`], for a URL under which things are put: the key is empty or ends in `/`.
    pub fn open_prefix(&self, url: &str) -> Result<(Bucket, String)> {
        let (bucket, key) = self.open(url)?;
        match key.trim_end_matches('/') {
            "" => Ok((bucket, String::new())),
            key => bucket.path(key).map(|_| (bucket, format!("{key}/"))),
        }
    }

    pub fn backing(&self, url: &str) -> Result<Arc<dyn Backing>> {
        let (bucket, prefix) = self.open_prefix(url)?;
        Ok(Arc::new(backing::Prefix::new(bucket, prefix)))
    }
}
