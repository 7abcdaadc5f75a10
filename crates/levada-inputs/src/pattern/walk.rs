//! Lists the folders that a pattern can reach, each once, with no `stat` for a plain file.

use super::Match;
use super::matcher::{Captured, Matcher};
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

/// One way in which the path so far fits the pattern.
struct State<'a> {
    rest: &'a [Segment],
    captured: Captured,
}

struct Walk<'a> {
    pattern: &'a Pattern,
    /// The length of the base folder's path, with its slash.
    base_length: usize,
    /// With their names, so that only links and namesakes need a `stat`.
    excluded: Vec<(OsString, FolderId)>,
    /// The folders that `**` is within.
    ancestors: Vec<FolderId>,
    matcher: Matcher,
    matches: Vec<Match>,
}

/// The matches under `base`, in no order.
pub fn walk(base: &Path, pattern: &Pattern, exclude: &[PathBuf]) -> Result<Vec<Match>> {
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
        matches: Vec::new(),
    };
    let captured = vec![Default::default(); pattern.captures.len()];
    let states = pattern.choices.iter().map(|rest| State { rest, captured: captured.clone() });
    if base.is_dir() {
        walk.folder(base, states.collect())?;
    }
    Ok(walk.matches)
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
        let text = name.to_string_lossy();
        let may_be_folder = own.is_dir() || own.is_symlink();
        let open_to_wildcards = !may_be_folder || !self.is_excluded(path, name, own);
        let (mut complete, mut inside, mut deeper) = (None, Vec::new(), Vec::new());
        for State { rest: segments, captured } in states {
            let Some((segment, rest)) = segments.split_first() else { continue };
            let mut found = |captured: &Captured| match rest {
                [] => _ = complete.get_or_insert_with(|| captured.clone()),
                _ if may_be_folder => inside.push(State { rest, captured: captured.clone() }),
                _ => {}
            };
            match segment {
                Segment::Literal(literal) if name == OsStr::new(literal) => found(captured),
                Segment::Wild { tokens, repeats } if open_to_wildcards => {
                    self.matcher.run(tokens, *repeats, &text, captured, &mut found)?;
                }
                Segment::AnyDepth
                    if may_be_folder && open_to_wildcards && !text.starts_with('.') =>
                {
                    deeper.push(State { rest: segments, captured: captured.clone() });
                }
                _ => {}
            }
        }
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
            self.add(path, is_directory, &captured)?;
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

    fn add(&mut self, path: &Path, is_directory: bool, captured: &Captured) -> Result<()> {
        let name = &path.as_os_str().as_encoded_bytes()[self.base_length..];
        let captures: Vec<_> = (self.pattern.captures.iter().zip(captured))
            .map(|(name, text)| (name.as_str(), text.as_str()))
            .filter(|(_, text)| !text.is_empty())
            .collect();
        self.matches.push(Match::new(path, name, is_directory, &captures)?);
        Ok(())
    }
}

impl State<'_> {
    fn is_any_depth(&self) -> bool {
        matches!(self.rest, [Segment::AnyDepth, ..])
    }
}

/// Adds the states in which a `**` stands for no folder at all, and drops repeated ones.
fn with_empty_depths(states: Vec<State>) -> Vec<State> {
    let mut all: Vec<State> = Vec::with_capacity(states.len());
    for state in states {
        let skipped = std::iter::successors(Some(state), |state| {
            (state.is_any_depth())
                .then(|| State { rest: &state.rest[1..], captured: state.captured.clone() })
        });
        for state in skipped {
            if !all.iter().any(|s| std::ptr::eq(s.rest, state.rest) && s.captured == state.captured)
            {
                all.push(state);
            }
        }
    }
    all
}
