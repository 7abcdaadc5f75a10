//! Finding, making and deleting a bucket's objects.

use crate::SCHEME;
use crate::access::Access;
use crate::failure::Failure;
use crate::link::Link;
use anyhow::{Result, anyhow};
use object_store::aws::AmazonS3;
use object_store::list::{PaginatedListOptions, PaginatedListResult, PaginatedListStore};
use object_store::path::Path;
use object_store::{
    Attribute, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt, PutMode, PutPayload,
};
use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

/// The item of an object's metadata that holds its label.
pub const LABEL: Attribute = Attribute::Metadata(Cow::Borrowed("levada"));

#[derive(Clone)]
pub struct Bucket(Arc<Connection>);

struct Connection {
    name: String,
    service: String,
    client: AmazonS3,
    link: Arc<Link>,
}

#[derive(Clone, Debug)]
pub struct Object {
    pub key: String,
    pub size: u64,
    pub written: SystemTime,
    /// Without its quotes.
    pub(crate) etag: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Only the keys with no further `/`.
    Shallow,
    Deep,
}

impl Object {
    /// Changes whenever the bytes do.
    pub fn version(&self) -> String {
        let since_1970 = self.written.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let tag = self.etag.clone().unwrap_or_else(|| since_1970.as_secs().to_string());
        format!("{tag} {}", self.size)
    }
}

impl From<ObjectMeta> for Object {
    fn from(meta: ObjectMeta) -> Self {
        let etag = meta.e_tag.map(|etag| etag.trim_matches('"').to_owned());
        Self {
            key: meta.location.into(),
            size: meta.size,
            written: meta.last_modified.into(),
            etag,
        }
    }
}

impl Bucket {
    pub(crate) fn new(name: &str, access: &Access, link: Arc<Link>) -> Result<Self> {
        let (service, client) = (access.service(), access.client(name)?);
        Ok(Self(Arc::new(Connection { name: name.into(), service, client, link })))
    }

    pub fn url(&self, key: &str) -> String {
        format!("{SCHEME}{}/{key}", self.0.name)
    }

    /// The key exactly as it is, or an error.
    pub(crate) fn path(&self, key: &str) -> Result<Path> {
        Path::parse(key).ok().filter(|path| !key.is_empty() && path.as_ref() == key).ok_or_else(|| {
            anyhow!(
                "{:?} cannot be used: it has `//`, a control character, or `.` or `..` between slashes",
                self.url(key)
            )
        })
    }

    pub(crate) fn request<T, F>(
        &self,
        bytes: u64,
        make: impl Fn(AmazonS3) -> F,
    ) -> Result<T, Failure>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        self.0.link.request(&self.0.service, bytes, || make(self.0.client.clone()))
    }

    pub(crate) fn cannot(&self, verb: &str, key: &str, failure: Failure) -> anyhow::Error {
        anyhow!("cannot {verb} {}: {}", self.url(key), failure.cause)
    }

    /// The objects whose keys start so, in the order of their keys. A folder's marker further down
    /// shows as an empty object without its `/`, which [`Bucket::find`] does not find.
    pub fn list(&self, start: &str, depth: Depth) -> Result<Vec<Object>> {
        let delimiter = (depth == Depth::Shallow).then_some("/".into());
        let mut options = PaginatedListOptions { delimiter, ..Default::default() };
        let mut objects = Vec::new();
        loop {
            let page = self.page(start, &options)?;
            let found = page.result.objects.into_iter().map(Object::from);
            objects.extend(found.filter(|object| object.key.starts_with(start)));
            options.page_token = page.page_token.filter(|token| !token.is_empty());
            if options.page_token.is_none() {
                objects.sort_by(|a, b| a.key.cmp(&b.key));
                return Ok(objects);
            }
        }
    }

    /// Fails as a listing would.
    pub fn try_listing(&self, start: &str) -> Result<()> {
        self.page(start, &PaginatedListOptions { max_keys: Some(1), ..Default::default() })
            .map(drop)
    }

    fn page(&self, start: &str, options: &PaginatedListOptions) -> Result<PaginatedListResult> {
        let page = self.request(0, |client| {
            let (start, options) = ((!start.is_empty()).then(|| start.to_owned()), options.clone());
            async move { client.list_paginated(start.as_deref(), options).await }
        });
        page.map_err(|failure| self.cannot("list", start, failure))
    }

    pub fn find(&self, key: &str) -> Result<Option<Object>> {
        Ok(self.find_labelled(key)?.map(|(object, _)| object))
    }

    /// With the label that it was uploaded with.
    pub fn find_labelled(&self, key: &str) -> Result<Option<(Object, Option<String>)>> {
        let path = self.path(key)?;
        let found = self.request(0, |client| {
            let (path, options) = (path.clone(), GetOptions { head: true, ..Default::default() });
            async move { client.get_opts(&path, options).await }
        });
        match found {
            Ok(found) => {
                let label = found.attributes.get(&LABEL).map(|label| label.to_string());
                Ok(Some((found.meta.into(), label)))
            }
            Err(failure) if failure.is_absence() => Ok(None),
            Err(failure) => Err(self.cannot("look at", key, failure)),
        }
    }

    /// Does nothing if the key is taken.
    pub fn create(&self, key: &str, bytes: &[u8]) -> Result<()> {
        let (path, payload) = (self.path(key)?, PutPayload::from(bytes.to_vec()));
        let created = self.request(0, |client| {
            let (path, payload) = (path.clone(), payload.clone());
            async move { client.put_opts(&path, payload, PutMode::Create.into()).await }
        });
        match created {
            Err(failure) if !failure.is_mismatch() => Err(self.cannot("write", key, failure)),
            _ => Ok(()),
        }
    }

    pub fn delete(&self, key: &str) -> Result<()> {
        let path = self.path(key)?;
        let deleted = self.request(0, |client| {
            let path = path.clone();
            async move { client.delete(&path).await }
        });
        match deleted {
            Err(failure) if !failure.is_absence() => Err(self.cannot("delete", key, failure)),
            _ => Ok(()),
        }
    }
}
