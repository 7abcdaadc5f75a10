//! A workflow with its code, for a machine that may not see the project or sees it later.

mod gathering;

pub use gathering::{Inputs, gather};

use anyhow::Result;
use levada_model::plan::Source;
use levada_model::{Content, Digest, Plan};
use levada_store::Reader;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

const COPY: &str = "project-";
/// A copy that no run has begun with for so long is removed when the next is made.
const COPY_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(Serialize, Deserialize)]
pub struct Parcel {
    /// As JSON.
    plan: String,
    /// For each step, the user's variables that it takes.
    variables: Vec<BTreeMap<String, Option<String>>>,
    /// `None` if no machine is to use the project where it lies.
    folder: Option<Folder>,
    pub files: Vec<File>,
    /// Within the inputs.
    empty_folders: Vec<PathBuf>,
    /// What is not shipped, with whether a listing would miss it.
    left_out: BTreeMap<PathBuf, bool>,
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
    born: Option<SystemTime>,
    /// Something new in it, since even those can be equal on machines made from one image.
    mark: Option<PathBuf>,
}

impl Folder {
    pub fn at(path: &Path, mark: Option<&Path>) -> Result<Self> {
        let (found, mark) = (fs_err::metadata(path)?, mark.filter(|mark| mark.starts_with(path)));
        Ok(Self {
            path: path.to_owned(),
            inode: found.ino(),
            born: found.created().ok(),
            mark: mark.map(Path::to_owned),
        })
    }

    pub fn is_here(&self) -> bool {
        let is_same = |found: Self| {
            found.inode == self.inode && found.born.zip(self.born).is_none_or(|(a, b)| a == b)
        };
        Self::at(&self.path, None).is_ok_and(is_same)
            && self.mark.as_ref().is_none_or(|it| it.exists())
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
        let has_steps = |plan: Plan| plan.steps.iter().all(|step| step.dir.exists());
        self.is_here()
            && self.plan().is_ok_and(has_steps)
            && self.files.iter().filter(|file| file.is_code).all(is_same)
    }

    fn is_here(&self) -> bool {
        self.folder.as_ref().is_some_and(Folder::is_here)
    }

    /// The folder that a server must see to run this, if it does not.
    pub fn unseen_folder(&self) -> Option<&Path> {
        self.folder.as_ref().filter(|folder| !folder.is_here()).map(|folder| folder.path.as_path())
    }

    /// Makes a copy of the project under `cache`, and returns the plan for that.
    pub fn unpack(&self, cache: &Path, reader: &mut Reader) -> Result<Plan> {
        let root = self.copy_into(cache, reader)?;
        self.plan_under(&root)
    }

    /// Returns the folder that stands for `/` in the copy.
    pub fn copy_into(&self, cache: &Path, reader: &mut Reader) -> Result<PathBuf> {
        let root = self.place_in(cache)?;
        if !root.exists() {
            fs_err::create_dir_all(cache)?;
            remove_old_copies(cache);
            let draft = tempfile::Builder::new()
                .prefix(COPY)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(cache)?;
            let place = |path: &Path| {
                let target = under(draft.path(), path);
                fs_err::create_dir_all(target.with_file_name(""))?;
                anyhow::Ok(target)
            };
            for folder in self.plan()?.steps.iter().map(|step| &step.dir).chain(&self.empty_folders)
            {
                fs_err::create_dir_all(under(draft.path(), folder))?;
            }
            for file in &self.files {
                reader.materialise(&file.content, &place(&file.path)?)?;
            }
            let is_here = self.is_here();
            for path in self.left_out.keys().filter(|path| is_here && path.exists()) {
                // A folder of which some files were shipped is there already.
                let _ = std::os::unix::fs::symlink(path, place(path)?);
            }
            // Another may have been quicker.
            fs_err::rename(draft.path(), &root)
                .or_else(|e| root.exists().then_some(()).ok_or(e))?;
        }
        mark_as_used(&root)?;
        Ok(root)
    }

    pub fn is_unpacked_in(&self, cache: &Path) -> bool {
        self.place_in(cache).is_ok_and(|root| root.exists())
    }

    fn place_in(&self, cache: &Path) -> Result<PathBuf> {
        let files =
            self.files.iter().map(|it| (&it.path, it.content.digest, it.content.executable));
        let listing = postcard::to_stdvec(&(
            Vec::from_iter(files),
            &self.left_out,
            &self.plan,
            self.is_here(),
        ))?;
        Ok(cache.join(format!("{COPY}{:.16}", Digest::of(&listing))))
    }

    pub fn plan_under(&self, root: &Path) -> Result<Plan> {
        let mut plan = self.plan()?;
        let left_out = self.left_out.iter().map(|(path, shows)| (under(root, path), *shows));
        let unshipped =
            Arc::new(BTreeMap::from_iter(left_out.filter(|(path, _)| !path.is_symlink())));
        for step in &mut plan.steps {
            (step.dir, step.surroundings.unshipped) = (under(root, &step.dir), unshipped.clone());
        }
        if self.is_here() {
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
                Source::Cwl(values) => values.iter_mut().try_for_each(|(_, value)| {
                    levada_cwl::value::move_paths(value, |path| under(root, path))
                })?,
                Source::Values(_) | Source::Dataset { .. } => {}
            }
        }
        Ok(plan)
    }
}

pub fn mark_as_used(copy: &Path) -> Result<()> {
    Ok(std::fs::File::open(copy)?.set_modified(SystemTime::now())?)
}

fn remove_old_copies(cache: &Path) {
    for copy in std::fs::read_dir(cache).into_iter().flatten().flatten() {
        let age = copy.metadata().and_then(|copy| copy.modified()).map(|used| used.elapsed());
        if copy.file_name().to_string_lossy().starts_with(COPY)
            && matches!(age, Ok(Ok(age)) if age > COPY_AGE)
        {
            let _ = std::fs::remove_dir_all(copy.path());
        }
    }
}

/// Whole paths are kept, so that `../` between a project's folders still leads to the same files.
fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(levada_model::paths::plain(path).strip_prefix("/").unwrap_or(path))
}
