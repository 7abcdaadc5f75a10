//! A place elsewhere that holds a store's files for good.

use anyhow::Result;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::time::SystemTime;

/// Its files have the names that they have within a store's folder, and each appears whole or not
/// at all. It waits out passing faults itself, so an `Err` is final.
pub trait Backing: Send + Sync {
    /// For messages; it ends in `/`.
    fn address(&self) -> &str;

    /// Every file whose name starts so.
    fn list(&self, start: &str) -> Result<Vec<BackedFile>>;

    fn find(&self, name: &str) -> Result<Option<BackedFile>>;

    /// As much of the range as the file has; `None` if there is no such file.
    fn read(&self, name: &str, range: Range<u64>) -> Result<Option<Vec<u8>>>;

    /// Says whether there is such a file.
    fn download(&self, name: &str, target: &File) -> Result<bool>;

    /// Each is a name, and the file that has its bytes.
    fn upload(&self, files: &[(String, PathBuf)]) -> Result<()>;

    /// Does nothing if the name is taken, even if that happens at the same moment.
    fn create(&self, name: &str, bytes: &[u8]) -> Result<()>;

    /// Spares the files that were written after `unless_newer`, and says which it deleted.
    fn delete(&self, names: &[String], unless_newer: Option<SystemTime>) -> Result<Vec<bool>>;
}

#[derive(Clone, Debug)]
pub struct BackedFile {
    pub name: String,
    pub size: u64,
    /// By the backing's own clock.
    pub written: SystemTime,
}
