//! `filter:` programs, as they were when the run began.

use super::host::Host;
use crate::Context;
use crate::environment::{find_program, is_program};
use crate::project::Snapshot;
use anyhow::{Context as _, Result, ensure};
use levada_model::Digest;
use levada_model::plan::Step;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

pub fn host(
    context: &Context,
    step: &Step,
    command: &[String],
    python_bin: Option<PathBuf>,
) -> Result<Host> {
    let (name, arguments) = command.split_first().context("`filter:` names no program")?;
    let mut host = Host::new(step, Vec::new(), Vec::from_iter(python_bin));
    let folder = tempfile::Builder::new().prefix("program-").tempdir_in(&context.scratch)?.keep();

    // The script of `filter: python3 count.py` is as much its code as the program is.
    let mut files = Snapshot::of_files(step)?;
    for argument in arguments.iter().map(Path::new) {
        let stays_inside = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if argument.components().all(stays_inside) && step.dir.join(argument).is_file() {
            files.add(&step.dir, &step.dir.join(argument))?;
        }
    }
    let placed = host.files.insert(folder.join("files"));
    fs_err::create_dir(&placed)?;
    files.place(&mut context.store.reader(), placed)?;

    let mut program = locate(step, name, &host)?;
    // An installed program may look for its libraries beside itself, so it stays where it is.
    if Path::new(name).is_relative() && program.starts_with(&step.dir) && !is_in(&program, &host) {
        let copy = folder.join("bin").join(program.file_name().unwrap_or_default());
        fs_err::create_dir(folder.join("bin"))?;
        fs_err::copy(std::mem::replace(&mut program, copy), &program)?;
    }
    let digest = levada_store::hash_file(program.clone(), |_| None)?.digest;
    host.ingredients.extend(files.ingredients(""));
    host.ingredients.insert(format!("program {name}"), digest);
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
