//! Runs a command line in a container, through Docker, Podman or Apptainer.
//!
//! 1. While a step is prepared, [`Images::resolve`] gives its [`Image`], whose
//!    [`ingredient`](Image::ingredient) goes into the step's identity.
//! 2. For each attempt, [`Image::container`] turns a [`Request`] into a [`Container`], and
//!    [`Container::spawn`] gives a child that is watched and killed like any other. Its standard
//!    streams and exit status are the command's.
//! 3. The child is dropped first, then the container. If this process dies, the container ends too.

mod apptainer;
mod docker;
mod image;
mod running;
mod runtime;

pub use image::{INGREDIENT, Image, Images};
pub use running::Container;

use crate::environment::Variables;
use anyhow::{Context as _, Result};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// What to run, and all that it sees of this machine.
pub struct Request<'a> {
    /// The program is looked up on the image's `PATH`.
    pub command: &'a [OsString],
    /// Whether the command is handed to the image's `ENTRYPOINT`, or takes its place.
    pub uses_entrypoint: bool,
    /// In any order. One may lie inside another.
    pub mounts: &'a [Mount],
    /// The working folder, as the command sees it.
    pub folder: &'a Path,
    /// Set on top of the image's own. They stay out of argument lists.
    pub variables: &'a Variables,
    /// This machine's network, or none.
    pub has_network: bool,
    /// Ids from [`crate::Context::gpus`].
    pub gpus: &'a [String],
}

/// A file or folder of this machine. Both paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mount {
    pub target: PathBuf,
    pub source: PathBuf,
    pub is_writable: bool,
}

/// A call of the runtime's program.
#[derive(Default)]
struct Call {
    words: Vec<OsString>,
    /// Set on top of the user's.
    variables: BTreeMap<String, OsString>,
}

impl Mount {
    pub fn read_only(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { source: source.into(), target: target.into(), is_writable: false }
    }

    pub fn writable(source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        Self { is_writable: true, ..Self::read_only(source, target) }
    }

    /// All three runtimes read it as a line of CSV.
    fn option(&self) -> Result<String> {
        let field = |name: &str, path: &Path| {
            let text = path.to_str().filter(|text| !text.contains(['\n', '\r']));
            let text = text.with_context(|| {
                format!("a container cannot mount {path:?}; its path must be one line of UTF-8")
            })?;
            anyhow::Ok(format!("\"{name}={}\"", text.replace('"', "\"\"")))
        };
        let (source, target) =
            (field("source", &self.source)?, field("destination", &self.target)?);
        let access = if self.is_writable { "" } else { ",readonly" };
        Ok(format!("--mount=type=bind,{source},{target}{access}"))
    }
}

impl Call {
    fn add<W: Into<OsString>>(&mut self, words: impl IntoIterator<Item = W>) {
        self.words.extend(words.into_iter().map(Into::into));
    }

    /// Outer ones first.
    fn mount(&mut self, mounts: &[Mount]) -> Result<()> {
        for mount in std::collections::BTreeSet::from_iter(mounts) {
            self.add([mount.option()?]);
        }
        Ok(())
    }
}
