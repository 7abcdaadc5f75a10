//! Moving files in parts, so that an outage costs only the parts that were under way.

use crate::bucket::{Bucket, LABEL, Object};
use crate::failure::Failure;
use crate::in_parallel;
use anyhow::{Context, Result};
use fs_err::os::unix::fs::FileExt as _;
use object_store::multipart::{MultipartStore, PartId};
use object_store::{
    Attributes, GetOptions, MultipartId, ObjectStore, PutMultipartOptions, PutOptions, PutPayload,
};
use std::ops::Range;
use std::os::unix::fs::FileExt as _;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::SystemTime;

const PART_BYTES: u64 = 8 << 20;
/// S3 takes no more in one upload.
const MAX_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 4;

fn parts(size: u64, each: u64) -> Vec<Range<u64>> {
    (0..size.div_ceil(each)).map(|part| part * each..size.min((part + 1) * each)).collect()
}

impl Bucket {
    /// `None` if the object is gone, or is no longer this version.
    pub fn read(&self, object: &Object, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let (path, range) = (self.path(&object.key)?, range.start..range.end.min(object.size));
        if range.is_empty() {
            return Ok(Some(Vec::new()));
        }
        let length = range.end - range.start;
        let if_match = object.etag.as_ref().map(|etag| format!("\"{etag}\""));
        let options = GetOptions { if_match, range: Some(range.into()), ..Default::default() };
        let read = self.request(length, |client| {
            let (path, options) = (path.clone(), options.clone());
            async move {
                let answer = client.get_opts(&path, options).await?;
                Ok((Object::from(answer.meta.clone()), answer.bytes().await?))
            }
        });
        match read {
            Ok((found, bytes)) => {
                let is_same = found.version() == object.version() && bytes.len() as u64 == length;
                Ok(is_same.then(|| bytes.into()))
            }
            Err(failure) if failure.is_absence() || failure.is_mismatch() => Ok(None),
            Err(failure) => Err(self.cannot("read", &object.key, failure)),
        }
    }

    /// Says whether the object was still this version throughout.
    pub fn download(&self, object: &Object, target: &std::fs::File) -> Result<bool> {
        let is_same = AtomicBool::new(true);
        let cannot_save = || format!("cannot save a copy of {}", self.url(&object.key));
        in_parallel(PARTS_AT_ONCE, &parts(object.size, PART_BYTES), |part| {
            if is_same.load(Ordering::Relaxed) {
                match self.read(object, part.clone())? {
                    Some(bytes) => {
                        target.write_all_at(&bytes, part.start).with_context(cannot_save)?
                    }
                    None => is_same.store(false, Ordering::Relaxed),
                }
            }
            Ok(())
        })?;
        Ok(is_same.into_inner())
    }

    /// Replaces whatever has the key. The object appears whole or not at all.
    pub fn upload(&self, key: &str, file: &std::path::Path, label: Option<&str>) -> Result<Object> {
        let (path, file) = (self.path(key)?, fs_err::File::open(file)?);
        let size = file.metadata()?.len();
        let attributes: Attributes = label.map(|it| (LABEL, it.to_owned())).into_iter().collect();
        let cannot = |failure| self.cannot("write", key, failure);
        let etag = if size <= PART_BYTES {
            let payload = read_part(&file, &(0..size))?;
            let options = PutOptions { attributes, ..Default::default() };
            let put = self.request(size, |client| {
                let (path, payload, options) = (path.clone(), payload.clone(), options.clone());
                async move { client.put_opts(&path, payload, options).await }
            });
            put.map_err(cannot)?.e_tag
        } else {
            let options = PutMultipartOptions { attributes, ..Default::default() };
            let id = self.request(0, |client| {
                let (path, options) = (path.clone(), options.clone());
                async move { client.create_multipart_opts(&path, options).await }
            });
            let upload = Upload { bucket: self, path, id: id.map_err(cannot)?, size };
            upload.send(&file).inspect_err(|_| upload.abort())?
        };
        let etag = etag.map(|etag| etag.trim_matches('"').to_owned());
        Ok(Object { key: key.into(), size, written: SystemTime::now(), etag })
    }
}

fn read_part(file: &fs_err::File, part: &Range<u64>) -> Result<PutPayload> {
    let mut bytes = vec![0; (part.end - part.start) as usize];
    file.read_exact_at(&mut bytes, part.start)?;
    Ok(bytes.into())
}

struct Upload<'b> {
    bucket: &'b Bucket,
    path: object_store::path::Path,
    id: MultipartId,
    size: u64,
}

impl Upload<'_> {
    /// Returns the new object's ETag.
    fn send(&self, file: &fs_err::File) -> Result<Option<String>> {
        let each = PART_BYTES.max(self.size.div_ceil(MAX_PARTS));
        let sent = in_parallel(PARTS_AT_ONCE, &parts(self.size, each), |part| {
            let (number, payload) = ((part.start / each) as usize, read_part(file, part)?);
            let sent = self.bucket.request(each, |client| {
                let (path, id, payload) = (self.path.clone(), self.id.clone(), payload.clone());
                async move { client.put_part(&path, &id, number, payload).await }
            });
            sent.map_err(|failure| self.cannot(failure))
        })?;
        self.complete(&sent)
    }

    fn complete(&self, parts: &[PartId]) -> Result<Option<String>> {
        let before = self.bucket.find(self.path.as_ref())?.map(|it| (it.version(), it.written));
        // Joining the parts can take minutes.
        let completed = self.bucket.request(PART_BYTES, |client| {
            let (path, id, parts) = (self.path.clone(), self.id.clone(), parts.to_vec());
            async move { client.complete_multipart(&path, &id, parts).await }
        });
        match completed {
            Ok(completed) => Ok(completed.e_tag),
            // An attempt whose answer was lost may have ended the upload.
            Err(failure) if failure.is_absence() => match self.bucket.find(self.path.as_ref())? {
                Some(now)
                    if now.size == self.size && Some((now.version(), now.written)) != before =>
                {
                    Ok(now.etag)
                }
                _ => Err(self.cannot(failure)),
            },
            Err(failure) => Err(self.cannot(failure)),
        }
    }

    fn abort(&self) {
        let _ = self.bucket.request(0, |client| {
            let (path, id) = (self.path.clone(), self.id.clone());
            async move { client.abort_multipart(&path, &id).await }
        });
    }

    fn cannot(&self, failure: Failure) -> anyhow::Error {
        self.bucket.cannot("write", self.path.as_ref(), failure)
    }
}
