//! `levada gc`: dropping bytes while keeping their records, so that a rerun still executes nothing.

use super::usage::{ByRecord, datasets, each_use};
use super::{checkpoints, contents, names, revise_records, takes_space};
use crate::{Error, Home};
use anyhow::{Result, anyhow};
use levada_journal::{BatchHead, Journal, Run, RunSummary, UpkeepTurn};
use levada_model::record::{RecordId, RunId, RunStatus};
use levada_model::{Digest, Hold, Identity, Place};
use levada_store::{LiveRun, Swept, Wanted};
use rustc_hash::FxHashSet;
use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

/// With no choice made, what no workflow's latest runs use is dropped. Choices narrow one another.
#[derive(Default)]
pub struct GcOptions {
    /// What no run has used for this long.
    pub older_than: Option<Duration>,
    /// Only as much as brings the store under this size, the longest unused first.
    pub max_size: Option<u64>,
    pub steps: Vec<String>,
    /// What these runs used, and no later one.
    pub runs: Vec<RunId>,
    pub dry_run: bool,
}

#[derive(Default)]
pub struct Collected {
    /// Documents and logs.
    pub dropped: u64,
    pub checkpoints_dropped: u64,
    pub swept: Swept,
    /// The earliest of the runs that were under way, all of whose needs were left alone.
    pub live_run: Option<RunId>,
}

#[derive(Clone, Copy, Default)]
struct Standing {
    last_run: Option<RunId>,
    is_current: bool,
    is_precious: bool,
    of_chosen_step: bool,
}

pub fn gc(home: &Home, options: &GcOptions) -> Result<Collected, Error> {
    let _turns = super::backup::turns_to_sweep(home).map_err(Error::Fault)?;
    let Some(mut journal) = home.journal().map_err(Error::Invalid)? else {
        return Ok(Collected::default());
    };
    home.claim_store(&journal).map_err(Error::Invalid)?;
    let turn = journal.upkeep_turn().map_err(Error::Fault)?;
    let runs = home.runs(&journal).map_err(Error::Fault)?;
    let imported = journal.imported_runs().map_err(Error::Fault)?;
    let is_unknown = |id: &&RunId| runs.iter().chain(&imported).all(|run| run.id != **id);
    if let Some(unknown) = options.runs.iter().find(is_unknown) {
        return Err(Error::Invalid(anyhow!(
            "there is no run {}; `levada runs` lists them",
            unknown.0
        )));
    }
    let survey = Survey::take(&journal, &runs, options).map_err(Error::Fault)?;
    let saved_steps = checkpoints::steps(home).map_err(Error::Fault)?;
    let is_known = |chosen: &String| {
        survey.steps_found.contains(chosen) || saved_steps.iter().any(|step| names(chosen, step))
    };
    if let Some(unknown) = options.steps.iter().find(|chosen| !is_known(chosen)) {
        return Err(Error::Invalid(anyhow!(
            "no run has a step `{unknown}`; `levada status` lists the steps"
        )));
    }
    // The first run of a home has no turn to take, and may be just starting.
    if runs.is_empty() {
        return Ok(Collected::default());
    }
    if survey.live.is_none() && !home.is_held() && !options.dry_run {
        drop_kept_collections(home).map_err(Error::Fault)?;
        home.clear_scratch();
    }
    let mut collected = collect(home, &mut journal, &turn, &survey).map_err(Error::Fault)?;
    let swept = checkpoints::sweep(home, &journal, &runs, &survey.live_signatures, options)
        .map_err(Error::Fault)?;
    collected.checkpoints_dropped = swept.dropped;
    collected.swept.bytes_before += swept.bytes_before;
    collected.swept.bytes_after += swept.bytes_after;
    Ok(collected)
}

/// They are moved aside first, since a worker may be about to take one.
fn drop_kept_collections(home: &Home) -> Result<()> {
    let kept = home.cache().join(levada_worker::KEPT_COLLECTIONS);
    if kept.exists() {
        let bin = home.new_scratch()?;
        fs_err::rename(kept, bin.path().join("collections"))?;
    }
    Ok(())
}

struct Survey<'a> {
    options: &'a GcOptions,
    standings: ByRecord<Standing>,
    steps_found: FxHashSet<String>,
    live: Option<LiveRun>,
    first_live_run: Option<RunId>,
    /// A live run may yet reuse any record that has one of these.
    live_signatures: FxHashSet<Digest>,
    old_enough: FxHashSet<RunId>,
}

impl<'a> Survey<'a> {
    fn take(journal: &Journal, runs: &[RunSummary], options: &'a GcOptions) -> Result<Self> {
        // A run that has ended is taken up again if its server dies before closing it. One that is
        // unloaded waits for `gc` before it goes on, and only what it has used must stay.
        let is_live = |run: &&RunSummary| {
            run.progress.status == RunStatus::Running
                || (run.holder.is_some() && !run.is_unloaded())
        };
        let live = runs.iter().filter(is_live);
        let (mut borrowed, mut live_signatures) = (FxHashSet::default(), FxHashSet::default());
        for run in live.clone().filter_map(|run| journal.run(run.id).transpose()) {
            let Run { plan, identities, .. } = run?;
            borrowed.extend(datasets(&plan).map(|(workflow, _)| workflow));
            live_signatures.extend(identities.iter().map(Identity::signature));
        }
        let writers = live.clone().map(|run| journal.first_writer(run.id));
        let writer = writers.collect::<Result<Vec<_>>>()?.into_iter().min();
        let started = live.clone().map(|run| run.started).min();
        let (mut standings, mut steps_found) =
            (ByRecord::<Standing>::default(), FxHashSet::default());
        each_use(journal, runs, |usage, record, _| {
            let (standing, name) = (standings.get_mut(record), &usage.plan[usage.step].name);
            standing.last_run.get_or_insert(usage.run.id);
            standing.is_current |= usage.is_current;
            standing.is_precious |= usage.is_precious || borrowed.contains(&usage.plan.name);
            for chosen in options.steps.iter().filter(|chosen| names(chosen, name)) {
                standing.of_chosen_step = true;
                if !steps_found.contains(chosen) {
                    steps_found.insert(chosen.clone());
                }
            }
        })?;
        let now = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH)?;
        let is_old = |run: &&RunSummary| {
            let ended =
                Duration::from_micros(run.started) + Duration::from_secs_f64(run.progress.seconds);
            now.saturating_sub(ended) >= options.older_than.unwrap_or_default()
        };
        Ok(Self {
            options,
            standings,
            steps_found,
            live: writer.zip(started).map(|(writer, started)| LiveRun { writer, started }),
            first_live_run: live.map(|run| run.id).min(),
            live_signatures,
            old_enough: runs.iter().filter(is_old).map(|run| run.id).collect(),
        })
    }

    /// If the record's bytes may be dropped, when it was last used.
    fn candidate(&self, head: BatchHead, record: RecordId) -> Option<RunId> {
        let GcOptions { older_than, max_size, steps, runs, .. } = self.options;
        let standing = self.standings.get(record);
        let last_run = standing.last_run.unwrap_or(record.run);
        let has_choice =
            older_than.is_some() || max_size.is_some() || !steps.is_empty() || !runs.is_empty();
        let is_chosen = (has_choice || !standing.is_current)
            && self.old_enough.contains(&last_run)
            && (steps.is_empty() || standing.of_chosen_step)
            && (runs.is_empty() || runs.contains(&last_run));
        (is_chosen && !standing.is_precious && !self.live_signatures.contains(&head.signature))
            .then_some(last_run)
    }
}

fn collect(
    home: &Home,
    journal: &mut Journal,
    turn: &UpkeepTurn,
    survey: &Survey,
) -> Result<Collected> {
    let heads = journal.batch_heads()?;
    let mut room = match survey.options.max_size {
        Some(size) => share_room(journal, turn, &heads, survey, size)?,
        None => BTreeMap::new(),
    };
    let (mut wanted, mut dropped) = (Wanted::default(), 0);
    // The newest first, so that they get what room there is.
    let heads: Vec<_> = heads.into_iter().rev().collect();
    revise_records(journal, turn, &heads, |head, id, record| {
        let (candidate, before) = (survey.candidate(head, id), dropped);
        for content in contents(record).filter(|content| takes_space(content)) {
            let stays = candidate.is_none_or(|last_run| {
                let room = room.entry(last_run).or_default();
                room.checked_sub(content.size).map(|left| *room = left).is_some()
            });
            if stays {
                wanted.add(content);
            } else {
                content.place = Place::Dropped(Hold::default());
                dropped += 1;
            }
        }
        Ok(dropped > before && !survey.options.dry_run)
    })?;
    turn.confirm()?;
    let swept = home.store().sweep(wanted, survey.live, survey.options.dry_run)?;
    Ok(Collected { dropped, checkpoints_dropped: 0, swept, live_run: survey.first_live_run })
}

/// For each run, how many bytes may stay of the candidates that it used last.
fn share_room(
    journal: &mut Journal,
    turn: &UpkeepTurn,
    heads: &[BatchHead],
    survey: &Survey,
    size: u64,
) -> Result<BTreeMap<RunId, u64>> {
    let (mut staying, mut left, mut room) = (Wanted::default(), size, BTreeMap::<_, u64>::new());
    revise_records(journal, turn, heads, |head, id, record| {
        for content in contents(record).filter(|content| takes_space(content)) {
            match survey.candidate(head, id) {
                Some(last_run) => *room.entry(last_run).or_default() += content.size,
                None => left = left.saturating_sub(staying.add(content)),
            }
        }
        Ok(false)
    })?;
    // A little is left for the tables of compacted packs.
    left -= left / 64;
    for wish in room.values_mut().rev() {
        *wish = left.min(*wish);
        left -= *wish;
    }
    Ok(room)
}
