//! Hashing input files, each only once: its stamp tells when to look again.

use super::downloads::Downloads;
use super::known::Known;
use super::listing::FileItem;
use super::remote::{Remote, RemoteFile, Remotes, as_url};
use anyhow::{Result, anyhow};
use levada_inputs::Match;
use levada_journal::{Sighting, StampUpdate};
use levada_model::{Content, Digest, Place, SourceFile, Stamp, TreeEntry};
use levada_s3::{AT_ONCE, in_parallel};
use levada_store::{hash_file, walk_tree};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

/// After this long, what has been hashed goes ahead of the rest.
const BATCH_TIME: Duration = Duration::from_millis(20);

pub struct Hasher {
    /// The files that lie in S3. They are downloaded as they are hashed.
    pub remotes: Remotes,
    project: PathBuf,
    scope: String,
    known: Known,
    threads: usize,
}

impl Hasher {
    pub fn new(project: &Path, scope: String, known: Known, threads: usize) -> Self {
        Self { remotes: Remotes::default(), project: project.to_owned(), scope, known, threads }
    }

    /// Describes the first of these files: at least one, and as many as take a short while.
    pub fn hash_some(&mut self, files: &[FileItem], downloads: &Downloads) -> Result<Vec<Content>> {
        let (began, now) =
            (Instant::now(), SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?);
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            while done.is_empty() || began.elapsed() < BATCH_TIME {
                let position = next.fetch_add(1, Ordering::Relaxed);
                let Some(FileItem { found, .. }) = files.get(position) else { break };
                done.push((position, self.describe(found, downloads)));
            }
            done
        };
        let threads = if self.remotes.is_empty() { self.threads } else { AT_ONCE };
        let mut done = std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads.min(files.len())).map(|_| scope.spawn(work)).collect();
            let mut done = work();
            for other in others {
                done.extend(other.join().map_err(|_| anyhow!("a hashing thread panicked"))?);
            }
            anyhow::Ok(done)
        })?;
        done.sort_by_key(|(position, _)| *position);
        let contents: Vec<_> =
            done.into_iter().map(|(_, content)| content).collect::<Result<_>>()?;
        contents.iter().for_each(|content| self.note(content, now));
        if !self.remotes.is_empty() {
            files.iter().zip(&contents).for_each(|(file, it)| self.note_versions(&file.found, it));
        }
        Ok(contents)
    }

    fn describe(&self, found: &Match, downloads: &Downloads) -> Result<Content> {
        match as_url(&found.path).and_then(|url| self.remotes.get(url)) {
            Some(Remote::File(file)) => self.hash_object(file, downloads),
            Some(Remote::Directory(files)) => {
                let entries = in_parallel(AT_ONCE / 2, files, |(path, file)| {
                    Ok(TreeEntry {
                        path: path.clone(),
                        file: Some(self.hash_object(file, downloads)?),
                    })
                });
                entries.map(Content::tree)
            }
            None if found.is_directory => walk_tree(&found.path, |path| self.hash(path)),
            None => self.hash(&found.path),
        }
    }

    fn hash(&self, path: &Path) -> Result<Content> {
        hash_file(path.to_owned(), |stamp| self.known.get(&self.sighting(path, *stamp)))
    }

    fn hash_object(&self, file: &RemoteFile, downloads: &Downloads) -> Result<Content> {
        let version = version_of(file);
        let known = self.known.get(&version);
        if downloads.look_only && (known.is_some() || !downloads.has(file)) {
            // Nothing will read it. A version that no run has seen counts as new bytes.
            let digest = known.unwrap_or_else(|| Digest::of(&version.name));
            let source = SourceFile { path: file.url().into(), stamp: version.stamp };
            let place = Place::Source { file: Arc::new(source), offset: 0 };
            return Ok(Content { digest, size: file.object.size, executable: false, place });
        }
        let copy = downloads.fetch(file)?;
        let content = self.hash(&copy)?;
        if known.is_none_or(|known| known == content.digest) {
            return Ok(content);
        }
        fs_err::remove_file(copy)?;
        self.hash(&downloads.fetch(file)?)
    }

    /// An object's version tells its digest with no copy at hand, and shows a copy that was damaged.
    fn note_versions(&mut self, found: &Match, content: &Content) {
        let versions = match as_url(&found.path).and_then(|url| self.remotes.get(url)) {
            Some(Remote::File(file)) => vec![version_of(file)],
            // Both are in the order of their paths.
            Some(Remote::Directory(files)) => files.iter().map(|(_, it)| version_of(it)).collect(),
            None => return,
        };
        versions
            .into_iter()
            .zip(content.files())
            .for_each(|(it, file)| self.known.learn(it, file.digest));
    }

    fn sighting(&self, path: &Path, stamp: Stamp) -> Sighting {
        let path = path.as_os_str().as_encoded_bytes();
        let name = Digest::of(
            path.strip_prefix(self.project.as_os_str().as_encoded_bytes()).unwrap_or(path),
        );
        Sighting { name: std::array::from_fn(|at| name.0[at]), stamp }
    }

    fn note(&mut self, content: &Content, hashed: Duration) {
        match &content.place {
            Place::Tree(entries) => {
                entries.iter().flat_map(|e| &e.file).for_each(|file| self.note(file, hashed))
            }
            Place::Source { file, .. } if is_settled(&file.stamp, hashed) => {
                self.known.learn(self.sighting(&file.path, file.stamp), content.digest);
            }
            _ => {}
        }
    }

    /// What the journal should learn.
    pub fn news(&mut self, at_end: bool) -> Option<StampUpdate> {
        self.known.news(&self.scope, at_end)
    }
}

fn version_of(file: &RemoteFile) -> Sighting {
    let name = Digest::of(format!("{}\n{}", file.url(), file.object.version()).as_bytes());
    let stamp = Stamp { inode: 0, size: file.object.size, modified_ns: 0, changed_ns: 0 };
    Sighting { name: std::array::from_fn(|at| name.0[at]), stamp }
}

/// Whether a later write would change the stamp. File times advance in ticks, which on some file
/// systems last two seconds, so one within the tick of the last change might not.
pub fn is_settled(stamp: &Stamp, hashed: Duration) -> bool {
    let is_coarse = stamp.changed_ns % 1_000_000_000 == 0;
    let tick = if is_coarse { levada_sys::LONGEST_TICK } else { Duration::from_millis(20) };
    i128::from(stamp.changed_ns) < hashed.saturating_sub(tick).as_nanos() as i128
}
