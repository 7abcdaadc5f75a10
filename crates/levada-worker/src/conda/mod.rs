//! `conda:` environments, each built once and kept in the cache.

mod installed;

use crate::Context;
use crate::building::{self, Folder};
use crate::environment::{find_program, users_variable};
use crate::provisions::Unavailable;
use anyhow::{Context as _, Result, ensure};
use levada_model::Digest;
use levada_model::paths::plain;
use levada_model::plan::{Conda, Step};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

pub const INGREDIENT: &str = "conda";
const TOOLS: [&str; 3] = ["micromamba", "mamba", "conda"];
/// A shell that has these as functions may have the programs nowhere but in these variables.
const TOOL_VARIABLES: [&str; 2] = ["MAMBA_EXE", "CONDA_EXE"];
/// Not every version takes them as options.
const SETTINGS: [(&str, &str); 5] = [
    ("CONDA_ALWAYS_YES", "true"),
    ("MAMBA_ALWAYS_YES", "true"),
    ("CONDA_REGISTER_ENVS", "false"),
    ("MAMBA_REGISTER_ENVS", "false"),
    ("PYTHONNOUSERSITE", "1"),
];

/// The digest of what is installed, and the variables that activation sets.
type Activated = (Digest, BTreeMap<String, String>);

/// Activates each environment once for each list of modules.
#[derive(Default)]
pub struct Condas(BTreeMap<(PathBuf, Vec<String>), Activated>);

impl Condas {
    /// Adds the environment to the step's surroundings. False if it may not be built now.
    pub fn activate(&mut self, step: &mut Step, context: &Context) -> Result<bool> {
        let Some(conda) = step.settings.conda.clone() else { return Ok(true) };
        let (mut files, mut wishes) = (BTreeMap::new(), BTreeSet::new());
        match &conda {
            Conda::File(path) => read_with_lists(&step.dir, Path::new(path), &mut files)?,
            Conda::Packages(names) => wishes.extend(names.iter().cloned()),
        }
        wishes.extend(files.values().map(Digest::to_string));
        let wish = Digest::of_parts(wishes);
        step.surroundings.ingredients.extend(files);
        step.surroundings.ingredients.insert(INGREDIENT.into(), wish);

        // An environment holds its own path, so a home that has moved needs a new one.
        let cache = building::cache(context)?;
        let parts = [&wish.0, cache.as_os_str().as_bytes(), std::env::consts::ARCH.as_bytes()];
        let folder = Folder::new(context, "conda", parts)?;
        if !folder.is_ready() {
            let tool = find_tool(step)?;
            if !folder.build_once(context, || build(&tool, &folder.path, &conda, step))? {
                return Ok(false);
            }
        }
        let key = (folder.path, step.settings.modules.clone());
        if !self.0.contains_key(&key) {
            let activated = (installed::digest(&key.0)?, installed::activate(&key.0, step)?);
            self.0.insert(key.clone(), activated);
        }
        let (digest, variables) = &self.0[&key];
        step.surroundings.ingredients.insert(INGREDIENT.into(), *digest);
        step.surroundings.loaded.extend(variables.clone());
        Ok(true)
    }
}

/// The folder of the step's environment, if it has one.
pub fn prefix(step: &Step) -> Option<&Path> {
    step.settings.conda.as_ref().and(step.surroundings.loaded.get(installed::PREFIX)).map(Path::new)
}

/// Adds an ingredient for the file, and for each list of pip's requirements that it names.
fn read_with_lists(dir: &Path, path: &Path, files: &mut BTreeMap<String, Digest>) -> Result<()> {
    let text = fs_err::read_to_string(plain(&dir.join(path)))?;
    let digest = Digest::of(text.as_bytes());
    // By its bytes, since a list that names itself may do so by ever longer paths.
    if files.values().any(|known| *known == digest) {
        return Ok(());
    }
    files.insert(format!("file {}", path.display()), digest);
    for line in text.lines().filter_map(|line| line.split('#').next()) {
        let words = Vec::from_iter(line.split_whitespace().map(|it| it.trim_matches(['"', '\''])));
        for pair in words.windows(2).filter(|pair| matches!(pair[0], "-r" | "--requirement")) {
            let list = path.with_file_name(pair[1].trim_start_matches("file:"));
            if dir.join(&list).is_file() {
                read_with_lists(dir, &list, files)?;
            }
        }
    }
    Ok(())
}

fn find_tool(step: &Step) -> Result<PathBuf> {
    let path = users_variable(step, "PATH").unwrap_or_default();
    let path = Vec::from_iter(std::env::split_paths(&path));
    let on_path = TOOLS.iter().filter_map(|name| find_program(name, &path));
    let named = TOOL_VARIABLES.iter().filter_map(|name| users_variable(step, name));
    let tool = on_path.chain(named.map(PathBuf::from)).find(|tool| tool.is_file());
    let advice = "`conda:` needs micromamba, mamba or conda, and none of them is on PATH";
    Ok(std::path::absolute(tool.ok_or_else(|| Unavailable(advice.into()))?)?)
}

fn build(tool: &Path, prefix: &Path, conda: &Conda, step: &Step) -> Result<()> {
    let file;
    let (action, wanted, name): (&[&str], Vec<&OsStr>, _) = match conda {
        Conda::File(path) => {
            file = plain(&step.dir.join(path));
            let is_yaml = path.ends_with(".yml") || path.ends_with(".yaml");
            let action: &[_] = if is_yaml { &["env", "create"] } else { &["create"] };
            (action, vec!["--file".as_ref(), file.as_ref()], path.clone())
        }
        Conda::Packages(names) => {
            let is_option = names.iter().any(|name| name.starts_with('-'));
            ensure!(!is_option, "a package's name cannot start with `-`");
            let words = ["--channel", "conda-forge"].map(OsStr::new).into_iter();
            (&["create"], words.chain(names.iter().map(OsStr::new)).collect(), names.join(", "))
        }
    };
    eprintln!("building a conda environment with {name}; this is done once");
    let mut words = vec![tool.as_os_str()];
    words.extend(action.iter().chain(&["--prefix"]).map(OsStr::new));
    words.extend([prefix.as_os_str()].into_iter().chain(wanted));
    let mut variables = building::variables_for_pip(step);
    variables.extend(SETTINGS.map(|(name, value)| (name.into(), value.into())));
    building::execute(&words, &variables, &step.dir)
        .with_context(|| format!("cannot build a conda environment with {name}"))
}
