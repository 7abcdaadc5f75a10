//! Hashing input files, each only once: its stamp tells when to look again.

use super::listing::FileItem;
use anyhow::{Result, anyhow};
use levada_journal::{Sighting, StampUpdate};
use levada_model::{Content, Digest, Place, Stamp};
use levada_store::{hash_file, walk_tree};
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant, SystemTime};

/// After this long, what has been hashed goes ahead of the rest.
const BATCH_TIME: Duration = Duration::from_millis(20);

pub struct Hasher {
    project: PathBuf,
    scope: String,
    known: FxHashMap<Sighting, Digest>,
    met: Vec<Sighting>,
    news: Vec<(Sighting, Digest)>,
    threads: usize,
}

impl Hasher {
    pub fn new(
        project: &Path,
        scope: String,
        known: FxHashMap<Sighting, Digest>,
        threads: usize,
    ) -> Self {
        Self {
            project: project.to_owned(),
            scope,
            known,
            met: Vec::new(),
            news: Vec::new(),
            threads,
        }
    }

    /// Describes the first of these files: at least one, and as many as take a short while.
    pub fn hash_some(&mut self, files: &[FileItem]) -> Result<Vec<Content>> {
        let (began, now) =
            (Instant::now(), SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?);
        let next = AtomicUsize::new(0);
        let work = || {
            let mut done = Vec::new();
            while done.is_empty() || began.elapsed() < BATCH_TIME {
                let position = next.fetch_add(1, Ordering::Relaxed);
                let Some(FileItem { found, .. }) = files.get(position) else { break };
                let hash = |path: &Path| {
                    hash_file(path.to_owned(), |stamp| {
                        self.known.get(&self.sighting(path, *stamp)).copied()
                    })
                };
                done.push((
                    position,
                    if found.is_directory {
                        walk_tree(&found.path, hash)
                    } else {
                        hash(&found.path)
                    },
                ));
            }
            done
        };
        let mut done = std::thread::scope(|scope| {
            let others: Vec<_> =
                (1..self.threads.min(files.len())).map(|_| scope.spawn(work)).collect();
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
        Ok(contents)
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
                let sighting = self.sighting(&file.path, file.stamp);
                self.met.push(sighting);
                if self.known.insert(sighting, content.digest).is_none() {
                    self.news.push((sighting, content.digest));
                }
            }
            _ => {}
        }
    }

    /// What the journal should learn. At the end, it forgets files that are gone if they are many.
    pub fn news(&mut self, at_end: bool) -> Option<StampUpdate> {
        let replace = at_end && self.known.len() > 2 * self.met.len() + 1000;
        let stamps = match replace {
            true => self.met.iter().map(|stamp| (*stamp, self.known[stamp])).collect(),
            false => std::mem::take(&mut self.news),
        };
        (replace || !stamps.is_empty()).then(|| StampUpdate {
            input: self.scope.clone(),
            stamps,
            replace,
        })
    }
}

/// Whether a later write would change the stamp. File times advance in ticks, which on some file
/// systems last two seconds, so one within the tick of the last change might not.
pub fn is_settled(stamp: &Stamp, hashed: Duration) -> bool {
    let tick = if stamp.changed_ns % 1_000_000_000 == 0 { 2_000_000_000 } else { 20_000_000 };
    i128::from(stamp.changed_ns) + tick < hashed.as_nanos() as i128
}
