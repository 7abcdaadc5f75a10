//! `pip:` environments, each built once and kept in the cache.

use crate::Context;
use crate::building::{self, Folder};
use anyhow::{Context as _, Result};
use levada_model::Digest;
use levada_model::paths::plain;
use levada_model::plan::Step;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

const SOURCES: [&str; 9] = ["py", "pyx", "c", "cpp", "h", "hpp", "rs", "toml", "cfg"];

/// Covers the step's requirements in any order, and the files that they name.
pub fn ingredient(step: &Step) -> Result<Option<(String, Digest)>> {
    let mut parts = BTreeSet::from_iter(step.settings.pip.iter().cloned());
    let mut files = BTreeSet::new();
    find_sources(arguments(step), &step.dir, &step.dir, &mut files)?;
    for file in files {
        parts.insert(levada_store::hash_file(file, |_| None)?.digest.to_string());
    }
    Ok((!parts.is_empty()).then(|| ("pip".into(), Digest::of_parts(parts))))
}

/// Adds the wheels, lists of requirements and packages' sources that the words name.
fn find_sources<'a>(
    words: impl Iterator<Item = &'a str>,
    beside: &Path,
    dir: &Path,
    files: &mut BTreeSet<PathBuf>,
) -> Result<()> {
    let mut previous = "";
    for word in words {
        let option = std::mem::replace(&mut previous, word);
        let is_list = matches!(option, "-r" | "--requirement" | "-c" | "--constraint");
        let name = word.split('[').next().unwrap_or(word);
        let path = plain(&if is_list { beside } else { dir }.join(name));
        if path.is_file() {
            if files.insert(path.clone()) && is_list {
                let text = String::from_utf8_lossy(&fs_err::read(&path)?).into_owned();
                let lines = text.lines().filter_map(|line| line.split('#').next());
                let words = Vec::from_iter(lines.flat_map(str::split_whitespace));
                find_sources(words.into_iter(), path.parent().unwrap_or(dir), dir, files)?;
            }
        } else if name.contains(['.', '/']) && !matches!(option, "-e" | "--editable") {
            files.extend(sources_of_package(&path));
        }
    }
    Ok(())
}

/// None unless the folder holds a package. What a build or a run leaves there is passed over.
fn sources_of_package(folder: &Path) -> Vec<PathBuf> {
    if !["pyproject.toml", "setup.py"].iter().any(|name| folder.join(name).is_file()) {
        return Vec::new();
    }
    let is_made = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_output = name.starts_with('.') || matches!(&*name, "build" | "results" | "target");
        entry.depth() == 1 && (is_output || entry.path().join("pyvenv.cfg").exists())
    };
    let is_source = |path: &PathBuf| {
        path.extension().is_some_and(|own| SOURCES.iter().any(|known| own == *known))
    };
    let entries = walkdir::WalkDir::new(folder).into_iter().filter_entry(|entry| !is_made(entry));
    let paths = entries.flatten().map(walkdir::DirEntry::into_path);
    paths.filter(|path| is_source(path) && path.is_file()).collect()
}

/// An option such as `-r requirements.txt` is two words; a requirement is one, spaces and all.
fn arguments(step: &Step) -> impl Iterator<Item = &str> {
    let items = step.settings.pip.iter();
    items
        .flat_map(|item| item.splitn(if item.starts_with('-') { 2 } else { 1 }, ' ').map(str::trim))
}

/// Returns its `bin` folder; none if it is not built yet and may not be now.
pub fn environment(context: &Context, interpreter: &Path, step: &Step) -> Result<Option<PathBuf>> {
    let Some((_, requirements)) = ingredient(step)? else { return Ok(None) };
    let interpreter = fs_err::canonicalize(interpreter)?;
    let parts = [interpreter.as_os_str().as_bytes(), &requirements.0];
    let beneath = step.surroundings.ingredients.get(crate::conda::INGREDIENT);
    let folder = Folder::new(context, "pip", parts.into_iter().chain(beneath.map(|it| &it.0[..])))?;
    let is_built = folder.build_once(context, || {
        let wanted = step.settings.pip.join(", ");
        eprintln!("building a Python environment with {wanted}; this is done once");
        build(&folder.path, &interpreter, step)
            .with_context(|| format!("cannot build a Python environment with {wanted}"))
    })?;
    Ok(is_built.then(|| folder.path.join("bin")))
}

fn build(folder: &Path, interpreter: &Path, step: &Step) -> Result<()> {
    let variables = building::variables_for_pip(step);
    let mut create = vec![interpreter.as_os_str(), "-m".as_ref(), "venv".as_ref(), folder.as_ref()];
    create.extend(step.settings.conda.as_ref().map(|_| OsStr::new("--system-site-packages")));
    building::execute(&create, &variables, &step.dir)?;
    let python = folder.join("bin/python3");
    let options = ["-m", "pip", "install", "--no-input", "--disable-pip-version-check"];
    let mut install = vec![python.as_os_str()];
    install.extend(options.into_iter().chain(arguments(step)).map(OsStr::new));
    building::execute(&install, &variables, &step.dir)?;
    free_scripts(&folder.join("bin"))
}

/// Makes installed scripts find their Python on `PATH`, so that the project can be moved.
fn free_scripts(bin: &Path) -> Result<()> {
    let python = bin.join("python3").to_string_lossy().into_owned();
    for entry in fs_err::read_dir(bin)? {
        let entry = entry?;
        let text = entry.file_type()?.is_file().then(|| std::fs::read_to_string(entry.path()));
        if let Some(Ok(script)) = text
            && script.starts_with("#!")
            && script.contains(&python)
        {
            // A path that is long or has spaces is not in the first line, but run by `sh`.
            let script = script.replace(&format!("#!{python}"), "#!/usr/bin/env python3");
            fs_err::write(entry.path(), script.replace(&python, "python3"))?;
        }
    }
    Ok(())
}
