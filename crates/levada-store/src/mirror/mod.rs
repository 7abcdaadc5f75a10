//! Keeping a store's folder as a cache of its backing.

mod catalogue;
mod sweep;

use crate::layout::{FORMAT_PREFIX, Layout, StoredFile};
use crate::{Backing, Condition, hashing};
use anyhow::Result;
use catalogue::Catalogue;
use levada_model::record::WriterId;
use levada_model::{Digest, PackId};
use parking_lot::Mutex;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use tempfile::NamedTempFile;

/// The backings whose format this process has checked, since a server opens its store often.
static CHECKED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

pub struct Mirror {
    pub backing: Arc<dyn Backing>,
    pub catalogue: Catalogue,
    layout: Layout,
    /// Whether each file has been downloaded; locked while it is.
    downloads: Mutex<HashMap<String, Arc<Mutex<bool>>>>,
    objects: Mutex<OwnObjects>,
    /// Locked during an upload, so that one sync waits for what another took along.
    first_unsent: Mutex<PackId>,
}

/// An object is uploaded even if the backing has one of its name: that mends a damaged one, and
/// shows a sweep that it is in use.
#[derive(Default)]
struct OwnObjects {
    all: HashSet<Digest>,
    unsent: Vec<Digest>,
}

impl Mirror {
    pub fn new(layout: Layout, backing: Arc<dyn Backing>) -> Self {
        Self {
            catalogue: Catalogue::new(backing.clone()),
            backing,
            layout,
            downloads: Mutex::default(),
            objects: Mutex::default(),
            first_unsent: Mutex::new(PackId(0)),
        }
    }

    pub fn check_format(&self) -> Result<()> {
        if !CHECKED.lock().contains(self.backing.address()) {
            self.has_format_mark()?;
            CHECKED.lock().insert(self.backing.address().to_owned());
        }
        Ok(())
    }

    fn has_format_mark(&self) -> Result<bool> {
        let marks = self.backing.list(FORMAT_PREFIX)?;
        for mark in &marks {
            Layout::refuse_newer(&mark.name, self.backing.address())?;
        }
        Ok(marks.iter().any(|mark| mark.name == Layout::format_mark()))
    }

    /// Returns the writer's first pack. A journal that was restored from a copy gives out a writer's
    /// number again, so that is the first that the backing does not have.
    pub fn begin(&self, writer: WriterId) -> Result<PackId> {
        if !self.has_format_mark()? {
            self.backing.create(&Layout::format_mark(), &[])?;
        }
        let mut first = self.first_unsent.lock();
        *first = Layout::first_pack(writer);
        for file in self.backing.list(&format!("{}-", writer.0))? {
            if let Some(StoredFile::Pack(pack)) = Layout::recognise(&file.name) {
                first.0 = first.0.max(pack.0 + 1);
            }
        }
        Ok(*first)
    }

    pub fn send_later(&self, object: Digest) {
        let mut objects = self.objects.lock();
        if objects.all.insert(object) {
            objects.unsent.push(object);
        }
    }

    pub fn is_own(&self, object: Digest) -> bool {
        self.objects.lock().all.contains(&object)
    }

    /// Uploads the new objects, and the packs before `open`, which are complete in the folder.
    pub fn send(&self, open: PackId) -> Result<()> {
        let mut first_unsent = self.first_unsent.lock();
        let objects = self.objects.lock().unsent.clone();
        let packs = (first_unsent.0..open.0).map(|pack| Layout::pack_name(PackId(pack)));
        let names = packs.chain(objects.iter().copied().map(Layout::object_name));
        let files: Vec<_> = names.map(|name| (name.clone(), self.layout.root.join(name))).collect();
        self.backing.upload(&files)?;
        self.objects.lock().unsent.drain(..objects.len());
        *first_unsent = open.max(*first_unsent);
        Ok(())
    }

    /// Makes the folder's copy one that came from the backing just now or earlier in this process.
    pub fn fetch_pack(&self, pack: PackId) -> Result<()> {
        self.fetch(&[Layout::pack_name(pack), Layout::compacted_pack_name(pack)])
    }

    pub fn fetch_object(&self, object: Digest) -> Result<()> {
        self.fetch(&[Layout::object_name(object)])
    }

    /// `names` are those that one file may have, the preferred first.
    fn fetch(&self, names: &[String]) -> Result<()> {
        let download = self.downloads.lock().entry(names[0].clone()).or_default().clone();
        let mut is_done = download.lock();
        let path = |name: &String| self.layout.root.join(name);
        if *is_done && names.iter().any(|name| path(name).exists()) {
            return Ok(());
        }
        for (at, name) in names.iter().enumerate() {
            let Some(draft) = self.download(name)? else { continue };
            let target = path(name);
            fs_err::create_dir_all(target.parent().unwrap_or(&self.layout.root))?;
            draft.persist(target)?;
            names[..at].iter().for_each(|stale| _ = std::fs::remove_file(path(stale)));
            *is_done = true;
            return Ok(());
        }
        let message = format!(
            "{}{} is missing; after `levada verify`, the next run rebuilds what it held",
            self.backing.address(),
            names[0]
        );
        Err(io::Error::new(ErrorKind::NotFound, message).into())
    }

    fn download(&self, name: &str) -> Result<Option<NamedTempFile>> {
        fs_err::create_dir_all(&self.layout.root)?;
        let draft = tempfile::Builder::new()
            .prefix(Layout::DRAFT_PREFIX)
            .permissions(std::fs::Permissions::from_mode(0o644))
            .tempfile_in(&self.layout.root)?;
        Ok(self.backing.download(name, draft.as_file())?.then_some(draft))
    }

    /// Hashes the backing's own bytes, and keeps no copy.
    pub fn examine_object(&self, object: Digest) -> Result<Condition> {
        let Some(draft) = self.download(&Layout::object_name(object))? else {
            return Ok(Condition::Missing);
        };
        let is_intact = hashing::hash(draft.as_file())?.0 == object;
        Ok(if is_intact { Condition::Intact } else { Condition::Damaged })
    }
}
