//! A workflow with its code, for a machine that may not see the project or sees it later.

mod gathering;

pub use gathering::{Inputs, gather};

use anyhow::Result;
use levada_model::plan::Source;
use levada_model::{Content, Digest, Plan};
use levada_store::Reader;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Parcel {
    /// As JSON.
    plan: String,
    /// For each step, the user's variables that it takes.
    variables: Vec<BTreeMap<String, Option<String>>>,
    pub folder: Folder,
    pub files: Vec<File>,
    /// What is too large to ship, with its real path, which a shared file system may have.
    left_out: Vec<(PathBuf, PathBuf)>,
    /// For each input, whether all its files are here.
    has_inputs: Vec<bool>,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: PathBuf,
    pub content: Content,
    /// A step is known to depend on it, so it must be as it was.
    pub is_code: bool,
}

/// Tells a shared folder from another machine's of the same name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Folder {
    path: PathBuf,
    inode: u64,
}

impl Folder {
    pub fn at(path: &Path) -> Result<Self> {
        Ok(Self { path: path.to_owned(), inode: fs_err::metadata(path)?.ino() })
    }

    pub fn is_here(&self) -> bool {
        std::fs::metadata(&self.path).is_ok_and(|folder| folder.ino() == self.inode)
    }
}

impl Parcel {
    pub fn plan(&self) -> Result<Plan> {
        let mut plan: Plan = serde_json::from_str(&self.plan)?;
        for (step, variables) in plan.steps.iter_mut().zip(&self.variables) {
            step.surroundings.users = variables.clone();
        }
        Ok(plan)
    }

    /// Whether the project can be used where it is: it is here, and its code has not been edited.
    pub fn is_in_place(&self) -> bool {
        let is_same = |file: &File| {
            let found = levada_store::hash_file(file.path.clone(), |_| None);
            found.is_ok_and(|found| found.digest == file.content.digest)
        };
        self.folder.is_here() && self.files.iter().filter(|file| file.is_code).all(is_same)
    }

    /// Makes a copy of the project under `cache`, and returns the plan for that.
    pub fn unpack(&self, cache: &Path, reader: &mut Reader) -> Result<Plan> {
        let root = self.place_in(cache)?;
        if !root.exists() {
            fs_err::create_dir_all(cache)?;
            let draft = tempfile::tempdir_in(cache)?;
            let place = |path: &Path| {
                let target = under(draft.path(), path);
                fs_err::create_dir_all(target.with_file_name(""))?;
                anyhow::Ok(target)
            };
            for step in &self.plan()?.steps {
                fs_err::create_dir_all(under(draft.path(), &step.dir))?;
            }
            for file in &self.files {
                reader.materialise(&file.content, &place(&file.path)?)?;
            }
            for (path, real) in self.left_out.iter().filter(|(_, real)| real.exists()) {
                // A folder of which some files were shipped is there already.
                let _ = std::os::unix::fs::symlink(real, place(path)?);
            }
            // Another may have been quicker.
            fs_err::rename(draft.path(), &root)
                .or_else(|e| root.exists().then_some(()).ok_or(e))?;
        }
        self.plan_under(&root)
    }

    pub fn is_unpacked_in(&self, cache: &Path) -> bool {
        self.place_in(cache).is_ok_and(|root| root.exists())
    }

    fn place_in(&self, cache: &Path) -> Result<PathBuf> {
        let files =
            self.files.iter().map(|it| (&it.path, it.content.digest, it.content.executable));
        let listing = postcard::to_stdvec(&(Vec::from_iter(files), &self.left_out, &self.plan))?;
        Ok(cache.join(format!("project-{:.16}", Digest::of(&listing))))
    }

    fn plan_under(&self, root: &Path) -> Result<Plan> {
        let mut plan = self.plan()?;
        plan.steps.iter_mut().for_each(|step| step.dir = under(root, &step.dir));
        if self.folder.is_here() {
            return Ok(plan);
        }
        plan.file = under(root, &plan.file);
        for (input, _) in plan.inputs.iter_mut().zip(&self.has_inputs).filter(|(_, has)| **has) {
            match &mut input.source {
                Source::Files { pattern, .. } if pattern.starts_with('/') => {
                    *pattern = under(root, Path::new(pattern)).to_string_lossy().into_owned()
                }
                Source::Files { dir: path, .. }
                | Source::Lines { path }
                | Source::Rows { path, .. } => *path = under(root, path),
                Source::Values(_) | Source::Dataset { .. } => {}
            }
        }
        Ok(plan)
    }

    /// What a step might miss on a machine that does not see the project.
    pub fn left_out(&self) -> impl Iterator<Item = &Path> {
        self.left_out.iter().map(|(path, _)| path.as_path())
    }
}

/// Whole paths are kept, so that `../` between a project's folders still leads to the same files.
fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(gathering::plain(path).strip_prefix("/").unwrap_or(path))
}
