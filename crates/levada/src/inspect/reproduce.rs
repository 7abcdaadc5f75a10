//! `levada reproduce`.

use super::View;
use super::activations::{fate_name, title};
use super::lineage::{self, Found};
use crate::args::{HomeArg, ReproduceArgs, Target};
use crate::exit::{self, invalid};
use crate::{output, text};
use anyhow::{Context, Result, bail, ensure};
use levada_model::plan::Action;
use levada_model::record::{Cause, DocumentId, Entry, Fate, Parents};
use levada_model::{Activation, Arg, Collection, Digest, Document, Key, StepId};
use rustc_hash::FxHashMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub fn reproduce(args: &ReproduceArgs, home: &HomeArg) -> Result<()> {
    let (folder, script) = stage(args, home)?;
    if args.no_run {
        return output::print(&format!("{}\n", folder.display()));
    }
    // The script takes over this process, and so its signals and its exit status.
    let error = std::process::Command::new(&script).current_dir(&folder).exec();
    Err(error).with_context(|| format!("cannot start {}", script.display()))
}

/// Returns the folder and its script.
fn stage(
    ReproduceArgs { target, no_run }: &ReproduceArgs,
    home: &HomeArg,
) -> Result<(PathBuf, PathBuf)> {
    let view = View::open(home, &target.run)?;
    view.refuse_import("commands or files to run again")?;
    let step = view.step(&target.step)?;
    let entry = choose(&view, step, target)?;
    recall_failure(&view, step, &entry, *no_run)?;
    refuse_unstarted(&view, step, &entry)?;
    let activation = rebuild(&view, step, &entry)?;
    refuse_dropped(&view, step, &entry, &activation)?;
    let folder = tempfile::Builder::new().prefix("levada-").tempdir()?;
    let script = levada_engine::stage_by_hand(
        view.plan().clone(),
        &view.home,
        step,
        &activation,
        folder.path(),
    )
    .map_err(exit::from_engine)?;
    let folder = folder.keep();
    output::tell(&format!(
        "{} is staged in {}; ./{} there runs it\n",
        title(&view.plan()[step].name, &entry.key, entry.round),
        text::path(&folder),
        script.strip_prefix(&folder).map(Path::display)?,
    ));
    Ok((folder, script))
}

fn choose(view: &View, step: StepId, target: &Target) -> Result<Entry> {
    let name = &view.plan()[step].name;
    if matches!(view.plan()[step].action, Action::Workflow { .. }) {
        return Err(invalid(format!(
            "`{name}` is a workflow; name a step of it, as `{name}/STEP`"
        )));
    }
    if view.plan()[step].question().is_some() {
        return Err(invalid(format!("`{name}` executes nothing; `--force {name}` asks it again")));
    }
    let key = Key::new(target.key.as_deref().unwrap_or_default());
    if target.key.is_some() {
        let entry = view.activation(step, &key, target.round)?;
        return entry.ok_or_else(|| view.no_activation(step, &key, target.round));
    }
    if let Some(entry) = view.lineage().entry(step, &key, target.round)? {
        return Ok(entry);
    }
    match view.lineage().most_telling(step, target.round)? {
        Some((entry, alone)) if alone || view.tally(step).failed == 1 => Ok(entry),
        Some((entry, _)) => {
            let example = view.pointer.command("reproduce", name, &entry.key);
            Err(invalid(format!("`{name}` has several keys; name one: {example}")))
        }
        None => {
            let nothing = || format!("nothing of `{name}` ended in run {}", view.run.id.0);
            Err(invalid(view.left_out(name)?.unwrap_or_else(nothing)))
        }
    }
}

/// Shows a failure that the script would not show. If no attempt can, that is the whole answer.
fn recall_failure(view: &View, step: StepId, entry: &Entry, no_run: bool) -> Result<()> {
    let Fate::Failed { failure, record } = &entry.fate else { return Ok(()) };
    let title = title(&view.plan()[step].name, &entry.key, entry.round);
    let failed = format!("{title} failed in run {}: {}", view.run.id.0, failure.message.trim_end());
    let record = record.map(|record| view.journal.record(record)).transpose()?;
    match record.map(|record| record.attempt.result) {
        None if !no_run => bail!("{failed}\nit was never started, so there is nothing to repeat"),
        Some(Ok(_)) if !no_run => bail!(
            "{failed}\nits code ended well, so running that by hand cannot show this; \
             `--no-run` stages it all the same"
        ),
        _ if matches!(failure.cause, Cause::Exit(_) | Cause::Signal(_) | Cause::Raised) => {}
        _ => output::tell(&(text::lines(&failed) + "\n")),
    }
    Ok(())
}

fn refuse_dropped(view: &View, step: StepId, entry: &Entry, activation: &Activation) -> Result<()> {
    let store = view.home.store();
    if let Some(document) = activation.documents().find(|document| !store.has(&document.content))
        && let Some((_, dropped)) = view.dropped(&document)?
    {
        // Inputs are rebuilt only for what is executed.
        let force = entry.fate.success().is_some() || view.progress().forced.contains(&step);
        let commands = view.pointer.restore_and_reproduce(view.plan(), step, &entry.key, force);
        bail!("the input {dropped}; to make it again, store it and go on:\n  {commands}");
    }
    Ok(())
}

fn refuse_unstarted(view: &View, step: StepId, entry: &Entry) -> Result<()> {
    let name = &view.plan()[step].name;
    let fired = entry.fate.success().is_some() || matches!(entry.fate, Fate::Failed { .. });
    if !fired || entry.parents.len() != view.plan()[step].bindings.len() {
        let (title, fate) = (title(name, &entry.key, entry.round), fate_name(&entry.fate));
        let why = view.pointer.command("why", name, &entry.key);
        return Err(invalid(format!("{title} was never started ({fate}); see `{why}`")));
    }
    Ok(())
}

fn rebuild(view: &View, step: StepId, entry: &Entry) -> Result<Activation> {
    let bindings = 0..view.plan()[step].bindings.len();
    let found =
        view.lineage().find(bindings.flat_map(|binding| lineage::listed(entry, binding)))?;
    let mut instance = with_args(view, step, entry, &found, None)?;
    let call = |call| with_args(view, step, call, &found, Some(&instance));
    instance.feed = entry.feed.iter().map(call).collect::<Result<_>>()?;
    Ok(instance)
}

/// A call shares the collections of its `instance`.
fn with_args(
    view: &View,
    step: StepId,
    entry: &Entry,
    found: &FxHashMap<DocumentId, Found>,
    instance: Option<&Activation>,
) -> Result<Activation> {
    let document = |id| Ok(lineage::expect(found, view.plan(), id)?.document.clone());
    let arg = |(binding, parents)| match (parents, instance) {
        (&Parents::Missing, _) => Ok(Arg::Missing),
        (Parents::One(id), _) => document(id).map(Arg::Document),
        (Parents::Several(ids), _) => {
            ids.iter().map(document).collect::<Result<_>>().map(collection)
        }
        (Parents::All(_), Some(Activation { args, .. })) => Ok(Arg::clone(&args[binding])),
        (&Parents::All(count), None) => {
            let mut members = Vec::new();
            view.lineage()
                .each_parent(step, entry, binding, |member| members.push(member.into()))?;
            ensure!(
                members.len() as u64 == count,
                "`{}` held {count} documents, but the journal names {}",
                view.plan()[step].bindings[binding].name,
                members.len(),
            );
            Ok(collection(members))
        }
    };
    let args = entry.parents.iter().enumerate().map(arg).collect::<Result<_>>()?;
    Ok(Activation {
        key: entry.key.clone(),
        meta: entry.meta.clone(),
        args,
        ..Activation::default()
    })
}

fn collection(mut members: Vec<Arc<Document>>) -> Arg {
    members.sort_by(|a, b| a.key.cmp(&b.key));
    let digest = Digest::of_parts(members.iter().map(|member| member.content.digest));
    let size = members.iter().map(|member| member.content.size).sum();
    Arg::Collection(Arc::new(Collection { members: members.into_iter().collect(), digest, size }))
}
