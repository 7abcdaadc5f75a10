//! `pip:` environments, each built once and kept in the cache.

use super::scripts::plain;
use crate::Context;
use crate::environment::c_path;
use anyhow::{Context as _, Result, bail};
use levada_model::Digest;
use levada_model::plan::Step;
use levada_sys::{Child, Launch, Status};
use std::collections::BTreeSet;
use std::ffi::{CString, OsStr};
use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Written last, so an environment without it was cut short.
const READY: &str = "levada-ready";
/// How many of pip's last lines an error quotes.
const QUOTED_LINES: usize = 30;
/// These would let pip take a package for installed, or put it elsewhere.
const WITHHELD: [&str; 5] = ["PYTHONPATH", "PYTHONHOME", "PIP_USER", "PIP_TARGET", "PIP_PREFIX"];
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
    let name = Digest::of_parts([interpreter.as_os_str().as_bytes(), &requirements.0]);
    let folder = std::path::absolute(&context.cache)?.join(format!("pip-{name:.16}"));
    if !folder.join(READY).exists() {
        if context.look_only {
            return Ok(None);
        }
        fs_err::create_dir_all(&context.cache)?;
        let lock = fs_err::File::create(folder.with_extension("lock"))?;
        lock.file().lock()?;
        if !folder.join(READY).exists() {
            let wanted = step.settings.pip.join(", ");
            eprintln!("building a Python environment with {wanted}; this is done once");
            build(&folder, &interpreter, step)
                .with_context(|| format!("cannot build a Python environment with {wanted}"))?;
        }
    }
    Ok(Some(folder.join("bin")))
}

fn build(folder: &Path, interpreter: &Path, step: &Step) -> Result<()> {
    let create = ["-m", "venv", "--clear"].map(OsStr::new).into_iter().chain([folder.as_os_str()]);
    execute(interpreter, create, step)?;
    let python = folder.join("bin/python3");
    let install = ["-m", "pip", "install", "--no-input", "--disable-pip-version-check"];
    execute(&python, install.into_iter().chain(arguments(step)).map(OsStr::new), step)?;
    free_scripts(&folder.join("bin"))?;
    levada_sys::sync_file_system(&File::open(folder)?)?;
    Ok(fs_err::write(folder.join(READY), step.settings.pip.join("\n"))?)
}

/// Runs a program that cannot outlive us. If it fails, the error has the end of its output.
fn execute<'a>(program: &'a Path, args: impl Iterator<Item = &'a OsStr>, step: &Step) -> Result<()> {
    let args = [program.as_os_str()].into_iter().chain(args).map(|arg| c_path(Path::new(arg)));
    let args = args.collect::<Result<Vec<_>, _>>()?;
    let loaded = step.surroundings.loaded.iter().map(|(name, value)| (name.into(), value.into()));
    let variables = std::collections::BTreeMap::from_iter(std::env::vars_os().chain(loaded))
        .into_iter()
        .filter(|(name, _)| !WITHHELD.iter().any(|withheld| name == withheld))
        .map(|(name, value)| CString::new([name.as_bytes(), b"=", value.as_bytes()].concat()))
        .collect::<Result<Vec<_>, _>>()?;
    let (null, mut output) = (File::open("/dev/null")?, levada_sys::memory_file()?);
    let child = Child::spawn(&Launch {
        program: &args[0],
        args: &Vec::from_iter(args.iter().map(CString::as_c_str)),
        env: &Vec::from_iter(variables.iter().map(CString::as_c_str)),
        dir: &c_path(&step.dir)?,
        descriptors: &[null.as_fd(), output.as_fd(), output.as_fd()],
    })?;
    if child.wait()?.status == Status::Exited(0) {
        return Ok(());
    }
    let mut text = Vec::new();
    output.rewind()?;
    output.read_to_end(&mut text)?;
    let text = String::from_utf8_lossy(&text);
    let lines = Vec::from_iter(text.lines());
    bail!("{}", lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n"))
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
