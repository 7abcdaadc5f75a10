//! Taking and restoring checkpoints: what commands and filters have in common.

mod links;
mod saver;
mod segments;

pub(crate) use saver::{Saver, Terms};
pub(crate) use segments::Segments;

use anyhow::{Result, bail};
use levada_model::Content;
use levada_model::checkpoint::{Manifest, Name, Notice};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

/// Starts the log of an attempt that does not start from the beginning.
pub(crate) const RESUMED: &[u8] = b"[resumed from a checkpoint]\n";
const SEARCHED_BYTES: u64 = 1 << 20;

/// Holds a run's checkpoints for its workers. No error of its stops a run.
pub trait Keeper: Send + Sync {
    /// Quick if there is none.
    fn find(&self, name: Name) -> Result<Option<Manifest>>;
    /// Fills an empty folder with a checkpoint's files, all intact.
    fn fetch(&self, manifest: &Manifest, folder: &Path) -> Result<()>;
    /// Returns when the checkpoint is durable.
    fn save(&self, manifest: Manifest, folder: &Path) -> Result<()>;
    fn tell(&self, notice: Notice);
    fn periods(&self) -> &Periods;
}

/// What a live run has chosen and measured for one step's checkpoints.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Pace {
    /// In place of the workflow's.
    pub period: Option<Duration>,
    /// The forecast of the time to save one, once any worker in any run has.
    pub cost: Option<Duration>,
}

/// The pace of each step.
#[derive(Default)]
pub struct Periods(Mutex<BTreeMap<String, Pace>>);

impl Periods {
    pub fn set(&self, step: &str, pace: Pace) {
        self.0.lock().insert(step.to_owned(), pace);
    }

    pub fn get(&self, step: &str) -> Pace {
        self.0.lock().get(step).copied().unwrap_or_default()
    }

    pub fn all(&self) -> BTreeMap<String, Pace> {
        self.0.lock().clone()
    }

    pub fn replace(&self, all: BTreeMap<String, Pace>) {
        *self.0.lock() = all;
    }
}

/// Lays out a checkpoint in a folder. `write` gives the bytes of each file, in the manifest's order.
pub fn unpack(
    manifest: &Manifest,
    folder: &Path,
    mut write: impl FnMut(&Content, &mut File) -> Result<()>,
) -> Result<()> {
    for entry in manifest.entries().iter().filter(|entry| links::link_of(entry).is_none()) {
        let path = folder.join(&entry.path);
        let Some(content) = &entry.file else {
            fs_err::create_dir_all(path)?;
            continue;
        };
        fs_err::create_dir_all(path.parent().unwrap_or(folder))?;
        let mode = if content.executable { 0o777 } else { 0o666 };
        write(content, &mut File::options().write(true).create_new(true).mode(mode).open(path)?)?;
    }
    // Last, so that no file is written through one.
    for (path, target) in manifest.entries().iter().filter_map(links::link_of) {
        std::os::unix::fs::symlink(target, folder.join(path))?;
    }
    Ok(())
}

/// Fails if a file under the folder has any of these texts, each of which comes with what it is.
pub(crate) fn refuse_if_it_holds(folder: &Path, texts: &[(&[u8], &str)]) -> Result<()> {
    let overlap = texts.iter().map(|(text, _)| text.len()).max().unwrap_or(0);
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        if !entry.file_type().is_file() {
            continue;
        }
        let (file, mut piece) = (fs_err::File::open(entry.path())?, Vec::new());
        while (&file).take(SEARCHED_BYTES).read_to_end(&mut piece)? > 0 {
            let is_there =
                |text: &[u8]| !text.is_empty() && memchr::memmem::find(&piece, text).is_some();
            if let Some((_, what)) = texts.iter().find(|(text, _)| is_there(text)) {
                bail!("its state holds {what}");
            }
            piece.drain(..piece.len().saturating_sub(overlap));
        }
    }
    Ok(())
}
