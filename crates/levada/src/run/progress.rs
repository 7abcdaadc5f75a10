//! What is shown while a run lasts.

use crate::failure::{self, Pointer};
use crate::output::{self, Paint, Tone};
use crate::{standing, text};
use levada_engine::Observer;
use levada_model::Plan;
use levada_model::record::{Problem, Tally};
use std::time::{Duration, Instant};
use terminal_size::{Height, Width, terminal_size_of};
use unicode_width::UnicodeWidthStr;

const HEARTBEAT: Duration = Duration::from_secs(30);
const BAR_COLUMNS: usize = 20;

pub struct Display<'a> {
    plan: &'a Plan,
    pointer: &'a Pointer,
    paint: Paint,
    started: Instant,
    style: Style,
    warnings: Vec<String>,
    time_left: Option<String>,
}

enum Style {
    Quiet,
    /// Redrawn in place. Holds the width of each line on the screen.
    Live {
        drawn: Vec<usize>,
    },
    Plain {
        announced: Vec<bool>,
        last_line: Instant,
    },
}

impl<'a> Display<'a> {
    pub fn new(plan: &'a Plan, pointer: &'a Pointer, quiet: bool) -> Self {
        let started = Instant::now();
        let style = if quiet {
            Style::Quiet
        } else if output::is_screen(&std::io::stderr()) {
            Style::Live { drawn: Vec::new() }
        } else {
            Style::Plain { announced: vec![false; plan.steps.len()], last_line: started }
        };
        Self {
            plan,
            pointer,
            paint: Paint::stderr(),
            started,
            style,
            warnings: Vec::new(),
            time_left: None,
        }
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    pub fn erase(&mut self) {
        if let Style::Live { drawn } = &mut self.style {
            output::tell(&(rewind(&std::mem::take(drawn), screen().0) + "\x1b[J"));
        }
    }
}

impl Observer for Display<'_> {
    fn note(&mut self, note: &str) {
        if !matches!(self.style, Style::Quiet) {
            self.erase();
            output::tell(&format!("{}\n", text::lines(note)));
        }
    }

    fn forecast(&mut self, forecast: &levada_journal::Forecast) {
        self.time_left = super::forecast::time_left(forecast);
    }

    fn progress(&mut self, tallies: &[Tally]) {
        let mut elapsed = text::seconds(self.started.elapsed().as_secs_f64());
        let is_over = tallies.iter().all(|tally| tally.complete);
        elapsed.extend(self.time_left.iter().filter(|_| !is_over).map(|left| format!(", {left}")));
        match &mut self.style {
            Style::Quiet => {}
            Style::Live { drawn } => {
                let (columns, rows) = screen();
                let mut frame = rewind(&std::mem::take(drawn), columns);
                // The last row is the cursor's, and writing to the last column would wrap.
                for (tone, line) in live_lines(self.plan, tallies, &elapsed, columns, rows - 1) {
                    let line = text::clip(&line, columns - 1);
                    drawn.push(line.width());
                    frame += &(self.paint.apply(tone, &line) + "\x1b[K\n");
                }
                output::tell(&(frame + "\x1b[J"));
            }
            Style::Plain { announced, last_line } => {
                let heartbeat = last_line.elapsed() >= HEARTBEAT;
                for ((step, tally), announced) in self.plan.steps.iter().zip(tallies).zip(announced)
                {
                    let completed = tally.complete && !std::mem::replace(announced, true);
                    if completed || (heartbeat && tally.running > 0) {
                        let state = if completed { "ended" } else { "so far" };
                        let counts = standing::phrase(tally);
                        output::tell(&format!("[{elapsed}] {} {state}: {counts}\n", step.name));
                        *last_line = Instant::now();
                    }
                }
            }
        }
    }

    fn warn(&mut self, warning: &str) {
        self.erase();
        output::warn(warning);
        self.warnings.push(warning.to_owned());
    }

    fn risks(&mut self, assessment: &levada_forecast::risk::Assessment) {
        crate::risk::in_run::warning(self.plan, assessment).iter().for_each(|it| self.warn(it));
    }

    fn problem(&mut self, problem: &Problem, log_tail: &str) {
        self.erase();
        let report = failure::describe(self.plan, problem, log_tail, self.pointer, self.paint);
        output::tell(&(report + "\n"));
    }
}

/// Columns and rows.
fn screen() -> (usize, usize) {
    let (Width(columns), Height(rows)) =
        terminal_size_of(std::io::stderr()).unwrap_or((Width(80), Height(24)));
    (columns.max(2).into(), rows.max(2).into())
}

/// Moves to the start of lines of these widths, which wrap if the window has been narrowed.
fn rewind(drawn: &[usize], columns: usize) -> String {
    match drawn.iter().map(|width| width.div_ceil(columns).max(1)).sum() {
        0_usize => "\r".to_owned(),
        rows => format!("\r\x1b[{rows}A"),
    }
}

/// At most `rows` lines: the busiest steps in the plan's order, then the whole run.
fn live_lines(
    plan: &Plan,
    tallies: &[Tally],
    elapsed: &str,
    columns: usize,
    rows: usize,
) -> Vec<(Tone, String)> {
    let mut shown: Vec<_> = (0..tallies.len()).collect();
    shown.sort_by_key(|&at| {
        let tally = &tallies[at];
        (tally.running == 0, tally.queued == 0, tally.failed == 0, tally.complete)
    });
    shown.truncate(rows - 1);
    shown.sort_unstable();
    let longest = plan.steps.iter().map(|step| step.name.width()).max().unwrap_or(0);
    let name_columns = longest.min(columns / 3);
    let bar_columns = columns.saturating_sub(name_columns + 48).min(BAR_COLUMNS);
    let step_line = |&at: &usize| {
        let tally = &tallies[at];
        let (tone, mark) = match tally {
            Tally { failed: 1.., .. } => (Tone::Bad, '✗'),
            Tally { complete: true, .. } => (Tone::Good, '✓'),
            Tally { running: 1.., .. } => (Tone::Busy, '▸'),
            Tally { waiting: 1.., .. } => (Tone::Warning, '…'),
            Tally { queued: 0, .. } => (Tone::Dim, '·'),
            _ => (Tone::Plain, '·'),
        };
        let name = text::pad(&text::clip(&plan.steps[at].name, name_columns), name_columns);
        (tone, format!("{mark} {name} {} {}", bar(tally, bar_columns), standing::phrase(tally)))
    };
    let mut lines: Vec<_> = shown.iter().map(step_line).collect();
    let mut whole = format!("{elapsed}: {}", standing::phrase(&standing::total(tallies)));
    if shown.len() < tallies.len() {
        whole += &format!(" ({} of {} steps shown)", shown.len(), tallies.len());
    }
    lines.push((Tone::Bold, whole));
    lines
}

/// The share of the work known so far. It is full only once no more can come.
fn bar(tally: &Tally, columns: usize) -> String {
    let ended = standing::ended(tally);
    let known = ended + tally.running + tally.queued + tally.waiting + u64::from(!tally.complete);
    let filled = (ended * columns as u64).checked_div(known).map_or(columns, |n| n as usize);
    "━".repeat(filled) + &"┄".repeat(columns - filled)
}

#[cfg(test)]
mod tests {
    use super::*;
    use levada_model::plan::Step;

    #[test]
    fn a_short_window_keeps_the_running_step() {
        let step = |at| Step { name: format!("step{at}"), ..Step::default() };
        let plan = Plan { steps: (0..30).map(step).collect(), ..Plan::default() };
        let mut tallies = vec![Tally::default(); 30];
        tallies[27].running = 1;
        for rows in 2..6 {
            let lines = live_lines(&plan, &tallies, "1 s", 80, rows);
            assert_eq!(lines.len(), rows);
            assert!(lines[rows - 2].1.starts_with("▸ step27"));
        }
    }
}
