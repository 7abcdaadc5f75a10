//! A prefix of a bucket as the backing of a store.

use crate::{AT_ONCE, Bucket, Depth, Object, in_parallel};
use anyhow::{Result, bail};
use levada_store::{BackedFile, Backing};
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

/// Another writer may upload the same bytes again while they are read, under a new ETag.
const TRIES: usize = 5;

pub struct Prefix {
    bucket: Bucket,
    prefix: String,
    address: String,
}

impl Prefix {
    pub fn new(bucket: Bucket, prefix: String) -> Self {
        Self { address: bucket.url(&prefix), bucket, prefix }
    }

    fn key(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    fn describe(&self, Object { key, size, written, .. }: Object) -> BackedFile {
        BackedFile { name: key[self.prefix.len()..].to_owned(), size, written }
    }

    /// `read` gives `None` for a version that is no longer there.
    fn read_latest<T>(
        &self,
        name: &str,
        read: impl Fn(&Object) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        for _ in 0..TRIES {
            let Some(object) = self.bucket.find(&self.key(name))? else { return Ok(None) };
            if let Some(read) = read(&object)? {
                return Ok(Some(read));
            }
        }
        bail!("{}{name} keeps changing while it is read", self.address)
    }
}

impl Backing for Prefix {
    fn address(&self) -> &str {
        &self.address
    }

    fn list(&self, start: &str) -> Result<Vec<BackedFile>> {
        let objects = self.bucket.list(&self.key(start), Depth::Deep)?;
        Ok(objects.into_iter().map(|object| self.describe(object)).collect())
    }

    fn find(&self, name: &str) -> Result<Option<BackedFile>> {
        Ok(self.bucket.find(&self.key(name))?.map(|object| self.describe(object)))
    }

    fn read(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        self.read_latest(name, |object| self.bucket.read(object, range.clone()))
    }

    fn download(&self, name: &str, target: &File) -> Result<bool> {
        let downloaded = self.read_latest(name, |object| {
            target.set_len(object.size)?;
            Ok(self.bucket.download(object, target)?.then_some(()))
        });
        Ok(downloaded?.is_some())
    }

    fn upload(&self, files: &[(String, PathBuf)]) -> Result<()> {
        in_parallel(AT_ONCE, files, |(name, file)| self.bucket.upload(&self.key(name), file, None))
            .map(drop)
    }

    fn create(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.bucket.create(&self.key(name), bytes)
    }

    fn delete(&self, names: &[String], unless_newer: Option<SystemTime>) -> Result<Vec<bool>> {
        in_parallel(AT_ONCE, names, |name| {
            if let Some(time) = unless_newer
                && self.find(name)?.is_some_and(|file| file.written > time)
            {
                return Ok(false);
            }
            self.bucket.delete(&self.key(name)).map(|()| true)
        })
    }
}
