//! `levada reproduce`.

use super::View;
use super::activations::{fate_name, title};
use super::lineage::{self, Found};
use crate::args::{HomeArg, ReproduceArgs, Target};
use crate::exit::{self, invalid};
use crate::{output, text};
use anyhow::{Context, Result, ensure};
use levada_model::plan::Action;
use levada_model::record::{DocumentId, Entry, Fate, Parents};
use levada_model::{Activation, Arg, Collection, Digest, Document, Key, StepId};
use rustc_hash::FxHashMap;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub fn reproduce(args: &ReproduceArgs, home: &HomeArg) -> Result<()> {
    let (folder, script) = stage(&args.target, home)?;
    if args.no_run {
        return output::print(&format!("{}\n", folder.display()));
    }
    // The script takes over this process, and so its signals and its exit status.
    let error = std::process::Command::new(&script).current_dir(&folder).exec();
    Err(error).with_context(|| format!("cannot start {}", script.display()))
}

/// Returns the folder and its script.
fn stage(target: &Target, home: &HomeArg) -> Result<(PathBuf, PathBuf)> {
    let view = View::open(home, &target.run)?;
    let step = view.step(&target.step)?;
    let entry = choose(&view, step, target)?;
    let activation = rebuild(&view, step, &entry)?;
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
    let entry = match target.key.as_deref().map(Key::new) {
        Some(key) => (view.activation(step, &key, target.round)?)
            .ok_or_else(|| view.no_activation(step, &key, target.round))?,
        None => match view.most_telling(step, target.round)? {
            Some((entry, alone)) if alone || view.tally(step).failed == 1 => entry,
            Some((entry, _)) => {
                let example = view.pointer.command("reproduce", name, &entry.key);
                return Err(invalid(format!("`{name}` has several keys; name one: {example}")));
            }
            None => {
                return Err(invalid(format!("nothing of `{name}` ended in run {}", view.run.id.0)));
            }
        },
    };
    let fired = entry.fate.success().is_some() || matches!(entry.fate, Fate::Failed { .. });
    if !fired || entry.parents.len() != view.plan()[step].bindings.len() {
        let (title, fate) = (title(name, &entry.key, entry.round), fate_name(&entry.fate));
        let why = view.pointer.command("why", name, &entry.key);
        return Err(invalid(format!("{title} was never started ({fate}); see `{why}`")));
    }
    Ok(entry)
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
    Arg::Collection(Arc::new(Collection { members, digest, size }))
}
