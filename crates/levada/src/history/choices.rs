//! What the supervisor chose for a step, and the figures behind it.

use crate::text;
use anyhow::Result;
use levada_engine::supervisor::{KEEP, PERIOD};
use levada_forecast::history::choice::{Chooser, KeepChoice, PeriodChoice, Reliability};
use levada_inspect::history::span;
use levada_journal::Journal;
use levada_model::StepId;
use levada_model::plan::Keep;
use levada_model::record::RunId;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Choices {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub period: Option<PeriodChoice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keep: Option<KeepChoice>,
}

impl Choices {
    pub fn read(journal: &Journal, run: RunId, step: StepId) -> Result<Self> {
        Ok(Self {
            period: journal.steering(run, PERIOD)?.remove(&step),
            keep: journal.steering(run, KEEP)?.remove(&step),
        })
    }

    /// A paragraph for each, with an empty line before it.
    pub fn describe(&self) -> String {
        let all = self.period.iter().map(period).chain(self.keep.iter().map(keep));
        all.map(|lines| format!("\n{}\n", lines.join("\n  - "))).collect()
    }
}

fn source(by: Chooser) -> &'static str {
    match by {
        Chooser::Supervisor => "as the supervisor chose",
        Chooser::Workflow => "as the workflow says",
        Chooser::User => "as `levada set` asked",
    }
}

fn period(choice: &PeriodChoice) -> Vec<String> {
    let PeriodChoice { seconds, by, daly, waste, checkpoint, restart, mtbf, reliability } = *choice;
    let Reliability { average, frailty } = reliability;
    let (failures, uptime) = (average.evidence.failures, span(average.evidence.uptime));
    let basis = if average.has_changed { "since the rate changed" } else { "and the prior" };
    let mut lines = vec![
        format!("a checkpoint after each {} of work, {}", span(seconds), source(by)),
        checkpoint.map_or("no checkpoint has been measured yet; 1 s is assumed".into(), |cost| {
            let restart =
                restart.map_or(String::new(), |it| format!(", and a restart {}", span(it)));
            format!("a checkpoint takes {}{restart}", span(cost))
        }),
        format!(
            "a worker fails every {}, by {} in {uptime} of up-time {basis}",
            span(mtbf),
            text::count(failures.into(), "failure")
        ),
    ];
    if (frailty - 1.0).abs() > 0.01 {
        lines.push(format!("this run's machines fail {frailty:.2} times as often as the average"));
    }
    lines.push(format!("Daly's formula gives {}", span(daly)));
    lines.push(format!("the expected waste is {:.2}% of the time", waste * 100.0));
    lines
}

fn keep(choice: &KeepChoice) -> Vec<String> {
    let fate = if choice.stored { "stored" } else { "not stored" };
    let word = format!("{:?}", choice.keep).to_lowercase();
    let mut lines =
        vec![format!("its documents are {fate}, under `keep: {word}`, {}", source(choice.by))];
    match choice.stakes {
        _ if choice.must_be_stored => lines.push("they are results, cannot be repeated, or go to an `ask` or `wait`".into()),
        None if choice.keep == Keep::Auto => lines.push("the step had not been measured yet".into()),
        None => {}
        Some(stakes) => lines.extend([
            format!(
                "storing an activation's {} takes {}, at {}/s",
                text::size(stakes.bytes as u64),
                span(stakes.storing()),
                text::size(stakes.bytes_per_second as u64)
            ),
            format!(
                "rebuilding them takes {}, and so is expected to cost {}",
                span(stakes.rebuild),
                span(stakes.expected_rebuilding())
            ),
            format!(
                "the chance is {:.1}% that a later run needs them, and {:.1}% that a failure loses them",
                stakes.needed_again * 100.0,
                stakes.lost * 100.0
            ),
        ]),
    }
    lines
}
