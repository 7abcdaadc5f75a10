//! Finding the objects in S3 that an input names.

use anyhow::{Context, Result, bail};
use levada_inputs::Match;
use levada_s3::{AT_ONCE, Bucket, Depth, Object, S3, SCHEME, in_parallel};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;

#[derive(Clone)]
pub struct RemoteFile {
    pub bucket: Bucket,
    pub object: Object,
}

pub enum Remote {
    File(RemoteFile),
    /// Each with its path within the directory.
    Directory(Vec<(String, RemoteFile)>),
}

/// By their URLs, which stand where local files have their paths.
pub type Remotes = FxHashMap<String, Remote>;

pub fn as_url(path: &Path) -> Option<&str> {
    path.to_str().filter(|path| path.starts_with(SCHEME))
}

impl RemoteFile {
    pub fn url(&self) -> String {
        self.bucket.url(&self.object.key)
    }
}

pub fn find_matches(s3: &S3, pattern: &str) -> Result<(Vec<Match>, Remotes)> {
    let (bucket, objects, depth) = candidates(s3, pattern)?;
    let urls: Vec<_> = objects.iter().map(|object| bucket.url(&object.key)).collect();
    let urls: Vec<_> = urls.iter().map(String::as_str).collect();
    let found = levada_inputs::find_among(pattern, &urls)?;

    let key_start = bucket.url("").len();
    let objects_of = |found: &Match| {
        let key = as_url(&found.path).and_then(|url| url.get(key_start..)).unwrap_or_default();
        match found.is_directory {
            true => starting(&objects, &folder_of(key)),
            false => starting(&objects, key).get(..1).unwrap_or_default(),
        }
    };
    let in_doubt = found.iter().flat_map(objects_of).filter(|_| depth == Depth::Deep);
    let markers = markers(&bucket, &objects, in_doubt)?;

    let (mut matches, mut remotes) = (Vec::new(), Remotes::default());
    for found in found {
        let url = as_url(&found.path).unwrap_or_default().to_owned();
        let files = objects_of(&found).iter().filter(|object| !markers.contains(&object.key));
        let mut files = files.map(|it| RemoteFile { bucket: bucket.clone(), object: it.clone() });
        let remote = match found.is_directory {
            true => Some(directory(&url, files)?),
            false => files.next().map(Remote::File),
        };
        if let Some(remote) = remote {
            remotes.insert(url, remote);
            matches.push(found);
        }
    }
    Ok((levada_inputs::with_distinct_keys(pattern, matches)?, remotes))
}

/// The object or directory that a URL names literally.
pub fn find_one(s3: &S3, url: &str) -> Result<Option<Remote>> {
    let (bucket, key) = s3.open(url)?;
    let file = |object| RemoteFile { bucket: bucket.clone(), object };
    let (objects, depth) = named(&bucket, key)?;
    if depth == Depth::Shallow || objects.is_empty() {
        return Ok(objects.into_iter().next().map(|object| Remote::File(file(object))));
    }
    let markers = markers(&bucket, &objects, objects.iter())?;
    let files = objects.into_iter().filter(|object| !markers.contains(&object.key));
    directory(url.trim_end_matches('/'), files.map(file)).map(Some)
}

pub fn find_file(s3: &S3, url: &str) -> Result<Option<RemoteFile>> {
    match find_one(s3, url)? {
        Some(Remote::Directory(_)) => {
            bail!("{url} is a prefix of several objects; name one of them")
        }
        Some(Remote::File(file)) => Ok(Some(file)),
        None => Ok(None),
    }
}

/// The URL of what a cell names, relative to the URL of its sheet.
pub fn beside(sheet: &str, cell: &str) -> Result<String> {
    if cell.starts_with('/') {
        bail!("a sheet in S3 cannot name the local file {cell}; give a relative path or a URL");
    }
    let mut parts: Vec<_> = sheet[SCHEME.len()..].split('/').collect();
    parts.pop();
    for part in cell.split('/').filter(|part| !matches!(*part, "" | ".")) {
        match part {
            ".." if parts.len() <= 1 => bail!("`{cell}` leads out of the bucket; give a whole URL"),
            ".." => _ = parts.pop(),
            _ => parts.push(part),
        }
    }
    Ok(format!("{SCHEME}{}", parts.join("/")))
}

/// All that the pattern could match, in order, and how it was listed.
fn candidates(s3: &S3, pattern: &str) -> Result<(Bucket, Vec<Object>, Depth)> {
    let (bucket, key) = s3.open(pattern)?;
    let (objects, depth) = match levada_inputs::reach(key) {
        _ if !levada_inputs::has_wildcards(key) => named(&bucket, key)?,
        (start, true) => (bucket.list(start, Depth::Deep)?, Depth::Deep),
        (start, false) => (bucket.list(start, Depth::Shallow)?, Depth::Shallow),
    };
    Ok((bucket, objects, depth))
}

/// The object with this key, which needs no right to list; or else those under it.
fn named(bucket: &Bucket, key: &str) -> Result<(Vec<Object>, Depth)> {
    let is_folder = key.is_empty() || key.ends_with('/');
    Ok(match if is_folder { None } else { bucket.find(key)? } {
        Some(object) => (vec![object], Depth::Shallow),
        None => (bucket.list(&folder_of(key), Depth::Deep)?, Depth::Deep),
    })
}

fn folder_of(key: &str) -> String {
    if key.is_empty() || key.ends_with('/') { key.to_owned() } else { format!("{key}/") }
}

fn starting<'o>(objects: &'o [Object], start: &str) -> &'o [Object] {
    let rest = &objects[objects.partition_point(|object| *object.key < *start)..];
    &rest[..rest.partition_point(|object| object.key.starts_with(start))]
}

/// The keys of those objects `in_doubt` that only mark a folder.
fn markers<'o>(
    bucket: &Bucket,
    all: &[Object],
    in_doubt: impl Iterator<Item = &'o Object>,
) -> Result<FxHashSet<String>> {
    let empty: Vec<_> = in_doubt.filter(|object| object.size == 0).collect();
    let markers = in_parallel(AT_ONCE, &empty, |Object { key, .. }| {
        let is_marker = !starting(all, &folder_of(key)).is_empty() || bucket.find(key)?.is_none();
        Ok(is_marker.then(|| key.clone()))
    });
    Ok(markers?.into_iter().flatten().collect())
}

fn directory(url: &str, files: impl Iterator<Item = RemoteFile>) -> Result<Remote> {
    let within = |file: RemoteFile| {
        let path = file.url().get(url.len() + 1..).map(str::to_owned);
        Ok((path.context("an object lies outside the prefix that was listed")?, file))
    };
    let files: Vec<_> = files.map(within).collect::<Result<_>>()?;
    let paths: FxHashSet<_> = files.iter().map(|(path, _)| path.as_str()).collect();
    let mut folders =
        paths.iter().flat_map(|path| path.match_indices('/').map(|(at, _)| &path[..at]));
    if let Some(both) = folders.find(|folder| paths.contains(folder)) {
        bail!(
            "{url}/{both} is both an object and a prefix, which no directory can hold; rename one"
        );
    }
    Ok(Remote::Directory(files))
}
