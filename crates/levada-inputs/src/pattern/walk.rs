//! Lists the folders that a pattern can reach, each once, with no `stat` for a plain file.

use super::Match;
use super::matcher::Matcher;
use super::states::{Entry, Fit, State, with_empty_depths};
use super::syntax::{Pattern, Segment};
use anyhow::{Context, Result, anyhow};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::FileType;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What a path is, once links are followed.
pub enum Kind {
    File,
    Directory,
    Special,
    Broken(io::Error),
}

impl Kind {
    pub fn of(path: &Path, own: FileType) -> Self {
        match if own.is_symlink() { path.metadata().map(|to| to.file_type()) } else { Ok(own) } {
            Ok(target) if target.is_file() => Kind::File,
            Ok(target) if target.is_dir() => Kind::Directory,
            Ok(_) => Kind::Special,
            Err(cause) => Kind::Broken(cause),
        }
    }
}

/// That of a link itself, and `None` if nothing is there.
pub fn file_type(path: &Path) -> Result<Option<FileType>> {
    Ok(unless_absent(fs_err::symlink_metadata(path))?.map(|file| file.file_type()))
}

fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}

pub fn broken_link(path: &Path, cause: &io::Error) -> anyhow::Error {
    let target = path.read_link().unwrap_or_default();
    anyhow!(
        "{} is a broken link to {}: {cause}; repair or remove it",
        path.display(),
        target.display()
    )
}

/// The device and inode, which are the same however a folder is reached.
type FolderId = (u64, u64);

fn folder_id(path: &Path) -> io::Result<FolderId> {
    fs_err::metadata(path).map(|folder| (folder.dev(), folder.ino()))
}

pub type Each<'e> = dyn FnMut(Match) -> Result<()> + 'e;

struct Walk<'a> {
    pattern: &'a Pattern,
    /// The length of the base folder's path, with its slash.
    base_length: usize,
    /// With their names, so that only links and namesakes need a `stat`.
    excluded: Vec<(OsString, FolderId)>,
    /// The folders that `**` is within.
    ancestors: Vec<FolderId>,
    matcher: Matcher,
    each: &'a mut Each<'a>,
}

/// Gives the matches under `base`, in no order.
pub fn walk(base: &Path, pattern: &Pattern, exclude: &[PathBuf], each: &mut Each) -> Result<()> {
    if let Some(Kind::Broken(cause)) = file_type(base)?.map(|own| Kind::of(base, own)) {
        return Err(broken_link(base, &cause));
    }
    let identify = |folder: &PathBuf| {
        Some((folder.canonicalize().ok()?.file_name()?.to_owned(), folder_id(folder).ok()?))
    };
    let mut walk = Walk {
        pattern,
        base_length: base.join("").as_os_str().len(),
        excluded: exclude.iter().filter_map(identify).collect(),
        ancestors: Vec::new(),
        matcher: Matcher::default(),
        each,
    };
    if base.is_dir() {
        walk.folder(base, pattern.first_states())?;
    }
    Ok(())
}

impl<'a> Walk<'a> {
    fn folder(&mut self, folder: &Path, mut states: Vec<State<'a>>) -> Result<()> {
        let depth = self.ancestors.len();
        if states.iter().any(State::is_any_depth) {
            self.ancestors.push(folder_id(folder)?);
        }
        states = with_empty_depths(states);
        let literal = |state: &State<'a>| match state.rest {
            [Segment::Literal(name), ..] => Some(OsStr::new(name)),
            _ => None,
        };
        let named: BTreeSet<&OsStr> = states.iter().filter_map(literal).collect();
        let mut path = PathBuf::new();
        let needs_listing = states.iter().any(|state| literal(state).is_none());
        for name in &named {
            path = folder.join(name);
            if let Some(own) = file_type(&path)? {
                self.entry(&path, name, own, &mut states)?;
            }
        }
        if needs_listing {
            let failed = || format!("cannot list the folder {}", folder.display());
            for entry in folder.read_dir().with_context(failed)? {
                let entry = entry.with_context(failed)?;
                let name = entry.file_name();
                if !named.contains(&*name) {
                    folder.clone_into(&mut path);
                    path.push(&name);
                    self.entry(&path, &name, entry.file_type().with_context(failed)?, &mut states)?;
                }
            }
        }
        self.ancestors.truncate(depth);
        Ok(())
    }

    fn entry(
        &mut self,
        path: &Path,
        name: &OsStr,
        own: FileType,
        states: &mut [State<'a>],
    ) -> Result<()> {
        let may_be_folder = own.is_dir() || own.is_symlink();
        let open_to_wildcards = !may_be_folder || !self.is_excluded(path, name, own);
        let entry = Entry { name, may_be_folder, open_to_wildcards };
        let Fit { complete, mut inside, mut deeper } = entry.fit(&mut self.matcher, states)?;
        let is_named = complete.is_some() || !inside.is_empty();
        if !is_named && deeper.is_empty() {
            return Ok(());
        }
        let is_directory = match Kind::of(path, own) {
            Kind::File => false,
            Kind::Directory => true,
            Kind::Broken(cause) if is_named => return Err(broken_link(path, &cause)),
            Kind::Broken(_) | Kind::Special => return Ok(()),
        };
        if let Some(captured) = complete.filter(|_| is_directory == self.pattern.directories) {
            let name = &path.as_os_str().as_encoded_bytes()[self.base_length..];
            (self.each)(self.pattern.found(path, name, &captured)?)?;
        }
        if is_directory && !deeper.is_empty() && !self.ancestors.contains(&folder_id(path)?) {
            inside.append(&mut deeper);
        }
        if is_directory && !inside.is_empty() { self.folder(path, inside) } else { Ok(()) }
    }

    fn is_excluded(&self, path: &Path, name: &OsStr, own: FileType) -> bool {
        self.excluded.iter().any(|(excluded, _)| own.is_symlink() || excluded == name)
            && folder_id(path).is_ok_and(|id| self.excluded.iter().any(|(_, other)| *other == id))
    }
}
