//! The project's files as they were when the run began, so that an edit cannot mix versions.

use anyhow::{Context as _, Result, ensure};
use levada_model::plan::Step;
use levada_model::{Content, Digest, Place};
use levada_store::{PACKED_BYTES, Reader};
use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

/// Files by their relative paths. Small ones are held in memory. A large one stays where it is,
/// and a change to it stops the run.
#[derive(Default)]
pub struct Snapshot {
    files: BTreeMap<String, Content>,
}

impl Snapshot {
    /// What the step's `files:` names, less Levada's own folders.
    pub fn of_files(step: &Step, hidden: &[PathBuf]) -> Result<Self> {
        let mut snapshot = Self::default();
        for pattern in &step.settings.files {
            let leaves = |part| !matches!(part, Component::Normal(_) | Component::CurDir);
            ensure!(
                !Path::new(pattern).components().any(leaves),
                "`files:` names {pattern}, which is outside the workflow's folder; \
                 link to it from there, or make it an input"
            );
            let own = [hidden, &[step.dir.join("results")]].concat();
            let found = levada_inputs::find_all(&step.dir, pattern, &own)?;
            ensure!(
                !found.is_empty(),
                "`files:` names {pattern}, but {} has no such file",
                step.dir.display()
            );
            for found in found {
                snapshot.add_except(&step.dir, &found.path, &own)?;
            }
        }
        Ok(snapshot)
    }

    /// Adds a file, or all the files of a folder, under its path from `root`. Links are followed.
    pub fn add(&mut self, root: &Path, path: &Path) -> Result<()> {
        self.add_except(root, path, &[])
    }

    fn add_except(&mut self, root: &Path, path: &Path, own: &[PathBuf]) -> Result<()> {
        let is_ours = |entry: &walkdir::DirEntry| {
            matches!(entry.file_name().to_str(), Some("__pycache__" | ".git" | ".levada"))
                || (entry.depth() > 0 && own.iter().any(|folder| folder == entry.path()))
        };
        let walk = walkdir::WalkDir::new(path).follow_links(true).into_iter();
        for entry in walk.filter_entry(|entry| !is_ours(entry)) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let name: PathBuf = entry.path().strip_prefix(root)?.iter().collect();
                let name =
                    name.to_str().with_context(|| format!("{name:?} is not a UTF-8 name"))?;
                self.files.insert(name.to_owned(), capture(entry.path())?);
            }
        }
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// The files that are text, and small enough to be scripts.
    pub fn texts(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.files.iter().filter_map(|(path, content)| match &content.place {
            Place::Inline(bytes) if !bytes.contains(&0) => Some((path.as_str(), &bytes[..])),
            _ => None,
        })
    }

    /// Each is named `file <prefix><path>`.
    pub fn ingredients(&self, prefix: &str) -> impl Iterator<Item = (String, Digest)> {
        self.files.iter().map(move |(path, content)| {
            let digest = Digest::of_parts([&content.digest.0[..], &[content.executable.into()]]);
            (format!("file {prefix}{path}"), digest)
        })
    }

    /// Writes a copy of each file under `folder`.
    pub fn place(&self, reader: &mut Reader, folder: &Path) -> Result<()> {
        for (path, content) in &self.files {
            let target = folder.join(path);
            fs_err::create_dir_all(target.parent().unwrap_or(folder))?;
            reader.materialise(content, &target)?;
        }
        Ok(())
    }
}

fn capture(path: &Path) -> Result<Content> {
    let content = levada_store::hash_file(path.to_owned(), |_| None)?;
    if content.size > PACKED_BYTES {
        return Ok(content);
    }
    Ok(Content { executable: content.executable, ..Content::inline(&fs_err::read(path)?) })
}
