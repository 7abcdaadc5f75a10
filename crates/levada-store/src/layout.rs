//! Where in the store's folder each thing lies.

use levada_model::{Digest, PackId};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct Layout {
    pub root: PathBuf,
}

impl Layout {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned() }
    }

    pub fn pack(&self, pack: PackId) -> PathBuf {
        self.root.join(format!("{}-{}.pack", pack.0 >> 32, pack.0 as u32))
    }

    pub fn object_folder(&self, digest: Digest) -> PathBuf {
        self.root.join(format!("{digest:.2}"))
    }

    pub fn object(&self, digest: Digest) -> PathBuf {
        self.object_folder(digest).join(digest.to_string())
    }
}
