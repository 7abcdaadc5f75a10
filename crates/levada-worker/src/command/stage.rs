//! Puts an activation's inputs in its directory and its variables.

use super::kept::Kept;
use super::{Command, Copies, Delivery, Stop};
use crate::environment::Variables;
use crate::staging::{fault_of_workflow, place_of};
use levada_model::plan::{Binding, Collected};
use levada_model::{Activation, Arg, Collection, Content, Document};
use levada_store::Reader;
use rustc_hash::FxHashSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub const INPUTS: &str = "in";

#[derive(Default)]
pub struct Staged<'a> {
    /// All that we put there.
    pub paths: FxHashSet<PathBuf>,
    /// What comes as standard input, by its binding's name.
    pub fed: Vec<(&'a str, &'a Content)>,
    /// The standard input of the whole command.
    pub stdin: Option<File>,
}

struct Stager<'a, 'r> {
    reader: &'a mut Reader<'r>,
    copies: &'a mut Copies,
    root: &'a Path,
    paths: FxHashSet<PathBuf>,
    /// Those made so far, relative to the root.
    folders: FxHashSet<PathBuf>,
    /// The members that a kept folder has already, relative to the root.
    present: FxHashSet<String>,
    /// If not, no output can be mistaken for one of those.
    collects_files: bool,
}

impl Command {
    /// Folders that staging this activation is sure to make.
    pub(super) fn input_folders(&self, activation: &Activation, root: &Path) -> Vec<PathBuf> {
        let bindings = self.step.bindings.iter().zip(&activation.args).zip(&self.deliveries);
        let staged = bindings.filter(|((binding, arg), delivery)| {
            matches!(delivery, Delivery::Files | Delivery::FileAndStandardInput)
                && binding.placed_as.is_none()
                && matches!(arg, Arg::Document(document) if !document.is_value)
        });
        staged.map(|((binding, _), _)| root.join(INPUTS).join(&binding.name)).collect()
    }

    pub(super) fn stage<'a>(
        &'a self,
        activation: &'a Activation,
        (deliveries, kept): (&[Delivery], &[Kept]),
        (reader, copies): (&mut Reader, &mut Copies),
        root: &Path,
        variables: &mut Variables,
    ) -> Result<Staged<'a>, Stop> {
        self.environment.set_meta(&activation.meta, variables)?;
        if self.sees_key {
            variables.set("key", activation.key.as_str())?;
        }
        let mut present = FxHashSet::default();
        for kept in kept {
            let others = std::mem::replace(&mut present, kept.take(root)?);
            present.extend(others);
        }
        self.files.place(reader, root)?;
        let paths = self.files.paths().map(|path| root.join(path)).collect();
        let collects_files = self.out.iter().any(|part| part.what != Collected::Stdout);
        let folders = FxHashSet::default();
        let mut stager = Stager { reader, copies, root, paths, folders, present, collects_files };
        let (mut fed, mut stdin) = (Vec::new(), None);
        for ((binding, arg), delivery) in
            self.step.bindings.iter().zip(&activation.args).zip(deliveries)
        {
            let name = binding.name.as_str();
            match (arg, delivery) {
                (_, Delivery::Withheld) => variables.unset(name),
                (Arg::Missing, _) => variables.set(name, "")?,
                (Arg::Document(document), _) if document.is_value => {
                    if binding.placed_as.is_some() {
                        stager.document(binding, document)?;
                    }
                    variables.set(name, stager.reader.read(&document.content)?)?;
                }
                (Arg::Document(document), Delivery::StandardInput) => {
                    variables.unset(name);
                    fed.push((name, &document.content));
                }
                (Arg::Document(document), _) => {
                    let path = stager.document(binding, document)?;
                    if *delivery == Delivery::FileAndStandardInput
                        && !document.content.is_directory()
                    {
                        stdin = Some(fs_err::File::open(root.join(&path))?.into());
                    }
                    variables.set(name, path)?;
                }
                (Arg::Collection(collection), _) => {
                    variables.set(name, stager.collection(binding, collection)?)?;
                }
            }
        }
        Ok(Staged { paths: stager.paths, fed, stdin })
    }
}

impl Stager<'_, '_> {
    /// Returns its relative path.
    fn document(&mut self, binding: &Binding, document: &Document) -> Result<String, Stop> {
        let path = place_of(binding, &format!("{INPUTS}/"), &document.key, &document.extension);
        // Or a program would take it for an option.
        let path = if path.starts_with('-') { format!("./{path}") } else { path };
        if binding.placed_as.is_none() && self.present.remove(&path) {
            self.paths.extend(self.collects_files.then(|| self.root.join(&path)));
        } else {
            self.file(&path, &document.content)?;
        }
        Ok(path)
    }

    /// Returns the relative path of its folder, beside which lies the list of its members.
    fn collection(&mut self, binding: &Binding, collection: &Collection) -> Result<String, Stop> {
        let own = format!("{INPUTS}/{}", binding.name);
        let mut folder = match &binding.placed_as {
            None => own.clone(),
            Some(template) => {
                let fixed = template.split('{').next().unwrap_or_default();
                fixed.rsplit_once('/').map_or(".", |(folder, _)| folder).to_owned()
            }
        };
        self.folder(Path::new(&folder)).map_err(|error| blame(&folder, error.into()))?;
        let mut list = String::new();
        for member in collection.members.iter() {
            list.extend([&self.document(binding, &member)?, "\n"]);
        }
        // Collections that share a folder each need a name for it, to have a list each.
        if self.paths.contains(&self.root.join(format!("{folder}.list"))) {
            self.folder(Path::new(INPUTS))?;
            fs_err::os::unix::fs::symlink(Path::new("..").join(folder), self.root.join(&own))?;
            folder = own;
        }
        self.file(&format!("{folder}.list"), &Content::inline(list.as_bytes()))?;
        Ok(folder)
    }

    fn file(&mut self, path: &str, content: &Content) -> Result<(), Stop> {
        let target = self.root.join(path);
        (self.folder(Path::new(path).parent().unwrap_or(Path::new(""))).map_err(Into::into))
            .and_then(|()| self.copies.make(self.reader, content, &target))
            .map_err(|error| blame(path, error))?;
        self.paths.insert(target);
        Ok(())
    }

    fn folder(&mut self, folder: &Path) -> io::Result<()> {
        if let (Some(parent), false) = (folder.parent(), self.folders.contains(folder)) {
            self.folder(parent)?;
            fs_err::create_dir_all(self.root.join(folder))?;
            self.folders.insert(folder.to_owned());
        }
        Ok(())
    }
}

fn blame(path: &str, error: anyhow::Error) -> Stop {
    fault_of_workflow(path, &error).map_or(Stop::Fatal(error), Stop::Failed)
}
