//! Tying a store to one journal, since the names of packs are unique only within that.

use crate::Store;
use crate::layout::Layout;
use anyhow::{Result, bail};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;

/// The file that holds the journal's name.
const MARK: &str = "owner";
const MARK_BYTES: u64 = 256;

impl Store {
    /// Claims an empty store for this journal, and refuses one that is another's.
    pub fn belong_to(&self, journal_name: &str) -> Result<()> {
        let mut owner = self.owner()?;
        if owner.is_none() {
            if self.is_empty()? {
                self.claim(format!("{journal_name}\n").as_bytes())?;
            }
            owner = self.owner()?;
        }
        let place = match &self.mirror {
            Some(mirror) => mirror.backing.address().to_owned(),
            None => self.layout.root.display().to_string(),
        };
        match owner {
            Some(owner) if owner == journal_name => Ok(()),
            Some(_) => bail!(
                "the store {place} belongs to another journal\n\
                 give each home a `store` of its own, or use the home that filled this one"
            ),
            None => bail!(
                "the store {place} already has files, and does not say whose they are\n\
                 choose an empty one; or, if this home made them, put `{journal_name}` \
                 into a file `{MARK}` there"
            ),
        }
    }

    pub(crate) fn owner(&self) -> Result<Option<String>> {
        let mark = match &self.mirror {
            Some(mirror) => mirror.backing.read(MARK, 0..MARK_BYTES)?,
            None => match fs_err::read(self.layout.root.join(MARK)) {
                Err(error) if error.kind() == ErrorKind::NotFound => None,
                read => Some(read?),
            },
        };
        Ok(mark.map(|mark| String::from_utf8_lossy(&mark).trim().to_owned()))
    }

    /// Of all that a run could overwrite or a sweep remove.
    pub(crate) fn is_empty(&self) -> Result<bool> {
        Ok(match &self.mirror {
            Some(mirror) => {
                mirror.backing.list("")?.iter().all(|file| Layout::recognise(&file.name).is_none())
            }
            None => self.layout.files()?.is_empty(),
        })
    }

    fn claim(&self, mark: &[u8]) -> Result<()> {
        if let Some(mirror) = &self.mirror {
            return mirror.backing.create(MARK, mark);
        }
        let root = &self.layout.root;
        fs_err::create_dir_all(root)?;
        let anyone = std::fs::Permissions::from_mode(0o666);
        let mut draft = tempfile::Builder::new().permissions(anyone).tempfile_in(root)?;
        draft.write_all(mark)?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(root.join(MARK)) {
            Err(refusal) if refusal.error.kind() != ErrorKind::AlreadyExists => Err(refusal.into()),
            _ => Ok(fs_err::File::open(root)?.sync_all()?),
        }
    }
}
