//! `levada backup` and `restore`.
//!
//! Bytes are synced before the records that name them, and only `gc` takes any away. So the journal
//! is copied first and the store after it, while `gc` is kept waiting and runs go on.

use crate::home::Lock;
use crate::{Error, Home};
use anyhow::{Context, Result, anyhow, ensure};
use levada_journal::{Journal, Location, UpkeepTurn};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

const MANIFEST: &str = "backup.json";
const FORMAT: u32 = 1;
/// Not `journal.db`, so that nobody takes the backup for a home and changes it.
const JOURNAL: &str = "journal.sqlite";
const STORE: &str = "store";
const LOCK: &str = "backup.lock";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    /// The journal's own name.
    journal: String,
    journal_digest: String,
    /// The digest of each file.
    store: BTreeMap<String, String>,
}

#[derive(Default, Serialize)]
pub struct Copied {
    pub files: u64,
    pub bytes: u64,
}

impl Copied {
    /// Returns the file's digest.
    fn count(&mut self, file: &Path) -> Result<String> {
        let content = levada_store::hash_file(file.to_owned(), |_| None)?;
        (self.files, self.bytes) = (self.files + 1, self.bytes + content.size);
        Ok(content.digest.to_string())
    }
}

/// `folder` appears whole or not at all.
pub fn backup(home: &Home, folder: &Path) -> Result<Copied, Error> {
    let nothing = || anyhow!("there is nothing to back up: no journal is at {}", home.location());
    let journal = home.journal().and_then(|it| it.ok_or_else(nothing)).map_err(Error::Invalid)?;
    home.claim_store(&journal).and_then(|()| refuse_used(folder)).map_err(Error::Invalid)?;
    let folder = std::path::absolute(folder).map_err(|error| Error::Invalid(error.into()))?;
    // It has the users' password hashes and the servers' token.
    let draft = tempfile::Builder::new()
        .prefix(".levada-backup-")
        .permissions(PermissionsExt::from_mode(0o700))
        .tempdir_in(folder.parent().unwrap_or(&folder));
    let draft = draft.with_context(|| format!("cannot make {}", folder.display()));
    let draft = draft.map_err(Error::Invalid)?;
    let finish = || {
        let copied = save(home, &journal, draft.path())?;
        let written = fs_err::File::open(draft.path())?;
        levada_sys::sync_file_system(written.file())?;
        fs_err::rename(draft.path(), &folder)?;
        levada_sys::sync_file_system(written.file())?;
        Ok(copied)
    };
    finish().map_err(Error::Fault)
}

fn save(home: &Home, journal: &Journal, folder: &Path) -> Result<Copied> {
    let turn = journal.sweeping_turn()?;
    let _lock = keep_gc_waiting(home)?;
    Journal::save(home.location(), &folder.join(JOURNAL))?;
    let names = home.store().save(&folder.join(STORE))?;
    turn.confirm()?;

    let mut copied = Copied::default();
    let journal_digest = copied.count(&folder.join(JOURNAL))?;
    let describe = |name: String| Ok((name.clone(), copied.count(&folder.join(STORE).join(name))?));
    let store = names.into_iter().map(describe).collect::<Result<_>>()?;
    let manifest = Manifest { format: FORMAT, journal: journal.name()?, journal_digest, store };
    fs_err::write(folder.join(MANIFEST), serde_json::to_vec_pretty(&manifest)?)?;
    Ok(copied)
}

/// Waits for a `gc` that is under way. A shared journal has a turn for this.
fn keep_gc_waiting(home: &Home) -> Result<Option<fs_err::File>> {
    if home.shares_its_journal() {
        return Ok(None);
    }
    let _turn = home.upkeep_turn()?;
    let lock = fs_err::File::create(home.root().join(LOCK))?;
    lock.lock_shared()?;
    Ok(Some(lock))
}

/// The home's upkeep turn and the journal's sweeping turn, once no backup is under way. While it
/// waits it has neither, so that runs can start.
pub(super) fn turns_to_sweep(home: &Home) -> Result<(Option<Lock>, Option<UpkeepTurn>)> {
    let shared = home.shares_its_journal().then(|| home.journal()).transpose()?.flatten();
    let sweeping = shared.map(|journal| journal.sweeping_turn()).transpose()?;
    loop {
        let turn = home.upkeep_turn()?;
        let lock = std::fs::File::options().write(true).open(home.root().join(LOCK));
        if !lock.is_ok_and(|lock| matches!(lock.try_lock(), Err(std::fs::TryLockError::WouldBlock)))
        {
            return Ok((turn, sweeping));
        }
        drop(turn);
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// The home, its journal and its store must all be new. Nothing is written before the whole backup
/// has been checked.
pub fn restore(folder: &Path, home: &Home) -> Result<Copied, Error> {
    let check = || {
        refuse_used(home.root())?;
        ensure!(
            home.journal()?.is_none(),
            "{} has a journal already; give an empty database",
            home.location()
        );
        ensure!(home.store().is_unused()?, "the store is in use already; give an empty one");
        read(folder)
    };
    let (manifest, copied) = check().map_err(Error::Invalid)?;
    load(folder, &manifest, home).map(|()| copied).map_err(|error| {
        Error::Fault(error.context("the restore is incomplete; remove what it made, and try again"))
    })
}

fn read(folder: &Path) -> Result<(Manifest, Copied)> {
    let no_backup = || format!("{} is not a folder that `levada backup` made", folder.display());
    let text = fs_err::read(folder.join(MANIFEST)).with_context(no_backup)?;
    let manifest: serde_json::Value = serde_json::from_slice(&text).with_context(no_backup)?;
    ensure!(
        manifest["format"].as_u64() <= Some(FORMAT.into()),
        "a newer Levada made this backup; upgrade"
    );
    let manifest: Manifest = serde_json::from_value(manifest).with_context(no_backup)?;

    let mut copied = Copied::default();
    let stored =
        manifest.store.iter().map(|(name, digest)| (folder.join(STORE).join(name), digest));
    for (file, digest) in stored.chain([(folder.join(JOURNAL), &manifest.journal_digest)]) {
        let found = copied.count(&file).context("the backup is damaged")?;
        ensure!(found == *digest, "the backup is damaged: {} has changed", file.display());
    }
    Ok((manifest, copied))
}

/// The journal comes last, so that no half-restored home can be opened.
fn load(folder: &Path, manifest: &Manifest, home: &Home) -> Result<()> {
    let _hold = home.hold("restoring")?;
    let store = home.store();
    if home.has_store_apart() {
        store.belong_to(&manifest.journal)?;
    }
    store.load(&folder.join(STORE), &Vec::from_iter(manifest.store.keys().map(String::as_str)))?;

    let scratch = home.new_scratch()?;
    let copy = scratch.path().join(JOURNAL);
    fs_err::copy(folder.join(JOURNAL), &copy)?;
    fs_err::set_permissions(&copy, PermissionsExt::from_mode(0o600))?;
    match home.location() {
        Location::Postgres(url) => Journal::load(&copy, url),
        Location::File(file) => {
            fs_err::File::open(&copy)?.sync_all()?;
            tempfile::TempPath::try_from_path(copy)?.persist_noclobber(file)?;
            Ok(fs_err::File::open(home.root())?.sync_all()?)
        }
    }
}

fn refuse_used(folder: &Path) -> Result<()> {
    let is_empty = std::fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
    ensure!(
        is_empty || folder.symlink_metadata().is_err(),
        "{} is there already, and nothing is overwritten; name a new or empty folder",
        folder.display()
    );
    Ok(())
}
