//! Turns what a command left behind into documents.

use super::stage::INPUTS;
use super::{Command, Stop};
use crate::Context;
use anyhow::{Result, ensure};
use levada_model::plan::{Collect, Collected, Sheet};
use levada_model::record::{Output, Outputs};
use levada_model::{Content, Meta, Place, TreeEntry, split_extension};
use rustc_hash::{FxHashMap, FxHashSet};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

pub const META_FILE: &str = ".meta.json";
const MAX_META_BYTES: u64 = 1 << 20;
/// A message lists so many of the files that were written instead.
const SHOWN_NAMES: usize = 8;

/// Finds all outputs before it stores any, since storing moves files that links may lead to.
struct Collector<'a> {
    context: &'a Context,
    /// Free of links.
    root: &'a Path,
    inputs: &'a FxHashSet<PathBuf>,
    /// An output that has a path has only the shape of its content so far.
    found: Vec<(Output, Option<PathBuf>)>,
    files: FxHashMap<PathBuf, Origin>,
}

struct Origin {
    real_path: PathBuf,
    /// Outside the command's directory, or with a name that may be.
    is_shared: bool,
}

impl Command {
    pub(super) fn collect(
        &self,
        context: &Context,
        root: &Path,
        inputs: &FxHashSet<PathBuf>,
        stdout: Option<Content>,
    ) -> Result<Outputs, Stop> {
        let mut collector =
            Collector { context, root, inputs, found: Vec::new(), files: FxHashMap::default() };
        let added = read_meta(&root.join(META_FILE)).map_err(|error| {
            Stop::invalid(format!("{META_FILE} must hold one JSON object: {error}"))
        })?;
        for part in &self.out {
            let first = collector.found.len();
            match &part.what {
                Collected::Stdout => {
                    let output = stdout.clone().map(|content| (Output::new(".txt", content), None));
                    collector.found.extend(output);
                }
                Collected::Path(path) => collector.path(part, path)?,
                Collected::Matches(pattern) => collector.matches(part, pattern)?,
                Collected::Rows { path, sheet } => collector.rows(part, path, sheet)?,
            }
            for (output, _) in &mut collector.found[first..] {
                output.port = part.port.as_str().into();
                output.own_meta = added.with(&output.own_meta);
                if let Some(extension) = &self.step.extension {
                    output.extension = extension.into();
                }
            }
        }
        Ok(collector.store()?)
    }
}

fn read_meta(path: &Path) -> Result<Meta> {
    let Ok(file) = std::fs::metadata(path) else { return Ok(Meta::default()) };
    ensure!(file.is_file(), "it is not a file");
    ensure!(file.len() <= MAX_META_BYTES, "it is over the limit of 1 MiB");
    Ok(levada_inputs::exact_json(&std::fs::read(path)?)?)
}

impl Collector<'_> {
    fn path(&mut self, part: &Collect, name: &str) -> Result<(), Stop> {
        let Some(path) = self.written(part, name)? else { return Ok(()) };
        let is_directory = path.is_dir();
        if name.ends_with('/') && !is_directory {
            return Err(Stop::invalid(format!("`out:` names {name}, which is not a directory")));
        }
        let extension = if is_directory { "" } else { split_extension(name).1 };
        let shape = self.shape(&path, is_directory)?;
        self.found.push((Output::new(extension, shape), Some(path)));
        Ok(())
    }

    fn matches(&mut self, part: &Collect, pattern: &str) -> Result<(), Stop> {
        let found = levada_inputs::find_all(self.root, pattern, &[self.root.join(INPUTS)]);
        let mut found = found.map_err(|error| self.refusal(error))?;
        found.retain(|found| !self.is_ours(&found.path));
        let found = levada_inputs::with_distinct_keys(pattern, found);
        let found = found.map_err(|error| self.refusal(error))?;
        if found.is_empty() && !part.optional {
            return Err(self.absent(format!("`out:` has {pattern}, which matches nothing new")));
        }
        for found in found {
            let output = Output::new(found.extension, self.shape(&found.path, found.is_directory)?);
            let output = Output { own_key: found.key, own_meta: found.meta, ..output };
            self.found.push((output, Some(found.path)));
        }
        Ok(())
    }

    fn rows(&mut self, part: &Collect, name: &str, sheet: &Sheet) -> Result<(), Stop> {
        let Some(path) = self.written(part, name)? else { return Ok(()) };
        self.origin(&path).map_err(|error| self.refusal(error))?;
        let rows = levada_inputs::read_rows(&path, sheet, &[]).and_then(Iterator::collect);
        let rows: Vec<levada_inputs::Row> = rows.map_err(|error| self.refusal(error))?;
        let (mut buffer, mut ranges) = (Vec::new(), Vec::new());
        for row in &rows {
            ranges.push(buffer.len()..buffer.len() + row.json.len());
            buffer.extend_from_slice(&row.json);
        }
        for (row, content) in rows.into_iter().zip(self.context.store.put_many(buffer, &ranges)?) {
            let output = Output::new(".json", content);
            self.found.push((Output { own_key: row.key, own_meta: row.meta, ..output }, None));
        }
        Ok(())
    }

    /// The path of an output that is named literally; `None` if it is optional and missing.
    fn written(&self, part: &Collect, name: &str) -> Result<Option<PathBuf>, Stop> {
        let path: PathBuf = self.root.join(name).components().collect();
        if self.is_input(&path) {
            return Err(Stop::invalid(format!(
                "`out:` names {name}, which is one of the step's inputs; \
                 write the result under another name"
            )));
        }
        match std::fs::symlink_metadata(&path) {
            Ok(_) => Ok(Some(path)),
            Err(_) if part.optional => Ok(None),
            Err(_) => Err(self.absent(format!("`out:` names {name}, which was not written"))),
        }
    }

    fn is_input(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.inputs.contains(path))
    }

    fn is_ours(&self, path: &Path) -> bool {
        self.is_input(path) || path.strip_prefix(self.root).is_ok_and(|name| name == META_FILE)
    }

    /// Notes the files of an output, and returns its content with nothing in them.
    fn shape(&mut self, path: &Path, is_directory: bool) -> Result<Content, Stop> {
        let mut note = |path: &Path| {
            let origin = self.origin(path)?;
            self.files.insert(path.to_owned(), origin);
            Ok(Content::inline(&[]))
        };
        let shape = if is_directory { levada_store::walk_tree(path, note) } else { note(path) };
        shape.map_err(|error| self.refusal(error))
    }

    fn origin(&self, path: &Path) -> Result<Origin> {
        let name = path.display();
        let real_path = std::fs::canonicalize(path).map_err(|error| match error.kind() {
            ErrorKind::NotFound => anyhow::anyhow!("{name} is a link that leads nowhere"),
            _ => anyhow::anyhow!("{name}: {error}"),
        })?;
        let file = fs_err::metadata(&real_path)?;
        ensure!(file.is_file(), "{name} is not a regular file");
        if file.mode() & 0o004 == 0 {
            fs_err::File::open(&real_path)?;
        }
        let is_shared = file.nlink() > 1 || !real_path.starts_with(self.root);
        Ok(Origin { real_path, is_shared })
    }

    fn store(mut self) -> Result<Outputs> {
        let Context { store, scratch, .. } = self.context;
        let mut stored: FxHashMap<&Path, Content> = FxHashMap::default();
        let found = std::mem::take(&mut self.found);
        let mut content_of = |path: &Path| -> Result<Content> {
            let Origin { real_path, is_shared } = &self.files[path];
            let content = match stored.get(real_path.as_path()) {
                Some(content) => return Ok(content.clone()),
                None if *is_shared => store.copy_in(real_path, scratch)?,
                None => store.adopt(real_path)?,
            };
            stored.insert(real_path, content.clone());
            Ok(content)
        };
        let mut outputs = Outputs::new();
        for (mut output, path) in found {
            match (path, &output.content.place) {
                (None, _) => {}
                (Some(folder), Place::Tree(shape)) => {
                    let mut entries = Vec::new();
                    for TreeEntry { path: name, file } in shape.iter() {
                        let path = folder.join(name);
                        if !self.is_ours(&path) {
                            let file = file.as_ref().map(|_| content_of(&path)).transpose()?;
                            entries.push(TreeEntry { path: name.clone(), file });
                        }
                    }
                    output.content = Content::tree(entries);
                }
                (Some(path), _) => output.content = content_of(&path)?,
            }
            outputs.push(output);
        }
        Ok(outputs)
    }

    /// With paths as the command knew them.
    fn refusal(&self, error: anyhow::Error) -> Stop {
        let reason = format!("{error:#}").replace(&format!("{}/", self.root.display()), "");
        Stop::invalid(format!("cannot collect `out:`: {reason}"))
    }

    fn absent(&self, message: String) -> Stop {
        let entries = std::fs::read_dir(self.root).into_iter().flatten().flatten();
        let written =
            entries.filter(|entry| entry.file_name() != INPUTS && !self.is_ours(&entry.path()));
        let mut names: Vec<_> =
            written.map(|entry| entry.file_name().display().to_string()).collect();
        names.sort();
        if names.len() > SHOWN_NAMES {
            names.splice(SHOWN_NAMES.., ["...".into()]);
        }
        Stop::invalid(match &names[..] {
            [] => message,
            _ => format!("{message}; the directory has {}", names.join(", ")),
        })
    }
}
