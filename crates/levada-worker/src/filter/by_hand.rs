//! A folder and a script with which a person can repeat one activation.

use super::contained::Contained;
use super::host::{Host, WORK};
use super::request::{HeldOutputs, Stager};
use super::{Job, Stop};
use crate::by_hand::{Script, isolated, quote};
use anyhow::Result;
use levada_model::Activation;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

const UNPACK: &str = include_str!("../../../../python/levada/_unpack.py");

/// The filter reads the requests that it would have been sent from a file.
pub fn stage(job: Job, activation: &Activation, folder: &Path) -> Result<Script, Stop> {
    let Job { context, step, described, host, .. } = job;
    host.furnish(folder)?;
    let mut requests = fs_err::File::create(folder.join("requests"))?;
    host.load(folder, true)?.write(&mut requests)?;
    let itself = std::slice::from_ref(activation);
    let mut stager = Stager::new(job, folder, true);
    stager.instance = described.start.as_ref().map(|_| activation);
    let calls = if described.start.is_some() { &activation.feed } else { itself };
    let parts = (described.start.iter().map(|start| (start, itself)))
        .chain(calls.chunks(1).map(|call| (&described.call, call)))
        .chain(described.finish.iter().map(|finish| (finish, itself)));
    for (takes, call) in parts {
        stager.request(takes, call, Duration::MAX, &HeldOutputs::new())?.write(&mut requests)?;
    }

    let gpus = Vec::from_iter(0..step.settings.gpus);
    let variables = host.variables(context, step.settings.cpus, &gpus, false)?;
    let lasting = |word| outliving_the_run(word, host, &context.scratch, folder);
    let command = host.command.iter().map(lasting).collect::<Result<Vec<_>>>()?;
    for entry in fs_err::read_dir(folder.join(WORK))? {
        let link = entry?.path();
        let original = fs_err::read_link(&link)?;
        fs_err::remove_file(&link)?;
        copy(&original, &link)?;
    }
    fs_err::write(folder.join("unpack.py"), UNPACK)?;
    let python = if host.python.is_null() { "python3".into() } else { command[0].clone() };
    let extension = step.extension.as_deref().unwrap_or_default();
    let unpack = [python, "-I".into(), "../unpack.py".into(), "..".into(), extension.into()];

    let quoted = |words: &[OsString]| Vec::from_iter(words.iter().map(|it| quote(it.as_bytes())));
    let (secrets, on_host) = (&step.settings.secrets, quoted(&unpack).join(&b' '));
    let (serve, unpack) = match &host.contained {
        None => {
            let words = [quoted(&command), vec![b"3< ../requests 4> ../replies".into()]].concat();
            (isolated(&variables, secrets, words), on_host)
        }
        Some(Contained { image, shown }) => {
            let shown = shown.iter().filter(|path| !path.starts_with(&context.scratch));
            let contained = Contained { image: image.clone(), shown: shown.cloned().collect() };
            let inside = |command: &[OsString]| {
                contained.with_request(command, folder, &variables, &context.gpu_ids(&gpus), |it| {
                    image.by_hand(it, secrets, folder)
                })
            };
            let serve = [&b": > ../replies\n"[..], &inside(&command)?, b" < /dev/null"].concat();
            (serve, if host.python.is_null() { on_host } else { inside(&unpack)? })
        }
    };
    let lines = [
        &b"rm -rf ../out ../outputs && mkdir ../out ../outputs || exit\n"[..],
        &serve,
        b" || exit\n",
        &unpack,
        b" < /dev/null || exit\n",
    ];
    Ok(Script { lines: lines.concat(), outputs: vec![b"../outputs/*".into()] })
}

/// Copies into the folder a program or runtime that lies in the run's scratch.
fn outliving_the_run(
    word: &OsString,
    host: &Host,
    scratch: &Path,
    folder: &Path,
) -> Result<OsString> {
    let path = Path::new(word);
    let Some(name) = path.file_name().filter(|_| path.starts_with(scratch)) else {
        return Ok(word.clone());
    };
    if let Some(among_files) = host.files.as_ref().and_then(|files| path.strip_prefix(files).ok()) {
        return Ok(folder.join(WORK).join(among_files).into());
    }
    let target = folder.join("bin").join(name);
    copy(path, &target)?;
    Ok(target.into())
}

fn copy(source: &Path, target: &Path) -> Result<()> {
    for entry in walkdir::WalkDir::new(source) {
        let entry = entry?;
        if entry.file_type().is_file() {
            let copy: PathBuf = target.iter().chain(entry.path().strip_prefix(source)?).collect();
            fs_err::create_dir_all(copy.parent().unwrap_or(target))?;
            fs_err::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
