//! What `gc` and `verify` do about checkpoints.

use super::{Damage, GcOptions, Verified};
use crate::Home;
use anyhow::Result;
use levada_journal::{Journal, RunSummary};
use levada_model::Digest;
use levada_model::checkpoint::Manifest;
use levada_model::record::{RunId, RunStatus};
use levada_store::{Condition, Damaged};
use rustc_hash::{FxHashMap, FxHashSet};
use std::time::{Duration, UNIX_EPOCH};

#[derive(Default)]
pub struct SweptCheckpoints {
    pub dropped: u64,
    pub bytes_before: u64,
    pub bytes_after: u64,
}

/// For each run and step's name, the step's signature, and whether the run saw it to a good end.
struct Steps<'a> {
    journal: &'a Journal,
    by_run: FxHashMap<RunId, FxHashMap<String, (Digest, bool)>>,
}

impl Steps<'_> {
    fn get(&mut self, run: &RunSummary, step: &str) -> Result<Option<(Digest, bool)>> {
        if !self.by_run.contains_key(&run.id) {
            let own = self.by_run.entry(run.id).or_default();
            for whole in self.journal.run(run.id)?.iter() {
                let steps =
                    whole.plan.steps.iter().zip(&whole.identities).zip(&run.progress.tallies);
                own.extend(steps.map(|((step, identity), tally)| {
                    let is_done = run.progress.status == RunStatus::Done && tally.complete;
                    (step.name.clone(), (identity.signature(), is_done))
                }));
            }
        }
        Ok(self.by_run[&run.id].get(step).copied())
    }
}

/// With no choice made, a checkpoint stays if its workflow's latest run has the same step and has
/// not finished it. One that a live run may use always stays. `runs` has the newest first.
pub fn sweep(
    home: &Home,
    journal: &Journal,
    runs: &[RunSummary],
    live_signatures: &FxHashSet<Digest>,
    options: &GcOptions,
) -> Result<SweptCheckpoints> {
    let (vault, mut swept) = (home.vault(), SweptCheckpoints::default());
    let (mut steps, now) = (Steps { journal, by_run: FxHashMap::default() }, UNIX_EPOCH.elapsed()?);
    let GcOptions { older_than, steps: chosen_steps, runs: chosen_runs, dry_run, .. } = options;
    let has_choice = older_than.is_some() || !chosen_steps.is_empty() || !chosen_runs.is_empty();
    let mut stays = |Manifest { step, run, taken, .. }: &Manifest| {
        let is_named = chosen_steps.iter().any(|chosen| super::names(chosen, step));
        let Some(own) = runs.iter().find(|it| it.id == *run) else { return Ok(false) };
        let Some((signature, _)) = steps.get(own, step)? else { return Ok(false) };
        let latest = runs.iter().find(|it| it.file == own.file).unwrap_or(own);
        let age = now.saturating_sub(Duration::from_micros(*taken));
        let is_chosen = match has_choice {
            false => steps.get(latest, step)? != Some((signature, false)),
            true => {
                age >= older_than.unwrap_or_default()
                    && (chosen_steps.is_empty() || is_named)
                    && (chosen_runs.is_empty() || chosen_runs.contains(run))
            }
        };
        anyhow::Ok(!is_chosen || live_signatures.contains(&signature))
    };
    for (name, size) in vault.sizes()? {
        let stays = match unless_damaged(vault.manifest(name))?.flatten() {
            Some(manifest) => stays(&manifest)?,
            // It may be an activation's first, which is still being written.
            None => !live_signatures.is_empty(),
        };
        swept.bytes_before += size;
        swept.bytes_after += if stays { size } else { 0 };
        swept.dropped += u64::from(!stays);
        if !stays && !dry_run {
            vault.remove(name)?;
        }
    }
    Ok(swept)
}

/// The steps that have one.
pub fn steps(home: &Home) -> Result<Vec<String>> {
    let vault = home.vault();
    let manifests = vault.sizes()?.into_keys().filter_map(|name| vault.manifest(name).ok()?);
    Ok(manifests.map(|manifest| manifest.step).collect())
}

/// Reads every checkpoint, and removes those that are damaged.
pub fn examine(home: &Home, verified: &mut Verified) -> Result<()> {
    let vault = home.vault();
    for name in vault.sizes()?.into_keys() {
        let owner = match unless_damaged(vault.manifest(name))? {
            Some(None) => continue,
            Some(Some(manifest)) => {
                let read = manifest.files().try_for_each(|it| vault.open(name, it.1).map(drop));
                // A live run may have replaced or removed it meanwhile.
                let is_intact = unless_damaged(read)?.is_some()
                    || unless_damaged(vault.manifest(name))?.flatten().as_ref() != Some(&manifest);
                if is_intact {
                    verified.checkpoints += 1;
                    verified.bytes += manifest.directory.size;
                    continue;
                }
                Some((manifest.step, manifest.key))
            }
            None => None,
        };
        vault.remove(name)?;
        let condition = Condition::Damaged;
        verified.damage.push(Damage { owner, condition, is_log: false, is_checkpoint: true });
    }
    Ok(())
}

fn unless_damaged<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if error.is::<Damaged>() => Ok(None),
        read => read.map(Some),
    }
}
