//! The copy of the results in S3.
//!
//! Each object carries a label that says what Levada put there, and for whom. Anyone else's upload
//! drops the label, so ownership needs no record that a crash could leave out of step.

use crate::Home;
use anyhow::{Context, Result, bail, ensure};
use levada_model::{Digest, Key, Plan};
use levada_s3::{AT_ONCE, Bucket, Depth, Object, in_parallel};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// For each path, the version of its object and the digest in that object's label. It only saves
/// asking for labels.
type Memo = BTreeMap<String, (String, String)>;

pub struct ResultsCopy {
    bucket: Bucket,
    /// It ends in `/`.
    prefix: String,
    memo_file: PathBuf,
}

struct Label {
    digest: String,
    author: String,
}

impl ResultsCopy {
    /// `None` without the setting.
    pub fn open(plan: &Plan, home: &Home) -> Result<Option<Self>> {
        let Some(url) = home.results_copy() else { return Ok(None) };
        let (bucket, prefix) = home.s3().open_prefix(url).context("the setting `results`")?;
        let prefix = format!("{prefix}{}/", Key::new(&plan.name).to_path("workflow", ""));
        let memo_file =
            home.cache().join("s3").join(format!("{}.json", short(&bucket.url(&prefix))));
        Ok(Some(Self { bucket, prefix, memo_file }))
    }

    /// So that a wrong key or bucket shows before the work and not after it.
    pub fn check(plan: &Plan, home: &Home) -> Result<()> {
        let Some(copy) = Self::open(plan, home)? else { return Ok(()) };
        copy.bucket.try_listing(&copy.prefix).context("the setting `results`")
    }

    /// `files` are the results that lie in `folder`. If the run `is_final`, all else that this
    /// `author` uploaded is removed.
    pub fn update(
        &self,
        folder: &Path,
        files: &[(&str, Digest)],
        author: &str,
        is_final: bool,
    ) -> Result<()> {
        let author = short(author);
        let listed = self.bucket.list(&self.prefix, Depth::Deep)?;
        let present: FxHashMap<_, _> =
            listed.iter().map(|object| (&object.key[self.prefix.len()..], object)).collect();
        let memo = std::fs::read(&self.memo_file).unwrap_or_default();
        let before: Memo = serde_json::from_slice(&memo).unwrap_or_default();

        let versions = in_parallel(AT_ONCE, files, |&(path, digest)| {
            let now = present.get(path).map(|object| (object.version(), digest.to_string()));
            match now.filter(|now| before.get(path) == Some(now)) {
                Some((version, _)) => Ok(Some(version)),
                None => Ok(self.deliver(folder, path, digest, &author)?.map(|it| it.version())),
            }
        })?;
        let (mut after, mut blocked) = (Memo::new(), Vec::new());
        for (&(path, digest), version) in files.iter().zip(versions) {
            match version {
                Some(version) => _ = after.insert(path.into(), (version, digest.to_string())),
                None => blocked.push(path),
            }
        }
        if after != before {
            fs_err::create_dir_all(self.memo_file.with_file_name(""))?;
            fs_err::write(&self.memo_file, serde_json::to_vec(&after)?)?;
        }
        if let Some(path) = blocked.first() {
            let more = match blocked.len() - 1 {
                0 => String::new(),
                others => format!(", and likewise {others} more"),
            };
            bail!(
                "{} is in a result's way, and Levada did not write it{more}\n\
                 move or delete it, or set another prefix as `results`, and run again",
                self.bucket.url(&self.key(path))
            );
        }
        let yielded: FxHashSet<_> = files.iter().map(|&(path, _)| path).collect();
        let others: Vec<_> =
            present.keys().filter(|it| is_final && !yielded.contains(*it)).collect();
        in_parallel(AT_ONCE, &others, |path| match self.find(path)? {
            Some((object, Some(label))) if label.author == author => {
                self.bucket.delete(&object.key)
            }
            _ => Ok(()),
        })
        .map(drop)
    }

    /// `None` if someone else's object is in the way.
    fn deliver(
        &self,
        folder: &Path,
        path: &str,
        digest: Digest,
        author: &str,
    ) -> Result<Option<Object>> {
        match self.find(path)? {
            Some((_, None)) => return Ok(None),
            Some((object, Some(label))) if label.digest == digest.to_string() => {
                return Ok(Some(object));
            }
            _ => {}
        }
        let (key, file) = (self.key(path), folder.join(path));
        let label = format!("{} {digest} {author}", short(&self.bucket.url(&key)));
        let object = self.bucket.upload(&key, &file, Some(&label))?;
        let is_right =
            levada_store::hash_file(file.clone(), |_| None).is_ok_and(|it| it.digest == digest);
        if !is_right {
            self.bucket.delete(&key)?;
        }
        ensure!(is_right, "{} changed while it was uploaded; run again", file.display());
        Ok(Some(object))
    }

    /// A copy that the user made of a result has the label of another key, which does not count.
    fn find(&self, path: &str) -> Result<Option<(Object, Option<Label>)>> {
        let key = self.key(path);
        let read = |label: String| {
            let rest = label.strip_prefix(&short(&self.bucket.url(&key)))?;
            let (digest, author) = rest.trim_start().split_once(' ')?;
            Some(Label { digest: digest.into(), author: author.into() })
        };
        Ok(self.bucket.find_labelled(&key)?.map(|(object, label)| (object, label.and_then(read))))
    }

    fn key(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }
}

fn short(text: &str) -> String {
    format!("{:.32}", Digest::of(text.as_bytes()))
}
