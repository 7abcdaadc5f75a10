//! Whether the store has a document, and getting its file into the folder.

use crate::pack::{self, Stretches};
use crate::passing::Passing;
use crate::{Store, hashing, source};
use anyhow::Result;
use levada_model::{Content, Digest, PackId, Place};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

impl Store {
    /// Whether bytes that an earlier run stored are still there. With a backing, a copy in the
    /// folder does not count.
    pub fn has(&self, content: &Content) -> bool {
        let size = |path: PathBuf| std::fs::metadata(path).map_or(0, |file| file.len());
        match (&content.place, &self.mirror) {
            (Place::Inline(_) | Place::Source { .. } | Place::Passing { .. }, _) => true,
            (Place::Dropped(_) | Place::Lost, _) => false,
            (Place::Tree(_), _) => content.files().all(|file| self.has(file)),
            (Place::Object, None) => size(self.layout.object(content.digest)) == content.size,
            (Place::Object, Some(mirror)) => {
                mirror.is_own(content.digest)
                    || mirror.catalogue.has_object(content.digest, content.size)
            }
            (Place::Packed { pack, offset }, Some(mirror)) => {
                self.is_own(*pack) || mirror.catalogue.has_stretch(*pack, *offset, content.size)
            }
            (Place::Packed { pack, offset }, None) => {
                let has = |stretches: &Stretches| stretches.has(*offset, content.size);
                let known =
                    self.packs.lock().get(pack).is_some_and(|(_, stretches)| has(stretches));
                known || self.open_pack(*pack).is_ok_and(|(_, stretches)| has(&stretches))
            }
        }
    }

    /// The file that holds exactly these bytes, if there is one. It is the store's or the user's:
    /// a step must never be able to write to it. Call [`Store::confirm`] after using it.
    pub fn file_of(&self, content: &Content) -> Option<PathBuf> {
        match &content.place {
            Place::Object => self.obtain(content.digest).ok(),
            Place::Passing { hold, .. } => hold.get::<Passing>()?.file_of_size(content.size),
            Place::Source { file, .. } if file.stamp.size == content.size => {
                Some(file.path.clone())
            }
            _ => None,
        }
    }

    /// Fails if the file behind [`Store::file_of`] no longer holds what was hashed.
    pub fn confirm(&self, content: &Content) -> Result<()> {
        match &content.place {
            Place::Source { file, .. } => source::confirm(file, content.digest),
            Place::Object => {
                let path = self.obtain(content.digest)?;
                if self.is_intact(content.digest) { Ok(()) } else { Err(self.damaged(&path)) }
            }
            _ => Ok(()),
        }
    }

    /// The pack and offset at which a document that this run made can be read, once it is written.
    /// The file is the store's, as with [`Store::file_of`].
    pub fn stretch_of(&self, content: &Content) -> Option<(PathBuf, u64)> {
        let &Place::Packed { pack, offset } = &content.place else { return None };
        let is_written = self.tier.as_ref()?.batch_at((pack, offset)).is_none();
        (is_written && self.is_own(pack) && self.mirror.is_none())
            .then(|| (self.layout.pack(pack), offset))
    }

    pub(crate) fn is_own(&self, pack: PackId) -> bool {
        let first = self.tier.as_ref().map(|tier| tier.first_pack);
        first.is_some_and(|first| pack >= first && pack.0 >> 32 == first.0 >> 32)
    }

    /// Downloads an object of which the folder has no good copy.
    pub(crate) fn obtain(&self, object: Digest) -> Result<PathBuf> {
        let path = self.layout.object(object);
        if let Some(mirror) = &self.mirror
            && !(path.exists() && self.is_intact(object))
        {
            self.intact.lock().remove(&object);
            mirror.fetch_object(object)?;
        }
        Ok(path)
    }

    pub(crate) fn open_pack(&self, pack: PackId) -> Result<(fs_err::File, Stretches)> {
        let open = || pack::open(&self.layout, &self.packs, pack);
        match (open(), &self.mirror) {
            (Err(_), Some(mirror)) => mirror.fetch_pack(pack).and_then(|()| open()),
            (opened, _) => opened,
        }
    }

    pub(crate) fn is_intact(&self, object: Digest) -> bool {
        let hash = || hashing::hash(&std::fs::File::open(self.layout.object(object))?);
        let known = self.intact.lock().contains(&object);
        let is_intact = known || hash().is_ok_and(|(found, _)| found == object);
        if is_intact {
            self.intact.lock().insert(object);
        }
        is_intact
    }

    pub(crate) fn damaged(&self, file: &Path) -> anyhow::Error {
        let place = match (&self.mirror, file.strip_prefix(&self.layout.root)) {
            (Some(mirror), Ok(name)) => format!("{}{}", mirror.backing.address(), name.display()),
            _ => file.display().to_string(),
        };
        anyhow::anyhow!(
            "{place} is damaged; after `levada verify`, the next run rebuilds what it held"
        )
    }
}

pub fn io_kind(error: &anyhow::Error) -> Option<ErrorKind> {
    error.downcast_ref::<std::io::Error>().map(std::io::Error::kind)
}
