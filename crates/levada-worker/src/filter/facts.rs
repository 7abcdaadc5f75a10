//! What filters were seen to use, and whether it is still as it was.

use super::host::Host;
use levada_filter::protocol::Observed;
use levada_model::{Digest, Fact, Place, Stamp};
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

const ABSENT: &str = "absent";
/// No later look gives this, so what depends on it runs again.
const UNSTEADY: &str = "changed while in use";

#[derive(Default)]
pub struct Facts {
    digests: Mutex<HashMap<(PathBuf, Stamp), Digest>>,
}

impl Facts {
    pub fn of(&self, host: &Host, observed: &Observed) -> Fact {
        let Observed { kind, name, stamp, .. } = observed;
        let (value, now) = self.look(host, kind, name);
        let now = now.map(|now| (now.inode, now.size, now.modified_ns, now.changed_ns));
        let value = if now == *stamp { value } else { UNSTEADY.into() };
        Fact { name: format!("{kind} {name}"), value }
    }

    pub fn holds(&self, host: &Host, fact: &Fact) -> bool {
        let named = fact.name.split_once(' ');
        named.is_some_and(|(kind, name)| self.look(host, kind, name).0 == fact.value)
    }

    /// The value now, and the stamp of the file that gave it.
    fn look(&self, host: &Host, kind: &str, name: &str) -> (String, Option<Stamp>) {
        if kind == "package" {
            return (host.packages.get(name).map_or(ABSENT, String::as_str).into(), None);
        }
        let path = host.dir.join(name);
        let Ok(file) = std::fs::metadata(&path) else { return (ABSENT.into(), None) };
        let found = match kind {
            "folder" => listing(host, &path),
            _ => self.digest(&path, Stamp::from(&file)),
        };
        // Taken afterwards: if it is the one from before the open, nothing changed in between.
        let stamp = std::fs::metadata(&path).ok().map(|file| Stamp::from(&file));
        (found.map_or("unreadable".into(), |digest| digest.to_string()), stamp)
    }

    fn digest(&self, path: &Path, stamp: Stamp) -> Option<Digest> {
        if let Some(&digest) = self.digests.lock().get(&(path.to_owned(), stamp)) {
            return Some(digest);
        }
        let content = levada_store::hash_file(path.to_owned(), |_| None).ok()?;
        if let Place::Source { file, .. } = &content.place {
            self.digests.lock().insert((path.to_owned(), file.stamp), content.digest);
        }
        Some(content.digest)
    }
}

/// Covers the names in a folder, less those that a run itself adds.
fn listing(host: &Host, folder: &Path) -> Option<Digest> {
    let results = host.dir.join("results");
    let entries = std::fs::read_dir(folder).ok()?.flatten();
    let own =
        entries.filter(|entry| entry.path() != results && !host.hidden.contains(&entry.path()));
    Some(Digest::of_parts(BTreeSet::from_iter(own.map(|entry| entry.file_name().into_vec()))))
}
