//! What filters were seen to use, and whether it is still as it was.

use super::host::Host;
use crate::command::Programs;
use crate::file_digests::{FileDigests, by_stamp};
use crate::scripts;
use levada_filter::protocol::Observed;
use levada_model::{Digest, Fact, Stamp};
use parking_lot::Mutex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const ABSENT: &str = "absent";
/// No later look gives this, so what depends on it runs again.
const UNSTEADY: &str = "changed while in use";

#[derive(Default)]
pub struct Facts {
    digests: FileDigests,
    programs: Mutex<Programs>,
}

impl Facts {
    pub fn of(&self, host: &Host, observed: &Observed) -> Vec<Fact> {
        let Observed { kind, name, stamp, .. } = observed;
        if let Some(contained) = &host.contained
            && kind != "package"
            && (kind == "program"
                || !contained.shows(&levada_model::paths::plain(&host.dir.join(name))))
        {
            return Vec::new();
        }
        let is_script = kind == "script";
        let kind = if is_script { "file" } else { kind };
        let mut value = self.look(host, kind, name);
        if !matches!(kind, "package" | "program") {
            // Taken afterwards: if it is the one from before the use, nothing changed in between.
            let now = std::fs::metadata(host.dir.join(name)).ok().map(|file| Stamp::from(&file));
            let now = now.map(|now| (now.inode, now.size, now.modified_ns, now.changed_ns));
            let only_exists = kind == "path" || (kind == "size" && value == "a folder");
            if now != *stamp && !(only_exists && now.is_some() == stamp.is_some()) {
                value = UNSTEADY.into();
            }
        }
        let mut facts = vec![Fact { name: format!("{kind} {name}"), value }];
        if is_script {
            facts.extend(self.behind_script(host, &host.dir.join(name)));
        }
        facts.iter_mut().for_each(|fact| hide_secret(host, fact));
        facts
    }

    pub fn holds(&self, host: &Host, fact: &Fact) -> bool {
        let Some((kind, name)) = fact.name.split_once(' ') else { return false };
        let restore = |name: String, (value, stand_in): (_, String)| name.replace(&stand_in, value);
        let name = host.environment.stand_ins().fold(name.to_owned(), restore);
        self.look(host, kind, &name) == fact.value
    }

    /// The files and programs that a script names.
    fn behind_script(&self, host: &Host, script: &Path) -> Vec<Fact> {
        let mut facts = Vec::new();
        for file in scripts::reached_from(script, &host.dir) {
            let name = file.strip_prefix(&host.dir).unwrap_or(&file).to_string_lossy();
            let value = self.look(host, "file", &name);
            facts.push(Fact { name: format!("file {name}"), value });
            let text = scripts::text_of(&file).unwrap_or_default();
            let programs = self.programs_in(host, "", Some((&name, text.as_bytes())));
            facts.extend(programs.into_iter().map(|(name, digest)| Fact {
                name: format!("program {name}"),
                value: digest.to_string(),
            }));
        }
        facts
    }

    fn programs_in(
        &self,
        host: &Host,
        text: &str,
        script: Option<(&str, &[u8])>,
    ) -> BTreeMap<String, Digest> {
        let path = [&host.bins[..], &host.environment.path].concat();
        self.programs.lock().named_by(text, script.into_iter(), &path)
    }

    fn look(&self, host: &Host, kind: &str, name: &str) -> String {
        if kind == "package" {
            return host.packages.get(name).map_or(ABSENT, String::as_str).into();
        }
        if kind == "program" {
            let found = self.programs_in(host, name, None);
            return found.get(name).map_or(ABSENT.into(), Digest::to_string);
        }
        let path = host.dir.join(name);
        let Ok(file) = std::fs::metadata(&path) else { return ABSENT.into() };
        let found = match kind {
            "path" | "size" if file.is_dir() => return "a folder".into(),
            "path" => return "a file".into(),
            "size" => return format!("{} bytes", file.len()),
            "time" => return Stamp::from(&file).modified_ns.to_string(),
            "folder" => listing(host, &path),
            "tree" => Some(tree(host, &path)),
            _ => self.digests.of(&path, &file, &host.dir),
        };
        found.map_or("unreadable".into(), |digest| digest.to_string())
    }
}

/// A path may hold a secret, or be one.
fn hide_secret(host: &Host, fact: &mut Fact) {
    let Some((kind, name)) = fact.name.split_once(' ') else { return };
    let found = host.environment.stand_ins().filter(|(value, _)| name.contains(value));
    if let Some((value, stand_in)) = found.max_by_key(|(value, _)| value.len()) {
        fact.name = format!("{kind} {}", name.replace(value, &stand_in));
    }
}

/// Whether a run itself adds it.
fn is_ours(host: &Host, path: &Path) -> bool {
    path == host.dir.join("results")
        || path.ends_with("__pycache__")
        || host.hidden.iter().any(|hidden| hidden == path)
}

/// Covers the names in a folder.
fn listing(host: &Host, folder: &Path) -> Option<Digest> {
    let entries = std::fs::read_dir(folder).ok()?.flatten();
    let own = entries.filter(|entry| !is_ours(host, &entry.path()));
    Some(Digest::of_parts(BTreeSet::from_iter(own.map(|entry| entry.file_name().into_vec()))))
}

/// Covers the names and stamps of all the files below a folder.
fn tree(host: &Host, folder: &Path) -> Digest {
    let walk = walkdir::WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    let entries = walk.filter_entry(|entry| !is_ours(host, entry.path())).flatten();
    Digest::of_parts(entries.filter_map(|entry| {
        let file = entry.metadata().ok().filter(Metadata::is_file)?;
        let name = entry.path().strip_prefix(folder).ok()?.as_os_str();
        Some([name.as_bytes(), &by_stamp(&file).0].concat())
    }))
}
