//! From the name of an image to the one version of it that a run uses.

use super::runtime::{Runtime, Silent};
use crate::Context;
use crate::building::{self, Folder};
use crate::file_digests::by_stamp;
use crate::provisions::Unavailable;
use anyhow::{Context as _, Result, ensure};
use levada_model::Digest;
use levada_model::plan::{Step, is_image_path};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The name of the ingredient.
pub const INGREDIENT: &str = "container";
const DOCKER_SCHEME: &str = "docker://";

/// An image that is on this machine.
#[derive(Clone, Debug)]
pub struct Image {
    pub(super) runtime: Runtime,
    /// An id or a path, so that a tag which moves during a run changes nothing.
    pub(super) name: OsString,
    digest: Digest,
}

/// Looks for each runtime and image once.
#[derive(Default)]
pub struct Images {
    /// By the modules that are loaded, and whether it is for image files.
    runtimes: BTreeMap<(Vec<String>, bool), Result<Runtime, Unavailable>>,
    /// By the runtime's program and the reference.
    known: BTreeMap<(PathBuf, OsString), Option<Image>>,
}

impl Image {
    pub fn ingredient(&self) -> (String, Digest) {
        (INGREDIENT.into(), self.digest)
    }
}

impl Images {
    /// Takes `name:tag`, the same after `docker://`, another address that Apptainer pulls, or the
    /// path of an Apptainer image from the step's folder.
    ///
    /// An image that is not here is pulled, unless `context.look_only`: then the result is `None`.
    /// If no runtime is here, the error is an [`Unavailable`].
    pub fn resolve(
        &mut self,
        reference: &str,
        step: &Step,
        context: &Context,
    ) -> Result<Option<Image>> {
        let reference = reference.strip_prefix(DOCKER_SCHEME).unwrap_or(reference);
        ensure!(
            !reference.is_empty() && !reference.starts_with('-'),
            "`{reference}` is not the name of an image"
        );
        let path =
            is_image_path(reference).then(|| levada_model::paths::plain(&step.dir.join(reference)));
        let need = (step.settings.modules.clone(), path.is_some() || reference.contains("://"));
        if !self.runtimes.contains_key(&need) {
            let found = match Runtime::find(step, need.1) {
                Ok(runtime) => Ok(runtime),
                Err(error) => Err(error.downcast()?),
            };
            self.runtimes.insert(need.clone(), found);
        }
        let runtime = self.runtimes[&need].as_ref().map_err(|it| Unavailable(it.0.clone()))?;
        let key = (runtime.program.clone(), path.clone().map_or(reference.into(), Into::into));
        if !self.known.contains_key(&key) {
            let found = match path {
                Some(path) => of_path(path, context).map(Some),
                None if runtime.kind.runs_files() => in_cache(runtime, reference, context),
                None => in_runtime(runtime, reference, context),
            };
            let found = found.with_context(|| format!("cannot get the image {reference}"))?;
            let image =
                found.map(|(name, digest)| Image { runtime: runtime.clone(), name, digest });
            self.known.insert(key.clone(), image);
        }
        Ok(self.known[&key].clone())
    }
}

type Found = (OsString, Digest);

fn in_runtime(runtime: &Runtime, reference: &str, context: &Context) -> Result<Option<Found>> {
    let inspect = || runtime.ask(&["image", "inspect", "--format", "{{.Id}}", reference]);
    let id = match inspect() {
        Ok(id) => id,
        Err(error) if error.is::<Silent>() => return Err(error),
        Err(_) if context.look_only => return Ok(None),
        Err(_) => {
            pull(runtime, reference, &[reference.as_ref()])?;
            inspect()?
        }
    };
    // Docker and Podman spell the same id differently.
    let id = id.trim_start_matches("sha256:");
    Ok(Some((id.into(), Digest::of(id.as_bytes()))))
}

fn in_cache(runtime: &Runtime, reference: &str, context: &Context) -> Result<Option<Found>> {
    let scheme = if reference.contains("://") { "" } else { DOCKER_SCHEME };
    let address = format!("{scheme}{reference}");
    let folder = Folder::new(context, "image", [&address, std::env::consts::ARCH])?;
    let file = folder.path.join("image.sif");
    let is_here = folder.build_once(context, || {
        fs_err::create_dir(&folder.path)?;
        pull(runtime, reference, &[file.as_ref(), address.as_ref()])
    })?;
    is_here.then(|| of_path(file, context)).transpose()
}

fn pull(runtime: &Runtime, reference: &str, words: &[&OsStr]) -> Result<()> {
    eprintln!("pulling the image {reference}; this is done once");
    let words = [&[runtime.program.as_ref(), "pull".as_ref()], words].concat();
    building::execute(&words, &runtime.variables, Path::new("/"))
}

/// A file is known by its bytes, which are read once for each version of it.
fn of_path(path: PathBuf, context: &Context) -> Result<Found> {
    let file = fs_err::metadata(&path)?;
    if file.is_dir() {
        let digest = of_folder(&path)?;
        return Ok((path.into(), digest));
    }
    let version = Digest::of_parts([path.as_os_str().as_bytes(), &by_stamp(&file).0]);
    let note = context.cache.join(format!("digest-{version:.32}"));
    if let Some(bytes) = std::fs::read(&note).ok().and_then(|bytes| bytes.try_into().ok()) {
        return Ok((path.into(), Digest(bytes)));
    }
    let digest = levada_store::hash_file(path.clone(), |_| None)?.digest;
    if !context.look_only {
        fs_err::create_dir_all(&context.cache)?;
        fs_err::write(note, digest.0)?;
    }
    Ok((path.into(), digest))
}

/// An unpacked image is known by the names, sizes and times of its files.
fn of_folder(folder: &Path) -> Result<Digest> {
    let mut parts = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten() {
        let (file, name) = (entry.metadata()?, entry.path().strip_prefix(folder)?);
        if !file.is_dir() {
            parts.push(format!("{name:?} {} {} {}", file.len(), file.mtime(), file.mtime_nsec()));
        }
    }
    Ok(Digest::of_parts(parts))
}
