//! Showing a failure, with the command that repeats it.

use crate::args::HomeArg;
use crate::output::{Paint, Tone};
use crate::text;
use levada_model::record::{Problem, RunId};
use levada_model::{Key, Plan};

const LOG_LINES: usize = 15;
const LOG_COLUMNS: usize = 400;

/// Writes commands that look at one particular run.
pub struct Pointer {
    options: String,
}

impl Pointer {
    /// `run` is needed for any but the latest.
    pub fn new(home: &HomeArg, run: Option<RunId>) -> Self {
        let mut options = String::new();
        if let Some(home) = &home.given {
            let home = home.to_string_lossy();
            let joint = if home.starts_with('-') { '=' } else { ' ' };
            options += &format!(" --home{joint}{}", text::shell_word(&home));
        }
        if let Some(run) = run {
            options += &format!(" --run {}", run.0);
        }
        Self { options }
    }

    pub fn command(&self, verb: &str, name: &str, key: &Key) -> String {
        let (options, word) = (&self.options, text::shell_word(key.as_str()));
        match key.as_str() {
            "" => format!("levada {verb} {name}{options}"),
            key if key.starts_with('-') => format!("levada {verb} {name}{options} -- {word}"),
            _ => format!("levada {verb} {name} {word}{options}"),
        }
    }

    /// Only what was started can be started again.
    pub fn reproduce(&self, plan: &Plan, problem: &Problem) -> Option<String> {
        let key = problem.key.as_ref().filter(|_| problem.attempts > 0)?;
        Some(self.command("reproduce", &plan[problem.step].name, key))
    }
}

pub fn describe(
    plan: &Plan,
    problem: &Problem,
    log: &str,
    pointer: &Pointer,
    paint: Paint,
) -> String {
    let (name, key) = (&plan[problem.step].name, problem.key.clone().unwrap_or_default());
    let mut heading = format!("{} failed", text::keyed(name, &key));
    if problem.attempts > 1 {
        heading += &format!(" after {} attempts", problem.attempts);
    }
    let mut report = paint.apply(Tone::Bad, &(heading + ":"));
    let message = text::lines(problem.failure.message.trim_end());
    if message.contains('\n') {
        report.push('\n');
        report.extend(message.lines().map(|line| format!("  {line}\n")));
    } else {
        report += &format!(" {message}\n");
    }
    let log = text::lines(log.trim_end());
    let log: Vec<_> = log.lines().collect();
    let (earlier, tail) = log.split_at(log.len().saturating_sub(LOG_LINES));
    let margin = paint.apply(Tone::Dim, "  |");
    report.extend(tail.iter().map(|line| format!("{margin} {}\n", text::clip(line, LOG_COLUMNS))));
    if !earlier.is_empty() {
        report += &format!("  the whole log: {}\n", pointer.command("logs", name, &key));
    }
    if let Some(command) = pointer.reproduce(plan, problem) {
        report += &format!("  to repeat it by hand: {}\n", paint.apply(Tone::Bold, &command));
    }
    report
}
