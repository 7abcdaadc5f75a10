//! The workflow's files and the project files that its steps depend on. The journal has only their
//! digests, so they are taken as they are today.

use super::Package;
use super::secrets::Secrets;
use crate::export::{Subject, Unfit};
use anyhow::{Result, ensure};
use levada_model::Stamp;
use levada_model::paths::plain;
use levada_model::plan::Action;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub struct Code {
    /// Within the crate.
    pub path: String,
    pub size: u64,
    pub is_modified: bool,
}

/// The workflow file comes first.
pub fn add(
    subject: Subject,
    workflow: &Path,
    package: &mut Package,
    notes: &mut Vec<String>,
) -> Result<Vec<Code>> {
    let (plan, secrets) = (&subject.run.plan, Secrets::of(&subject.run.plan));
    let holds_all = |dir: &&Path| plan.inner_files.iter().all(|file| plain(file).starts_with(dir));
    let (then, now) = (plan.dir().ancestors().zip(workflow.ancestors().skip(1)))
        .find(|(then, _)| holds_all(then))
        .unwrap_or((Path::new("/"), Path::new("/")));
    let exists = |file: &Path| file.strip_prefix(then).is_ok_and(|name| now.join(name).is_file());
    let mut added = Vec::new();
    for file in std::iter::once(plan.file.clone()).chain(files(subject, exists)) {
        let Ok(name) = file.strip_prefix(then) else {
            notes.push(format!("{} lies outside the project, and is left out", file.display()));
            continue;
        };
        let (source, shown) = (now.join(name), name.display());
        let found = std::fs::metadata(&source).ok().filter(|found| found.is_file());
        let obstacle = match &found {
            None => Some("is gone"),
            Some(_) if !added.is_empty() && is_private(name) => Some("may hold credentials"),
            Some(_) => secrets.are_in_file(&source)?.then_some("holds the value of a secret"),
        };
        let (Some(found), None) = (found, obstacle) else {
            let obstacle = obstacle.unwrap_or_default();
            ensure!(!added.is_empty(), Unfit(format!("the workflow file {shown} {obstacle}")));
            notes.push(format!("{shown} {obstacle}, and is left out"));
            continue;
        };
        let path = format!("workflow/{shown}");
        package.add(&path, levada_store::is_executable(&found), |out| {
            Ok(std::io::copy(&mut fs_err::File::open(&source)?, out).map(drop)?)
        })?;
        let is_modified = is_modified(subject, &found);
        notes.extend(is_modified.then(|| format!("{shown} was modified after the run began")));
        added.push(Code { path, size: found.len(), is_modified });
    }
    Ok(added)
}

pub fn is_modified(subject: Subject, file: &std::fs::Metadata) -> bool {
    Stamp::from(file).modified_ns / 1000 > subject.summary.started.cast_signed()
}

/// Not the files that a filter merely opened, since one of those may be a key.
fn files(Subject { run, .. }: Subject, exists: impl Fn(&Path) -> bool) -> BTreeSet<PathBuf> {
    let mut files = BTreeSet::from_iter(run.plan.inner_files.iter().map(|file| plain(file)));
    for (step, identity) in run.plan.steps.iter().zip(&run.identities) {
        let is_here = |name: &&str| exists(&step.dir.join(name));
        let names = identity.ingredients.keys().filter_map(|name| match name.split_once(' ')? {
            ("file", file) => Some(file),
            ("code" | "module" | "program", file) => Some(file).filter(is_here),
            _ => None,
        });
        let own = if let Action::Python { file, .. } = &step.action { Some(&**file) } else { None };
        let paths = names.map(Path::new).chain(own).filter(|path| path.is_relative());
        files.extend(paths.map(|path| plain(&step.dir.join(path))));
    }
    files.remove(&run.plan.file);
    files
}

/// Hidden files, such as `.env`, and Levada's own settings.
fn is_private(name: &Path) -> bool {
    name.ends_with("levada.toml")
        || name.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
}
