//! The store of a worker, which holds files by their digests until they are wanted elsewhere.

use crate::Store;
use crate::layout::Layout;
use crate::passing::Passage;
use anyhow::{Context, Result, ensure};
use levada_model::{Content, Digest, Place};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

impl Store {
    /// Whatever is put into it is passing, and nothing is synced.
    pub fn in_transit(root: &Path, memory: u64) -> Result<Self> {
        fs_err::create_dir_all(root)?;
        let mut store = Self::read_only(root);
        store.passage = Some(Passage::new(root, memory));
        Ok(store)
    }

    /// Makes a passing file last until it is discarded, under [`Place::Object`].
    pub fn detain(&self, content: &Content) -> Result<()> {
        let object = self.layout.object(content.digest);
        fs_err::create_dir_all(self.layout.object_folder(content.digest))?;
        match self.file_of(content) {
            Some(file) => fs_err::hard_link(file, &object)?,
            None => fs_err::write(&object, self.reader().read(content)?)?,
        }
        fs_err::set_permissions(object, std::fs::Permissions::from_mode(0o400))?;
        self.intact.lock().insert(content.digest);
        Ok(())
    }

    pub fn discard(&self, digest: Digest) {
        self.intact.lock().remove(&digest);
        let _ = std::fs::remove_file(self.layout.object(digest));
    }

    pub(crate) fn draft_from(&self, file: &Path) -> Result<tempfile::TempPath> {
        let copy = |to: &Path| reflink_copy::reflink_or_copy(file, to);
        let draft = tempfile::Builder::new()
            .prefix(Layout::DRAFT_PREFIX)
            .rand_bytes(16)
            .make_in(&self.layout.root, copy);
        Ok(draft
            .with_context(|| format!("cannot write in {}", self.layout.root.display()))?
            .into_temp_path())
    }

    /// Copies one of this store's files into another store, durably. Only the right bytes can get a
    /// name there, so it does no harm if the worker has been replaced meanwhile.
    pub fn deposit(&self, digest: Digest, other: &Path) -> Result<()> {
        let other = Store::read_only(other);
        let (root, folder) = (&other.layout.root, other.layout.object_folder(digest));
        let source = self.layout.object(digest);
        let draft = other.draft_from(&source)?;
        let size = fs_err::metadata(&source)?.len();
        let content = Content { digest, size, executable: false, place: Place::Object };
        ensure!(self.confirm(&content).is_ok(), "the worker's copy of {digest} is damaged");
        fs_err::File::open(&draft)?.sync_data()?;
        other.install(&draft, digest, 0o444)?;
        let synced = [&other.layout.object(digest), &folder, root];
        Ok(synced.into_iter().try_for_each(|path| fs_err::File::open(path)?.sync_all())?)
    }
}
