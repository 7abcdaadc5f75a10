//! `filter:` programs, as they were when the run began.

use super::contained::Contained;
use super::host::Host;
use crate::Context;
use crate::container::Image;
use crate::environment::{find_program, is_program};
use crate::project::Snapshot;
use crate::scripts::reached_from;
use anyhow::{Context as _, Result, ensure};
use levada_model::Digest;
use levada_model::paths::plain;
use levada_model::plan::Step;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub fn host(
    context: &Context,
    step: &Step,
    command: &[String],
    python_bin: Option<PathBuf>,
    image: Option<Image>,
) -> Result<Host> {
    let (name, arguments) = command.split_first().context("`filter:` names no program")?;
    let mut host = Host::new(step, Vec::new(), Vec::from_iter(python_bin));
    let folder = tempfile::Builder::new().prefix("program-").tempdir_in(&context.scratch)?.keep();

    let is_projects = match name.contains('/') {
        true => Path::new(name).is_relative(),
        false => is_program(&step.dir.join("bin").join(name)),
    };
    let is_images = image.is_some() && !is_projects;
    let mut program = if is_images { name.into() } else { locate(step, name, &host)? };
    // An installed program may look for its libraries beside itself, so it stays where it is.
    let is_own = Path::new(name).is_relative()
        && plain(&program).starts_with(&step.dir)
        && !is_in(&program, &host);

    // The script of `filter: python3 count.py` is as much its code as the program is.
    let mut files = Snapshot::of_files(step, &context.own_folders(&step.dir)?)?;
    let by_path = (is_own || (name.contains('/') && !is_images)).then(|| program.clone());
    let paths = arguments.iter().map(|argument| step.dir.join(argument)).chain(by_path);
    let reached =
        paths.filter(|path| path.is_file()).flat_map(|path| reached_from(&path, &step.dir));
    for path in BTreeSet::from_iter(reached) {
        if path == plain(&program) {
            continue;
        } else if path.starts_with(&step.dir) {
            files.add(&step.dir, &path)?;
        } else if image.is_none() {
            let digest = levada_store::hash_file(path.clone(), |_| None)?.digest;
            host.ingredients.insert(format!("file {}", path.display()), digest);
        }
    }
    let placed = host.files.insert(folder.join("files"));
    fs_err::create_dir(&placed)?;
    files.place(&mut context.store.reader(), placed)?;
    if is_own {
        // Among its siblings, which a script finds by its own path.
        let copy = placed.join(plain(&program).strip_prefix(&step.dir)?);
        fs_err::create_dir_all(copy.parent().unwrap_or(placed))?;
        super::copies::remove(&copy)?;
        fs_err::copy(std::mem::replace(&mut program, copy), &program)?;
    }
    let mut shown = vec![placed.clone()];
    if !is_images {
        let digest = levada_store::hash_file(program.clone(), |_| None)?.digest;
        host.ingredients.insert(format!("program {name}"), digest);
    }
    if image.is_some() && !is_images && !is_own {
        program = plain(&program);
        shown.push(program.clone());
    }
    host.contained = image.map(|image| Contained { image, shown });
    host.ingredients.extend(files.ingredients(""));
    host.ingredients.insert("command".into(), Digest::of_parts(command));
    host.ingredients.extend(super::pip::ingredient(step)?);
    host.command =
        [program.into()].into_iter().chain(arguments.iter().map(OsString::from)).collect();
    Ok(host)
}

fn locate(step: &Step, name: &str, host: &Host) -> Result<PathBuf> {
    if name.contains('/') {
        let path = step.dir.join(name);
        ensure!(
            path.is_file(),
            "there is no program {name} in {}; build it first",
            step.dir.display()
        );
        ensure!(is_program(&path), "{name} is not executable; try `chmod +x {name}`");
        return Ok(path);
    }
    let own = step.dir.join("bin");
    find_program(name, [&own].into_iter().chain(&host.bins).chain(&host.environment.path))
        .with_context(|| {
            format!("no program `{name}` is on PATH; for one of the project's, write `./{name}`")
        })
}

/// Whether the program lies in one of the folders of `PATH`.
fn is_in(program: &Path, host: &Host) -> bool {
    let mut folders = host.bins.iter().chain(&host.environment.path);
    folders.any(|folder| Some(folder.as_path()) == program.parent())
}
