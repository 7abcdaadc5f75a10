//! `levada tasks open`: a task's documents in the user's own program.

use super::{Office, report, sort_fields, tell};
use crate::args::OpenArgs;
use crate::exit::invalid;
use crate::{output, text};
use anyhow::{Context, Result, bail, ensure};
use levada_inspect::task::TaskView;
use levada_journal::tasks::TaskState;
use levada_model::question::{Fields, Form, Kind};
use levada_model::{Digest, split_extension};
use std::collections::BTreeMap;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::Command;

const OPENERS: [&str; 3] = ["LEVADA_OPENER", "VISUAL", "EDITOR"];

/// A file or directory in the folder, with the binding that it came from.
struct Fetched {
    name: String,
    path: PathBuf,
    digests: BTreeMap<PathBuf, Digest>,
}

pub fn open(office: &dyn Office, args: &OpenArgs) -> Result<()> {
    let task = office.task(args.task)?;
    if let Some(folder) = &args.into {
        fs_err::create_dir_all(folder)?;
        let in_use = format!("{} is not empty; name a new folder", text::path(folder));
        ensure!(fs_err::read_dir(folder)?.next().is_none(), invalid(in_use));
        let fetched = fetch(office, &task, folder)?;
        let paths = fetched.iter().map(|it| format!("{}\n", text::path(&it.path)));
        return output::print(&String::from_iter(paths));
    }
    if task.state != TaskState::Open || task.role.is_none() {
        bail!(invalid(format!("{}: {}", report::title(&task), task.standing)));
    }
    let (mut fields, mut files) = sort_fields(&task, &args.fields)?;
    // A mistake on the command line should show before the work, not after it.
    check_given(&task.form, &fields).map_err(invalid)?;
    let folder = tempfile::Builder::new().prefix(&format!("levada-task-{}-", task.id)).tempdir()?;
    let fetched = fetch(office, &task, folder.path())?;
    output::tell(&report::whole(&task));

    let handed_back = launch(args, &fetched).and_then(|()| {
        let edited = edits(&fetched, folder.path())?;
        let open_fields = task.form.files().filter(|it| files.iter().all(|file| file.0 != it.name));
        let open_fields: Vec<_> = open_fields.map(|field| field.name.as_str()).collect();
        files.extend(match_files(&open_fields, edited)?);
        if task.form.files().next().is_some() && files.is_empty() && fields.is_empty() {
            ensure!(std::io::stdin().is_terminal(), invalid("no file was changed"));
        }
        ask_for_rest(&task.form, &mut fields)?;
        office.answer(task.id, &fields, &files)
    });
    match handed_back {
        Ok(task) => tell(&task),
        Err(error) if edits(&fetched, folder.path()).is_ok_and(|edits| edits.is_empty()) => {
            return Err(error);
        }
        Err(error) => {
            let (folder, command) = (text::path(&folder.keep()), report::answer_command(&task));
            output::tell(&format!("Your files stay in {folder}. To answer: {command}\n"));
            return Err(error);
        }
    }
    Ok(())
}

fn check_given(form: &Form, fields: &Fields) -> Result<Fields, String> {
    let mut lenient = form.clone();
    lenient.0.iter_mut().for_each(|field| field.required = false);
    lenient.fill(fields)
}

/// Each lies at `<binding>/<key><extension>`.
fn fetch(office: &dyn Office, task: &TaskView, folder: &Path) -> Result<Vec<Fetched>> {
    let fetch = |(position, shown): (usize, &levada_inspect::task::Shown)| {
        let key = levada_model::Key::new(&shown.name).join(&shown.key);
        let path = folder.join(key.to_path(&shown.name, &shown.extension));
        fs_err::create_dir_all(path.parent().unwrap_or(folder))?;
        office.fetch(task.id, position, &path)?;
        Ok(Fetched { name: shown.name.clone(), digests: digests(&path)?, path })
    };
    task.documents.iter().enumerate().map(fetch).collect()
}

/// Of a file, or of each file under a directory.
fn digests(path: &Path) -> Result<BTreeMap<PathBuf, Digest>> {
    let mut digests = BTreeMap::new();
    for entry in walkdir::WalkDir::new(path) {
        let path = entry?.into_path();
        if path.is_file() {
            digests.insert(path.clone(), levada_store::hash_file(path, |_| None)?.digest);
        }
    }
    Ok(digests)
}

fn launch(args: &OpenArgs, fetched: &[Fetched]) -> Result<()> {
    if fetched.is_empty() {
        return Ok(());
    }
    let chosen =
        OPENERS.iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()));
    let chosen = args.with.clone().or(chosen);
    let script = match &chosen {
        Some(program) => format!("{program} \"$@\""),
        None => "for file; do xdg-open \"$file\" || exit; done".into(),
    };
    let mut command = Command::new("sh");
    command.args(["-c", &script, "sh"]).args(fetched.iter().map(|file| &file.path));
    let status = command.status().context("cannot start a shell")?;
    let program = chosen.as_deref().unwrap_or("xdg-open");
    ensure!(status.success(), "`{program}` ended with {status}; --with names another program");
    // It returns while the program that it started is still open.
    if chosen.is_none() && std::io::stdin().is_terminal() {
        prompt("Press Enter when you have saved your work. ")?;
    }
    Ok(())
}

/// The files that were changed or added, each with the name of its binding or else its own.
fn edits(fetched: &[Fetched], folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    let mut edits = Vec::new();
    for (path, digest) in digests(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let is_editors_own = name.starts_with(['.', '#']) || name.ends_with('~');
        let source = fetched.iter().find(|file| path.starts_with(&file.path));
        match source.and_then(|source| Some((source, source.digests.get(&path)?))) {
            Some((_, before)) if *before == digest => {}
            Some((source, _)) => edits.push((source.name.clone(), path)),
            None if is_editors_own => {}
            None => edits.push((split_extension(&name).0.to_owned(), path)),
        }
    }
    Ok(edits)
}

/// An edit goes to the field of its name, or else to the only field, if it is the only edit.
fn match_files(fields: &[&str], edits: Vec<(String, PathBuf)>) -> Result<Vec<(String, PathBuf)>> {
    let (mut named, others): (Vec<_>, Vec<_>) =
        edits.into_iter().partition(|(name, _)| fields.contains(&name.as_str()));
    let left = fields.iter().filter(|field| named.iter().all(|(name, _)| name != *field));
    match (&Vec::from_iter(left)[..], &others[..]) {
        (_, []) => {}
        ([field], [(_, path)]) => named.push((field.to_string(), path.clone())),
        (left, _) => {
            let paths = others.iter().map(|(_, path)| text::path(path));
            let paths = text::some_of(paths, others.len() as u64);
            bail!(invalid(match left {
                [] => format!("the form has no field for the change to {paths}"),
                _ => format!("it is not clear which field each changed file is for: {paths}"),
            }));
        }
    }
    Ok(named)
}

fn ask_for_rest(form: &Form, fields: &mut Fields) -> Result<()> {
    let given: Vec<_> = fields.keys().filter_map(|name| form.field(name)).collect();
    let rest = form.0.iter().filter(|field| field.kind != Kind::File && !given.contains(field));
    for field in rest.filter(|_| std::io::stdin().is_terminal()) {
        loop {
            let typed =
                prompt(&format!("{} ({}): ", field.name, text::line(&field.kind.to_string())))?;
            match Form(vec![field.clone()])
                .fill(&Fields::from_iter([(field.name.clone(), typed.into())]))
            {
                Ok(filled) => break fields.extend(filled),
                Err(why) => output::tell(&format!("{}\n", text::line(&why))),
            }
        }
    }
    Ok(())
}

fn prompt(question: &str) -> Result<String> {
    output::tell(question);
    std::io::stdin().lines().next().context("no answer was given")?.map_err(Into::into)
}
