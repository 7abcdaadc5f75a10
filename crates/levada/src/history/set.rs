//! `levada set`.

use super::choices::Choices;
use crate::args::{HomeArg, SetArgs};
use crate::exit::invalid;
use crate::inspect::View;
use crate::{names, output, standing};
use anyhow::{Result, ensure};
use levada_engine::supervisor::{SET_KEEP, SET_PERIOD};
use levada_forecast::history::choice::{Chooser, SHORTEST_PERIOD};
use levada_model::checkpoint::Schedule;
use levada_model::plan::Keep;
use levada_model::record::RunStatus;
use std::time::{Duration, Instant};

/// How long the run has to say that it complies.
const PATIENCE: Duration = Duration::from_secs(5);

pub fn set(args: &SetArgs, home: &HomeArg) -> Result<()> {
    let (mut period, mut keep) = (None, None);
    for (name, value) in &args.changes {
        match name.as_str() {
            "period" | "checkpoint" => period = Some(schedule(value).map_err(invalid)?),
            "keep" => keep = Some(keeping(value)?),
            _ => return Err(names::unknown("setting", name, ["period", "keep"].into_iter())),
        }
    }
    let view = View::open(home, &args.run)?;
    let (run, step, status) = (view.run.id, view.step(&args.step)?, view.summary.progress.status);
    let is_live = status == RunStatus::Running || view.summary.holder.is_some();
    let status = standing::status_name(status);
    ensure!(is_live, invalid(format!("run {} is {status}; only a live run can be changed", run.0)));
    let takes_checkpoints = Schedule::of(&view.run.plan[step], &view.run.identities[step.index()]);
    let has_none = || format!("`{}` takes no checkpoints, so it has no period", args.step);
    ensure!(period.is_none() || takes_checkpoints.is_some(), invalid(has_none()));
    period.iter().try_for_each(|it| view.journal.steer(run, step, SET_PERIOD, it))?;
    keep.iter().try_for_each(|it| view.journal.steer(run, step, SET_KEEP, it))?;

    let asked = Instant::now();
    let (choices, is_applied) = loop {
        let choices = Choices::read(&view.journal, run, step)?;
        let is_applied = complies(&choices, period, keep);
        if is_applied || asked.elapsed() > PATIENCE {
            break (choices, is_applied);
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    output::tell(&match is_applied {
        true => format!("{} in run {} has changed\n{}", args.step, run.0, choices.describe()),
        false => format!("run {} has been asked, and will change when it next looks\n", run.0),
    });
    if args.format.json {
        let mut report = serde_json::to_value(choices)?;
        (report["run"], report["applied"]) = (run.0.into(), is_applied.into());
        output::print_json(&report)?;
    }
    Ok(())
}

fn complies(choices: &Choices, period: Option<Schedule>, keep: Option<Keep>) -> bool {
    let has_period = |asked| {
        choices.period.as_ref().is_some_and(|it| match asked {
            Schedule::Every(period) => it.by == Chooser::User && it.seconds == period.as_secs_f64(),
            _ => it.by == Chooser::Supervisor,
        })
    };
    let has_keep =
        |asked| choices.keep.as_ref().is_some_and(|it| (it.by, it.keep) == (Chooser::User, asked));
    period.is_none_or(has_period) && keep.is_none_or(has_keep)
}

fn schedule(word: &str) -> Result<Schedule, String> {
    if word == "auto" {
        return Ok(Schedule::Auto);
    }
    match levada_lang::parse_duration(word)? {
        period if period.as_secs_f64() < SHORTEST_PERIOD => {
            Err("the shortest period is 100ms".into())
        }
        period => Ok(Schedule::Every(period)),
    }
}

fn keeping(word: &str) -> Result<Keep> {
    let all = [("all", Keep::All), ("needed", Keep::Needed), ("auto", Keep::Auto)];
    let found = all.iter().find(|(name, _)| *name == word).map(|it| it.1);
    found.ok_or_else(|| names::unknown("choice", word, all.iter().map(|it| it.0)))
}
